cimport cython

from streamr2.inputs.rows cimport Row
from streamr2.kernel.metrics cimport StateReader


cdef class Running(StateReader):
    cdef public bint _omit
    cdef public bint _frozen
    @cython.final
    cdef int take(self, Row* row, int verdict) except -1
    cdef int count(self, double y_true, double y_pred, double weight) except -1
