"""Real river metrics over streamr2's states."""

import math
from typing import ClassVar, Self

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.journal import Journal
from streamr2.accumulators.rows import own_update
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.scalars import NanPolicy, omits
from streamr2.accumulators.states import as_records, as_rows, read_rows, read_states
from streamr2.accumulators.windows import Rolling, Window
from streamr2.integrations.extras import require

require("river", "river")
from river.metrics.base import RegressionMetric  # noqa: E402

__all__ = ["MAE", "MSE", "R2", "RMSE", "AdjustedR2", "PearsonR2"]


@own_update
class Revertible(Journal, Window, saved_as="Revertible"):
    """The state of a metric that has no `window` of its own, and may sit in one of river's."""

    __slots__ = ()

    def __init__(self, nan_policy: NanPolicy) -> None:
        self._omit = omits(nan_policy)

    def _fields(self) -> Fields:
        state, rows, reverting = self._contents()
        return {
            "state": as_records(state).reshape(()),
            "rows": as_rows(rows),
            "reverting": reverting,
            "repeat": list(self._repeat() or ()),
        }

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(fields["nan_policy"])
        if fields["reverting"]:
            restored._grow_tree()
        restored._feed(*read_rows(fields["rows"]), 0)
        repeat = tuple(fields["repeat"])
        if len(repeat) not in (0, 3) or not all(map(math.isfinite, repeat)):
            raise ValueError("its repeat is not a row")
        restored._resume(read_states(fields["state"], 1), repeat or None)
        return restored


class Metric(RegressionMetric):
    """Reads 0.0 while undefined, as river's own metrics do: NaN would break its model selection."""

    _name: ClassVar[str]

    def __init__(self, window: int | None = None, *, nan_policy: NanPolicy = "raise") -> None:
        self.window, self.nan_policy = window, nan_policy
        self._state = (
            Revertible(nan_policy) if window is None else Rolling(window, nan_policy=nan_policy)
        )

    @property
    def accumulator(self) -> Accumulator:
        """The rows so far, as a read-only Accumulator to merge, diagnose or save."""
        return self._state.snapshot()

    @property
    def bigger_is_better(self) -> bool:
        """True for R² and its kin, false for the errors."""
        return self._name.endswith("r2")

    def update(self, y_true: float, y_pred: float, w: float = 1.0) -> None:
        """Add one row. A refused row changes nothing."""
        self._state.update(y_true, y_pred, w)

    def revert(self, y_true: float, y_pred: float, w: float = 1.0) -> None:
        """Take out a row that was added, exactly. river's windows call this."""
        if isinstance(self._state, Rolling):
            raise ValueError("a metric with window= drops its own old rows, so it cannot revert")
        self._state.revert(y_true, y_pred, w)

    def get(self) -> float:
        """The metric, or 0.0 while it is undefined."""
        value: float = getattr(self._state, self._name)
        return value if value == value else 0.0


class R2(Metric):
    """R², over all rows or the last `window`."""

    _name = "r2"


class AdjustedR2(Metric):
    """R² penalised for `n_features`. Meant for in-sample fits, not predict-then-learn scores."""

    _name = "adjusted_r2"

    def __init__(
        self, n_features: int, window: int | None = None, *, nan_policy: NanPolicy = "raise"
    ) -> None:
        super().__init__(window, nan_policy=nan_policy)
        self.n_features = n_features
        self.get()  # refuses a bad n_features now

    def get(self) -> float:
        value = self._state.adjusted_r2(self.n_features)
        return value if value == value else 0.0


class PearsonR2(Metric):
    """r², the squared correlation, over all rows or the last `window`."""

    _name = "pearson_r2"


class MSE(Metric):
    """The mean squared error, over all rows or the last `window`."""

    _name = "mse"


class RMSE(Metric):
    """The root mean squared error, over all rows or the last `window`."""

    _name = "rmse"


class MAE(Metric):
    """The mean absolute error, over all rows or the last `window`."""

    _name = "mae"
