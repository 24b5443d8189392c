from cpython.pythread cimport PyThread_type_lock

cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interrupt)

cdef enum:
    MOST_THREADS = 64
    SPINS = 2000  # tries at a lock, some 50 µs in all, since waking a thread takes about as long
    IDLE_MICROSECONDS = 5000000  # after which a worker ends

ctypedef void (*Task)(void* job, Py_ssize_t item) noexcept nogil

# Its locks serve as signals: they are held at rest, and released to give one.
ctypedef struct Worker:
    PyThread_type_lock called
    PyThread_type_lock done
    bint is_alive
    Py_ssize_t next_item
    Py_ssize_t end_item

# The first worker is the caller.
ctypedef struct Crew:
    bint is_busy
    PyThread_type_lock claiming
    Task task
    void* job
    int size
    Worker workers[MOST_THREADS]

cdef int share(Task task, void* job, Py_ssize_t items, Py_ssize_t threads, bint keep_gil) except -1
