from streamr2.kernel.state cimport State, Sums

cdef enum:
    MOST_PENDING = 64  # rows in plain sums, whose rounding grows with their number
    MOST_OUTWEIGHED = 16  # times that the plain sums may outweigh the state, and so cancel

# Sums whose means are measured from a centre.
ctypedef struct Shifted:
    double centre_true
    double centre_pred
    Sums sums

# A state, and later rows in plain sums around its means. There a mean is a sum of deviations.
ctypedef struct Run:
    State base
    Sums pending
    int count
