"""Reduces a batch to packed states, on the best kernel for this CPU and on several threads."""

import os
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streamr2.accumulators.columns import Floats, as_column, as_floats
from streamr2.accumulators.rows import check_rows

T = TypeVar("T")

# Batches are always cut here, so the result does not depend on the number of threads.
CHUNK = 1 << 16
ROWS_PER_THREAD = 4 * CHUNK  # with fewer, starting a thread costs more than it saves
READ_IN_PLACE = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4"]))
NAMES = ("y_true", "y_pred", "weight")


def kernel_variants() -> list[str]:
    """The builds of the block sums that this CPU can run, fastest first."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    names = ["blocks_avx2"] if features.get("AVX2") and features.get("FMA3") else []
    return [
        name for name in (f"streamr2.kernel.{n}" for n in [*names, "blocks"]) if find_spec(name)
    ]


if TYPE_CHECKING:
    from streamr2.kernel import blocks
else:
    blocks = import_module(kernel_variants()[0])


def thread_limit() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cpus, int(asked))) if asked.isdecimal() else cpus


def in_threads(work: Callable[[int, int], T], count: int, per_thread: int) -> list[T]:
    """Call `work(start, stop)` on consecutive spans of range(count), one span a thread.

    Threads last for one call: a pool would not survive a fork.
    """
    threads = min(count // per_thread, thread_limit()) if count >= 2 * per_thread else 1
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


class Batch:
    """The columns of a batch, checked for shape."""

    def __init__(self, y_true: object, y_pred: object, weight: object) -> None:
        self.columns = [as_column(y_true, "y_true"), as_column(y_pred, "y_pred")]
        if weight is not None:
            self.columns.append(as_column(weight, "weight"))
        self.length = len(self.columns[0])
        for name, column in zip(NAMES, self.columns, strict=False):
            self.check_length(name, column)

    def check_length(self, name: str, column: Any) -> None:
        if len(column) != self.length:
            raise ValueError(
                f"unequal lengths: y_true has {self.length} rows and {name} has {len(column)}"
            )

    def floats(self, start: int, stop: int) -> tuple[Floats, Floats, Floats | None]:
        y_true, y_pred, *weight = (
            as_floats(column[start:stop], name, start)
            for name, column in zip(NAMES, self.columns, strict=False)
        )
        return y_true, y_pred, weight[0] if weight else None

    def checked_chunks(self, omit: bool) -> Iterator[tuple[Floats, Floats, Floats | None]]:
        """The rows as float64. Raises on reaching a refused row, and names it."""
        for start in range(0, self.length, CHUNK):
            chunk = self.floats(start, start + CHUNK)
            check_rows(*chunk, omit, start)
            yield chunk


def summarise(y_true: object, y_pred: object, weight: object, omit: bool) -> bytes:
    """Packed states whose merge is the state of the batch."""
    if (
        type(y_true) is type(y_pred) is np.ndarray
        and (weight is None or type(weight) is np.ndarray)
        and y_true.size < 2 * ROWS_PER_THREAD
    ):
        try:
            return blocks.summarise(y_true, y_pred, weight, omit, CHUNK)
        except ValueError:
            pass  # the general path converts the arrays, or says what is wrong
    batch = Batch(y_true, y_pred, weight)

    def in_place(first_chunk: int, end_chunk: int) -> bytes:
        true, pred, *weights = (c[first_chunk * CHUNK : end_chunk * CHUNK] for c in batch.columns)
        return blocks.summarise(true, pred, weights[0] if weights else None, omit, CHUNK)

    try:
        if all(
            type(c) is np.ndarray and c.dtype in READ_IN_PLACE and c.flags.aligned
            for c in batch.columns
        ):
            return b"".join(
                in_threads(in_place, -(-batch.length // CHUNK), ROWS_PER_THREAD // CHUNK)
            )
        return b"".join(
            blocks.summarise(*batch.floats(start, start + CHUNK), omit, CHUNK)
            for start in range(0, batch.length, CHUNK)
        )
    except ValueError as error:
        refusal = error
    for _ in batch.checked_chunks(omit):  # the kernel does not say which row it refused
        pass
    raise refusal
