"""Reduces arrays to states, a block of rows at a time. Built once per instruction set."""

import sys

import cython
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.cpython.buffer import PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.math import fabs, isfinite
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memset
from cython.cimports.streamr2.kernel.block_layout import (
    BLOCK,
    DEPTH,
    LANES,
    WIDE_BLOCK,
    Block,
    Lanes,
    Scratch,
)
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
    overflow,
    split_sum,
)
from cython.cimports.streamr2.kernel.state_array import StateArray, empty_states

native = cython.declare(cython.char, ord("<") if sys.byteorder == "little" else ord(">"))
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
def sum_lanes(out: cython.pointer[Sums], rows: Block, weighted: bint) -> cython.void:
    """Explicit lanes let the compiler use vectors without licence to reorder the arithmetic."""
    lanes = cython.declare(Lanes)
    memset(lanes, 0, cython.sizeof(lanes))
    start: Py_ssize_t = 0
    lane: Py_ssize_t
    while start + DEPTH * LANES <= rows.count:
        for lane in range(LANES):
            add_to_lane(cython.address(lanes[lane]), rows, start + lane, DEPTH, weighted)
        start += DEPTH * LANES
    while start < rows.count:
        for lane in range(min(LANES, rows.count - start)):
            add_to_lane(cython.address(lanes[lane]), rows, start + lane, 1, weighted)
        start += LANES
    for k in range(N_SUMS):
        cython.cast(p_double, out)[k] = across(cython.address(lanes[k * LANES]))
    if not weighted:
        out.weight = rows.count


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
        i += step
    rows.centre_true = rows.y_true[pivot] + true / total
    rows.centre_pred = rows.y_pred[pivot] + pred / total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sum_around_centre(out: cython.pointer[State], rows: Block) -> bint:
    """Write the block's sums to `out`; return whether the centre was near enough to the mean."""
    s: cython.pointer[Sums] = cython.address(out.high)
    low: cython.pointer[Sums] = cython.address(out.low)
    if rows.weight:  # two calls, so that each is compiled for its case
        sum_lanes(s, rows, True)
    else:
        sum_lanes(s, rows, False)
    true: double = s.mean_true
    pred: double = s.mean_pred
    shift_true: double = true / s.weight
    shift_pred: double = pred / s.weight
    low[0] = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0)
    split_sum(
        cython.address(s.mean_true), cython.address(low.mean_true), rows.centre_true, shift_true
    )
    split_sum(
        cython.address(s.mean_pred), cython.address(low.mean_pred), rows.centre_pred, shift_pred
    )
    s.m2_true = fabs(s.m2_true - shift_true * true)  # underflow can leave a speck below zero
    s.m2_pred = fabs(s.m2_pred - shift_pred * pred)
    s.cross -= shift_true * pred
    # Within these bounds, moving the sums of squares to the mean cancels at most one bit.
    return shift_true * true <= s.m2_true and shift_pred * pred <= s.m2_pred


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
    # A few rows nearly always give a good enough centre, which saves a pass over them all.
    find_centre(cython.address(rows), rows.count // 12 + 1)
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
def widen(
    out: p_double, values: cython.pointer[Number], step: Py_ssize_t, count: Py_ssize_t
) -> cython.void:
    if step == 1:  # on its own, so that it is vectorised
        for i in range(count):
            out[i] = values[i]
    else:
        for i in range(count):
            out[i] = values[i * step]


@cython.final
@cython.cclass
class Array:
    """A vector, or a matrix with a column per output, of a type that `read` knows."""

    view: Py_buffer
    length: Py_ssize_t
    outputs: Py_ssize_t
    output_stride: Py_ssize_t
    is_float: bint

    def __cinit__(self, values: object, ndim: cython.int):
        PyObject_GetBuffer(values, cython.address(self.view), PyBUF_RECORDS_RO)
        order: cython.char = self.view.format[0]
        code: cython.char = self.view.format[1 if order in b"=@" or order == native else 0]
        if (
            self.view.ndim != ndim
            or code not in b"dfilq"
            or (order != code and not values.flags.aligned)
        ):
            raise ValueError("not an aligned array of 32-bit or 64-bit floats or integers")
        self.is_float = code in b"df"
        self.length = self.view.shape[0]
        self.outputs = self.view.shape[1] if ndim == 2 else 1
        self.output_stride = self.view.strides[1] if ndim == 2 else 0

    def __dealloc__(self):
        PyBuffer_Release(cython.address(self.view))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(
        self, output: Py_ssize_t, start: Py_ssize_t, count: Py_ssize_t, scratch: p_double
    ) -> p_double:
        stride: Py_ssize_t = self.view.strides[0]
        first = cython.cast(cython.p_char, self.view.buf) + start * stride
        first += output * self.output_stride
        if self.is_float and self.view.itemsize == 8:
            if stride == 8:
                return cython.cast(p_double, first)
            widen(scratch, cython.cast(p_double, first), stride // 8, count)
        elif self.is_float:
            widen(scratch, cython.cast(cython.p_float, first), stride // 4, count)
        elif self.view.itemsize == 8:
            widen(scratch, cython.cast(cython.pointer[int64_t], first), stride // 8, count)
        else:
            widen(scratch, cython.cast(cython.pointer[int32_t], first), stride // 4, count)
        return scratch


@cython.final
@cython.cclass
class Rows:
    """Arrays to be summed. Anything amiss raises a ValueError that names no row."""

    y_true: Array
    y_pred: Array
    weight: Array
    omit: bint
    scratch: cython.pointer[Scratch]  # too large for a thread's stack

    def __cinit__(
        self, y_true: object, y_pred: object, weight: object, omit: bint, ndim: cython.int = 1
    ):
        self.y_true = Array.__new__(Array, y_true, ndim)
        self.y_pred = Array.__new__(Array, y_pred, ndim)
        self.weight = None if weight is None else Array.__new__(Array, weight, 1)
        self.omit = omit
        if (
            self.y_pred.length != self.y_true.length
            or self.y_pred.outputs != self.y_true.outputs
            or (weight is not None and self.weight.length != self.y_true.length)
        ):
            raise ValueError("unequal shapes")
        self.scratch = cython.cast(cython.pointer[Scratch], PyMem_Malloc(cython.sizeof(Scratch)))
        if not self.scratch:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.scratch)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add(self, states: cython.pointer[State], start: Py_ssize_t, stop: Py_ssize_t) -> bint:
        """Merge a span of rows into one state per output."""
        scratch = self.scratch
        rows: Block = Block(0, cython.NULL, cython.NULL, cython.NULL, 0, 0)
        while start < stop:
            rows.count = min(BLOCK if self.y_true.outputs <= 8 else WIDE_BLOCK, stop - start)
            for output in range(self.y_true.outputs):
                rows.y_true = self.y_true.read(output, start, rows.count, scratch.y_true)
                rows.y_pred = self.y_pred.read(output, start, rows.count, scratch.y_pred)
                if self.weight is not None:
                    rows.weight = self.weight.read(0, start, rows.count, scratch.weight)
                if not add_block(states + output, rows, scratch, self.omit):
                    return False
            start += rows.count
        return True

    def by_chunk(self, chunk: Py_ssize_t) -> StateArray:
        """One state for each output of each `chunk` rows."""
        length: Py_ssize_t = self.y_true.length
        chunks: Py_ssize_t = (length + chunk - 1) // chunk
        array: StateArray = empty_states(chunks * self.y_true.outputs)
        states = array.states
        taken: bint = True
        if length * self.y_true.outputs < 8 * BLOCK and chunks == 1:
            taken = self.add(states, 0, length)  # getting the GIL back can take milliseconds
        else:
            with cython.nogil:
                for i in range(chunks):
                    stop: Py_ssize_t = min(length, (i + 1) * chunk)
                    taken = taken and self.add(states + i * self.y_true.outputs, i * chunk, stop)
        if not taken:
            overflow()
        return array

    def add_runs(self, array: StateArray, ends: int32_t[::1]) -> None:
        """Merge the rows from ends[i - 1] up to ends[i] into the ith state."""
        taken: bint = True
        with cython.nogil:
            for i in range(min(array.count, ends.shape[0])):
                taken = taken and self.add(array.states + i, ends[i - 1] if i else 0, ends[i])
        if not taken:
            overflow()
