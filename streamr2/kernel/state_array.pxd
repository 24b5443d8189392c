cimport cython

from streamr2.kernel.metrics cimport Metric
from streamr2.kernel.state cimport State

cdef enum:
    HUGE_PAGES_FROM = 4 << 20  # bytes; NumPy asks for those, which are far quicker to get and to reach


@cython.final
cdef class StateArray:
    cdef object memory
    cdef State* states
    cdef Py_ssize_t count
    cdef StateArray allocate(self, Py_ssize_t count)
    cdef StateArray point_at(self, object memory)
    cdef object metric(self, Metric metric)

cdef StateArray blank_states(Py_ssize_t count)
cdef StateArray empty_states(Py_ssize_t count)
cdef StateArray copied_states(State* states, Py_ssize_t count)
