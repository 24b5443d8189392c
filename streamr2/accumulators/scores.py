"""What the types that read as one state share."""

from typing import SupportsIndex

from streamr2.accumulators.diagnosis import Diagnosis
from streamr2.inputs.scalars import NanPolicy, policy_name
from streamr2.kernel.metrics import Metrics, diagnosis_fields, still

USUAL_METRICS = (
    "r2",
    "pearson_r",
    "pearson_r2",
    "explained_variance",
    "mse",
    "rmse",
    "mae",
    "bias",
)
COUNTS = ("n", "n_skipped", "weight")
SUMMARY = (*COUNTS, *USUAL_METRICS)


class TakesRows:
    __slots__ = ()
    _omit: bool

    @property
    def nan_policy(self) -> NanPolicy:
        """What a row with a missing value does: "raise" or "omit"."""
        return policy_name(self._omit)


class Scores(Metrics, TakesRows):
    """The readings that combine several metrics."""

    __slots__ = ()

    def summary(self, n_features: SupportsIndex | None = None) -> dict[str, float]:
        """The counts and every metric by name, with `adjusted_r2` if `n_features` is given."""
        state = still(self)
        summary = {name: getattr(state, name) for name in SUMMARY}
        if n_features is not None:
            summary["adjusted_r2"] = state.adjusted_r2(n_features)
        return summary

    def diagnose(self) -> Diagnosis:
        """Split 1 − R² into offset, gain and noise. Print the result for plain words."""
        return Diagnosis(**diagnosis_fields(self))


def counts_shown(n: int, n_skipped: int) -> str:
    return f"n={n}, n_skipped={n_skipped}" if n_skipped else f"n={n}"


def scores_shown(state: Metrics) -> str:
    metrics = (f"{name}={getattr(state, name):.6g}" for name in ("r2", "pearson_r2", "rmse"))
    return ", ".join([counts_shown(state.n, state.n_skipped), *metrics])
