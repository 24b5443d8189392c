"""States by key, side by side in one block of memory. The inside of every keyed container."""

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.string import memcpy
from cython.cimports.streamr2.accumulators.stores.running import Running
from cython.cimports.streamr2.inputs.rows import Row
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    State,
    add_row,
    clear,
    is_count,
    is_safe,
    merge,
    overflow,
    row_magnitude,
)
from cython.cimports.streamr2.kernel.state_array import (
    StateArray,
    blank_states,
    copied_states,
    empty_states,
)


@cython.cclass
class StateTable:
    """A key is present from its first counted or skipped row; keys stay in order of arrival."""

    def __cinit__(self):
        self._slots, self.array = {}, blank_states(0)

    @cython.cfunc
    @cython.final
    @cython.exceptval(check=False)
    def at(self, slot: Py_ssize_t) -> cython.pointer[State]:
        return self.array.states + slot

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def make_room(self, count: Py_ssize_t) -> cython.int:
        room: Py_ssize_t = self.array.count
        if room < count:
            larger: StateArray = blank_states(max(count, room + room // 4 + 4))
            memcpy(larger.states, self.array.states, room * cython.sizeof(State))
            self.array = larger
        return 0

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def take(self, key: object, row: cython.pointer[Row], verdict: cython.int) -> cython.int:
        """Add a row that is counted, or else skipped."""
        magnitude: double = self.magnitude
        if verdict == COUNTED:
            magnitude += row_magnitude(row.y_true, row.y_pred, row.weight)
        if not is_safe(magnitude):
            overflow()
        slot = self._slots.get(key)
        if slot is None:
            slot = len(self._slots)
            self.make_room(slot + 1)
            clear(self.at(slot))
            self._slots[key] = slot
        state, self.magnitude = self.at(slot), magnitude
        if verdict == COUNTED:
            add_row(state, state, row.y_true, row.y_pred, row.weight)
        else:
            state.n_skipped += 1
        return 0

    def _absorb(self, keys: list, parts: StateArray, spare: bint = False) -> None:
        """Merge the ith state into the ith key, all or none. Keys may repeat.

        An empty table takes over the memory of `spare` states, which halves the peak.
        """
        if parts.count != len(keys):
            raise ValueError(f"{len(keys)} keys for {parts.count} states")
        magnitude: double = 0
        for i in range(parts.count):
            s = cython.address(parts.states[i].high)
            magnitude += row_magnitude(s.mean_true, s.mean_pred, s.weight) + s.m2_true + s.m2_pred
        if spare and not self._slots:
            self.array = parts
        plan(self, keys, parts, magnitude).commit()

    def _gather(self, keys: list) -> StateArray:
        """The keys' states; an absent key's is empty."""
        array: StateArray = empty_states(len(keys))
        for i in range(array.count):
            slot = self._slots.get(keys[i])
            if slot is not None:
                array.states[i] = self.at(slot)[0]
        return array

    def _snapshot(self, kind: type, key: object) -> Running:
        """The key's state, as a read-only `kind`."""
        snapshot: Running = kind.__new__(kind)
        slot: Py_ssize_t = self._slots[key]
        snapshot.state, snapshot._omit, snapshot._frozen = self.at(slot)[0], self._omit, True
        return snapshot

    def _contents(self) -> tuple[list, StateArray]:
        keys: list = list(self._slots)
        return keys, copied_states(self.at(0), len(keys))

    def _total(self) -> StateArray:
        total: StateArray = empty_states(1)
        for slot in range(len(self._slots)):
            if not merge(total.states, total.states, self.at(slot)):
                overflow()
        return total


@cython.final
@cython.cclass
class Plan:
    """A merge into a table that has got all its slots, so that nothing is left that could fail."""

    table: StateTable
    keys: list
    parts: StateArray  # a state for each key
    slots: bytearray  # a slot for each key, or -1 for an empty state
    held: Py_ssize_t  # the table's size before
    magnitude: double

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def claim_slots(self) -> cython.int:
        slots = cython.cast(cython.pointer[Py_ssize_t], cython.cast(cython.p_char, self.slots))
        parts = self.parts.states
        for i in range(len(self.keys)):
            slots[i] = -1
            if parts[i].n or parts[i].n_skipped:
                slots[i] = self.table._slots.setdefault(self.keys[i], len(self.table._slots))
                if slots[i] < self.held:
                    old = self.table.at(slots[i])
                    if not is_count((old.n + parts[i].n) | (old.n_skipped + parts[i].n_skipped)):
                        overflow()
        return self.table.make_room(len(self.table._slots))

    @cython.cfunc
    def cancel(self) -> cython.int:
        for key in self.keys:
            slot: Py_ssize_t = self.table._slots.get(key, -1)
            if slot >= self.held:
                del self.table._slots[key]
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def commit(self) -> cython.void:
        slots = cython.cast(cython.pointer[Py_ssize_t], cython.cast(cython.p_char, self.slots))
        parts = self.parts.states
        for i in range(len(self.keys)):
            part: State = parts[i]  # a copy, as `parts` may be the table's own memory
            if slots[i] == self.held:
                self.table.at(slots[i])[0] = part
                self.held += 1
            elif slots[i] >= 0:
                merge(self.table.at(slots[i]), self.table.at(slots[i]), cython.address(part))
        self.table.magnitude += self.magnitude


@cython.cfunc
def plan(table: StateTable, keys: list, parts: StateArray, magnitude: double) -> Plan:
    made: Plan = Plan.__new__(Plan)
    made.table, made.keys, made.parts, made.magnitude = table, keys, parts, magnitude
    made.slots, made.held = bytearray(len(keys) * cython.sizeof(Py_ssize_t)), len(table._slots)
    if not is_safe(table.magnitude + magnitude):
        overflow()
    try:
        made.claim_slots()
    except BaseException:
        made.cancel()
        raise
    return made


def merge_tables(tables: list, others: list) -> None:
    """Merge each of `others` into its table, all or none."""
    keys: list = []
    for other in others:
        keys.append(list(other._slots))
    plans: list = [None] * len(tables)
    each: Plan
    try:
        for i in range(len(tables)):
            source: StateTable = others[i]
            plans[i] = plan(tables[i], keys[i], source.array, source.magnitude)
    except BaseException:
        for each in plans:
            if each is not None:
                each.cancel()
        raise
    for each in plans:
        each.commit()
