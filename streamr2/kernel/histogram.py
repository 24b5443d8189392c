"""Weights by size, in sparse bins whose upper bounds are the decimal numbers of three digits.

Bin 1 holds the zeros. The others are numbered upwards, PER_DECADE to each power of ten.
"""

import cython
import numpy as np
from cython import Py_ssize_t, double, p_double
from cython.cimports.cpython.mem import PyMem_RawCalloc, PyMem_RawFree
from cython.cimports.libc.math import NAN, fabs
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcpy, memset

BIN = np.dtype([("bin", np.int64), ("weight", np.float64), ("weight_low", np.float64)])
LAST_BIN = 2 + PER_DECADE * (DECADES - 1)
powers = cython.declare(double[DECADES])  # of ten, from LOWEST_DECADE up
for decade in range(DECADES):
    powers[decade] = float(f"1e{decade + LOWEST_DECADE}")


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def accumulate(high: p_double, low: p_double, step: double) -> cython.void:
    """Add to a sum in two parts. `low` is kept small, so that `high` alone can be read."""
    addend: double = step + low[0]
    total: double = high[0] + addend
    low[0] = addend - (total - high[0])
    high[0] = total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def upper_bound(number: cython.int) -> double:
    """The float that the bin's three digits are read as."""
    if number < 2:
        return 0
    digits: cython.int = 100 + (number - 2) % PER_DECADE
    power: cython.int = (number - 2) // PER_DECADE + LOWEST_DECADE - 2
    if 0 <= power <= EXACT_POWERS:
        return digits * powers[power - LOWEST_DECADE]
    if 0 <= -power <= EXACT_POWERS:
        return digits / powers[-power - LOWEST_DECADE]
    text = cython.declare(cython.char[16])
    snprintf(text, 16, "%de%d", digits, power)
    return strtod(text, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bin_of(value: double) -> cython.int:
    """The first bin whose bound is no less than the value."""
    if value < 1e-300:  # there floats are too sparse for the arithmetic below
        return search(value) if value else 1
    bits = cython.declare(uint64_t)
    memcpy(cython.address(bits), cython.address(value), 8)
    binary_exponent: cython.int = cython.cast(cython.int, bits >> 52) - 1023
    decade: cython.int = (binary_exponent * 78913 >> 18) - LOWEST_DECADE  # times log10(2)
    decade += value >= powers[decade + 1]
    digits: double = value * powers[2 - 2 * LOWEST_DECADE - decade]
    nearest: cython.int = cython.cast(cython.int, digits + 0.5)
    number: cython.int = 2 + PER_DECADE * decade + nearest - 100
    if fabs(digits - nearest) < 1e-9:
        return number + (value > upper_bound(number))
    return number + (digits > nearest)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def search(value: double) -> cython.int:
    low: cython.int = 1
    high: cython.int = 2 + PER_DECADE * (-300 - LOWEST_DECADE)
    while high - low > 1:
        middle: cython.int = (low + high) // 2
        low, high = (low, middle) if upper_bound(middle) >= value else (middle, high)
    return high


@cython.final
@cython.cclass
class Histogram:
    """A hash table that is at most half full. `reserve` makes room before any bin is touched."""

    def __dealloc__(self):
        PyMem_RawFree(self.slots)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def reserve(self, more: Py_ssize_t) -> cython.int:
        if 2 * (self.used + more) <= self.size:
            return 0
        bits: cython.int = 2
        while cython.cast(Py_ssize_t, 1) << bits < 2 * (self.used + more):
            bits += 1
        fresh = cython.cast(cython.pointer[Bin], PyMem_RawCalloc(1 << bits, cython.sizeof(Bin)))
        if not fresh:
            with cython.gil:
                raise MemoryError
        old, old_size = self.slots, self.size
        self.slots, self.bits, self.size, self.used = fresh, bits, 1 << bits, 0
        for i in range(old_size):
            if old[i].number:
                self.slot(old[i].number)[0] = old[i]
        PyMem_RawFree(old)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def find(self, number: cython.int) -> cython.pointer[Bin]:
        """The bin's slot, or the free one where it belongs."""
        # Times 2³² over the golden ratio, which spreads neighbouring numbers evenly.
        mixed: uint32_t = cython.cast(uint32_t, number) * cython.cast(uint32_t, -1640531527)
        place: Py_ssize_t = mixed >> (32 - self.bits)
        while self.slots[place].number != number and self.slots[place].number:
            place = (place + 1) & (self.size - 1)
        return self.slots + place

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def slot(self, number: cython.int) -> cython.pointer[Bin]:
        found: cython.pointer[Bin] = self.find(number)
        if not found.number:
            found.number = number
            self.lowest = min(self.lowest, number) if self.used else number
            self.highest = max(self.highest, number)
            self.used += 1
        return found

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def count(
        self, values: p_double, weights: cython.pointer[cython.const[double]], length: cython.int
    ) -> cython.void:
        """Overwrites the values. Finding all bins first lets the processor overlap the rows."""
        i: cython.int
        for i in range(length):
            values[i] = bin_of(values[i])
        for i in range(length):
            found = self.slot(cython.cast(cython.int, values[i]))
            accumulate(cython.address(found.high), cython.address(found.low), weights[i])

    def absorb(self, other: Histogram) -> None:
        if other is not self:
            self.reserve(other.used)
        for i in range(other.size):
            theirs: Bin = other.slots[i]
            if theirs.number:
                ours = self.slot(theirs.number)
                if ours.high:
                    ours.low += theirs.low
                    accumulate(cython.address(ours.high), cython.address(ours.low), theirs.high)
                else:
                    ours[0] = theirs

    def weight_up_to(self, bound: double) -> float:
        """The weight in the bins that end at or below a finite bound."""
        last: cython.int = bin_of(bound)
        last -= upper_bound(last) > bound
        high: double = 0
        low: double = 0
        for i in range(self.size):
            if 0 < self.slots[i].number <= last:
                accumulate(cython.address(high), cython.address(low), self.slots[i].high)
        return high

    def bound_at(self, weight: double) -> float:
        """The bound of the first bin by which there is this much weight; NaN if there never is."""
        # With no sort: first the group of neighbouring bins, and then the bin.
        sums = cython.declare(double[GROUPS])
        memset(sums, 0, cython.sizeof(sums))
        shift: cython.int = 0
        while (self.highest - self.lowest) >> shift >= GROUPS:
            shift += 1
        for i in range(self.size):  # a free slot adds 0, and all to one sum would wait on it
            number: cython.int = self.slots[i].number
            place: Py_ssize_t = (number - self.lowest) >> shift if number else i & (GROUPS - 1)
            sums[place] += self.slots[i].high
        group: cython.int
        for group in range(GROUPS):
            if sums[group] > 0 and sums[group] >= weight:
                break
            weight -= sums[group]
        else:
            return NAN
        last: cython.int = 0
        for number in range(self.lowest + (group << shift), self.lowest + (group + 1 << shift)):
            held: double = self.find(number).high
            if held > 0:
                last = number
                if held >= weight:
                    break
                weight -= held
        return upper_bound(last)

    def bins(self) -> object:
        """In order."""
        held: list = []
        for i in range(self.size):
            if self.slots[i].number:
                held.append((self.slots[i].number, self.slots[i].high, self.slots[i].low))
        return np.array(sorted(held), BIN)

    def restore(self, bins: object) -> None:
        self.reserve(len(bins))
        for number, high, low in bins.tolist():
            self.slot(number)[0] = Bin(number, high, low)
