"""Numbers the distinct keys of a batch, and gets each row to its key's state."""

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.streamr2.kernel.state import (
    MASKED,
    MISSING,
    State,
    add_row,
    judge,
    overflow,
    unpack,
)

Entry = cython.struct(key=int64_t, code_plus_one=int64_t)


@cython.final
@cython.cclass
class Numbering:
    """Gives 64-bit keys the codes 0, 1, 2... in order of first appearance."""

    memory: bytearray
    entries: cython.pointer[Entry]
    bits: cython.int
    count: Py_ssize_t

    def __cinit__(self):
        self.memory = bytearray()
        self.resize(11)

    @cython.cfunc
    def resize(self, bits: cython.int) -> cython.int:
        old_memory: bytearray = self.memory
        old: cython.pointer[Entry] = self.entries
        self.memory = bytearray(cython.sizeof(Entry) << bits)
        self.entries = cython.cast(cython.pointer[Entry], cython.cast(cython.p_char, self.memory))
        self.bits = bits
        for i in range(len(old_memory) // cython.sizeof(Entry)):
            if old[i].code_plus_one:
                self.find(old[i].key)[0] = old[i]
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def home(self, key: int64_t) -> uint64_t:
        golden: uint64_t = 0x9E3779B97F4A7C15
        mixed: uint64_t = cython.cast(uint64_t, key) * golden
        return ((mixed ^ (mixed >> 32)) * golden) >> (64 - self.bits)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def find(self, key: int64_t) -> cython.pointer[Entry]:
        """The key's entry, or the free one where it belongs."""
        i: uint64_t = self.home(key)
        while self.entries[i].key != key and self.entries[i].code_plus_one:
            i = (i + 1) & ((cython.cast(uint64_t, 1) << self.bits) - 1)
        return self.entries + i

    def encode(self, keys: cython.const[int64_t][:], codes: int32_t[::1]) -> None:
        away = cython.declare(Py_ssize_t[1024])
        with cython.nogil:
            for start in range(0, keys.shape[0], 1024):
                if 2 * self.count + 1024 > cython.cast(Py_ssize_t, 1) << self.bits:
                    with cython.gil:
                        self.resize(self.bits + (2 if self.bits < 19 else 1))
                # Most keys sit at home. Looking there without a branch lets cache misses overlap.
                n_away: Py_ssize_t = 0
                for i in range(start, min(start + 1024, keys.shape[0])):
                    entry = self.entries + self.home(keys[i])
                    codes[i] = entry.code_plus_one - 1
                    away[n_away] = i
                    n_away += (entry.key != keys[i]) | (entry.code_plus_one == 0)
                for k in range(n_away):
                    entry = self.find(keys[away[k]])
                    if not entry.code_plus_one:
                        self.count += 1
                        entry.key, entry.code_plus_one = keys[away[k]], self.count
                    codes[away[k]] = entry.code_plus_one - 1

    def keys(self) -> bytearray:
        """The keys as packed int64, in order of their codes."""
        packed: bytearray = bytearray(8 * self.count)
        keys = cython.cast(cython.pointer[int64_t], cython.cast(cython.p_char, packed))
        for i in range(len(self.memory) // cython.sizeof(Entry)):
            if self.entries[i].code_plus_one:
                keys[self.entries[i].code_plus_one - 1] = self.entries[i].key
        return packed


def sort_by_code(
    codes: cython.const[int32_t][::1],
    y_true: cython.const[double][:],
    y_pred: cython.const[double][:],
    weight: cython.const[double][:] | None,
    ordered: double[:, ::1],
    ends: int32_t[::1],
) -> None:
    """A stable counting sort into the rows of `ordered`. Code i's run ends at ends[i]."""
    weighted: cython.bint = weight is not None
    start: int32_t = 0
    with cython.nogil:
        ends[:] = 0
        for i in range(codes.shape[0]):
            ends[codes[i]] += 1
        for code in range(ends.shape[0]):
            ends[code], start = start, start + ends[code]
        for i in range(codes.shape[0]):
            place: int32_t = ends[codes[i]]
            ends[codes[i]] = place + 1
            ordered[0, place] = y_true[i]
            ordered[1, place] = y_pred[i]
            if weighted:
                ordered[2, place] = weight[i]


def add_by_code(
    codes: cython.const[int32_t][::1],
    y_true: cython.const[double][:],
    y_pred: cython.const[double][:],
    weight: cython.const[double][:] | None,
    omit: cython.bint,
    packed: bytearray,
) -> None:
    """Merge each row into its code's state. Raises ValueError, naming no row, if it refuses any."""
    count: Py_ssize_t = 0
    states: cython.pointer[State] = unpack(packed, cython.address(count))
    weighted: cython.bint = weight is not None
    taken: cython.bint = True
    with cython.nogil:
        for i in range(codes.shape[0]):
            ahead = cython.cast(cython.p_char, states + codes[min(i + 12, codes.shape[0] - 1)])
            for line in range(4):
                prefetch(ahead + line * 53)  # every cache line of the state's 160 bytes
            state, w = states + codes[i], weight[i] if weighted else 1.0
            if not (w > 0 and add_row(state, state, y_true[i], y_pred[i], w)):
                verdict = judge(y_true[i], y_pred[i], w)
                state.n_skipped += verdict == MISSING
                taken &= verdict == MASKED or (verdict == MISSING and omit)
    if not taken:
        overflow()
