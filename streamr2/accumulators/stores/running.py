"""One state that takes rows: the inside of an Accumulator, and the base of the windows'."""

import cython
from cython import double
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.libc.math import isfinite
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.metrics import StateReader
from cython.cimports.streamr2.kernel.state import COUNTED, MISSING, State, add_row, merge, overflow
from cython.cimports.streamr2.kernel.state_array import StateArray


@cython.cclass
class Running(StateReader):
    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row. A refused row changes nothing."""
        if self._frozen:
            refuse_frozen()
        if type(y_true) is float and type(y_pred) is float and type(weight) is float:
            y, p, w = (
                PyFloat_AS_DOUBLE(y_true),
                PyFloat_AS_DOUBLE(y_pred),
                PyFloat_AS_DOUBLE(weight),
            )
            if w > 0 and isfinite(y + p + w):  # the usual row, which saves a call
                self.count(y, p, w)
                return
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        self.take(cython.address(row), verdict)

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def take(self, row: cython.pointer[Row], verdict: cython.int) -> cython.int:
        if verdict == COUNTED:
            return self.count(row.y_true, row.y_pred, row.weight)
        self.state.n_skipped += verdict == MISSING
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        state: cython.pointer[State] = cython.address(self.state)
        return add_row(state, state, y_true, y_pred, weight) or overflow()

    def _absorb(self, parts: StateArray) -> None:
        """Merge in states, all or none."""
        if self._frozen:
            refuse_frozen()
        total: State = self.state
        for i in range(parts.count):
            if not merge(cython.address(total), cython.address(total), parts.states + i):
                overflow()
        self.state = total


@cython.cfunc
@cython.exceptval(-1, check=False)
def refuse_frozen() -> cython.int:
    raise TypeError(
        "this is a read-only snapshot, so the rows would never reach its container; "
        "update the container, or take copy.copy() of the snapshot"
    )
