"""Shares a job's items out among threads, which wait a while for the next job.

Callers cut their items by the data alone, so no result depends on the threads. A caller takes
items too, and never waits for a thread to wake or start. While one has the crew, others work alone.
"""

import os
import sys

import cython
from cython import Py_ssize_t, bint, p_void
from cython.cimports.cpython.pythread import (
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
)
from cython.cimports.libc.stdlib import atoi, getenv
from cython.cimports.libc.string import memset

from streamr2.kernel.cpu_quota import cpu_quota

CPU_QUOTA = cpu_quota()
CHUNK = 1 << 16  # rows that are converted at once
ROWS_PER_THREAD = 2 * CHUNK  # for work that runs Python code, and so takes turns at the GIL

crew = cython.declare(Crew)
forks = cython.declare(cython.long, 0)  # a signal handler may fork in the midst of an item
UNDONE = object()


def thread_limit() -> int:
    cpus = min(os.process_cpu_count() or 1, CPU_QUOTA)
    setting: cython.p_char = getenv("OMP_NUM_THREADS")
    asked: cython.int = atoi(setting) if setting else 0
    return min(cpus, asked) if asked > 0 else cpus


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def acquire(lock: PyThread_type_lock, microseconds: cython.longlong) -> bint:
    """With -1, it waits for ever."""
    for _ in range(SPINS):
        if PyThread_acquire_lock(lock, 0):
            return True
    return PyThread_acquire_lock_timed(lock, microseconds, 0) == 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def claim(worker: cython.pointer[Worker]) -> Py_ssize_t:
    """Its own next item, which its cache may still hold; or another's last; or -1."""
    item: Py_ssize_t = -1
    acquire(crew.claiming, -1)
    if worker.next_item < worker.end_item:
        item = worker.next_item
        worker.next_item += 1
    else:
        for place in range(crew.size):
            other: cython.pointer[Worker] = crew.workers + place
            if other.next_item < other.end_item:
                item = other.end_item = other.end_item - 1
                break
    PyThread_release_lock(crew.claiming)
    return item


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_items(worker: cython.pointer[Worker]) -> bint:
    """False in a forked child, which has lost the crew."""
    item, process = claim(worker), forks
    while item >= 0:
        crew.task(crew.job, item)
        if forks != process:
            return False
        item = claim(worker)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def serve(argument: p_void) -> cython.void:
    worker = cython.cast(cython.pointer[Worker], argument)
    while acquire(worker.called, IDLE_MICROSECONDS):
        take_items(worker)
        PyThread_release_lock(worker.done)
    worker.is_alive = False


@cython.cfunc
@cython.exceptval(check=False)
def held_lock() -> PyThread_type_lock:
    lock: PyThread_type_lock = PyThread_allocate_lock()
    if lock:
        PyThread_acquire_lock(lock, 0)
    return lock


@cython.cfunc
@cython.exceptval(check=False)
def hire(threads: cython.int) -> cython.int:
    """The size of the crew, which is smaller if the system is out of memory or threads."""
    if not crew.claiming:
        crew.claiming = PyThread_allocate_lock()
    for place in range(1, threads):
        worker: cython.pointer[Worker] = crew.workers + place
        if not worker.called:
            worker.called = held_lock()
        if not worker.done:
            worker.done = held_lock()
        if not (crew.claiming and worker.called and worker.done):
            return place
        if not worker.is_alive:
            worker.is_alive = True
            if cython.cast(cython.long, PyThread_start_new_thread(serve, worker)) == -1:
                worker.is_alive = False
                return place
    return threads


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def run(task: Task, job: p_void, items: Py_ssize_t, size: cython.int) -> cython.void:
    if size < 2:
        for item in range(items):
            task(job, item)
        return
    crew.task, crew.job, crew.size = task, job, size
    for place in range(size):
        crew.workers[place].next_item = items * place // size
        crew.workers[place].end_item = items * (place + 1) // size
    for place in range(1, size):
        PyThread_release_lock(crew.workers[place].called)
    if not take_items(crew.workers):
        return
    for place in range(1, size):
        if not PyThread_acquire_lock(crew.workers[place].called, 0):  # it has answered the call
            acquire(crew.workers[place].done, -1)


@cython.cfunc
@cython.exceptval(-1, check=False)
def share(
    task: Task, job: p_void, items: Py_ssize_t, threads: Py_ssize_t, keep_gil: bint
) -> cython.int:
    """Call `task(job, item)` for each item, on at most so many threads.

    A brief job should keep the GIL, since getting it back can take milliseconds.
    """
    wanted: cython.int = min(items, threads, MOST_THREADS)
    if wanted > 1:
        wanted = min(wanted, cython.cast(cython.int, thread_limit()))
    size: cython.int = hire(wanted) if wanted > 1 and not crew.is_busy else 1
    crew.is_busy |= size > 1
    if keep_gil:
        run(task, job, items, size)
    else:
        with cython.nogil:
            run(task, job, items, size)
    crew.is_busy &= size < 2
    return 0


@cython.final
@cython.cclass
class Calls:
    work: object
    items: list
    results: list
    first_failed: Py_ssize_t
    error: object


@cython.cfunc
@cython.with_gil
@cython.exceptval(check=False)
def call(job: p_void, item: Py_ssize_t) -> cython.void:
    calls = cython.cast(Calls, job)
    if item < calls.first_failed:
        try:
            calls.results[item] = calls.work(calls.items[item])
        except BaseException as error:
            if item < calls.first_failed:
                calls.first_failed = item if isinstance(error, Exception) else -1
                calls.error = error


def in_threads(work: object, items: object, threads: Py_ssize_t) -> list:
    """`list(map(work, items))`, on at most so many threads."""
    if threads < 2 or sys.is_finalizing():  # then Python stops any thread that wants the GIL
        results: list = []
        for one in items:
            results.append(work(one))
        return results
    calls: Calls = Calls()
    calls.work, calls.items = work, list(items)
    calls.results, calls.first_failed = [UNDONE] * len(calls.items), len(calls.items)
    share(call, cython.cast(p_void, calls), len(calls.items), threads, False)
    for item in range(len(calls.items)):
        if calls.results[item] is UNDONE:  # its thread stayed behind in a fork
            call(cython.cast(p_void, calls), item)
    if calls.error is not None:
        raise calls.error
    return calls.results


def spans(first: object, end: object, step: object) -> object:
    return ((start, min(start + step, end)) for start in range(first, end, step))


def even_spans(length: Py_ssize_t, count: Py_ssize_t) -> list:
    found: list = []
    for part in range(count):
        found.append((length * part // count, length * (part + 1) // count))
    return found


def _forget_crew() -> None:
    global forks
    forks += 1
    memset(cython.address(crew), 0, cython.sizeof(crew))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_crew)
