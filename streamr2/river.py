"""Real river metrics over streamr2's states."""

import math
from collections import deque
from functools import cache
from threading import get_ident
from typing import Any, ClassVar

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.revertible import TERMS, Revertible
from streamr2.accumulators.rolling import Rolling
from streamr2.accumulators.stores.learning_loop import LAST_REFUSAL, LearningLoop
from streamr2.inputs.extras import require
from streamr2.inputs.scalars import NanPolicy, is_null, to_float
from streamr2.kernel.metrics import METRICS, PROPERTIES

require("river", "river")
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
        """The rows so far, less any that diverged, as a read-only Accumulator."""
        return self._state.snapshot()  # type: ignore[no-any-return]

    @property
    def bigger_is_better(self) -> bool:
        """True for R² and its kin, false for the errors."""
        return self._name not in TERMS and METRICS[self._name].best == "highest"

    def _on_refusal(self, error: ValueError, y_true: float, y_pred: float, w: float) -> None:
        if not self._has_diverged(y_true, y_pred, w):
            LAST_REFUSAL[0] = LAST_REFUSAL[0][0] + 1, get_ident()
            raise error
        self._diverged = self.window or self._diverged + 1

    def _is_repeat(self, row: Row) -> bool:
        repeat = self._repeat()
        return repeat is not None and _same(repeat, row)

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

    def _repeat(self) -> Row | None:
        """The row that river is about to revert a second time, if any.

        Its Rolling reverts before it updates, and reverts again if that update was refused.
        """
        _, thread = refusal = LAST_REFUSAL[0]
        row, seen = self._reverted or (None, refusal)
        return row if seen is None or (seen != refusal and thread == get_ident()) else None

    def __reduce__(self) -> tuple[Any, ...]:
        reverted = (row := self._repeat()) and (row, None)
        compiled = {"_state": self._state, "_diverged": self._diverged, "_reverted": reverted}
        return _blank, (_named(type(self), None),), vars(self) | compiled

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        if repeat := getattr(self._state, "repeat", None):  # as 0.1.0 saved it
            self._reverted = repeat, None
            del self._state.repeat
        self._settle()


def _same(first: Row, second: Row) -> bool:
    """NaN is the same as NaN."""
    return all(
        repr(to_float(a, "")) == repr(to_float(b, "")) for a, b in zip(first, second, strict=True)
    )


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
        value: float = self._state.adjusted_r2(self.n_features)
        if self._diverged:
            return self._worst()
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
    """The mean absolute percentage error. As in river, an actual value of 0 counts as no error."""

    _name = "mape"


class SMAPE(Percentage):
    """The symmetric mean absolute percentage error, from 0 to 200."""

    _name = "smape"


class RMSLE(Percentage):
    """The root mean squared log error. It is infinite while it holds a value of −1 or less."""

    _name = "rmsle"
