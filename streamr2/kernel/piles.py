"""Sums the rows of a few groups: each waits on its group's pile, until that makes a block."""

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.stdint import int32_t
from cython.cimports.streamr2.kernel.arrays import Arrays, Scratch, Span
from cython.cimports.streamr2.kernel.cache import LINE_VALUES, VALUES_AHEAD, prefetch
from cython.cimports.streamr2.kernel.state import overflow
from cython.cimports.streamr2.kernel.state_array import StateArray, empty_states

from streamr2.kernel import builds

ROWS_IN_CACHE = 1 << 17  # for all piles together
TALLEST = 2048


def sum_in_piles(batches: object, groups: Py_ssize_t, omit: bint, weighted: bint) -> StateArray:
    """Each group's state, from contiguous codes and columns. A refusal names no row."""
    height: Py_ssize_t = min(TALLEST, 1 << ((ROWS_IN_CACHE // groups).bit_length() - 1))
    step: Py_ssize_t = height + LINE_VALUES  # or their tops would meet in one set of the cache
    memory = np.empty((2 + weighted, groups * step))
    piled: Arrays = builds.blocks.Rows(memory[0], memory[1], memory[2] if weighted else None, omit)
    piles: double[:, ::1] = memory
    piled_true, piled_pred = cython.address(piles[0, 0]), cython.address(piles[1, 0])
    heights: int32_t[::1] = np.zeros(groups, np.int32)
    spare: cython.uchar[::1] = np.empty(cython.sizeof(Scratch), np.uint8)
    scratch = cython.cast(cython.pointer[Scratch], cython.address(spare[0]))
    array: StateArray = empty_states(groups)
    codes: cython.const[int32_t][::1]
    y_true: cython.const[double][::1]
    y_pred: cython.const[double][::1]
    weight: cython.const[double][::1]
    code: Py_ssize_t
    taken: bint = True
    for codes, y_true, y_pred, weight in batches:
        with cython.nogil:
            for i in range(codes.shape[0]):
                if not i % LINE_VALUES:
                    prefetch(cython.address(codes[i]) + VALUES_AHEAD)
                    prefetch(cython.address(y_true[i]) + VALUES_AHEAD)
                    prefetch(cython.address(y_pred[i]) + VALUES_AHEAD)
                code = codes[i]
                top = code * step + heights[code]
                piled_true[top], piled_pred[top] = y_true[i], y_pred[i]
                if weighted:
                    piles[2, top] = weight[i]
                heights[code] += 1
                if heights[code] == height:
                    heights[code] = 0
                    pile: Span = Span(code * step, top + 1)
                    taken &= piled.add(array.states + code, pile, Span(0, 1), scratch)
    for code in range(groups):
        pile = Span(code * step, code * step + heights[code])
        taken &= piled.add(array.states + code, pile, Span(0, 1), scratch)
    if not taken:
        overflow()
    return array
