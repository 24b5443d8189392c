cimport cython

from streamr2.inputs.rows cimport Row
from streamr2.kernel.state cimport State
from streamr2.kernel.state_array cimport StateArray


cdef class StateTable:
    cdef public bint _omit
    cdef readonly dict _slots
    cdef StateArray array  # with room to spare
    cdef double magnitude  # of all its rows
    @cython.final
    cdef State* at(self, Py_ssize_t slot) noexcept
    @cython.final
    cdef int make_room(self, Py_ssize_t count) except -1
    @cython.final
    cdef int take(self, object key, Row* row, int verdict) except -1
