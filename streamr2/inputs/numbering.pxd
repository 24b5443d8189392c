cdef enum:
    RUN = 256  # keys that are fetched into the cache together
    # Sizes of the table, as powers of two.
    FIRST_BITS = 11
    CACHED_BITS = 15
    LARGE_BITS = 19

cdef object plain_key(object key, Py_ssize_t position)
