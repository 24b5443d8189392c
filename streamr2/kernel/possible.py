"""Tells a state that rows could have produced from one that they could not."""

import cython
from cython import double
from cython.cimports.libc.math import fabs, isfinite, sqrt
from cython.cimports.streamr2.kernel.state import N_SUMS, State, Sums, field, unpack


@cython.cfunc
@cython.exceptval(check=False)
def exceeds(value: double, bound: double) -> cython.bint:
    # The slack covers rounding, and squares that underflowed.
    return fabs(value) > bound * (1 + 1e-6) + 1e-140


@cython.cfunc
def flaw(state: cython.pointer[State]) -> str:
    s: Sums = state.high
    if (state.n | state.n_skipped) >> 62:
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


def check_possible(packed: bytes) -> None:
    """Raise ValueError, with the reason, if any packed state is impossible."""
    count: cython.Py_ssize_t = 0
    states: cython.pointer[State] = unpack(packed, cython.address(count))
    for i in range(count):
        reason = flaw(states + i)
        if reason is not None:
            raise ValueError(f"no rows could give this state: {reason}")
