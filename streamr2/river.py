"""Real river metrics over streamr2's states."""

from typing import ClassVar

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.revertible import Revertible
from streamr2.accumulators.rolling import Rolling
from streamr2.inputs.extras import require
from streamr2.inputs.scalars import NanPolicy
from streamr2.kernel.metrics import METRICS

require("river", "river")
from river.metrics.base import RegressionMetric  # noqa: E402

__all__ = ["MAE", "MSE", "R2", "RMSE", "AdjustedR2", "PearsonR2"]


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
        return METRICS[self._name].best == "highest"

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
