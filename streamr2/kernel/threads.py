"""Cuts work into spans, and spreads them over threads."""

import os
from collections.abc import Callable, Iterator
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")

# Batches are always cut here, so the result does not depend on the number of threads.
CHUNK = 1 << 16
ROWS_PER_THREAD = 4 * CHUNK  # with fewer, starting a thread costs more than it saves


def thread_limit() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cpus, int(asked))) if asked.isdecimal() else cpus


def in_threads(work: Callable[[int, int], T], count: int, per_thread: int) -> list[T]:
    """Call `work(start, stop)` on consecutive spans of range(count), one span a thread.

    Threads last for one call: a pool would not survive a fork.
    """
    if count < 2 * per_thread:
        return [work(0, count)]
    threads = min(count // per_thread, thread_limit())
    results: list[Any] = [None] * threads

    def run(i: int) -> None:
        try:
            results[i] = work(count * i // threads, count * (i + 1) // threads)
        except Exception as error:
            results[i] = error

    started = []
    for i in range(1, threads):
        thread = Thread(target=run, args=(i,))
        try:
            thread.start()
            started.append(thread)
        except RuntimeError:  # the system is out of threads, or Python is shutting down
            run(i)
    run(0)
    for thread in started:
        thread.join()
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def spans(first: int, end: int, step: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + step, end)) for start in range(first, end, step))
