"""The inside of LeastSquares. Compiled, so that no thread or signal handler splits a change."""

import cython
from cython import Py_ssize_t, bint, double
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


def pack_values(values: list, names: tuple, omit: bint, position: Py_ssize_t) -> bytes:
    """A row of any width, its weight last, as packed doubles; empty if it is masked."""
    width: Py_ssize_t = len(names)
    packed: bytes = bytes(width * cython.sizeof(double))
    out = cython.cast(cython.p_double, cython.cast(cython.p_char, packed))
    for i in range(min(width, len(values))):
        out[i] = number(values[i], names[i], position)
    weight: double = out[width - 1]
    magnitude: double = 0
    worst: cython.int = judge(0, 0, weight)
    for i in range(width - 1):
        magnitude += row_magnitude(out[i], 0, weight)
        worst = max(worst, cython.cast(cython.int, judge(out[i], 0, weight)))
    if worst == INVALID or (worst == MISSING and not omit):
        refuse({names[i]: out[i] for i in range(width)}, position)
    if worst == COUNTED and not is_safe(magnitude):
        overflow()
    return b"" if worst == MASKED else packed
