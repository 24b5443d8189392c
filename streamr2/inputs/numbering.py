"""Gives distinct keys the codes 0, 1, 2... in order of first appearance."""

import cython
from cython import Py_ssize_t
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t

from streamr2.inputs.keys import as_key

Entry = cython.struct(key=int64_t, code_plus_one=int64_t)


@cython.final
@cython.cclass
class Numbering:
    """A hash table of 64-bit keys."""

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
    return as_key(key, "key") if position < 0 else as_key(key, "keys", position)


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
