# The weighted sums. The first three are also the terms that river's metrics keep.
cdef enum:
    RELATIVE, SYMMETRIC, SQUARED_LOG, ABSOLUTE, ABS_TRUE, WEIGHT, N_TERMS
    BLOCK = 128

cdef double term(int kind, double y_true, double y_pred) noexcept nogil
