from libc.stdint cimport int64_t

# Every sum and mean is weighted. A residual is y_true - y_pred.
ctypedef struct Sums:
    double weight
    double mean_true
    double mean_pred
    double m2_true
    double m2_pred
    double cross
    double sse
    double sum_residual
    double sum_abs_residual

cdef enum:
    N_SUMS = 9

# Each quantity is high + low: `low` keeps what rounding took from `high`. All zeros is empty.
ctypedef struct State:
    int64_t n
    int64_t n_skipped
    Sums high
    Sums low

cdef enum Verdict:
    COUNTED
    MASKED
    MISSING
    INVALID

cdef Verdict judge(double y_true, double y_pred, double weight) noexcept nogil
cdef void clear(State* state) noexcept nogil
cdef void split_sum(double* high, double* low, double base, double step) noexcept nogil
cdef double* field(Sums* sums, int i) noexcept nogil
cdef bint is_count(int64_t count) noexcept nogil
cdef bint merge(State* out, State* a, State* b) noexcept nogil
cdef bint settle(State* state, double centre_true, double centre_pred) noexcept nogil
cdef bint add_row(State* out, State* state, double y_true, double y_pred, double weight) noexcept nogil
cdef void scale(State* out, State* state, double factor) noexcept nogil
cdef double row_magnitude(double y_true, double y_pred, double weight) noexcept nogil
cdef bint is_safe(double magnitude) noexcept nogil
cdef int overflow() except -1
