"""The calls that a learning loop makes of a river metric at every row."""

import cython
from cython.cimports.libc.math import isnan
from cython.cimports.streamr2.accumulators.stores.running import Running
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.metrics import Metric
from cython.cimports.streamr2.kernel.state import COUNTED


@cython.cclass
class LearningLoop:
    """What is rare is left to a subclass."""

    _state = cython.declare(Running, visibility="public")
    _metric = cython.declare(Metric, visibility="public")
    # How many diverged rows it holds; or with a window, the rows until the last of them has left.
    _diverged = cython.declare(cython.longlong, visibility="public")
    _has_window = cython.declare(cython.bint, visibility="public")
    # Only an old pickle sets this. It says that river's window may revert its oldest row again.
    _expects_repeat = cython.declare(cython.bint, visibility="public")

    def update(self, y_true: object, y_pred: object, w: object = 1.0) -> None:
        """Add one row. A refused row changes nothing.

        Parameters
        ----------
        y_true
            The actual value.
        y_pred
            The predicted value.
        w
            The row's weight, which cannot be negative.

        Examples
        --------
        >>> from streamr2.river import MAE
        >>> metric = MAE()
        >>> metric.update(2, 3)
        >>> metric.update(4, 9, w=3)
        >>> metric.get()
        4.0
        """
        row = cython.declare(Row)
        state: Running = self.started()
        try:
            verdict = read_row(cython.address(row), y_true, y_pred, w, state._omit)
            state.take(cython.address(row), verdict)
        except ValueError as error:
            self._on_refusal(error, y_true, y_pred, w)
        else:
            self._diverged -= self._diverged > 0 and self._has_window and verdict == COUNTED

    def revert(self, y_true: object, y_pred: object, w: object = 1.0) -> None:
        """Take out a row that was added, leaving no rounding error. river's windows call this.

        Parameters
        ----------
        y_true, y_pred, w
            The values that were passed to `update`.

        Examples
        --------
        >>> from streamr2.river import MAE
        >>> metric = MAE()
        >>> metric.update(1e17, 0)
        >>> metric.update(2, 3)
        >>> metric.revert(1e17, 0)
        >>> metric.get()
        1.0
        """
        if self._has_window:
            raise ValueError("a metric with window= drops its own old rows, so it cannot revert")
        if self._expects_repeat:
            self._expects_repeat = False
            if self._is_called_by_rolling():
                return
        try:
            self.started().revert(y_true, y_pred, w)
        except ValueError:
            if not (self._diverged and self._has_diverged(y_true, y_pred, w)):
                raise
            self._diverged -= 1

    def get(self) -> float:
        """The metric, or 0.0 while it is undefined."""
        if self._diverged:
            return self._worst()
        if self._metric is None:
            raise NotImplementedError
        value: cython.double = self._metric.formula(cython.address(self.started().read().high))
        return 0.0 if isnan(value) else value

    def _on_refusal(self, error: ValueError, y_true: object, y_pred: object, w: object) -> None:
        raise NotImplementedError

    def _is_called_by_rolling(self) -> bool:
        raise NotImplementedError

    def _has_diverged(self, y_true: object, y_pred: object, w: object) -> bool:
        raise NotImplementedError

    def _worst(self) -> float:
        raise NotImplementedError

    @cython.cfunc
    @cython.final
    def started(self) -> Running:
        if self._state is None:
            raise TypeError("this metric's __init__ has not run")
        return self._state
