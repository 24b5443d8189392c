"""The sums and the histogram inside `Errors`."""

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.math import NAN, fabs, log
from cython.cimports.libc.stdint import int64_t
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.histogram import Histogram, accumulate
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MISSING,
    is_count,
    is_safe,
    overflow,
    row_magnitude,
)

from streamr2.inputs.rows import check_rows
from streamr2.kernel.limits import LARGEST_SUM

largest_sum = cython.declare(double, LARGEST_SUM)
CLOSE = cython.declare(double, 0.25)  # up to here, the series has all of a float's digits
Doubles = cython.typedef(cython.pointer[cython.const[double]])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def log_gap(y_true: double, y_pred: double) -> double:
    """ln(1 + y) − ln(1 + p), which is 2·atanh(z). Its series loses nothing for close values."""
    if y_true <= -1 or y_pred <= -1:
        return NAN
    z: double = closeness(y_true, y_pred)
    return twice_atanh(z) if fabs(z) <= CLOSE else log((1 + y_true) / (1 + y_pred))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def closeness(y_true: double, y_pred: double) -> double:
    return (y_true - y_pred) / ((1 + y_true) + (1 + y_pred))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def twice_atanh(z: double) -> double:
    z2: double = z * z
    z4: double = z2 * z2
    z8: double = z4 * z4
    first: double = (1 + z2 * (1.0 / 3)) + z4 * (1.0 / 5 + z2 * (1.0 / 7))
    second: double = (1.0 / 9 + z2 * (1.0 / 11)) + z4 * (1.0 / 13 + z2 * (1.0 / 15))
    third: double = (1.0 / 17 + z2 * (1.0 / 19)) + z4 * (1.0 / 21 + z2 * (1.0 / 23))
    return 2 * z * (first + z8 * (second + z8 * third))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def term(kind: cython.int, y_true: double, y_pred: double) -> double:
    """A row's share of MAPE, sMAPE or the squared RMSLE. It is 0 where it would divide by 0."""
    error: double = fabs(y_true - y_pred)
    if kind == RELATIVE:
        return error / fabs(y_true) if y_true else 0
    if kind == SYMMETRIC:
        return 2 * error / (fabs(y_true) + fabs(y_pred)) if error else 0
    gap: double = log_gap(y_true, y_pred)
    return gap * gap


@cython.cclass
class Tally:
    _omit = cython.declare(cython.bint, visibility="public")
    _histogram = cython.declare(Histogram, visibility="readonly")
    counted: int64_t
    skipped: int64_t
    zeros: int64_t  # rows whose y_true is 0
    without_log: int64_t
    largest: double
    high: double[N_TERMS]
    low: double[N_TERMS]

    def __cinit__(self):
        self._histogram = Histogram()

    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row. A refused row changes nothing."""
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        if verdict == COUNTED:
            if not is_safe(row_magnitude(row.y_true, row.y_pred, row.weight)):
                overflow()
            y, p, w = row.y_true, row.y_pred, row.weight
            self.add_block(cython.address(y), cython.address(p), cython.address(w), 1)
        self.skipped += verdict == MISSING

    @cython.cfunc
    @cython.final
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add_block(self, y: Doubles, p: Doubles, w: Doubles, length: cython.int) -> cython.int:
        """At most BLOCK rows that count. Plain sums of so few positive terms keep the digits."""
        self._histogram.reserve(length)
        sums = cython.declare(double[N_TERMS], [0, 0, 0, 0, 0, 0])
        errors = cython.declare(double[BLOCK])
        relative = cython.declare(double[BLOCK])
        symmetric = cython.declare(double[BLOCK])
        z = cython.declare(double[BLOCK])
        gaps = cython.declare(double[BLOCK])
        largest: double = self.largest
        zeros: cython.int = 0
        without_log: cython.int = 0
        i: cython.int
        for i in range(length):  # with no sum and no call, this loop takes several rows at once
            errors[i], z[i] = fabs(y[i] - p[i]), closeness(y[i], p[i])
            relative[i], symmetric[i] = term(RELATIVE, y[i], p[i]), term(SYMMETRIC, y[i], p[i])
            gaps[i] = twice_atanh(z[i])
        for i in range(length):
            largest = max(largest, errors[i])
            zeros += y[i] == 0
            sums[RELATIVE] += w[i] * relative[i]
            sums[SYMMETRIC] += w[i] * symmetric[i]
            sums[ABSOLUTE] += w[i] * errors[i]
            sums[ABS_TRUE] += w[i] * fabs(y[i])
            sums[WEIGHT] += w[i]
        # One such row leaves RMSLE undefined for good, and the rest need no logarithm.
        for i in range(0 if self.without_log else length):
            if not (fabs(z[i]) <= CLOSE and y[i] > -1):
                gaps[i] = log_gap(y[i], p[i])
                without_log |= gaps[i] != gaps[i]
            sums[SQUARED_LOG] += w[i] * (gaps[i] * gaps[i])
        self._histogram.count(errors, w, length)
        self.take(sums, length, zeros, without_log, largest)
        return 0

    @cython.cfunc
    @cython.final
    @cython.nogil
    @cython.exceptval(check=False)
    def take(
        self, sums: Doubles, counted: int64_t, zeros: int64_t, without_log: int64_t, largest: double
    ) -> cython.void:
        for kind in range(N_TERMS):
            accumulate(self.high + kind, self.low + kind, sums[kind])
        self.counted += counted
        self.zeros += zeros
        self.without_log |= without_log
        self.largest = max(self.largest, largest)
        if self.without_log:
            self.high[SQUARED_LOG] = self.low[SQUARED_LOG] = 0
        if not self.high[RELATIVE] < largest_sum:  # a tiny y_true is no reason to refuse a row
            self.high[RELATIVE], self.low[RELATIVE] = largest_sum, 0

    def _add(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
        first: Py_ssize_t,
        is_private: cython.bint,
    ) -> None:
        """All the rows or none. If no other thread can see this tally, they may run meanwhile."""
        skipped: int64_t = check_rows(y_true, y_pred, weight, self._omit, first)
        if is_private:
            with cython.nogil:
                self.add_rows(y_true, y_pred, weight)
        else:
            self.add_rows(y_true, y_pred, weight)
        self.skipped += skipped

    @cython.cfunc
    @cython.final
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add_rows(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
    ) -> cython.int:
        y = cython.declare(double[BLOCK])
        p = cython.declare(double[BLOCK])
        w = cython.declare(double[BLOCK])
        held: cython.int = 0
        for i in range(y_true.shape[0]):
            y[held], p[held], w[held] = y_true[i], y_pred[i], 1.0 if weight is None else weight[i]
            # Checked again, since another thread may have written to the caller's arrays.
            held += (w[held] > 0) & (fabs(y[held] - p[held]) < largest_sum)
            if held == BLOCK:
                held = self.add_block(y, p, w, held)
        return self.add_block(y, p, w, held) if held else 0

    def _absorb(self, other: Tally) -> None:
        """All or none."""
        fits = is_count(self.counted + other.counted) and is_count(self.skipped + other.skipped)
        for kind in range(SYMMETRIC, N_TERMS):
            fits = fits and self.high[kind] + other.high[kind] < largest_sum
        if not fits:
            overflow()
        self._histogram.absorb(other._histogram)
        self.skipped += other.skipped
        if not self.counted:
            self._restore((other.counted, self.skipped, *other._contents()[2:]))
        elif other.counted:
            sums = cython.declare(double[N_TERMS], other.high)
            for kind in range(N_TERMS):
                self.low[kind] += other.low[kind]
            self.take(sums, other.counted, other.zeros, other.without_log, other.largest)

    def _contents(self) -> tuple:
        counts: list = [self.counted, self.skipped, self.zeros, self.without_log, self.largest]
        high: list = self.high
        low: list = self.low
        return tuple(counts + high + low)

    def _restore(self, contents: tuple) -> None:
        self.counted, self.skipped, self.zeros, self.without_log, self.largest, *sums = contents
        self.high, self.low = sums[:N_TERMS], sums[N_TERMS:]
