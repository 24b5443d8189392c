from streamr2.kernel.state cimport State, Sums

ctypedef double (*Formula)(Sums* s) noexcept nogil

cdef double adjusted(State* state, double n_features) noexcept nogil


cdef class StateReader:
    cdef State state
    cdef State* read(self) noexcept


cdef class Metric:
    cdef readonly str name
    cdef readonly str title
    cdef readonly str best
    cdef Formula formula
    cdef dict __dict__
