cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Grid:
    cdef readonly int64_t width
    cpdef int64_t bucket(self, double seconds) noexcept
