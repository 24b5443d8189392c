"""The inside of LeastSquares. Compiled, so that no thread or signal handler splits a change."""

import cython
import numpy as np
from cython import Py_ssize_t, bint, double
from cython.cimports.libc.math import fabs
from cython.cimports.streamr2.inputs.rows import number, refuse
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    INVALID,
    MASKED,
    MISSING,
    is_safe,
    judge,
    overflow,
    row_magnitude,
)

from streamr2.kernel.limits import SURELY_SAFE_VALUE

surely_safe = cython.declare(double, SURELY_SAFE_VALUE)


@cython.final
@cython.cclass
class Store:
    """A factor, and the rows that wait until there are enough for LAPACK."""

    factor = cython.declare(object, visibility="readonly")
    pending = cython.declare(bytearray, visibility="readonly")

    def __init__(self, factor: object):
        self.factor, self.pending = factor, bytearray()

    def contents(self) -> tuple:
        return self.factor, bytes(self.pending)

    def replace(self, before: object, after: object, taken: Py_ssize_t) -> bool:
        """Swap in a factor that holds `taken` bytes of the rows, unless another call was first."""
        if self.factor is not before:
            return False
        del self.pending[:taken]
        self.factor = after
        return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def admit(
    row: cython.pointer[cython.const[double]], names: tuple, omit: bint, position: Py_ssize_t
) -> cython.int:
    """The verdict on a row with a value for each name, its weight last. It raises a refusal."""
    width: Py_ssize_t = len(names)
    weight: double = row[width - 1]
    magnitude: double = 0
    worst: cython.int = judge(0, 0, weight)
    for i in range(width - 1):
        magnitude += row_magnitude(row[i], 0, weight)
        worst = max(worst, cython.cast(cython.int, judge(row[i], 0, weight)))
    if worst == INVALID or (worst == MISSING and not omit):
        refuse({names[i]: row[i] for i in range(width)}, position)
    if worst == COUNTED and not is_safe(magnitude):
        overflow()
    return worst


def pack_values(values: list, names: tuple, omit: bint) -> bytes:
    """One row as packed doubles; empty if it is masked."""
    packed: bytes = bytes(len(names) * cython.sizeof(double))
    row = cython.cast(cython.p_double, cython.cast(cython.p_char, packed))
    for i in range(min(len(names), len(values))):
        row[i] = number(values[i], names[i], -1)
    return b"" if admit(row, names, omit, -1) == MASKED else packed


def counted_rows(
    values: cython.const[double][:, :], names: tuple, omit: bint, first: Py_ssize_t
) -> tuple:
    """From a row of values for each name, the weights being optional: a mask, and n_skipped."""
    mask = np.ones(values.shape[1], np.uint8)
    counted: cython.uchar[::1] = mask
    row: double[::1] = np.ones(len(names))
    skipped: Py_ssize_t = 0
    for place in range(values.shape[1]):
        size: double = 0
        for i in range(min(values.shape[0], row.shape[0])):
            row[i] = values[i, place]
            size += fabs(row[i])
        if not (size < surely_safe and row[row.shape[0] - 1] > 0):
            verdict = admit(cython.address(row[0]), names, omit, first + place)
            counted[place] = verdict == COUNTED
            skipped += verdict == MISSING
    return mask, skipped
