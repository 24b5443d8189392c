cimport cython

from streamr2.kernel.metrics cimport Metric
from streamr2.kernel.state cimport State


@cython.final
cdef class StateArray:
    cdef bytearray memory
    cdef State* states
    cdef Py_ssize_t count
    cdef StateArray allocate(self, Py_ssize_t count)
    cdef object metric(self, Metric metric)

cdef StateArray empty_states(Py_ssize_t count)
cdef StateArray copied_states(State* states, Py_ssize_t count)
