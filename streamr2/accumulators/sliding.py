"""The compiled insides of Rolling and Decaying."""

import cython
from cython import Py_ssize_t, double
from cython.cimports.cpython.bytearray import PyByteArray_Resize
from cython.cimports.libc.math import exp2
from cython.cimports.libc.string import memmove
from cython.cimports.streamr2.accumulators.rows import Row, Running, admit
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MOST_BULK,
    N_SUMS,
    State,
    add_row,
    bulk,
    clear,
    field,
    merge,
    overflow,
    pack,
    unpack,
)


@cython.cclass
class Queue(Running):
    """The last rows, as two stacks of states: constant amortised time, and no subtraction.

    Rows head..tail are in the window. Each of head..split has the state of the rows from itself to
    `split`, so dropping the oldest costs nothing; `back` has the state of split..summed. Both are
    brought up to date only when read.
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
        if not bulk(y_true, y_pred, weight) < MOST_BULK:
            overflow()
        if self.tail == self.capacity:
            self.make_room()
        self.rows[self.tail] = Row(y_true, y_pred, weight)
        self.tail += 1
        self.head += self.tail - self.head > self._size
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def make_room(self) -> cython.int:
        held: Py_ssize_t = self.tail - self.head
        capacity: Py_ssize_t = max(self.capacity, 2 * held + 8)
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
    def read(self) -> cython.pointer[State]:
        state, back = cython.address(self.state), cython.address(self.back)
        if self.summed == self.tail:
            return state
        if self.split <= self.head:
            self.stack(self.tail)
        while self.summed < self.tail:
            row = self.rows + self.summed
            add_row(back, back, row.y_true, row.y_pred, row.weight)
            self.summed += 1
        back.n_skipped = state.n_skipped
        merge(state, self.suffixes + (self.split - self.head), back)
        return state

    def _append(self, later: Queue, n_skipped: cython.longlong) -> None:
        for i in range(later.head, later.tail):
            self.count(later.rows[i].y_true, later.rows[i].y_pred, later.rows[i].weight)
        self.state.n_skipped += n_skipped

    def _contents(self) -> tuple[bytes, int, int]:
        """The packed rows, how many of them are stacked, and n_skipped."""
        size: Py_ssize_t = cython.sizeof(Row)
        rows = bytes(self.row_memory[self.head * size : self.tail * size])
        return rows, max(0, self.split - self.head), self.state.n_skipped

    def _resume(self, stacked: Py_ssize_t, n_skipped: cython.longlong) -> None:
        """Stack the rows as they were when saved, so that readings keep their last bits."""
        if not 0 <= stacked <= self.tail - self.head or n_skipped >> 62:
            raise ValueError("a count is out of range")
        self.state.n_skipped = n_skipped
        if stacked:
            self.stack(self.head + stacked)
            self.back.n_skipped = n_skipped
            merge(cython.address(self.state), self.suffixes + stacked, cython.address(self.back))


@cython.cfunc
@cython.exceptval(check=False)
def scale(out: cython.pointer[State], state: cython.pointer[State], factor: double) -> cython.void:
    """Multiply every row's weight by `factor`, which leaves the means as they are."""
    out[0] = state[0]
    mean_true, mean_pred = cython.address(out.high.mean_true), cython.address(out.high.mean_pred)
    for i in range(N_SUMS):
        total = field(cython.address(out.high), i)
        if total != mean_true and total != mean_pred:
            total[0] *= factor
            field(cython.address(out.low), i)[0] = 0  # the product's rounding is as large


@cython.cclass
class Fading(Running):
    """Decay by giving new rows more weight, so that old ones are not rounded again at every row.

    `state` has the weights as they stood `age` rows ago.
    """

    _half_life = cython.declare(double, visibility="public")
    age: cython.longlong
    present: State

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        state = cython.address(self.state)
        if not bulk(y_true, y_pred, weight) < MOST_BULK:
            overflow()
        self.age += 1
        if self.age > 8 * self._half_life:
            self.settle()
        weight *= exp2(self.age / self._half_life)
        return add_row(state, state, y_true, y_pred, weight) or overflow()

    @cython.cfunc
    @cython.exceptval(check=False)
    def settle(self) -> cython.void:
        self.state = self.read()[0]
        self.age = 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        if self.age == 0:
            return cython.address(self.state)
        present = cython.address(self.present)
        scale(present, cython.address(self.state), exp2(-self.age / self._half_life))
        return present

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def merge_later(self, added: State, lag: cython.longlong) -> cython.int:
        """Merge in later rows, whose weights are as they stood `lag` rows before their end."""
        state = cython.address(self.state)
        self.age += added.n
        if self.age > 8 * self._half_life:
            self.settle()
        if added.n:
            growth: double = exp2((self.age - lag) / self._half_life)
            scale(cython.address(added), cython.address(added), growth)
        return merge(state, state, cython.address(added)) or overflow()

    def _append(self, later: Fading) -> None:
        self.merge_later(later.read()[0], 0)

    def _weigh(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
        first: Py_ssize_t,
        run: Py_ssize_t,
        out: double[::1],
    ) -> None:
        """Check the rows, and write weights that grow with each counted row of a run."""
        step: double = exp2(1 / self._half_life)
        for piece in range((len(out) + run - 1) // run):
            growth: double = 1
            for i in range(piece * run, min((piece + 1) * run, out.shape[0])):
                w: double = 1.0 if weight is None else weight[i]
                out[i] = w * growth
                if w > 0 and bulk(y_true[i], y_pred[i], w) < MOST_BULK:
                    growth *= step
                else:
                    row: Row = Row(y_true[i], y_pred[i], w)
                    if admit(cython.address(row), self._omit, first + i) == COUNTED:
                        overflow()

    def _append_runs(self, packed: bytes) -> None:
        count: Py_ssize_t = 0
        runs: cython.pointer[State] = unpack(packed, cython.address(count))
        for i in range(count):
            self.merge_later(runs[i], runs[i].n - 1)

    def _contents(self) -> tuple[bytes, int]:
        return pack(cython.address(self.state), 1), self.age

    def _resume(self, age: cython.longlong) -> None:
        if not 0 <= age <= min(8 * self._half_life, self.state.n):
            raise ValueError("its age is out of range")
        self.age = age
