"""What the accumulators share: reading a state, and the merge operators."""

import copy
from typing import Self, SupportsIndex

from streamr2.accumulators.diagnosis import Diagnosis
from streamr2.accumulators.saving import Fields, Saveable
from streamr2.kernel.metrics import Metrics

METRICS = ("r2", "pearson_r", "pearson_r2", "explained_variance", "mse", "rmse", "mae", "bias")
SUMMARY = ("n", "n_skipped", "weight", *METRICS)


def counts_shown(n: int, n_skipped: int) -> str:
    return f"n={n}, n_skipped={n_skipped}" if n_skipped else f"n={n}"


class Scores(Metrics):
    """The readings that combine several metrics."""

    __slots__ = ()

    def summary(self, n_features: SupportsIndex | None = None) -> dict[str, float]:
        """The counts and every metric by name, with `adjusted_r2` if `n_features` is given."""
        state = self._still()
        summary = {name: getattr(state, name) for name in SUMMARY}
        if n_features is not None:
            summary["adjusted_r2"] = state.adjusted_r2(n_features)
        return summary

    def diagnose(self) -> Diagnosis:
        """Split 1 − R² into offset, gain and noise. Print the result for plain words."""
        return Diagnosis(**self._diagnosis())

    def _shown(self) -> str:
        metrics = (f"{name}={getattr(self, name):.6g}" for name in ("r2", "pearson_r2", "rmse"))
        return ", ".join([counts_shown(self.n, self.n_skipped), *metrics])


class Mergeable(Saveable):
    """`+`, `+=` and `sum`, for a type that says how to absorb another of its kind."""

    __slots__ = ()

    def _merge(self, other: Self) -> None:
        raise NotImplementedError

    def _same_rows(self, other: Self) -> bool:
        """Whether the same rows, in any order, could have given both."""
        raise NotImplementedError

    def _settings(self) -> Fields:
        """What two states must agree on to merge."""
        return {}

    def _check_like(self, other: Self) -> None:
        if type(other) is not type(self):
            raise TypeError(f"cannot merge {type(self).__name__} with {type(other).__name__}")
        ours, theirs = self._settings(), other._settings()
        if ours != theirs:
            unlike = (
                f"{k} is {v!r} in one and {theirs[k]!r} in the other"
                for k, v in ours.items()
                if v != theirs[k]
            )
            raise ValueError(f"cannot merge: {'; '.join(unlike)}")

    def __iadd__(self, other: Self) -> Self:
        self._check_like(other)
        self._merge(other)
        return self

    def __add__(self, other: Self) -> Self:
        return copy.copy(self).__iadd__(other)

    def __radd__(self, start: int) -> Self:
        return copy.copy(self) if type(start) is int and start == 0 else NotImplemented
