"""States side by side in memory: how they travel between the layers."""

from itertools import repeat

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.cpython.bytearray import PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.streamr2.kernel.metrics import Metric, StateReader, adjusted
from cython.cimports.streamr2.kernel.state import State, merge, overflow, scale

from streamr2.kernel.metrics import METRICS, PROPERTIES, feature_count
from streamr2.kernel.state import sum_names

# The struct as NumPy sees it. Nothing is stored in this layout: see saving/layouts.py.
RECORD = np.dtype(
    [
        *zip(("n", "n_skipped"), repeat(np.int64)),
        *zip(sum_names(), repeat(np.float64)),
        *zip(map("{}_low".format, sum_names()), repeat(np.float64)),
    ]
)


@cython.final
@cython.no_gc
@cython.freelist(8)
@cython.cclass
class StateArray:
    """`StateArray(n)` is n empty states. It is indexed as a NumPy array of records is.

    A name gives that sum or metric of every state. A slice, mask or list of places gives a copy.
    """

    def __init__(self, count: Py_ssize_t):
        memset(self.allocate(count).states, 0, count * cython.sizeof(State))

    @cython.cfunc
    def allocate(self, count: Py_ssize_t) -> StateArray:
        """Its states are not cleared."""
        size: Py_ssize_t = count * cython.sizeof(State)
        if size < HUGE_PAGES_FROM:
            self.memory = PyByteArray_FromStringAndSize(cython.NULL, size)
            self.states = cython.cast(cython.pointer[State], PyByteArray_AS_STRING(self.memory))
            self.count = count
            return self
        return self.point_at(np.empty(size, np.uint8))

    @cython.cfunc
    def point_at(self, memory: object) -> StateArray:
        view: cython.uchar[::1] = memory
        self.memory, self.count = memory, view.shape[0] // cython.sizeof(State)
        self.states = cython.cast(cython.pointer[State], cython.address(view[0]))
        return self

    @staticmethod
    def over(words: object) -> StateArray:
        """The states that lie in a contiguous array of 64-bit numbers. They are not copied."""
        if not words.size:
            return StateArray(0)
        return cython.cast(StateArray, StateArray.__new__(StateArray)).point_at(
            words.reshape(-1).view(np.uint8)
        )

    @staticmethod
    def of(reader: StateReader) -> StateArray:
        """The one state of an accumulator or a window."""
        array: StateArray = empty_states(1)
        array.states[0] = reader.read()[0]
        return array

    @staticmethod
    def joined(parts: list) -> StateArray:
        """The parts' states one after another. A lone part is not copied."""
        if len(parts) == 1:
            return parts[0]
        whole: StateArray = blank_states(sum(map(len, parts)))
        place: cython.pointer[State] = whole.states
        part: StateArray
        for part in parts:
            memcpy(place, part.states, part.count * cython.sizeof(State))
            place += part.count
        return whole

    @staticmethod
    def from_records(records: object) -> StateArray:
        """A copy of records in any layout, field by name. A field that they lack is 0."""
        array: StateArray = empty_states(records.size)
        if records.dtype is RECORD or records.dtype == RECORD:
            if array.count:  # as bytes, since NumPy copies records field by field
                memoryview(array.memory)[:] = np.ascontiguousarray(records).view(np.uint8).ravel()
        else:
            for name in records.dtype.names:
                array.records[name] = records[name]
        return array

    @property
    def records(self) -> object:
        """A view, through which the states can be changed."""
        return np.frombuffer(self.memory, RECORD)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: object) -> object:
        if type(index) is str:
            return self.metric(METRICS[index]) if index in PROPERTIES else self.records[index]
        places: int64_t[:] = np.arange(self.count, dtype=np.int64)[index].reshape(-1)
        taken: StateArray = blank_states(places.shape[0])
        for i in range(taken.count):
            taken.states[i] = self.states[places[i]]
        return taken

    @cython.cfunc
    def metric(self, metric: Metric) -> object:
        vector = np.empty(self.count)
        values: double[::1] = vector
        for i in range(self.count):
            values[i] = metric.formula(cython.address(self.states[i].high))
        return vector

    def adjusted_r2(self, n_features: object) -> object:
        count: double = feature_count(n_features)
        vector = np.empty(self.count)
        values: double[::1] = vector
        for i in range(self.count):
            values[i] = adjusted(self.states + i, count)
        return vector

    def __iadd__(self, other: StateArray) -> StateArray:
        """Merge state by state, going round again while `other` has more."""
        for i in range(other.count if self.count else 0):
            total = self.states + i % self.count
            if not merge(total, total, other.states + i):
                overflow()
        return self

    def merged(self, width: Py_ssize_t = 1) -> StateArray:
        """All the states merged into one; or every `width`th, into that many."""
        totals: StateArray = empty_states(width)
        totals += self
        return totals

    def regrouped(self, groups: object, count: Py_ssize_t) -> StateArray:
        """`count` states: the ith merges those whose group is i. Other groups are dropped."""
        codes: cython.const[int64_t][:] = np.asarray(groups, np.int64)
        if codes.shape[0] != self.count:
            raise ValueError(f"{codes.shape[0]} groups for {self.count} states")
        totals: StateArray = empty_states(count)
        for i in range(self.count):
            if 0 <= codes[i] < count:
                total = totals.states + codes[i]
                if not merge(total, total, self.states + i):
                    overflow()
        return totals

    def scaled(self, factors: object) -> StateArray:
        """The states with their rows' weights multiplied by a positive factor, or one for each."""
        each: cython.const[double][:] = np.broadcast_to(np.asarray(factors, float), self.count)
        scaled: StateArray = blank_states(self.count)
        for i in range(self.count):
            scale(scaled.states + i, self.states + i, each[i])
        return scaled


@cython.cfunc
def blank_states(count: Py_ssize_t) -> StateArray:
    """To be written before they are read."""
    array: StateArray = StateArray.__new__(StateArray)
    return array.allocate(count)


@cython.cfunc
def empty_states(count: Py_ssize_t) -> StateArray:
    array: StateArray = blank_states(count)
    memset(array.states, 0, count * cython.sizeof(State))
    return array


@cython.cfunc
def copied_states(states: cython.pointer[State], count: Py_ssize_t) -> StateArray:
    array: StateArray = blank_states(count)
    memcpy(array.states, states, count * cython.sizeof(State))
    return array
