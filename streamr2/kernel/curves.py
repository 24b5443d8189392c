"""The metrics after every row.

A row costs only plain sums. They are folded into a state every few rows, and are centred on its
means, so they cannot cancel. A window is two such runs, and nothing is ever subtracted.
"""

import cython
from cython import Py_ssize_t, double
from cython.cimports.cpython.mem import PyMem_RawFree, PyMem_RawMalloc, PyMem_RawRealloc
from cython.cimports.libc.math import INFINITY, exp2, fabs
from cython.cimports.streamr2.kernel.metrics import Formula, Metric
from cython.cimports.streamr2.kernel.state import (
    State,
    Sums,
    add_row,
    clear,
    merge,
    scale,
    split_sum,
)

MOST_GROWTH = cython.declare(double, 256)  # of new rows' weights, before the old ones fade


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def restart(run: cython.pointer[Run]) -> cython.void:
    clear(cython.address(run.base))
    run.pending, run.count = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0), 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def centre(sums: cython.pointer[Sums]) -> cython.void:
    """From sums around a centre to sums around their means, which are measured from it."""
    per_weight: double = 1 / sums.weight if sums.weight > 1e-300 else 0
    true, pred = sums.mean_true, sums.mean_pred
    sums.mean_true, sums.mean_pred = true * per_weight, pred * per_weight
    sums.m2_true -= true * sums.mean_true
    sums.m2_pred -= pred * sums.mean_pred
    sums.cross -= true * sums.mean_pred


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fold(run: cython.pointer[Run]) -> cython.void:
    if run.count:
        later = cython.declare(State)
        clear(cython.address(later))
        later.n, later.high = run.count, run.pending
        high, low, base = cython.address(later.high), cython.address(later.low), run.base.high
        centre(high)
        split_sum(
            cython.address(high.mean_true),
            cython.address(low.mean_true),
            base.mean_true,
            high.mean_true,
        )
        split_sum(
            cython.address(high.mean_pred),
            cython.address(low.mean_pred),
            base.mean_pred,
            high.mean_pred,
        )
        merge(cython.address(run.base), cython.address(run.base), cython.address(later))
        run.pending, run.count = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0), 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def push(run: cython.pointer[Run], y: double, p: double, w: double) -> cython.void:
    if run.count == MOST_PENDING or run.pending.weight + w > MOST_OUTWEIGHED * run.base.high.weight:
        fold(run)
        add_row(cython.address(run.base), cython.address(run.base), y, p, w)
        return
    sums = cython.address(run.pending)
    true: double = y - run.base.high.mean_true
    pred: double = p - run.base.high.mean_pred
    run.count += 1
    sums.weight += w
    sums.mean_true += w * true
    sums.mean_pred += w * pred
    sums.m2_true += w * true * true
    sums.m2_pred += w * pred * pred
    sums.cross += w * true * pred
    sums.sse += w * (y - p) * (y - p)
    sums.sum_residual += w * (y - p)
    sums.sum_abs_residual += w * fabs(y - p)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def with_more(
    sums: cython.pointer[Sums], more: cython.pointer[Sums], true: double, pred: double
) -> cython.void:
    """To sums around a centre, add centred sums whose means lie so far from it."""
    sums.weight += more.weight
    sums.mean_true += more.weight * true
    sums.mean_pred += more.weight * pred
    sums.m2_true += more.m2_true + more.weight * true * true
    sums.m2_pred += more.m2_pred + more.weight * pred * pred
    sums.cross += more.cross + more.weight * true * pred
    sums.sse += more.sse
    sums.sum_residual += more.sum_residual
    sums.sum_abs_residual += more.sum_abs_residual


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def peek(run: cython.pointer[Run], out: cython.pointer[Shifted]) -> cython.void:
    base, sums = cython.address(run.base), run.pending
    with_more(
        cython.address(sums), cython.address(base.high), base.low.mean_true, base.low.mean_pred
    )
    centre(cython.address(sums))
    out[0] = Shifted(base.high.mean_true, base.high.mean_pred, sums)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def join(
    first: cython.pointer[Shifted], second: cython.pointer[Shifted], out: cython.pointer[Shifted]
) -> cython.void:
    """Around the heavier one's means, so that at most half cancels."""
    if first.sums.weight < second.sums.weight:
        first, second = second, first
    sums: Sums = first.sums
    true: double = (second.centre_true - first.centre_true) + (
        second.sums.mean_true - sums.mean_true
    )
    pred: double = (second.centre_pred - first.centre_pred) + (
        second.sums.mean_pred - sums.mean_pred
    )
    centre_true: double = first.centre_true + sums.mean_true
    centre_pred: double = first.centre_pred + sums.mean_pred
    sums.mean_true = sums.mean_pred = 0
    with_more(cython.address(sums), cython.address(second.sums), true, pred)
    centre(cython.address(sums))
    out[0] = Shifted(centre_true, centre_pred, sums)


@cython.final
@cython.cclass
class Curves:
    """Writes a row of `out` for each metric. Rows have been checked, and weight 0 does not count.

    `clock` is each row's time, NaN if unknown; without it, a row takes one tick.
    """

    y: cython.const[double][::1]
    p: cython.const[double][::1]
    weight: cython.const[double][::1]
    clock: cython.const[double][::1]
    out: double[:, ::1]
    formulas: cython.pointer[Formula]

    def __cinit__(self, y_true, y_pred, weight, clock, metrics: list, out):
        self.y, self.p, self.weight, self.clock, self.out = y_true, y_pred, weight, clock, out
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
    def weight_of(self, row: Py_ssize_t) -> double:
        return 1 if self.weight is None else self.weight[row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def time_of(self, row: Py_ssize_t) -> double:
        return row if self.clock is None else self.clock[row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def write(self, row: Py_ssize_t, read: cython.pointer[Shifted]) -> cython.void:
        read.sums.mean_true += read.centre_true
        read.sums.mean_pred += read.centre_pred
        for place in range(self.out.shape[0]):
            self.out[place, row] = self.formulas[place](cython.address(read.sums))

    def decayed(self, first: Py_ssize_t, end: Py_ssize_t, half_life: double) -> None:
        """With an infinite half-life, the curve is cumulative."""
        run = cython.declare(Run)
        read = cython.declare(Shifted)
        origin: double = -INFINITY
        growth: double = 1
        step: double = exp2(1 / half_life)
        with cython.nogil:
            restart(cython.address(run))
            for row in range(first, end):
                if self.weight_of(row) > 0:
                    if half_life < INFINITY:
                        if self.clock is None and run.count:  # from each fold on, by products
                            growth *= step
                        else:
                            growth = exp2((self.time_of(row) - origin) / half_life)
                        if growth > MOST_GROWTH:
                            fold(cython.address(run))
                            scale(cython.address(run.base), cython.address(run.base), 1 / growth)
                            origin, growth = self.time_of(row), 1
                    push(
                        cython.address(run), self.y[row], self.p[row], growth * self.weight_of(row)
                    )
                peek(cython.address(run), cython.address(read))
                self.write(row, cython.address(read))

    def rolling(self, oldest: Py_ssize_t, first: Py_ssize_t, end: Py_ssize_t, size: double) -> None:
        """Rows from `oldest` on may be in a window; those before `cut` have their suffix's sums."""
        run = cython.declare(Run)
        read = cython.declare(Shifted)
        suffixes: cython.pointer[Shifted] = cython.NULL
        cut: Py_ssize_t = first
        is_ready: cython.bint = False
        try:
            with cython.nogil:
                for row in range(first, end):
                    if self.time_of(row) == self.time_of(row):
                        while not self.time_of(oldest) > self.time_of(row) - size and oldest < row:
                            oldest += 1
                    if oldest > cut or not is_ready:
                        cut, is_ready = row, True
                        suffixes = self.suffix_sums(suffixes, oldest, cut)
                        restart(cython.address(run))
                    if self.weight_of(row) > 0:
                        push(cython.address(run), self.y[row], self.p[row], self.weight_of(row))
                    peek(cython.address(run), cython.address(read))
                    if oldest < cut:
                        join(
                            suffixes + (cut - 1 - oldest),
                            cython.address(read),
                            cython.address(read),
                        )
                    self.write(row, cython.address(read))
        finally:
            PyMem_RawFree(suffixes)

    @cython.cfunc
    @cython.nogil
    def suffix_sums(
        self, memory: cython.pointer[Shifted], oldest: Py_ssize_t, cut: Py_ssize_t
    ) -> cython.pointer[Shifted]:
        """Of the last row before the cut, the last two, and so on."""
        resized = PyMem_RawRealloc(memory, (cut - oldest + 1) * cython.sizeof(Shifted))
        if not resized:
            with cython.gil:
                raise MemoryError
        suffixes = cython.cast(cython.pointer[Shifted], resized)
        run = cython.declare(Run)
        restart(cython.address(run))
        for row in range(cut - 1, oldest - 1, -1):
            if self.weight_of(row) > 0:
                push(cython.address(run), self.y[row], self.p[row], self.weight_of(row))
            peek(cython.address(run), suffixes + (cut - 1 - row))
        return suffixes
