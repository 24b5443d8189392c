"""How large values may grow. A float overflows at 1.8e308."""

# The sums of one state.
LARGEST_SUM = 1e307
# The same for a QR factor, which LAPACK needs more room for.
LARGEST_FACTOR_SUM = 1e305
# Containers merge only when read. They keep Σ weight·(1 + y² + p²) below this, so reading is safe.
LARGEST_MAGNITUDE = 1e290
# Rows whose values and weight are all below this are under that magnitude without a test.
SURELY_SAFE_VALUE = 1e90
# A monitor cannot refuse a row after storing it. No number of these overflows a sum.
LARGEST_STORED_VALUE = 1e120
# Counts stay below 2 ** COUNT_BITS, so that two of them add up in 64 bits.
COUNT_BITS = 62

OVERFLOW = "these values would overflow the sums; express them in a larger unit"
