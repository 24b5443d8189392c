"""Reads arrays where they lie, and cuts them into chunks for threads to sum."""

import sys

import cython
from cython import Py_ssize_t, bint, p_char, p_void
from cython.cimports.cpython.buffer import PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.streamr2.kernel.state import State, overflow
from cython.cimports.streamr2.kernel.state_array import StateArray, empty_states
from cython.cimports.streamr2.kernel.threads import share

native = cython.declare(cython.char, ord("<") if sys.byteorder == "little" else ord(">"))


@cython.final
@cython.no_gc
@cython.freelist(8)
@cython.cclass
class Array:
    """A vector, or a matrix with a column per output, of 32-bit or 64-bit numbers."""

    def __cinit__(self, values: object, ndim: cython.int):
        PyObject_GetBuffer(values, cython.address(self.view), PyBUF_RECORDS_RO)
        order: cython.char = self.view.format[0]
        code: cython.char = self.view.format[1 if order in b"=@" or order == native else 0]
        if (
            self.view.ndim != ndim
            or code not in b"dfilq"
            or (order != code and not values.flags.aligned)
        ):
            raise ValueError("not an aligned array of 32-bit or 64-bit floats or integers")
        self.is_float = code in b"df"
        self.length = self.view.shape[0]
        self.outputs = self.view.shape[1] if ndim == 2 else 1
        self.output_stride = self.view.strides[1] if ndim == 2 else 0

    def __dealloc__(self):
        PyBuffer_Release(cython.address(self.view))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def at(self, row: Py_ssize_t, output: Py_ssize_t) -> p_char:
        offset: Py_ssize_t = row * self.view.strides[0] + output * self.output_stride
        return cython.cast(p_char, self.view.buf) + offset


@cython.no_gc
@cython.cclass
class Arrays:
    """A batch, which blocks.py can sum. Anything amiss raises a ValueError that names no row."""

    def __cinit__(
        self, y_true: object, y_pred: object, weight: object, omit: bint, ndim: cython.int = 1
    ):
        self.y_true = Array.__new__(Array, y_true, ndim)
        self.y_pred = Array.__new__(Array, y_pred, ndim)
        self.weight = None if weight is None else Array.__new__(Array, weight, 1)
        self.omit = omit
        if (
            self.y_pred.length != self.y_true.length
            or self.y_pred.outputs != self.y_true.outputs
            or (weight is not None and self.weight.length != self.y_true.length)
        ):
            raise ValueError("unequal shapes")

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add(
        self,
        states: cython.pointer[State],
        rows: Span,
        outputs: Span,
        scratch: cython.pointer[Scratch],
    ) -> bint:
        """Merge the rows into the state of each of the outputs; False if any is refused."""
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_item(self, item: Py_ssize_t) -> cython.void:
        width: Py_ssize_t = self.y_true.outputs
        chunk, group = item // groups_of(width), item % groups_of(width)
        rows: Span = Span(chunk * self.chunk, min((chunk + 1) * self.chunk, self.y_true.length))
        outputs: Span = Span(group * ITEM_OUTPUTS, min((group + 1) * ITEM_OUTPUTS, width))
        # It is too large for the stack of some systems' threads.
        scratch = cython.cast(cython.pointer[Scratch], malloc(cython.sizeof(Scratch)))
        if not scratch:
            self.lacks_memory = True
        elif not self.add(self.states + chunk * width, rows, outputs, scratch):
            self.refused = True
        free(scratch)

    @cython.ccall
    def by_chunk(self, chunk: Py_ssize_t) -> object:
        """One state for each output of each `chunk` rows."""
        length, width = self.y_true.length, self.y_true.outputs
        chunks, values = (length + chunk - 1) // chunk, length * width
        array: StateArray = empty_states(chunks * width)
        self.states, self.chunk = array.states, chunk
        threads: Py_ssize_t = values // THREAD_VALUES if chunk * width >= BLOCK else 1
        job: p_void = cython.cast(p_void, self)
        share(add_item, job, chunks * groups_of(width), threads, values < BRIEF_VALUES)
        if self.lacks_memory:
            raise MemoryError
        if self.refused:
            overflow()
        return array

    def total(self) -> StateArray:
        """One state for each output."""
        length, width = self.y_true.length, max(1, self.y_true.outputs)
        chunks: Py_ssize_t = min(MOST_CHUNKS, MOST_PARTIAL_STATES // width)
        chunks = max(1, min(chunks, length * width // CHUNK_VALUES))
        whole_lanes: Py_ssize_t = DEPTH * LANES
        array: StateArray = self.by_chunk((length // chunks // whole_lanes + 1) * whole_lanes)
        return array if array.count == width else array.merged(width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def groups_of(outputs: Py_ssize_t) -> Py_ssize_t:
    return (outputs + ITEM_OUTPUTS - 1) // ITEM_OUTPUTS


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_item(job: p_void, item: Py_ssize_t) -> cython.void:
    cython.cast(Arrays, job).add_item(item)
