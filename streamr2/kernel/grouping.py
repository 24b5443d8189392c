"""Gets each row of a batch to the state of its group."""

import cython
from cython import double
from cython.cimports.libc.stdint import int32_t
from cython.cimports.streamr2.kernel.state import (
    MASKED,
    MISSING,
    State,
    add_row,
    judge,
    overflow,
)
from cython.cimports.streamr2.kernel.state_array import StateArray


def sort_by_code(
    codes: cython.const[int32_t][::1],
    y_true: cython.const[double][:],
    y_pred: cython.const[double][:],
    weight: cython.const[double][:] | None,
    ordered: double[:, ::1],
    ends: int32_t[::1],
) -> None:
    """A stable counting sort into the rows of `ordered`. Code i's run ends at ends[i]."""
    weighted: cython.bint = weight is not None
    start: int32_t = 0
    with cython.nogil:
        ends[:] = 0
        for i in range(codes.shape[0]):
            ends[codes[i]] += 1
        for code in range(ends.shape[0]):
            ends[code], start = start, start + ends[code]
        for i in range(codes.shape[0]):
            place: int32_t = ends[codes[i]]
            ends[codes[i]] = place + 1
            ordered[0, place] = y_true[i]
            ordered[1, place] = y_pred[i]
            if weighted:
                ordered[2, place] = weight[i]


def add_by_code(
    codes: cython.const[int32_t][::1],
    y_true: cython.const[double][:],
    y_pred: cython.const[double][:],
    weight: cython.const[double][:] | None,
    omit: cython.bint,
    array: StateArray,
) -> None:
    """Merge each row into its code's state. Raises ValueError, naming no row, if it refuses any."""
    states: cython.pointer[State] = array.states
    weighted: cython.bint = weight is not None
    taken: cython.bint = True
    with cython.nogil:
        for i in range(codes.shape[0]):
            ahead = cython.cast(cython.p_char, states + codes[min(i + 12, codes.shape[0] - 1)])
            for line in range(4):
                prefetch(ahead + line * 53)  # every cache line of the state's 160 bytes
            state, w = states + codes[i], weight[i] if weighted else 1.0
            if not (w > 0 and add_row(state, state, y_true[i], y_pred[i], w)):
                verdict = judge(y_true[i], y_pred[i], w)
                state.n_skipped += verdict == MISSING
                taken &= verdict == MASKED or (verdict == MISSING and omit)
    if not taken:
        overflow()
