cimport cython

from streamr2.kernel.state cimport N_SUMS, State

# These sizes and structs are for blocks.py, which has no .pxd since it is built under several names.
cdef enum:
    BLOCK = 4096  # values summed at once
    LANES = 16  # partial sums kept side by side, to fill vector registers
    DEPTH = 4  # rows summed before they join a lane, so a lane is rounded 64 times a block
    TILE_ROWS = BLOCK // LANES
    TWO_LANES = 2 * LANES
    CENTRE_ROWS = 12  # these nearly always give a good enough centre, which saves a pass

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

ctypedef struct Span:
    Py_ssize_t start
    Py_ssize_t stop

cdef enum:
    CHUNK_VALUES = 2 * BLOCK  # the fewest in a thread's item
    THREAD_VALUES = 4 * BLOCK  # the fewest that are worth a thread
    BRIEF_VALUES = 1 << 19
    MOST_CHUNKS = 256
    MOST_PARTIAL_STATES = 4096
    ITEM_OUTPUTS = 256


@cython.final
cdef class Array:
    cdef Py_buffer view
    cdef Py_ssize_t length
    cdef Py_ssize_t outputs
    cdef Py_ssize_t output_stride
    cdef bint is_float
    cdef char* at(self, Py_ssize_t row, Py_ssize_t output) noexcept nogil


cdef class Arrays:
    cdef Array y_true
    cdef Array y_pred
    cdef Array weight
    cdef bint omit
    cdef State* states
    cdef Py_ssize_t chunk
    cdef bint refused
    cdef bint lacks_memory
    cdef bint add(self, State* states, Span rows, Span outputs, Scratch* scratch) noexcept nogil
    cdef void add_item(self, Py_ssize_t item) noexcept nogil
    cpdef by_chunk(self, Py_ssize_t chunk)
