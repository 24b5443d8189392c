from streamr2.kernel.state cimport State, Sums

cdef enum:
    # Plain sums round by their number of rows, and cancel by how far they outweigh their centre.
    # The product of the two stays below this many roundings, as in the block sums. A metric such as
    # explained variance can multiply it by ten.
    MOST_ROUNDING = 100
    FOLD_ROUNDING = 4
    # The rows that may follow one; it grows with the root of their number, up to the second.
    FIRST_COUNT = 6
    MOST_COUNT = 64
    ROWS_AHEAD = 32
    GROUPS_IN_CACHE = 2048

# Plain sums around a centre. There a mean is a sum of deviations.
ctypedef struct Shifted:
    double centre_true
    double centre_pred
    Sums sums

# The rows that have come since a state was brought up to date. It fills two cache lines.
ctypedef struct Pending:
    int count
    int most_count
    Shifted rows  # whose weight stays 0 if they come without weights
    double most_weight
    double padding[3]

ctypedef struct Run:
    State state
    Pending pending

ctypedef struct Columns:
    const double* y_true
    const double* y_pred
    const double* weight  # NULL when every weight is 1

cdef void add_rows(State* state, Columns rows, Py_ssize_t count, Py_ssize_t step) noexcept nogil
cdef void restart(Run* run) noexcept nogil
cdef void fade(Run* run, double factor) noexcept nogil
cdef void sums_after_each(Run* run, Columns rows, Py_ssize_t count, Py_ssize_t step, Shifted* out) noexcept nogil
