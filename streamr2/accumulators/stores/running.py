"""One state that takes rows: the inside of an Accumulator, and the base of the windows'."""

import cython
from cython import double
from cython.cimports.streamr2.inputs.rows import Row, admit, read_row
from cython.cimports.streamr2.kernel.metrics import StateReader
from cython.cimports.streamr2.kernel.state import COUNTED, MISSING, State, add_row, merge, overflow
from cython.cimports.streamr2.kernel.state_array import StateArray


@cython.cclass
class Running(StateReader):
    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row. A refused row changes nothing."""
        if self._frozen:
            refuse_frozen()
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

    def _feed(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
        first: cython.Py_ssize_t,
    ) -> None:
        """Add rows one by one, up to the first that is refused. Errors number them from `first`."""
        for i in range(y_true.shape[0]):
            row: Row = Row(y_true[i], y_pred[i], 1.0 if weight is None else weight[i])
            self.take(cython.address(row), admit(cython.address(row), self._omit, first + i))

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
