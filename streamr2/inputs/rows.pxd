ctypedef struct Row:
    double y_true
    double y_pred
    double weight

cdef double number(object value, str name, Py_ssize_t position) except? -1
cdef int refuse(dict values, Py_ssize_t position) except -1
cdef int admit(Row* row, bint omit, Py_ssize_t position) except -1
cdef int read_row(Row* row, object y_true, object y_pred, object weight, bint omit) except -1
