cdef enum:
    BLOCK = 128  # rows whose sums wait in the cache to be read
    MOST_HALF_LIVES = 20  # over which new rows' weights grow, before the old ones fade
