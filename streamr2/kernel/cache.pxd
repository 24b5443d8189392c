cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    CACHE_LINE = 64
    LINE_VALUES = 8  # of 64 bits
    VALUES_AHEAD = 768  # in a stream from memory, which the processor alone fetches too late
