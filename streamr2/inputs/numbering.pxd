cdef object plain_key(object key, Py_ssize_t position)
