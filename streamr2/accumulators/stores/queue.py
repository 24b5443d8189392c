"""The inside of Rolling."""

import cython
from cython import Py_ssize_t, double
from cython.cimports.cpython.bytearray import PyByteArray_Resize
from cython.cimports.libc.math import isnan
from cython.cimports.libc.string import memmove
from cython.cimports.streamr2.accumulators.stores.running import Running
from cython.cimports.streamr2.inputs.rows import Row
from cython.cimports.streamr2.kernel.runs import Columns, add_rows
from cython.cimports.streamr2.kernel.state import (
    State,
    add_row,
    clear,
    is_count,
    is_safe,
    merge,
    overflow,
    row_magnitude,
)

# Stacking a row costs about as much as summing this many.
STACKING_COST = cython.declare(Py_ssize_t, 6)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def counts(row: Row) -> cython.bint:
    return row.weight > 0 and not isnan(row.y_true - row.y_pred)


@cython.cclass
class Queue(Running):
    """The last rows, as two stacks of states: constant amortised time, and no subtraction.

    Rows head..tail are in the window. Each of head..split has the state of the rows from itself to
    `split`, so dropping the oldest costs nothing; `back` has the state of split..summed. Both are
    brought up to date only when read. After a large batch, it is quicker to sum the window anew.
    """

    _size = cython.declare(Py_ssize_t, visibility="public")
    row_memory: bytearray
    rows: cython.pointer[Row]
    capacity: Py_ssize_t
    suffix_memory: bytearray
    suffixes: cython.pointer[State]
    head: Py_ssize_t
    split: Py_ssize_t
    summed: Py_ssize_t
    tail: Py_ssize_t
    back: State

    def __cinit__(self):
        self.row_memory, self.suffix_memory = bytearray(), bytearray()

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        if not is_safe(row_magnitude(y_true, y_pred, weight)):
            overflow()
        if self.tail == self.capacity:
            self.make_room(1)
        self.rows[self.tail] = Row(y_true, y_pred, weight)
        self.tail += 1
        self.head += self.tail - self.head > self._size
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def make_room(self, more: Py_ssize_t) -> cython.int:
        held: Py_ssize_t = self.tail - self.head
        capacity: Py_ssize_t = max(self.capacity, 2 * held + more + 8)
        PyByteArray_Resize(
            self.suffix_memory, (min(capacity, self._size) + 1) * cython.sizeof(State)
        )
        self.suffixes = cython.cast(
            cython.pointer[State], cython.cast(cython.p_char, self.suffix_memory)
        )
        PyByteArray_Resize(self.row_memory, capacity * cython.sizeof(Row))
        self.rows = cython.cast(cython.pointer[Row], cython.cast(cython.p_char, self.row_memory))
        self.capacity = capacity
        memmove(self.rows, self.rows + self.head, held * cython.sizeof(Row))
        self.split -= self.head
        self.summed -= self.head
        self.head, self.tail = 0, held
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def stack(self, split: Py_ssize_t) -> cython.void:
        """Rebuild the stacks: suffixes[k] becomes the state of the k rows before `split`."""
        clear(self.suffixes)
        for k in range(split - self.head):
            row = self.rows + split - k - 1
            add_row(self.suffixes + k + 1, self.suffixes + k, row.y_true, row.y_pred, row.weight)
        self.split = self.summed = split
        clear(cython.address(self.back))

    @cython.cfunc
    @cython.exceptval(check=False)
    def sum_anew(self) -> cython.pointer[State]:
        state, n_skipped = cython.address(self.state), self.state.n_skipped
        clear(state)
        if self.head < self.tail:  # or else there may be no memory to point into
            first: cython.pointer[Row] = self.rows + self.head
            y_true, y_pred = cython.address(first.y_true), cython.address(first.y_pred)
            rows: Columns = Columns(y_true, y_pred, cython.address(first.weight))
            step: Py_ssize_t = cython.sizeof(Row) // cython.sizeof(double)
            add_rows(state, rows, self.tail - self.head, step)
        state.n_skipped, self.summed = n_skipped, self.tail
        return state

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        if self.summed == self.tail:
            return cython.address(self.state)
        if self.split <= self.head:
            if STACKING_COST * (self.tail - self.summed) > self.tail - self.head + STACKING_COST:
                return self.sum_anew()
            self.stack(self.tail)
        return self.merge_stacks()

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(check=False)
    def merge_stacks(self) -> cython.pointer[State]:
        state, back = cython.address(self.state), cython.address(self.back)
        while self.summed < self.tail:
            row = self.rows + self.summed
            add_row(back, back, row.y_true, row.y_pred, row.weight)
            self.summed += 1
        back.n_skipped = state.n_skipped
        merge(state, self.suffixes + (self.split - self.head), back)
        return state

    def _append(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
        n_skipped: cython.longlong,
    ) -> None:
        """Those that count among checked rows. Any before the last `_size` are not even copied."""
        first: Py_ssize_t = y_true.shape[0]
        more: Py_ssize_t = 0
        while first and more < self._size:
            first -= 1
            more += counts(
                Row(y_true[first], y_pred[first], 1 if weight is None else weight[first])
            )
        if self.tail + more > self.capacity:
            self.make_room(more)
        end: Py_ssize_t = self.tail + more
        for i in range(first, y_true.shape[0]):
            row: Row = Row(y_true[i], y_pred[i], 1 if weight is None else weight[i])
            if counts(row) and self.tail < end:  # another thread may write to the caller's arrays
                self.rows[self.tail] = row
                self.tail += 1
        self.head = max(self.head, self.tail - self._size)
        self.state.n_skipped += n_skipped

    def _contents(self) -> tuple[bytes, int, int]:
        """The packed rows, how many of them are stacked, and n_skipped."""
        self.read()
        size: Py_ssize_t = cython.sizeof(Row)
        rows = bytes(self.row_memory[self.head * size : self.tail * size])
        return rows, max(0, self.split - self.head), self.state.n_skipped

    def _resume(self, stacked: Py_ssize_t, n_skipped: cython.longlong) -> None:
        """Stack the rows as they were when saved, so that readings keep their last bits."""
        if not 0 <= stacked <= self.tail - self.head or not is_count(n_skipped):
            raise ValueError("a count is out of range")
        self.state.n_skipped = n_skipped
        if stacked:
            self.stack(self.head + stacked)
            self.merge_stacks()
        else:
            self.sum_anew()
