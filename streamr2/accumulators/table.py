"""States by key, side by side in one block of memory. The inside of every keyed container.

No method runs Python code between reading and writing, so threads need no lock.
"""

from datetime import datetime

import cython
from cython import Py_ssize_t, bint, double
from cython.cimports.cpython.bytearray import PyByteArray_Resize
from cython.cimports.cpython.object import Py_TYPE
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.streamr2.accumulators.rows import Row, Running, read_row
from cython.cimports.streamr2.kernel.metrics import Metrics
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MASKED,
    MISSING,
    MOST_BULK,
    State,
    add_row,
    bulk,
    clear,
    merge,
    overflow,
    pack,
    unpack,
)

from streamr2.accumulators import times
from streamr2.accumulators.keys import as_key

earliest = cython.declare(object, times.EARLIEST)
latest = cython.declare(object, times.LATEST)


@cython.cclass
class Table:
    """A key is present from its first counted or skipped row; keys stay in order of arrival."""

    _omit = cython.declare(bint, visibility="public")
    _slots = cython.declare(dict, visibility="readonly")
    memory: bytearray
    load: double  # the bulk of all rows

    def __cinit__(self):
        self._slots, self.memory = {}, bytearray()

    @cython.cfunc
    @cython.final
    @cython.exceptval(check=False)
    def at(self, slot: Py_ssize_t) -> cython.pointer[State]:
        return cython.cast(cython.pointer[State], cython.cast(cython.p_char, self.memory)) + slot

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def slot_of(self, key: object) -> Py_ssize_t:
        found = self._slots.get(key)
        if found is not None:
            return found
        slot: Py_ssize_t = len(self._slots)
        if len(self.memory) <= slot * cython.cast(Py_ssize_t, cython.sizeof(State)):
            PyByteArray_Resize(self.memory, (slot + 1) * cython.sizeof(State))
        clear(self.at(slot))
        self._slots[key] = slot
        return slot

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def carry(self, load: double) -> cython.int:
        """Take on more bulk, or refuse it while nothing has changed yet."""
        if not self.load + load < MOST_BULK:
            overflow()
        self.load += load
        return 0

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def take(self, key: object, row: cython.pointer[Row], verdict: cython.int) -> cython.int:
        if verdict == COUNTED:
            self.carry(bulk(row.y_true, row.y_pred, row.weight))
            state = self.at(self.slot_of(key))
            add_row(state, state, row.y_true, row.y_pred, row.weight)
        elif verdict == MISSING:
            self.at(self.slot_of(key)).n_skipped += 1
        return 0

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def absorb(self, keys: list, parts: cython.pointer[State]) -> cython.int:
        for i in range(len(keys)):
            part: State = parts[i]  # a copy, as `parts` may be this table's own memory
            if part.n or part.n_skipped:
                state = self.at(self.slot_of(keys[i]))
                if not merge(state, state, cython.address(part)):
                    overflow()
        return 0

    def _absorb(self, keys: list, packed: object) -> None:
        """Merge the ith packed state into the ith key, all or none. Keys may repeat.

        An empty table takes a bytearray over, which halves the peak memory.
        """
        count: Py_ssize_t = 0
        parts: cython.pointer[State] = unpack(packed, cython.address(count))
        if count != len(keys):
            raise ValueError(f"{len(keys)} keys for {count} states")
        load: double = 0
        for i in range(count):
            s = cython.address(parts[i].high)
            load += bulk(s.mean_true, s.mean_pred, s.weight) + s.m2_true + s.m2_pred
        self.carry(load)
        if not self._slots and type(packed) is bytearray:
            self.memory = packed
        self.absorb(keys, parts)

    def _absorb_table(self, other: Table) -> None:
        keys: list = list(other._slots)
        self.carry(other.load)
        self.absorb(keys, other.at(0))

    def _gather(self, keys: list) -> bytes:
        """The keys' packed states; an absent key's is empty."""
        packed: bytes = bytes(len(keys) * cython.sizeof(State))
        states = cython.cast(cython.pointer[State], cython.cast(cython.p_char, packed))
        for i in range(len(keys)):
            slot = self._slots.get(keys[i])
            if slot is not None:
                states[i] = self.at(slot)[0]
        return packed

    def _snapshot(self, kind: type, key: object) -> Running:
        """The key's state, as a read-only `kind`."""
        snapshot: Running = kind.__new__(kind)
        slot: Py_ssize_t = self._slots[key]
        snapshot.state, snapshot._omit, snapshot._frozen = self.at(slot)[0], self._omit, True
        return snapshot

    def _contents(self) -> tuple[list, bytes]:
        keys: list = list(self._slots)
        return keys, pack(self.at(0), len(keys))

    def _total(self) -> bytes:
        total = cython.declare(State)
        clear(cython.address(total))
        for slot in range(len(self._slots)):
            if not merge(cython.address(total), cython.address(total), self.at(slot)):
                overflow()
        return pack(cython.address(total), 1)

    def _columns(self, names: tuple) -> tuple[list, bytearray]:
        """The keys, and for each name in turn that attribute of every key, as packed doubles."""
        cursor: Metrics = Metrics()
        keys: list = list(self._slots)
        packed: bytearray = bytearray(8 * len(names) * len(keys))
        values = cython.cast(cython.p_double, cython.cast(cython.p_char, packed))
        properties: list = [vars(Metrics)[name] for name in names]
        for slot in range(len(keys)):
            cursor.state = self.at(slot)[0]
            for i in range(len(names)):
                reader = properties[i]
                values[i * len(keys) + slot] = Py_TYPE(reader).tp_descr_get(reader, cursor, None)
        return keys, packed


@cython.cfunc
def plain_key(key: object, position: Py_ssize_t) -> object:
    if type(key) is str or type(key) is int:
        return key
    if type(key) is tuple:
        for part in cython.cast(tuple, key):
            if type(part) is not str and type(part) is not int:
                break
        else:
            return key
    return as_key(key, "key" if position < 0 else f"keys[{position}]")


def number_objects(values: object, codes: int32_t[::1], first: Py_ssize_t) -> list:
    """The distinct keys among Python objects. Each value's place among them goes to `codes`."""
    numbers: dict = {}
    i: Py_ssize_t = 0
    for value in values:
        if i == codes.shape[0]:
            break
        key = plain_key(value, first + i)
        code = numbers.get(key)
        if code is None:
            code = numbers[key] = len(numbers)
        codes[i] = code
        i += 1
    if i != codes.shape[0]:
        raise ValueError("keys changed its length while it was read")
    return list(numbers)


@cython.cclass
class KeyTable(Table):
    def update(self, key: object, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row to its key's group. A refused row changes nothing."""
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        if verdict != MASKED:
            self.take(plain_key(key, -1), cython.address(row), verdict)


@cython.cclass
class TimeTable(Table):
    """Keys are bucket numbers from the epoch, and None for rows skipped for want of a time."""

    _width = cython.declare(int64_t, visibility="public")

    def update(self, time: object, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row to the bucket of its time. A refused row changes nothing."""
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        if verdict == MASKED:
            return
        if type(time) is datetime:
            time = times.datetime_seconds(time)
        if not ((type(time) is float or type(time) is int) and earliest <= time < latest):
            time = times.whole_seconds(time, "time", self._omit)
        if time is None:
            self.take(None, cython.address(row), MISSING)
        else:
            bucket: int64_t = cython.cast(int64_t, floor(floor(time) / self._width))
            self.take(bucket, cython.address(row), verdict)

    def _drop_before(self, bucket: int64_t) -> None:
        kept: dict = {}
        for key, slot in self._slots.items():
            if key is None or key >= bucket:
                self.at(len(kept))[0] = self.at(slot)[0]
                kept[key] = len(kept)
        self._slots = kept
        PyByteArray_Resize(self.memory, len(kept) * cython.sizeof(State))


def pack_row(y_true: list, y_pred: list, weight: object, omit: bint) -> bytes:
    """One packed state for each output of one row."""
    packed: bytes = bytes(len(y_true) * cython.sizeof(State))
    states = cython.cast(cython.pointer[State], cython.cast(cython.p_char, packed))
    row = cython.declare(Row)
    for i in range(min(len(y_true), len(y_pred))):
        try:
            verdict = read_row(cython.address(row), y_true[i], y_pred[i], weight, omit)
        except ValueError as error:
            raise ValueError(f"output {i}: {error}") from None
        states[i].n_skipped = verdict == MISSING
        if verdict == COUNTED and not add_row(
            states + i, states + i, row.y_true, row.y_pred, row.weight
        ):
            overflow()
    return packed
