from streamr2.kernel.state cimport State


cdef class Metrics:
    cdef State state
    cdef State* read(self) noexcept
