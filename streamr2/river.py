"""Real river metrics over streamr2's states."""

import inspect
import math
from collections import deque
from functools import cache
from typing import Any, ClassVar

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.revertible import TERMS, Revertible
from streamr2.accumulators.rolling import Rolling
from streamr2.accumulators.stores.learning_loop import LearningLoop
from streamr2.inputs.extras import require
from streamr2.inputs.scalars import NanPolicy, is_null, to_float
from streamr2.kernel.metrics import METRICS, PROPERTIES

require("river", "river")
from river import utils  # noqa: E402
from river.metrics.base import RegressionMetric  # noqa: E402

__all__ = ["MAE", "MAPE", "MSE", "R2", "RMSE", "RMSLE", "SMAPE", "AdjustedR2", "PearsonR2"]

Row = tuple[float, float, float]


class Metric(LearningLoop, RegressionMetric):
    """Reads 0.0 while undefined, as river's own metrics do: NaN would break its model selection.

    While it holds a row whose prediction has diverged, it reads as the worst possible.
    """

    _name: ClassVar[str]

    def __init__(self, window: int | None = None, *, nan_policy: NanPolicy = "raise") -> None:
        self.window, self.nan_policy = window, nan_policy
        self._state = (
            Revertible(nan_policy) if window is None else Rolling(window, nan_policy=nan_policy)
        )
        self._settle()

    def _settle(self) -> None:
        self._metric = METRICS[self._name] if self._name in PROPERTIES else None
        self._has_window = self.window is not None
        self.__class__ = _named(type(self), self.window)

    @property
    def accumulator(self) -> Accumulator:
        """The rows so far, less any that diverged, as a read-only Accumulator.

        Examples
        --------
        >>> metric = MAE()
        >>> metric.update(2, 3)
        >>> metric.accumulator.bias
        1.0
        """
        return self._state.snapshot()  # type: ignore[no-any-return]

    @property
    def bigger_is_better(self) -> bool:
        """True for R² and its kin, false for the errors."""
        return self._name not in TERMS and METRICS[self._name].best == "highest"

    def _on_refusal(self, error: ValueError, y_true: float, y_pred: float, w: float) -> None:
        if self._has_diverged(y_true, y_pred, w):
            self._diverged = self.window or self._diverged + 1
            return
        # A full utils.Rolling reverts its oldest row before it updates, but drops that row only
        # if the update succeeds. Dropping it here keeps the next update from reverting it again,
        # in this metric and in every other member of its bundle.
        rolling = _calling_window(self, "update")
        if rolling is not None and len(rolling.window) == rolling.window_size:
            rolling.window.popleft()
        raise error

    def _worst(self) -> float:
        return -math.inf if self.bigger_is_better else math.inf

    def _has_diverged(self, y_true: float, y_pred: float, w: float) -> bool:
        """Whether the row is refused for the size of its prediction alone."""
        probe = Revertible(self.nan_policy)
        try:
            probe.update(y_true, y_true, w)
            prediction = to_float(y_pred, "y_pred")
        except ValueError:
            return False
        try:
            probe.update(y_true, prediction, w)
        except ValueError:
            return not is_null(y_pred)
        return False

    def _is_called_by_rolling(self) -> bool:
        return _calling_window(self, "revert") is not None

    def __reduce__(self) -> tuple[Any, ...]:
        compiled = {
            name: getattr(self, name) for name in ("_state", "_diverged", "_expects_repeat")
        }
        return _blank, (_named(type(self), None),), vars(self) | compiled

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        # After a refusal, earlier releases left the reverted row in river's window, and noted that
        # it would be reverted again. 0.2.0 kept the note on the metric, and 0.1.0 on its state.
        if vars(self).pop("_reverted", None) or getattr(self._state, "repeat", None):
            self._expects_repeat = True
            self._state.repeat = ()
        self._settle()


def _calling_window(metric: Metric, method: str) -> Any:
    """Return the `utils.Rolling` on whose behalf this method of the metric is running, or None.

    river gives a metric no link to the window around it, so the window is found on the call stack.
    It may hold the metric itself, or a bundle or wrapper through which the call came.
    """
    callee = inspect.currentframe()
    while callee and (caller := callee.f_back):
        if caller.f_code is utils.Rolling.update.__code__:
            rolling = caller.f_locals["self"]
            # A signal handler also runs on top of this frame, but the window did not call it.
            entry = getattr(getattr(rolling.obj, method), "__code__", None)
            return rolling if rolling.obj is metric or callee.f_code is entry else None
        callee = caller
    return None


def _blank(kind: type[Metric]) -> Metric:
    return kind.__new__(kind)


@cache
def _named(kind: type[Metric], window: int | None) -> type[Metric]:
    """river reports a metric under its class's name, so each window needs a class."""
    if "_plain" in vars(kind):
        return _named(vars(kind)["_plain"], window)
    members = {"_plain": kind, "__doc__": kind.__doc__, "__module__": kind.__module__}
    return type(f"{kind.__name__}_last_{window}", (kind,), members) if window else kind


class R2(Metric):
    """R², the share of the actual values' variance that the predictions explain.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = R2()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    R2: 0.884615
    """

    _name = "r2"


class AdjustedR2(Metric):
    """R² with a penalty for the number of features.

    It is meant for in-sample fits, and misleads when each row is predicted before it is learnt.

    Parameters
    ----------
    n_features
        The number of features that the model was fitted on.
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = AdjustedR2(n_features=1)
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    AdjustedR2: 0.826923
    """

    _name = "adjusted_r2"

    def __init__(
        self, n_features: int, window: int | None = None, *, nan_policy: NanPolicy = "raise"
    ) -> None:
        super().__init__(window, nan_policy=nan_policy)
        self.n_features = n_features
        self.get()  # refuses a bad n_features now

    def get(self) -> float:
        value: float = self._state.adjusted_r2(self.n_features)
        if self._diverged:
            return self._worst()
        return value if value == value else 0.0


class PearsonR2(Metric):
    """r², the squared correlation of the actual and the predicted values.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = PearsonR2()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    PearsonR2: 0.94133
    """

    _name = "pearson_r2"


class MSE(Metric):
    """The mean squared error.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = MSE()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    MSE: 0.75
    """

    _name = "mse"


class RMSE(Metric):
    """The root mean squared error.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = RMSE()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    RMSE: 0.866025
    """

    _name = "rmse"


class MAE(Metric):
    """The mean absolute error.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = MAE()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    MAE: 0.75
    """

    _name = "mae"


class Percentage(Metric):
    """The mean of a term that only these metrics sum, so they keep a window's rows themselves."""

    def __init__(self, window: int | None = None, *, nan_policy: NanPolicy = "raise") -> None:
        super().__init__(window, nan_policy=nan_policy)
        self._state = Revertible(nan_policy, self._name)
        self._rows: deque[Row] = deque()

    def update(self, y_true: float, y_pred: float, w: float = 1.0) -> None:
        before = self.window and self._state.n
        super().update(y_true, y_pred, w)
        if self.window and self._state.n != before:
            self._rows.append((to_float(y_true, ""), to_float(y_pred, ""), to_float(w, "")))
            if len(self._rows) > self.window:
                self._state.revert(*self._rows.popleft())

    def get(self) -> float:
        if self._diverged:
            return self._worst()
        mean: float = self._state.mean_term()
        return math.sqrt(mean) if self._name == "rmsle" else 100 * mean


class MAPE(Percentage):
    """The mean absolute percentage error. As in river, an actual value of 0 counts as no error.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = MAPE()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    MAPE: 20.277778
    """

    _name = "mape"


class SMAPE(Percentage):
    """The symmetric mean absolute percentage error, from 0 to 200.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = SMAPE()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    SMAPE: 18.496732
    """

    _name = "smape"


class RMSLE(Percentage):
    """The root mean squared log error. It is infinite while it holds a value of −1 or less.

    Parameters
    ----------
    window
        Score only this many of the latest rows. By default, every row counts.
    nan_policy
        "raise" refuses a row with a missing value, and "omit" skips it.

    Examples
    --------
    >>> metric = RMSLE()
    >>> for y_true, y_pred in [(2, 3), (4, 4), (5, 4), (9, 8)]:
    ...     metric.update(y_true, y_pred)
    >>> metric
    RMSLE: 0.178258
    """

    _name = "rmsle"
