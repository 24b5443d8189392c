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

# Containers that merge only when read keep their rows' bulk below this, so reading cannot overflow.
cdef extern from *:
    const double MOST_BULK "1e290"

cdef enum Verdict:
    COUNTED
    MASKED
    MISSING
    INVALID

cdef Verdict judge(double y_true, double y_pred, double weight) noexcept nogil
cdef void clear(State* state) noexcept nogil
cdef void split_sum(double* high, double* low, double base, double step) noexcept nogil
cdef double* field(Sums* sums, int i) noexcept nogil
cdef double size(Sums* sums) noexcept nogil
cdef bint merge(State* out, State* a, State* b) noexcept nogil
cdef bint add_row(State* out, State* state, double y_true, double y_pred, double weight) noexcept nogil
cdef State* unpack(object packed, Py_ssize_t* count) except *
cdef bytes pack(State* states, Py_ssize_t count)
cdef double bulk(double y_true, double y_pred, double weight) noexcept nogil
cdef int overflow() except -1
