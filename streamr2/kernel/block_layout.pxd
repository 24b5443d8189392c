# Sizes and structs for blocks.py. They stand apart because that module is built under two names.
from streamr2.kernel.state cimport N_SUMS

cdef enum:
    BLOCK = 4096  # rows summed around one centre
    WIDE_BLOCK = 512  # the same for wide matrices, so that a cache line serves all its columns
    LANES = 16  # partial sums kept side by side, to fill vector registers
    DEPTH = 4  # rows summed before they join a lane, so a lane is rounded 64 times a block

ctypedef struct Block:
    Py_ssize_t count
    double* y_true
    double* y_pred
    double* weight  # NULL when every weight is 1
    double centre_true
    double centre_pred

ctypedef struct Scratch:
    double y_true[BLOCK]
    double y_pred[BLOCK]
    double weight[BLOCK]

ctypedef double Lanes[N_SUMS * LANES]
