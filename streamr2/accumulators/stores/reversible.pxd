from libc.stdint cimport int64_t

cdef enum:
    LIMBS = 68
    CARRY_EVERY = 1 << 20

# A whole number of 2⁻¹⁰⁷⁴, the smallest float, in digits of 32 bits whose carries can wait.
ctypedef struct LongSum:
    int first
    int end  # the limbs outside [first, end) are 0
    int64_t limbs[LIMBS]

# The weighted sums of 1, y, p, y², p², yp, y − p, |y − p|, (y − p)² and one more term.
cdef enum:
    WEIGHT, TRUE, PRED, TRUE_SQUARED, PRED_SQUARED, PRODUCT, RESIDUAL, ABS_RESIDUAL, SSE, TERM
    N_LONG_SUMS
