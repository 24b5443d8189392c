"""Sums kept exactly, in fixed point, so that a row can be taken out again without a trace."""

import cython
from cython import double
from cython.cimports.libc.math import fabs, fma, ldexp
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.streamr2.accumulators.stores.running import Running
from cython.cimports.streamr2.accumulators.stores.tally import term
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    State,
    add_row,
    clear,
    is_safe,
    overflow,
    row_magnitude,
)

UNIT_BITS = 1074
units = cython.declare(double[LIMBS])
for limb in range(LIMBS):
    units[limb] = ldexp(1, min(32 * limb - UNIT_BITS, 1023))
Long = cython.typedef(cython.pointer[LongSum])


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add(total: Long, value: double) -> cython.void:
    if value == 0:
        return
    bits = cython.declare(uint64_t)
    memcpy(cython.address(bits), cython.address(value), 8)
    exponent: cython.int = (bits >> 52) & 0x7FF
    is_normal: uint64_t = exponent > 0
    mantissa: uint64_t = (bits << 12 >> 12) | is_normal << 52
    place: cython.int = (exponent - is_normal) >> 5
    shift: cython.int = (exponent - is_normal) & 31
    sign: int64_t = 1 - 2 * cython.cast(int64_t, bits >> 63)
    upper: uint64_t = mantissa >> (32 - shift)
    total.limbs[place] += sign * cython.cast(cython.uint, mantissa << shift)
    total.limbs[place + 1] += sign * cython.cast(cython.uint, upper)
    total.limbs[place + 2] += sign * cython.cast(int64_t, upper >> 32)
    total.first = min(total.first, place) if total.end else place
    total.end = max(total.end, place + 3)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_product(total: Long, first: double, second: double) -> cython.void:
    rounded: double = first * second
    add(total, rounded)
    add(total, fma(first, second, -rounded))


@cython.cfunc
@cython.exceptval(check=False)
def value_of(total: Long) -> double:
    """Carries first, to digits of either sign; then the top three hold all of a float's bits."""
    carry: int64_t = 0
    place: cython.int = total.first
    while place < total.end or carry:
        digit: int64_t = total.limbs[place] + carry
        total.limbs[place] = cython.cast(cython.int, digit)
        carry = (digit - total.limbs[place]) >> 32
        place += 1
    while place > total.first and not total.limbs[place - 1]:
        place -= 1
    while total.first < place and not total.limbs[total.first]:
        total.first += 1
    if place == total.first:
        total.first = place = 0
    total.end = place
    value: double = 0
    for i in range(max(total.first, place - 3), place):
        value += total.limbs[i] * units[i]
    return value


@cython.cfunc
@cython.exceptval(check=False)
def subtract_multiple(total: Long, carried: Long, factor: double) -> cython.void:
    for i in range(carried.first, carried.end):
        add_product(total, carried.limbs[i] * units[i], -factor)


@cython.cfunc
@cython.exceptval(check=False)
def centre(sums: Long, which: cython.int, weight: double, left: Long) -> double:
    """The float nearest to the mean. `left` gets the sum of the deviations from it."""
    mean: double = value_of(sums + which) / weight
    for is_last in range(2):
        left[0] = sums[which]
        subtract_multiple(left, sums + WEIGHT, mean)
        nearer: double = mean + value_of(left) / weight
        if nearer == mean or is_last:
            break
        mean = nearer
    return mean


@cython.cfunc
@cython.exceptval(check=False)
def centred(products: Long, second: Long, left: Long, a: double, b: double) -> double:
    """Σw(x − a)(z − b), from Σwxz, Σwz and Σw(x − a)."""
    total: LongSum = products[0]
    subtract_multiple(cython.address(total), second, a)
    subtract_multiple(cython.address(total), left, b)
    return value_of(cython.address(total))


@cython.cclass
class Reversible(Running):
    """`state` follows the rows as an Accumulator's does, until a revert makes it stale."""

    _kind = cython.declare(cython.int, visibility="public")  # of the extra term; -1 for none
    _unbounded = cython.declare(int64_t, visibility="public")  # rows whose term has no value
    sums: LongSum[N_LONG_SUMS]
    is_stale: cython.bint
    changes: cython.int

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        if not is_safe(row_magnitude(y_true, y_pred, weight)):
            overflow()
        state: cython.pointer[State] = cython.address(self.state)
        if self.is_stale:
            state.n += 1
        elif not add_row(state, state, y_true, y_pred, weight):
            overflow()
        self.change(y_true, y_pred, weight)
        return 0

    @cython.cfunc
    @cython.final
    @cython.exceptval(check=False)
    def change(self, y: double, p: double, weight: double) -> cython.void:
        """A negative weight adds the very opposite of what a positive one did."""
        sums: Long = self.sums
        wy: double = weight * y
        wp: double = weight * p
        residual: double = weight * (y - p)
        add(sums + WEIGHT, weight)
        self.add_parts(wy, wp, y, p)
        if fabs(weight) != 1:
            self.add_parts(fma(weight, y, -wy), fma(weight, p, -wp), y, p)
        add(sums + RESIDUAL, residual)
        add(sums + ABS_RESIDUAL, weight * fabs(y - p))
        add(sums + SSE, residual * (y - p))
        if self._kind >= 0:
            extra: double = weight * term(self._kind, y, p)
            if is_safe(fabs(extra)):
                add(sums + TERM, extra)
            else:
                self._unbounded += 1 if weight > 0 else -1
        self.changes = (self.changes + 1) % CARRY_EVERY
        for which in range(0 if self.changes else N_LONG_SUMS):
            value_of(sums + which)

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(check=False)
    def add_parts(self, wy: double, wp: double, y: double, p: double) -> cython.void:
        add(self.sums + TRUE, wy)
        add(self.sums + PRED, wp)
        add_product(self.sums + TRUE_SQUARED, wy, y)
        add_product(self.sums + PRED_SQUARED, wp, p)
        add_product(self.sums + PRODUCT, wy, p)

    def revert(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        row = cython.declare(Row)
        if read_row(cython.address(row), y_true, y_pred, weight, self._omit) != COUNTED:
            return
        if not is_safe(row_magnitude(row.y_true, row.y_pred, row.weight)):
            overflow()
        self.change(row.y_true, row.y_pred, -row.weight)
        left: double = value_of(self.sums + WEIGHT)
        if left < 0 or (left > 0) != (self.state.n > 1) or value_of(self.sums + SSE) < 0:
            self.change(row.y_true, row.y_pred, row.weight)
            raise ValueError(f"cannot revert the row {row}, which this metric does not hold")
        self.state.n -= 1
        self.is_stale = True

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        state: cython.pointer[State] = cython.address(self.state)
        if not self.is_stale:
            return state
        sums: Long = self.sums
        n, n_skipped = state.n, state.n_skipped
        clear(state)
        state.n, state.n_skipped, self.is_stale = n, n_skipped, False
        high, low = cython.address(state.high), cython.address(state.low)
        high.weight = value_of(sums + WEIGHT)
        if high.weight > 0:
            left = cython.declare(LongSum[2])
            y = high.mean_true = centre(sums, TRUE, high.weight, left)
            p = high.mean_pred = centre(sums, PRED, high.weight, left + 1)
            left_true, left_pred = value_of(left), value_of(left + 1)
            low.mean_true, low.mean_pred = left_true / high.weight, left_pred / high.weight
            around_true = centred(sums + TRUE_SQUARED, sums + TRUE, left, y, y)
            around_pred = centred(sums + PRED_SQUARED, sums + PRED, left + 1, p, p)
            high.m2_true = max(0, around_true - left_true * low.mean_true)
            high.m2_pred = max(0, around_pred - left_pred * low.mean_pred)
            around_both = centred(sums + PRODUCT, sums + PRED, left, y, p)
            high.cross = around_both - left_true * low.mean_pred
            high.sse = value_of(sums + SSE)
            high.sum_residual = value_of(sums + RESIDUAL)
            high.sum_abs_residual = value_of(sums + ABS_RESIDUAL)
        return state

    def _mean_term(self) -> float:
        weight: double = value_of(self.sums + WEIGHT)
        return value_of(self.sums + TERM) / weight if weight > 0 else 0

    def _integers(self) -> list[int]:
        """Each sum in units of 2 ** -UNIT_BITS."""
        integers: list = [0] * N_LONG_SUMS
        for which in range(N_LONG_SUMS):
            for i in range(LIMBS):
                integers[which] += cython.cast(object, self.sums[which].limbs[i]) << 32 * i
        return integers

    def _restore(self, n: int64_t, n_skipped: int64_t, integers: list) -> None:
        if len(integers) != N_LONG_SUMS or max(map(abs, integers)) >> UNIT_BITS + 1016:
            raise ValueError("no rows could have given its sums")
        for which, integer in enumerate(integers):
            total: Long = self.sums + cython.cast(cython.int, which)
            total.first, total.end = 0, LIMBS - 1
            sign = -1 if integer < 0 else 1
            for i in range(LIMBS - 1):
                total.limbs[i] = sign * ((abs(integer) >> 32 * i) % 0x1_0000_0000)
        self.state.n, self.state.n_skipped, self.is_stale = n, n_skipped, True
