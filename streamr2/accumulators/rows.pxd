cimport cython

from cpython.object cimport PyTypeObject

from streamr2.kernel.metrics cimport Metrics
from streamr2.kernel.state cimport State

ctypedef struct Row:
    double y_true
    double y_pred
    double weight

cdef int admit(Row* row, bint omit, Py_ssize_t position) except -1
cdef int read_row(Row* row, object y_true, object y_pred, object weight, bint omit) except -1


cdef class Running(Metrics):
    cdef public bint _omit
    cdef public bint _frozen
    @cython.final
    cdef int take(self, Row* row, int verdict) except -1
    cdef int count(self, double y_true, double y_pred, double weight) except -1


cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject* cls, PyMethodDef* definition)
