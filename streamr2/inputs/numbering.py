"""Gives distinct keys the codes 0, 1, 2... in order of first appearance."""

import cython
import numpy as np
from cython import Py_ssize_t
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.streamr2.kernel.cache import VALUES_AHEAD, prefetch

from streamr2.inputs.keys import as_key

Entry = cython.struct(key=int64_t, code_plus_one=int64_t)
Table = cython.struct(entries=cython.pointer[Entry], bits=cython.int)  # 2**bits entries


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def home(table: Table, key: int64_t) -> uint64_t:
    golden: uint64_t = 0x9E3779B97F4A7C15
    mixed: uint64_t = cython.cast(uint64_t, key) * golden
    return ((mixed ^ (mixed >> 32)) * golden) >> (64 - table.bits)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find(table: Table, key: int64_t) -> cython.pointer[Entry]:
    """The key's entry, or the free one where it belongs."""
    i: uint64_t = home(table, key)
    while table.entries[i].key != key and table.entries[i].code_plus_one:
        i = (i + 1) & ((cython.cast(uint64_t, 1) << table.bits) - 1)
    return table.entries + i


@cython.final
@cython.cclass
class Numbering:
    """A hash table of 64-bit keys."""

    memory: int64_t[::1]
    table: Table
    count: Py_ssize_t

    def __cinit__(self):
        self.resize(FIRST_BITS)

    @cython.cfunc
    def resize(self, bits: cython.int) -> cython.int:
        memory: int64_t[::1] = np.zeros(2 << bits, np.int64)
        old: Table = self.table
        self.table = Table(cython.cast(cython.pointer[Entry], cython.address(memory[0])), bits)
        for i in range(1 << old.bits if old.entries else 0):
            if old.entries[i].code_plus_one:
                find(self.table, old.entries[i].key)[0] = old.entries[i]
        self.memory = memory
        return 0

    def encode(self, keys: cython.const[int64_t][:], codes: int32_t[::1]) -> None:
        with cython.nogil:
            for run in range((keys.shape[0] + RUN - 1) // RUN):
                start, stop = run * RUN, min((run + 1) * RUN, keys.shape[0])
                bits: cython.int = self.table.bits
                # A small table is kept nearly empty, so that hardly a key is away from home.
                room: Py_ssize_t = (1 << bits) // (16 if bits < CACHED_BITS else 2)
                if self.count > min(room, (1 << bits) - 2 * RUN):
                    with cython.gil:
                        self.resize(bits + (2 if bits < LARGE_BITS else 1))
                table: Table = self.table  # a copy, which can stay in registers
                for i in range(start, stop if table.bits > CACHED_BITS else start):
                    prefetch(table.entries + home(table, keys[i]))
                for i in range(start, stop):
                    prefetch(cython.address(keys[i]) + VALUES_AHEAD)
                    entry = find(table, keys[i])
                    if not entry.code_plus_one:
                        self.count += 1
                        entry.key, entry.code_plus_one = keys[i], self.count
                    codes[i] = entry.code_plus_one - 1

    def keys(self) -> object:
        """In order of their codes."""
        array = np.empty(self.count, np.int64)
        keys: int64_t[::1] = array
        for i in range(1 << self.table.bits):
            entry: Entry = self.table.entries[i]
            if entry.code_plus_one:
                keys[entry.code_plus_one - 1] = entry.key
        return array


def recode(codes: int32_t[::1], mapping: cython.const[int32_t][::1]) -> None:
    with cython.nogil:
        for i in range(codes.shape[0]):
            codes[i] = mapping[codes[i]]


def places_by_code(codes: cython.const[int32_t][::1], count: Py_ssize_t) -> tuple:
    """Each row's place if they were stably sorted by code; and where each code's rows end."""
    arrays = np.empty(codes.shape[0], np.intp), np.zeros(count, np.intp)
    places: Py_ssize_t[::1] = arrays[0]
    ends: Py_ssize_t[::1] = arrays[1]
    start: Py_ssize_t = 0
    with cython.nogil:
        for i in range(codes.shape[0]):
            ends[codes[i]] += 1
        for code in range(count):
            ends[code], start = start, start + ends[code]
        for i in range(codes.shape[0]):
            places[i] = ends[codes[i]]
            ends[codes[i]] += 1
    return arrays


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
