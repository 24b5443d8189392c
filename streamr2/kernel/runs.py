"""Sums rows that cannot be taken in blocks: each for its own group, or with a reading after each.

A row costs only plain sums around a state's means. They are folded into the state before they
have rounded or could cancel much.
"""

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import fabs, isfinite, sqrt
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memset
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MASKED,
    MISSING,
    State,
    Sums,
    add_row,
    judge,
    merge,
    overflow,
    scale,
    settle,
)
from cython.cimports.streamr2.kernel.state_array import StateArray, empty_states


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_room(pending: cython.pointer[Pending], weight: double) -> bint:
    fits: bint = pending.rows.sums.weight + weight <= pending.most_weight
    return fits and pending.count < pending.most_count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def push(pending: cython.pointer[Pending], y: double, p: double, weight: double) -> cython.void:
    sums = cython.address(pending.rows.sums)
    true, pred, residual = y - pending.rows.centre_true, p - pending.rows.centre_pred, y - p
    pending.count += 1
    sums.weight += weight
    sums.mean_true += weight * true
    sums.mean_pred += weight * pred
    sums.m2_true += weight * true * true
    sums.m2_pred += weight * pred * pred
    sums.cross += weight * true * pred
    sums.sse += weight * residual * residual
    sums.sum_residual += weight * residual
    sums.sum_abs_residual += weight * fabs(residual)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def after(state: cython.pointer[State]) -> Pending:
    nothing: Sums = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0)
    rows: Shifted = Shifted(state.high.mean_true, state.high.mean_pred, nothing)
    count: cython.int = cython.cast(cython.int, min(MOST_COUNT, FIRST_COUNT * sqrt(state.n)))
    cancelling: double = cython.cast(double, MOST_ROUNDING) / (count + FOLD_ROUNDING)
    return Pending(rows, (cancelling - 1) * state.high.weight, 0, count)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fold(state: cython.pointer[State], pending: Pending) -> bint:
    """False if the sums overflow."""
    if not pending.count:
        return True
    later = cython.declare(State)
    later.n, later.n_skipped = pending.count, 0
    later.high = pending.rows.sums
    settle(cython.address(later), pending.rows.centre_true, pending.rows.centre_pred)
    return merge(state, state, cython.address(later))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_rows(
    state: cython.pointer[State], rows: Columns, count: Py_ssize_t, step: Py_ssize_t
) -> cython.void:
    """Every `step`th of some weighted rows, which count and cannot overflow."""
    pending: Pending = after(state)
    for i in range(count):
        y, p, weight = rows.y_true[i * step], rows.y_pred[i * step], rows.weight[i * step]
        if has_room(cython.address(pending), weight):
            push(cython.address(pending), y, p, weight)
        else:
            fold(state, pending)
            add_row(state, state, y, p, weight)
            pending = after(state)
    fold(state, pending)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def restart(run: cython.pointer[Run]) -> cython.void:
    memset(run, 0, cython.sizeof(Run))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fade(run: cython.pointer[Run], factor: double) -> cython.void:
    state = cython.address(run.state)
    fold(state, run.pending)
    scale(state, state, factor)
    run.pending = after(state)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sums_after_each(
    run: cython.pointer[Run],
    rows: Columns,
    count: Py_ssize_t,
    step: Py_ssize_t,
    out: cython.pointer[Shifted],
) -> cython.void:
    """Add checked rows, forwards or backwards, and write the sums of all so far after each."""
    state, pending = cython.address(run.state), run.pending
    earlier: Sums = around_rounded_means(state)
    for i in range(count):
        y, p = rows.y_true[i * step], rows.y_pred[i * step]
        weight: double = rows.weight[i * step] if rows.weight else 1
        if weight > 0:
            if has_room(cython.address(pending), weight):
                push(cython.address(pending), y, p, weight)
            else:
                fold(state, pending)
                add_row(state, state, y, p, weight)
                pending, earlier = after(state), around_rounded_means(state)
        out[i] = Shifted(
            pending.rows.centre_true, pending.rows.centre_pred, plus(earlier, pending.rows.sums)
        )
    run.pending = pending


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def around_rounded_means(state: cython.pointer[State]) -> Sums:
    sums, true, pred = state.high, state.low.mean_true, state.low.mean_pred
    sums.mean_true, sums.mean_pred = sums.weight * true, sums.weight * pred
    sums.m2_true += sums.mean_true * true
    sums.m2_pred += sums.mean_pred * pred
    sums.cross += sums.mean_true * pred
    return sums


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plus(a: Sums, b: Sums) -> Sums:
    return Sums(
        a.weight + b.weight,
        a.mean_true + b.mean_true,
        a.mean_pred + b.mean_pred,
        a.m2_true + b.m2_true,
        a.m2_pred + b.m2_pred,
        a.cross + b.cross,
        a.sse + b.sse,
        a.sum_residual + b.sum_residual,
        a.sum_abs_residual + b.sum_abs_residual,
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_slowly(
    state: cython.pointer[State],
    pending: cython.pointer[Pending],
    y: double,
    p: double,
    weight: double,
    omit: bint,
) -> bint:
    """False if the row is refused."""
    verdict = judge(y, p, weight)
    if verdict != COUNTED:
        state.n_skipped += verdict == MISSING
        return verdict == MASKED or (verdict == MISSING and omit)
    fits: bint = fold(state, pending[0]) and add_row(state, state, y, p, weight)
    pending[0] = after(state)
    return fits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_by_code(
    states: cython.pointer[State],
    pendings: cython.pointer[Pending],
    codes: cython.pointer[cython.const[int32_t]],
    rows: Columns,
    count: Py_ssize_t,
    omit: bint,
    looks_ahead: bint,
) -> bint:
    taken: bint = True
    for i in range(count):
        if looks_ahead:
            ahead = cython.cast(cython.p_char, pendings + codes[min(i + ROWS_AHEAD, count - 1)])
            prefetch(ahead)
            prefetch(ahead + CACHE_LINE)
            prefetch(ahead + cython.sizeof(Pending) - 1)
        pending, y, p = pendings + codes[i], rows.y_true[i], rows.y_pred[i]
        weight: double = rows.weight[i] if rows.weight else 1
        if weight > 0 and isfinite(y - p) and has_room(pending, weight):
            push(pending, y, p, weight)
        else:
            taken &= add_slowly(states + codes[i], pending, y, p, weight, omit)
    return taken


def sum_by_code(batches: object, groups: Py_ssize_t, omit: bint) -> StateArray:
    """Each group's state, from contiguous codes and columns. A refusal names no row."""
    array: StateArray = empty_states(groups)
    memory: cython.uchar[::1] = np.zeros((groups + 1) * cython.sizeof(Pending), np.uint8)
    pendings = cython.cast(cython.pointer[Pending], cython.address(memory[0]))
    codes: cython.const[int32_t][::1]
    y_true: cython.const[double][::1]
    y_pred: cython.const[double][::1]
    weight: cython.const[double][::1]
    taken: bint = True
    for codes, y_true, y_pred, weight in batches:
        count, first = codes.shape[0], cython.address(codes[0])
        rows: Columns = Columns(cython.address(y_true[0]), cython.address(y_pred[0]), cython.NULL)
        with cython.nogil:  # a call for each case, so that each is compiled for it
            if weight is not None:
                rows.weight = cython.address(weight[0])
                taken &= add_by_code(array.states, pendings, first, rows, count, omit, True)
            elif groups > GROUPS_IN_CACHE:
                taken &= add_by_code(array.states, pendings, first, rows, count, omit, True)
            else:
                taken &= add_by_code(array.states, pendings, first, rows, count, omit, False)
    with cython.nogil:
        for code in range(groups):
            taken &= fold(array.states + code, pendings[code])
    if not taken:
        overflow()
    return array
