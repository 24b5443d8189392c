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
from cython.cimports.streamr2.kernel.cache import CACHE_LINE, prefetch
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MASKED,
    MISSING,
    State,
    Sums,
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
def has_room(pending: cython.pointer[Pending], weight: double, weighted: bint) -> bint:
    if weighted and not pending.rows.sums.weight + weight <= pending.most_weight:
        return False
    return pending.count < pending.most_count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def push(
    pending: cython.pointer[Pending], y: double, p: double, weight: double, weighted: bint
) -> cython.void:
    sums = cython.address(pending.rows.sums)
    true, pred, residual = y - pending.rows.centre_true, p - pending.rows.centre_pred, y - p
    pending.count += 1
    if weighted:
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
def centre_on(
    pending: cython.pointer[Pending], true: double, pred: double, rows: double, weight: double
) -> cython.void:
    """On the means of so many rows, of that weight."""
    pending.rows = Shifted(true, pred, Sums(0, 0, 0, 0, 0, 0, 0, 0, 0))
    pending.count = 0
    pending.most_count = cython.cast(cython.int, min(MOST_COUNT, FIRST_COUNT * sqrt(rows)))
    cancelling: double = cython.cast(double, MOST_ROUNDING) / (pending.most_count + FOLD_ROUNDING)
    pending.most_weight = (cancelling - 1) * weight


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fold(state: cython.pointer[State], pending: cython.pointer[Pending]) -> bint:
    """Merge the pending rows in, which leaves no room for more. False if the sums overflow."""
    if not pending.count:
        return True
    later = cython.declare(State)
    later.n, later.n_skipped, later.high = pending.count, 0, pending.rows.sums
    later.high.weight = later.high.weight or pending.count
    pending.count = pending.most_count = 0
    settle(cython.address(later), pending.rows.centre_true, pending.rows.centre_pred)
    return merge(state, state, cython.address(later))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def make_room(
    state: cython.pointer[State],
    pending: cython.pointer[Pending],
    y: double,
    p: double,
    weight: double,
) -> bint:
    """Fold, and centre on the state; or on the coming row, if that is the first or far heavier."""
    fits: bint = True
    if pending.count:
        fits = fold(state, pending)
        centre_on(pending, state.high.mean_true, state.high.mean_pred, state.n, state.high.weight)
    if not has_room(pending, weight, True):
        centre_on(pending, y, p, 1, weight)
    return fits


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_rows(
    state: cython.pointer[State], rows: Columns, count: Py_ssize_t, step: Py_ssize_t
) -> cython.void:
    """To an empty state, every `step`th of some weighted rows that count and cannot overflow."""
    pending = cython.declare(Pending)
    memset(cython.address(pending), 0, cython.sizeof(Pending))
    for i in range(count):
        y, p, weight = rows.y_true[i * step], rows.y_pred[i * step], rows.weight[i * step]
        if not has_room(cython.address(pending), weight, True):
            make_room(state, cython.address(pending), y, p, weight)
        push(cython.address(pending), y, p, weight, True)
    fold(state, cython.address(pending))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def restart(run: cython.pointer[Run]) -> cython.void:
    memset(run, 0, cython.sizeof(Run))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fade(run: cython.pointer[Run], factor: double) -> cython.void:
    state, pending = cython.address(run.state), cython.address(run.pending)
    fold(state, pending)
    scale(state, state, factor)
    centre_on(pending, state.high.mean_true, state.high.mean_pred, state.n, state.high.weight)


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
    pending: Pending = run.pending  # a copy, which can stay in registers
    earlier: Sums = around_centre(run)
    for i in range(count):
        y, p = rows.y_true[i * step], rows.y_pred[i * step]
        weight: double = rows.weight[i * step] if rows.weight else 1
        if weight > 0:
            if not has_room(cython.address(pending), weight, True):
                run.pending = pending
                make_room(cython.address(run.state), cython.address(run.pending), y, p, weight)
                pending, earlier = run.pending, around_centre(run)
            push(cython.address(pending), y, p, weight, True)
        out[i] = Shifted(
            pending.rows.centre_true, pending.rows.centre_pred, plus(earlier, pending.rows.sums)
        )
    run.pending = pending


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def around_centre(run: cython.pointer[Run]) -> Sums:
    """The state's sums, around the centre of the pending rows."""
    sums: Sums = run.state.high
    true: double = (sums.mean_true - run.pending.rows.centre_true) + run.state.low.mean_true
    pred: double = (sums.mean_pred - run.pending.rows.centre_pred) + run.state.low.mean_pred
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
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch(start: cython.p_void, size: Py_ssize_t) -> cython.void:
    for line in range(size // CACHE_LINE):
        prefetch(cython.cast(cython.p_char, start) + line * CACHE_LINE)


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
    weighted: bint,
    looks_ahead: bint,
) -> bint:
    """False if a row is refused."""
    taken: bint = True
    for i in range(count):
        if looks_ahead and i + ROWS_AHEAD < count:
            fetch(pendings + codes[i + ROWS_AHEAD], cython.sizeof(Pending))
            sooner: int32_t = codes[i + ROWS_AHEAD // 2]
            if pendings[sooner].count == pendings[sooner].most_count > 0:
                fetch(states + sooner, cython.sizeof(State) + CACHE_LINE // 2)
        pending, y, p = pendings + codes[i], rows.y_true[i], rows.y_pred[i]
        weight: double = rows.weight[i] if weighted else 1
        if not (weight > 0 and isfinite(y - p) and has_room(pending, weight, weighted)):
            verdict = judge(y, p, weight)
            if verdict != COUNTED:
                states[codes[i]].n_skipped += verdict == MISSING
                taken &= verdict == MASKED or (verdict == MISSING and omit)
                continue
            taken &= make_room(states + codes[i], pending, y, p, weight)
        push(pending, y, p, weight, weighted)
    return taken


def sum_by_code(batches: object, groups: Py_ssize_t, omit: bint) -> StateArray:
    """Each group's state, from contiguous codes and columns. A refusal names no row."""
    array: StateArray = empty_states(groups)
    memory: cython.uchar[::1] = np.zeros((groups + 1) * cython.sizeof(Pending), np.uint8)
    to_boundary = -cython.cast(cython.size_t, cython.address(memory[0])) % cython.sizeof(Pending)
    pendings = cython.cast(cython.pointer[Pending], cython.address(memory[to_boundary]))
    states: cython.pointer[State] = array.states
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
                taken &= add_by_code(states, pendings, first, rows, count, omit, True, True)
            elif groups > GROUPS_IN_CACHE:
                taken &= add_by_code(states, pendings, first, rows, count, omit, False, True)
            else:
                taken &= add_by_code(states, pendings, first, rows, count, omit, False, False)
    with cython.nogil:
        for code in range(groups):
            taken &= fold(states + code, pendings + code)
    if not taken:
        overflow()
    return array
