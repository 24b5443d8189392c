"""The one merge of two states. The state's fields are in state.pxd."""

import cython
from cython import bint, double, p_double
from cython.cimports.libc.math import fabs, isinf, isnan
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset

from streamr2.kernel import limits

largest_sum = cython.declare(double, limits.LARGEST_SUM)
largest_magnitude = cython.declare(double, limits.LARGEST_MAGNITUDE)
count_bits = cython.declare(cython.int, limits.COUNT_BITS)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def judge(y_true: double, y_pred: double, weight: double) -> Verdict:
    if weight == 0:
        return MASKED
    if weight < 0 or isinf(weight) or isinf(y_true) or isinf(y_pred):
        return INVALID
    if isnan(weight) or isnan(y_true) or isnan(y_pred):
        return MISSING
    return COUNTED


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def clear(state: cython.pointer[State]) -> cython.void:
    memset(state, 0, cython.sizeof(State))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_sum(high: p_double, low: p_double, base: double, step: double) -> cython.void:
    """Write base + step as a rounded sum and what the rounding lost (Kahan)."""
    total: double = base + step
    high[0] = total
    low[0] = step - (total - base)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def field(sums: cython.pointer[Sums], i: cython.int) -> p_double:
    return cython.cast(p_double, sums) + i


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_count(count: int64_t) -> bint:
    return not count >> count_bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def magnitude(sums: cython.pointer[Sums]) -> double:
    """While this is finite, so is every sum."""
    return (sums.weight + sums.sse) + (sums.m2_true + sums.m2_pred)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def merge_ordered(
    out: cython.pointer[State], heavy: cython.pointer[State], light: cython.pointer[State]
) -> bint:
    """Chan, Golub and LeVeque's update. Moving the heavier mean keeps the step small."""
    n: cython.longlong = heavy.n + light.n
    n_skipped: cython.longlong = heavy.n_skipped + light.n_skipped
    if not is_count(n | n_skipped):
        return False
    if light.n == 0:
        if not magnitude(cython.address(heavy.high)) < largest_sum:
            return False
        out[0] = heavy[0]
        out.n_skipped = n_skipped
        return True

    share: double = light.high.weight / (heavy.high.weight + light.high.weight)
    pull: double = light.high.weight * (1 - share)
    gap_true: double = light.high.mean_true - heavy.high.mean_true
    gap_true += light.low.mean_true - heavy.low.mean_true
    gap_pred: double = light.high.mean_pred - heavy.high.mean_pred
    gap_pred += light.low.mean_pred - heavy.low.mean_pred
    step: Sums = Sums(
        weight=light.high.weight,
        mean_true=share * gap_true,
        mean_pred=share * gap_pred,
        m2_true=light.high.m2_true + pull * gap_true * gap_true,
        m2_pred=light.high.m2_pred + pull * gap_pred * gap_pred,
        cross=light.high.cross + pull * gap_true * gap_pred,
        sse=light.high.sse,
        sum_residual=light.high.sum_residual,
        sum_abs_residual=light.high.sum_abs_residual,
    )
    if not magnitude(cython.address(heavy.high)) + magnitude(cython.address(step)) < largest_sum:
        return False
    high, low = heavy.high, heavy.low  # copies, which `out` cannot overlap, allow vectors
    out.n, out.n_skipped = n, n_skipped
    for i in range(N_SUMS):
        split_sum(
            field(cython.address(out.high), i),
            field(cython.address(out.low), i),
            field(cython.address(high), i)[0],
            field(cython.address(low), i)[0] + field(cython.address(step), i)[0],
        )
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def merge(out: cython.pointer[State], a: cython.pointer[State], b: cython.pointer[State]) -> bint:
    """Write a + b to `out`, which may be either. On overflow, write nothing and return False."""
    if a.high.weight < b.high.weight:
        a, b = b, a
    return merge_ordered(out, a, b)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_row(
    out: cython.pointer[State],
    state: cython.pointer[State],
    y_true: double,
    y_pred: double,
    weight: double,
) -> bint:
    """Merge with the state of one counted row."""
    residual: double = y_true - y_pred
    row = cython.declare(State)
    row.n, row.n_skipped = 1, 0
    row.low = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0)
    row.high = Sums(
        weight=weight,
        mean_true=y_true,
        mean_pred=y_pred,
        m2_true=0,
        m2_pred=0,
        cross=0,
        sse=weight * residual * residual,
        sum_residual=weight * residual,
        sum_abs_residual=weight * fabs(residual),
    )
    if state.high.weight >= weight:
        return merge_ordered(out, state, cython.address(row))
    heavy: State = row  # a copy, so that `row` can stay in registers on the usual path
    return merge(out, cython.address(heavy), state)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def settle(state: cython.pointer[State], centre_true: double, centre_pred: double) -> bint:
    """Make a state of plain sums around a centre, in which a mean is a sum of deviations.

    Returns whether the centre was so near the means that at most one bit has cancelled.
    """
    high, low = cython.address(state.high), cython.address(state.low)
    true, pred = high.mean_true, high.mean_pred
    shift_true, shift_pred = true / high.weight, pred / high.weight
    low[0] = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0)
    split_sum(
        cython.address(high.mean_true), cython.address(low.mean_true), centre_true, shift_true
    )
    split_sum(
        cython.address(high.mean_pred), cython.address(low.mean_pred), centre_pred, shift_pred
    )
    high.m2_true = fabs(high.m2_true - shift_true * true)  # rounding can leave a speck below zero
    high.m2_pred = fabs(high.m2_pred - shift_pred * pred)
    high.cross -= shift_true * pred
    return shift_true * true <= high.m2_true and shift_pred * pred <= high.m2_pred


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scale(out: cython.pointer[State], state: cython.pointer[State], factor: double) -> cython.void:
    """Multiply every row's weight by `factor`, which leaves the means as they are."""
    out[0] = state[0]
    mean_true, mean_pred = cython.address(out.high.mean_true), cython.address(out.high.mean_pred)
    for i in range(N_SUMS):
        total = field(cython.address(out.high), i)
        if total != mean_true and total != mean_pred:
            total[0] *= factor
            field(cython.address(out.low), i)[0] = 0  # the product's rounding is as large


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def row_magnitude(y_true: double, y_pred: double, weight: double) -> double:
    """A bound on what a row adds to any sum."""
    return weight + weight * y_true * y_true + weight * y_pred * y_pred


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_safe(magnitude: double) -> bint:
    """Whether rows of this magnitude can wait to be merged, with no risk of an overflow then."""
    return magnitude < largest_magnitude


@cython.cfunc
@cython.exceptval(-1, check=False)
def overflow() -> cython.int:
    raise ValueError(limits.OVERFLOW)


def sum_names() -> list[str]:
    """The fields of `Sums`, in their order in memory."""
    state = cython.declare(State)
    clear(cython.address(state))
    return list(cython.cast(object, state.high))
