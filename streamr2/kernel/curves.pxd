cdef enum:
    BLOCK = 128  # rows whose sums wait in the cache to be read
    MOST_GROWTH = 1 << 20  # of new rows' weights, before the old ones fade
