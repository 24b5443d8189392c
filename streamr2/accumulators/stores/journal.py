"""A state from which any row can be taken out again, exactly, by merging the others anew."""

from array import array
from itertools import chain
from threading import get_ident

import cython
from cython import Py_ssize_t, double
from cython.cimports.cpython.bytearray import PyByteArray_Resize
from cython.cimports.streamr2.accumulators.stores.running import Running
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    State,
    add_row,
    clear,
    is_safe,
    merge,
    overflow,
    row_magnitude,
)
from cython.cimports.streamr2.kernel.state_array import StateArray, copied_states

LIMIT = 250_000
limit = cython.declare(Py_ssize_t, LIMIT)
# Shared by all journals, since in a bundle of metrics only the first sees a refused row.
refusals = cython.declare(cython.longlong, 0)
refusing_thread = cython.declare(object, None)


@cython.cclass
class Journal(Running):
    """Logs its first rows, and at the first `revert` moves them into a binary tree of states.

    Reverts come in any order: a time window drops late rows early, and ties newest first.
    """

    log: bytearray  # None once it is past the limit, or has become the tree
    leaves: dict  # row -> the tree's leaves that hold it; None until the first revert
    free: list
    memory: bytearray  # node i merges nodes 2i and 2i + 1, and the second half are the leaves
    nodes: cython.pointer[State]  # n is -1 in a node that is out of date
    changed: cython.bint
    last_reverted: tuple
    refusals_seen: cython.longlong  # as of that revert

    def __cinit__(self):
        self.log = bytearray()

    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        global refusals, refusing_thread
        row = cython.declare(Row)
        try:
            verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
            self.take(cython.address(row), verdict)
        except ValueError:
            refusals, refusing_thread = refusals + 1, get_ident()
            raise
        self.last_reverted = None

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        if not is_safe(row_magnitude(y_true, y_pred, weight)):
            overflow()
        if self.leaves is not None:
            return self.plant((y_true, y_pred, weight))
        if self.state.n >= limit:
            self.log = None
        elif self.log is not None:
            held: Py_ssize_t = len(self.log) // cython.sizeof(Row)
            PyByteArray_Resize(self.log, (held + 1) * cython.sizeof(Row))
            rows = cython.cast(cython.pointer[Row], cython.cast(cython.p_char, self.log))
            rows[held] = Row(y_true, y_pred, weight)
        return Running.count(self, y_true, y_pred, weight)

    def revert(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        row = cython.declare(Row)
        if read_row(cython.address(row), y_true, y_pred, weight, self._omit) != COUNTED:
            return
        key: tuple = (row.y_true, row.y_pred, row.weight)
        if self.refusals_seen != refusals and key == self._repeat():
            return
        if self.leaves is None:
            self._grow_tree()
        leaves: list = self.leaves.get(key)
        if leaves is None:
            raise ValueError(f"cannot revert the row {key}, which this metric does not hold")
        self.free.append(leaves[len(leaves) - 1])
        self.clear_leaf(leaves.pop())
        if not leaves:
            del self.leaves[key]
        self.refusals_seen, self.last_reverted = refusals, key

    def _repeat(self) -> tuple | None:
        """The row that river is about to revert a second time, if any.

        Its Rolling reverts before it updates, and reverts again if that update was refused.
        """
        refused = self.refusals_seen < 0 or (
            self.refusals_seen != refusals and refusing_thread == get_ident()
        )
        return self.last_reverted if refused else None

    def _grow_tree(self) -> None:
        """Move every row into a tree with room for more."""
        if self.leaves is None and self.log is None:
            raise ValueError(
                f"cannot revert after more than {LIMIT:,} rows without a revert; "
                "for larger windows, give the metric window=N or use streamr2.Timeline"
            )
        rows: list = self._rows()
        width: Py_ssize_t = 1 << len(rows).bit_length()
        grown: Journal = Journal()  # built apart, in case the memory runs out
        grown.memory = bytearray(2 * width * cython.sizeof(State))
        grown.nodes = cython.cast(cython.pointer[State], cython.cast(cython.p_char, grown.memory))
        grown.leaves, grown.free = {}, list(range(2 * width - 1, width - 1, -1))
        for row in rows:
            grown.plant(row)
        self.memory, self.nodes, self.changed = grown.memory, grown.nodes, True
        self.leaves, self.free, self.log = grown.leaves, grown.free, None

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def plant(self, row: tuple) -> cython.int:
        if not self.free:
            self._grow_tree()
        self.leaves.setdefault(row, []).append(self.free[len(self.free) - 1])
        leaf = self.clear_leaf(self.free.pop())
        return add_row(leaf, leaf, row[0], row[1], row[2])

    @cython.cfunc
    @cython.exceptval(check=False)
    def clear_leaf(self, leaf: Py_ssize_t) -> cython.pointer[State]:
        self.changed = True
        clear(self.nodes + leaf)
        node: Py_ssize_t = leaf // 2
        while node and self.nodes[node].n >= 0:
            self.nodes[node].n = -1
            node //= 2
        return self.nodes + leaf

    @cython.cfunc
    @cython.exceptval(check=False)
    def fresh(self, node: Py_ssize_t) -> cython.pointer[State]:
        if self.nodes[node].n < 0:
            merge(self.nodes + node, self.fresh(2 * node), self.fresh(2 * node + 1))
        return self.nodes + node

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        if self.leaves is not None and self.changed:
            self.changed = False
            n_skipped = self.state.n_skipped
            self.state = self.fresh(1)[0]
            self.state.n_skipped = n_skipped
        return cython.address(self.state)

    def _rows(self) -> list:
        if self.leaves is not None:
            return [row for row, leaves in self.leaves.items() for _ in leaves]
        values = iter(memoryview(bytes(self.log or b"")).cast("d"))
        return list(zip(values, values, values, strict=True))

    def _contents(self) -> tuple[StateArray, bytes, bool]:
        """The state, the packed rows that can be reverted, and whether any has been."""
        if self.leaves is None:
            return copied_states(self.read(), 1), bytes(self.log or b""), False
        rows = array("d", chain.from_iterable(self._rows()))
        return copied_states(self.read(), 1), rows.tobytes(), True

    def _resume(self, state: StateArray, repeat: tuple | None) -> None:
        """Take up the saved state, once the saved rows have been fed in again."""
        self.refusals_seen, self.last_reverted = -1, repeat
        fed = self.read().n
        clear(cython.address(self.state))
        self._absorb(state)
        if self.state.n != fed:
            self.log = None
