cimport cython

ctypedef struct Bin:
    int number  # 0 in a free slot
    double high
    double low

cdef enum:
    PER_DECADE = 900
    LOWEST_DECADE = -324
    DECADES = 633
    EXACT_POWERS = 22
    GROUPS = 256

cdef void accumulate(double* high, double* low, double step) noexcept nogil


@cython.final
cdef class Histogram:
    cdef Bin* slots
    cdef int bits
    cdef int lowest
    cdef int highest
    cdef Py_ssize_t used
    cdef Py_ssize_t size
    cdef int reserve(self, Py_ssize_t more) except -1 nogil
    cdef Bin* find(self, int number) noexcept nogil
    cdef Bin* slot(self, int number) noexcept nogil
    cdef void count(self, double* values, const double* weights, int length) noexcept nogil
