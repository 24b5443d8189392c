"""Judges states: could rows have produced this one, and could the same rows have produced both?"""

import cython
from cython import double
from cython.cimports.libc.math import fabs, isfinite, sqrt
from cython.cimports.streamr2.kernel.state import N_SUMS, State, Sums, field, is_count
from cython.cimports.streamr2.kernel.state_array import StateArray


@cython.cfunc
@cython.exceptval(check=False)
def exceeds(value: double, bound: double) -> cython.bint:
    # The slack covers rounding, and squares that underflowed.
    return fabs(value) > bound * (1 + 1e-6) + 1e-140


@cython.cfunc
def flaw(state: cython.pointer[State]) -> str:
    s: Sums = state.high
    if not is_count(state.n | state.n_skipped):
        return "a count is negative or too large"
    for i in range(N_SUMS):
        high: double = field(cython.address(state.high), i)[0]
        low: double = field(cython.address(state.low), i)[0]
        if not isfinite(high) or not isfinite(low):
            return "a sum is not finite"
        if fabs(low) > 1e-15 * fabs(high):
            return "a low part is too large for its sum"
        if state.n == 0 and high != 0:
            return "it has sums but no rows"
    if state.n == 0:
        return None
    if s.weight <= 0:
        return "it has rows but no weight"
    if min(s.m2_true, s.m2_pred, s.sse, s.sum_abs_residual) < 0:
        return "a sum of squares or of absolute values is negative"
    if state.n == 1 and (s.m2_true != 0 or s.m2_pred != 0 or s.cross != 0):
        return "a single row has a spread"
    if s.weight < 1e-290:  # such weights underflow, so the sums need not agree
        return None
    # Roots keep these comparisons in range.
    true: double = sqrt(s.m2_true) + 1e-150
    pred: double = sqrt(s.m2_pred) + 1e-150
    if exceeds(s.cross / true, pred):
        return "its correlation is beyond ±1"
    if exceeds(s.sum_residual, s.sum_abs_residual):
        return "its bias exceeds its MAE"
    if exceeds(s.sum_abs_residual / sqrt(s.weight), sqrt(s.sse)):
        return "its MAE exceeds its RMSE"
    gap: double = (s.mean_true - s.mean_pred) + (state.low.mean_true - state.low.mean_pred)
    offset: double = s.weight * gap * gap
    implied: double = s.m2_true + s.m2_pred - 2 * s.cross + offset
    if exceeds(s.sse - implied, 1e-6 * (s.m2_true + s.m2_pred + offset)):
        return "its sse contradicts its other sums"
    return None


def check_possible(array: StateArray) -> None:
    """Raise ValueError, with the reason, if any state is impossible."""
    for i in range(array.count):
        reason = flaw(array.states + i)
        if reason is not None:
            raise ValueError(f"no rows could give this state: {reason}")


@cython.cfunc
@cython.exceptval(check=False)
def near(difference: double, size: double) -> cython.bint:
    return fabs(difference) <= 1e-12 * size + 1e-320


def equal_within_rounding(first: StateArray, second: StateArray) -> bool:
    if first.count != second.count:
        return False
    these, those = first.states, second.states
    for i in range(first.count):
        a: Sums = these[i].high
        b: Sums = those[i].high
        a_low, b_low = these[i].low, those[i].low
        true: double = (a.mean_true - b.mean_true) + (a_low.mean_true - b_low.mean_true)
        pred: double = (a.mean_pred - b.mean_pred) + (a_low.mean_pred - b_low.mean_pred)
        if not (
            these[i].n == those[i].n
            and these[i].n_skipped == those[i].n_skipped
            and near(a.weight - b.weight, a.weight)
            and near(true * sqrt(a.weight), sqrt(a.m2_true))
            and near(pred * sqrt(a.weight), sqrt(a.m2_pred))
            and near(a.m2_true - b.m2_true, a.m2_true)
            and near(a.m2_pred - b.m2_pred, a.m2_pred)
            and near(a.cross - b.cross, sqrt(a.m2_true) * sqrt(a.m2_pred))
            and near(a.sse - b.sse, a.sse)
            and near(a.sum_residual - b.sum_residual, a.sum_abs_residual)
            and near(a.sum_abs_residual - b.sum_abs_residual, a.sum_abs_residual)
        ):
            return False
    return True
