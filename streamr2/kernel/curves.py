"""The metrics after every row. A window is two runs of rows, so nothing is ever subtracted."""

import cython
import numpy as np
from cython import Py_ssize_t, double
from cython.cimports.cpython.mem import PyMem_RawFree, PyMem_RawMalloc
from cython.cimports.libc.math import INFINITY, exp2, isnan
from cython.cimports.streamr2.kernel.metrics import Formula, Metric
from cython.cimports.streamr2.kernel.runs import (
    Columns,
    Run,
    Shifted,
    fade,
    restart,
    sums_after_each,
)
from cython.cimports.streamr2.kernel.state import Sums
from cython.cimports.streamr2.kernel.state_array import StateArray


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def joined(first: cython.pointer[Shifted], second: cython.pointer[Shifted]) -> Shifted:
    """Around the heavier one's centre, so that little cancels."""
    if first.sums.weight < second.sums.weight:
        first, second = second, first
    both, more = first[0], second.sums
    gap_true, gap_pred = (
        second.centre_true - both.centre_true,
        second.centre_pred - both.centre_pred,
    )
    true, pred = more.mean_true + more.weight * gap_true, more.mean_pred + more.weight * gap_pred
    both.sums.weight += more.weight
    both.sums.mean_true += true
    both.sums.mean_pred += pred
    both.sums.m2_true += more.m2_true + gap_true * (more.mean_true + true)
    both.sums.m2_pred += more.m2_pred + gap_pred * (more.mean_pred + pred)
    both.sums.cross += more.cross + (gap_true * more.mean_pred + gap_pred * true)
    both.sums.sse += more.sse
    both.sums.sum_residual += more.sum_residual
    both.sums.sum_abs_residual += more.sum_abs_residual
    return both


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def centred(rows: Shifted) -> Sums:
    sums: Sums = rows.sums
    per_weight: double = 1 / sums.weight if sums.weight > 1e-300 else 0
    shift_true, shift_pred = sums.mean_true * per_weight, sums.mean_pred * per_weight
    sums.m2_true -= shift_true * sums.mean_true
    sums.m2_pred -= shift_pred * sums.mean_pred
    sums.cross -= shift_true * sums.mean_pred
    sums.mean_true, sums.mean_pred = rows.centre_true + shift_true, rows.centre_pred + shift_pred
    return sums


@cython.final
@cython.cclass
class Curves:
    """Writes a row of `out` for each metric. Rows have been checked, and weight 0 does not count.

    `span` is the window or the half-life.
    `clock` is each row's time, NaN if unknown; without it, a row takes one tick.
    """

    y_true: cython.const[double][::1]
    y_pred: cython.const[double][::1]
    weight: cython.const[double][::1]
    clock: cython.const[double][::1]
    out: double[:, ::1]
    span: double
    formulas: cython.pointer[Formula]
    growths: double[BLOCK]  # of a weight, over so many ticks

    def __cinit__(self, y_true, y_pred, weight, clock, span, metrics: list, out):
        self.y_true, self.y_pred, self.weight = y_true, y_pred, weight
        self.clock, self.span, self.out = clock, span, out
        for ticks in range(BLOCK):
            self.growths[ticks] = exp2(ticks / self.span)
        memory = PyMem_RawMalloc((len(metrics) + 1) * cython.sizeof(Formula))
        if not memory:
            raise MemoryError
        self.formulas = cython.cast(cython.pointer[Formula], memory)
        for place in range(len(metrics)):
            self.formulas[place] = cython.cast(Metric, metrics[place], typecheck=True).formula

    def __dealloc__(self):
        PyMem_RawFree(self.formulas)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def rows_from(self, row: Py_ssize_t) -> Columns:
        y_true, y_pred = cython.address(self.y_true[row]), cython.address(self.y_pred[row])
        if self.weight is None:
            return Columns(y_true, y_pred, cython.NULL)
        return Columns(y_true, y_pred, cython.address(self.weight[row]))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def write(
        self, first: Py_ssize_t, sums: cython.pointer[Sums], count: Py_ssize_t
    ) -> cython.void:
        for place in range(self.out.shape[0]):
            formula, out = self.formulas[place], cython.address(self.out[place, first])
            for i in range(count):
                out[i] = formula(sums + i)

    def decayed(self, before: StateArray, first: Py_ssize_t, end: Py_ssize_t) -> None:
        """An infinite half-life gives a cumulative curve, which starts from the state `before`."""
        run = cython.declare(Run)
        weights = cython.declare(double[BLOCK])
        so_far = cython.declare(Shifted[BLOCK])
        sums = cython.declare(Sums[BLOCK])
        origin: double = -INFINITY  # the time at which a row's weight is its own
        with cython.nogil:
            restart(cython.address(run))
            run.state = before.states[0]
            fade(cython.address(run), 1)
            while first < end:
                rows, count = self.rows_from(first), min(BLOCK, end - first)
                if self.span < INFINITY:
                    count = self.weigh(weights, first, count, origin)
                    rows.weight = weights
                if not count:
                    now: double = first if self.clock is None else self.clock[first]
                    fade(cython.address(run), exp2((origin - now) / self.span))
                    origin = now
                sums_after_each(cython.address(run), rows, count, 1, so_far)
                for i in range(count):
                    sums[i] = centred(so_far[i])
                self.write(first, sums, count)
                first += count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def weigh(
        self, weights: cython.p_double, first: Py_ssize_t, count: Py_ssize_t, origin: double
    ) -> Py_ssize_t:
        """Newer rows weigh more. Returns how many have got a weight before it grew too large."""
        if self.clock is None:  # then every row counts, and takes one tick
            ticks_left: double = MOST_HALF_LIVES * self.span - (first - origin)
            count = cython.cast(Py_ssize_t, max(0, min(count, ticks_left + 1)))
            growth: double = exp2((first - origin) / self.span)
            for i in range(count):
                weights[i] = growth * self.growths[i]
            for i in range(0 if self.weight is None else count):
                weights[i] *= self.weight[first + i]
            return count
        for i in range(count):
            weights[i] = 1 if self.weight is None else self.weight[first + i]
            if weights[i] > 0:
                half_lives: double = (self.clock[first + i] - origin) / self.span
                if half_lives > MOST_HALF_LIVES:
                    return i
                weights[i] *= exp2(half_lives)
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def oldest_at(self, row: Py_ssize_t, oldest: Py_ssize_t) -> Py_ssize_t:
        """The first row in this one's window, from `oldest` on."""
        if self.clock is None:
            return max(oldest, row + 1 - cython.cast(Py_ssize_t, self.span))
        if not isnan(self.clock[row]):
            while not self.clock[oldest] > self.clock[row] - self.span and oldest < row:
                oldest += 1
        return oldest

    def rolling(self, oldest: Py_ssize_t, first: Py_ssize_t, end: Py_ssize_t) -> None:
        """A window holds no row before `oldest`. It is a suffix before a cut, and a run after."""
        run = cython.declare(Run)
        so_far = cython.declare(Shifted[BLOCK])
        sums = cython.declare(Sums[BLOCK])
        oldests = cython.declare(Py_ssize_t[BLOCK])
        suffixes: cython.pointer[Shifted] = cython.NULL  # of the last row, the last two, and so on
        memory: cython.uchar[::1]
        room: Py_ssize_t = 0
        cut: Py_ssize_t = -1
        with cython.nogil:
            while first < end:
                count: Py_ssize_t = 0
                while count < min(BLOCK, end - first):
                    oldests[count] = oldest = self.oldest_at(first + count, oldest)
                    if oldest > cut:
                        break
                    count += 1
                if not count:
                    cut = first
                    if room < cut - oldest:
                        room = max(cut - oldest, 2 * room)
                        with cython.gil:
                            memory = np.empty(room * cython.sizeof(Shifted), np.uint8)
                        suffixes = cython.cast(cython.pointer[Shifted], cython.address(memory[0]))
                    restart(cython.address(run))
                    before: Columns = self.rows_from(max(0, cut - 1))
                    sums_after_each(cython.address(run), before, cut - oldest, -1, suffixes)
                    restart(cython.address(run))
                sums_after_each(cython.address(run), self.rows_from(first), count, 1, so_far)
                for i in range(count):
                    if oldests[i] < cut:
                        sums[i] = centred(joined(suffixes + (cut - 1 - oldests[i]), so_far + i))
                    else:
                        sums[i] = centred(so_far[i])
                self.write(first, sums, count)
                first += count
