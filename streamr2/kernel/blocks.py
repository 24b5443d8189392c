"""Takes a block of values through the vector registers to its sums. Built per instruction set."""

import cython
from cython import Py_ssize_t, bint, double, p_char, p_double
from cython.cimports.libc.math import fabs, isfinite
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memset
from cython.cimports.streamr2.kernel.arrays import (
    BLOCK,
    CENTRE_ROWS,
    DEPTH,
    LANES,
    TILE_ROWS,
    TWO_LANES,
    Array,
    Arrays,
    Block,
    Lanes,
    Scratch,
    Span,
)
from cython.cimports.streamr2.kernel.cache import LINE_VALUES, VALUES_AHEAD, prefetch
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    INVALID,
    MISSING,
    N_SUMS,
    State,
    Sums,
    clear,
    judge,
    merge,
    settle,
)

Number = cython.fused_type(double, cython.float, int64_t, int32_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_to_lane(
    lanes: p_double, rows: Block, first: Py_ssize_t, depth: Py_ssize_t, weighted: bint
) -> cython.void:
    """Sum rows around the centre. The fields for the means collect the offsets from it."""
    s: Sums = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0)
    for level in range(depth):
        i: Py_ssize_t = first + level * LANES
        weight: double = rows.weight[i] if weighted else 1.0
        true: double = rows.y_true[i] - rows.centre_true
        pred: double = rows.y_pred[i] - rows.centre_pred
        residual: double = rows.y_true[i] - rows.y_pred[i]
        s.weight += weight
        s.mean_true += weight * true
        s.mean_pred += weight * pred
        s.m2_true += weight * true * true
        s.m2_pred += weight * pred * pred
        s.cross += weight * true * pred
        s.sse += weight * residual * residual
        s.sum_residual += weight * residual
        s.sum_abs_residual += fabs(weight * residual)
    for k in range(0 if weighted else 1, N_SUMS):
        lanes[k * LANES] += cython.cast(p_double, cython.address(s))[k]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_lanes(lanes: p_double, rows: Block, weighted: bint, centres: p_double) -> cython.void:
    """Explicit lanes let the compiler use vectors without licence to reorder the arithmetic.

    With `centres`, each lane has its own: first those of y_true, and then those of y_pred.
    """
    memset(lanes, 0, cython.sizeof(Lanes))
    start: Py_ssize_t = 0
    lane: Py_ssize_t
    while start + DEPTH * LANES <= rows.count:
        for line in range(DEPTH * LANES // LINE_VALUES):
            prefetch(rows.y_true + start + line * LINE_VALUES + VALUES_AHEAD)
            prefetch(rows.y_pred + start + line * LINE_VALUES + VALUES_AHEAD)
        for lane in range(LANES):
            if centres:
                rows.centre_true, rows.centre_pred = centres[lane], centres[LANES + lane]
            add_to_lane(lanes + lane, rows, start + lane, DEPTH, weighted)
        start += DEPTH * LANES
    while start < rows.count:
        for lane in range(min(LANES, rows.count - start)):
            if centres:
                rows.centre_true, rows.centre_pred = centres[lane], centres[LANES + lane]
            add_to_lane(lanes + lane, rows, start + lane, 1, weighted)
        start += LANES


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def across(lanes: p_double) -> double:
    quarter = cython.declare(double[4])
    for i in range(4):
        quarter[i] = (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12])
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_centre(rows: cython.pointer[Block], step: Py_ssize_t) -> cython.void:
    """Average every `step`th row, as offsets from the heaviest so that a constant stays exact."""
    pivot: Py_ssize_t = step // 2
    i: Py_ssize_t = pivot
    while rows.weight and i < rows.count:
        pivot = i if rows.weight[i] > rows.weight[pivot] else pivot
        i += step
    total: double = 0
    true: double = 0
    pred: double = 0
    i = step // 2
    while i < rows.count:
        weight: double = rows.weight[i] if rows.weight else 1.0
        total += weight
        true += weight * (rows.y_true[i] - rows.y_true[pivot])
        pred += weight * (rows.y_pred[i] - rows.y_pred[pivot])
        if rows.count == BLOCK:  # the next block will start with these
            prefetch(rows.y_true + BLOCK + i)
            prefetch(rows.y_pred + BLOCK + i)
        i += step
    rows.centre_true = rows.y_true[pivot] + true / total
    rows.centre_pred = rows.y_pred[pivot] + pred / total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sum_around_centre(out: cython.pointer[State], rows: Block) -> bint:
    """Write the block's sums to `out`; return whether the centre was near enough to the mean."""
    lanes = cython.declare(Lanes)
    if rows.weight:  # two calls, so that each is compiled for its case
        sum_lanes(lanes, rows, True, cython.NULL)
    else:
        sum_lanes(lanes, rows, False, cython.NULL)
    for k in range(N_SUMS):
        cython.cast(p_double, cython.address(out.high))[k] = across(lanes + k * LANES)
    if not rows.weight:
        out.high.weight = rows.count
    return settle(out, rows.centre_true, rows.centre_pred)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sum_block(out: cython.pointer[State], rows: Block) -> bint:
    """Write the block's state to `out`; return False if its rows need a closer look."""
    counted: int64_t = 0 if rows.weight else rows.count
    masked: int64_t = 0
    if rows.weight:
        for i in range(rows.count):
            counted += rows.weight[i] > 0
            masked += rows.weight[i] == 0
    if masked == rows.count:
        clear(out)
        return True
    out.n, out.n_skipped = counted, 0
    find_centre(cython.address(rows), rows.count // CENTRE_ROWS + 1)
    if not sum_around_centre(out, rows) and isfinite(out.high.sse):
        find_centre(cython.address(rows), 1)
        sum_around_centre(out, rows)
    return counted + masked == rows.count and isfinite(out.high.sse)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_block(
    total: cython.pointer[State], rows: Block, kept: cython.pointer[Scratch], omit: bint
) -> bint:
    """Merge the block into `total`; return False if a row is refused or the sums overflow."""
    block = cython.declare(State)
    if not sum_block(cython.address(block), rows):
        count: Py_ssize_t = 0
        skipped: Py_ssize_t = 0
        for i in range(rows.count):
            true: double = rows.y_true[i]
            pred: double = rows.y_pred[i]
            weight: double = rows.weight[i] if rows.weight else 1.0
            if not (weight > 0 and isfinite(true + pred + weight)):
                verdict = judge(true, pred, weight)
                if verdict == INVALID or (verdict == MISSING and not omit):
                    return False
                skipped += verdict == MISSING
                if verdict != COUNTED:
                    continue
            kept.y_true[count], kept.y_pred[count], kept.weight[count] = true, pred, weight
            count += 1
        rows.count = count
        rows.y_true = kept.y_true
        rows.y_pred = kept.y_pred
        if rows.weight:
            rows.weight = kept.weight
        sum_block(cython.address(block), rows)
        block.n_skipped = skipped
    return merge(total, total, cython.address(block))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_lane_centres(centres: p_double, tile: p_double, rows: Py_ssize_t) -> cython.void:
    """As `find_centre` does, for each column of a tile."""
    samples: Py_ssize_t = min(rows, CENTRE_ROWS)
    offsets = cython.declare(double[LANES])
    memset(offsets, 0, cython.sizeof(offsets))
    lane: Py_ssize_t
    for sample in range(samples):
        row: p_double = tile + sample * (rows // samples) * LANES
        for lane in range(LANES):
            offsets[lane] += row[lane] - tile[lane]
    for lane in range(LANES):
        centres[lane] = tile[lane] + offsets[lane] / samples


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_tile(totals: cython.pointer[State], tile: Block) -> cython.int:
    """Merge each of LANES columns into its total. Returns a bit for each that it could not."""
    lanes = cython.declare(Lanes)
    centres = cython.declare(double[TWO_LANES])
    column = cython.declare(State)
    column.n, column.n_skipped = tile.count // LANES, 0
    find_lane_centres(centres, tile.y_true, column.n)
    find_lane_centres(centres + LANES, tile.y_pred, column.n)
    sum_lanes(lanes, tile, False, centres)
    left: cython.int = 0
    lane: cython.int
    for lane in range(LANES):
        for k in range(N_SUMS):
            cython.cast(p_double, cython.address(column.high))[k] = lanes[k * LANES + lane]
        column.high.weight = column.n
        if not (
            settle(cython.address(column), centres[lane], centres[LANES + lane])
            and merge(totals + lane, totals + lane, cython.address(column))
        ):
            left |= 1 << lane
    return left


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def widen(
    out: p_double, values: cython.pointer[Number], stride: Py_ssize_t, count: Py_ssize_t
) -> cython.void:
    step: Py_ssize_t = stride // cython.cast(Py_ssize_t, cython.sizeof(values[0]))
    if step == 1:  # on its own, so that it is vectorised
        for i in range(count):
            out[i] = values[i]
    else:
        for i in range(count):
            out[i] = values[i * step]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def as_doubles(
    array: Array, out: p_double, first: p_char, stride: Py_ssize_t, count: Py_ssize_t
) -> cython.void:
    if array.is_float and array.view.itemsize == 8:
        widen(out, cython.cast(p_double, first), stride, count)
    elif array.is_float:
        widen(out, cython.cast(cython.p_float, first), stride, count)
    elif array.view.itemsize == 8:
        widen(out, cython.cast(cython.pointer[int64_t], first), stride, count)
    else:
        widen(out, cython.cast(cython.pointer[int32_t], first), stride, count)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def column_of(array: Array, output: Py_ssize_t, rows: Span, scratch: p_double) -> p_double:
    first: p_char = array.at(rows.start, output)
    if array.is_float and array.view.itemsize == array.view.strides[0] == 8:
        return cython.cast(p_double, first)
    as_doubles(array, scratch, first, array.view.strides[0], rows.stop - rows.start)
    return scratch


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tile_of(array: Array, output: Py_ssize_t, rows: Span, scratch: p_double) -> p_double:
    """LANES outputs, row by row."""
    first: p_char = array.at(rows.start, output)
    for row in range(rows.stop - rows.start):
        values: p_char = first + row * array.view.strides[0]
        as_doubles(array, scratch + row * LANES, values, array.output_stride, LANES)
    return scratch


@cython.final
@cython.no_gc
@cython.cclass
class Rows(Arrays):
    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add(
        self,
        states: cython.pointer[State],
        rows: Span,
        outputs: Span,
        scratch: cython.pointer[Scratch],
    ) -> bint:
        # Where a row's values lie side by side, a cache line must serve all its columns.
        by_row: bint = fabs(self.y_true.output_stride) < fabs(self.y_true.view.strides[0])
        step: Py_ssize_t = TILE_ROWS if by_row and self.y_true.outputs >= LANES // 2 else BLOCK
        use_tiles: bint = self.weight is None and min(step, rows.stop - rows.start) <= TILE_ROWS
        block: Block = Block(0, cython.NULL, cython.NULL, cython.NULL, 0, 0)
        some: Span = Span(rows.start, rows.start)
        while some.stop < rows.stop:
            some = Span(some.stop, min(some.stop + step, rows.stop))
            for group in range((outputs.stop - outputs.start + LANES - 1) // LANES):
                first: Py_ssize_t = outputs.start + group * LANES
                width: Py_ssize_t = min(LANES, outputs.stop - first)
                left: cython.int = -1
                if use_tiles and width == LANES:
                    block.count = LANES * (some.stop - some.start)
                    block.y_true = tile_of(self.y_true, first, some, scratch.y_true)
                    block.y_pred = tile_of(self.y_pred, first, some, scratch.y_pred)
                    left = add_tile(states + first, block)
                for output in range(first, first + width):
                    if left >> (output - first) & 1:
                        block.count = some.stop - some.start
                        block.y_true = column_of(self.y_true, output, some, scratch.y_true)
                        block.y_pred = column_of(self.y_pred, output, some, scratch.y_pred)
                        if self.weight is not None:
                            block.weight = column_of(self.weight, 0, some, scratch.weight)
                        if not add_block(states + output, block, scratch, self.omit):
                            return False
        return True
