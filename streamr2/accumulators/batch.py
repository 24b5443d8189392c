"""Reduces a batch to packed states, on the best kernel for this CPU and on several threads."""

import os
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, pairwise
from threading import Thread
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamr2.accumulators.columns import Floats, aligned, as_column, as_floats
from streamr2.accumulators.rows import Running
from streamr2.accumulators.states import STATE
from streamr2.kernel.grouping import add_by_code, sort_by_code
from streamr2.kernel.state import merge_each

T = TypeVar("T")

# Batches are always cut here, so the result does not depend on the number of threads.
CHUNK = 1 << 16
ROWS_PER_THREAD = 4 * CHUNK  # with fewer, starting a thread costs more than it saves
RUN = 96  # with this many rows to a group, sorting them for the block sums beats adding each
READ_IN_PLACE = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4"]))


def kernel_variants() -> list[str]:
    """The builds of the block sums that this CPU can run, fastest first."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    names = ["blocks_avx2"] if features.get("AVX2") and features.get("FMA3") else []
    return [
        name for name in (f"streamr2.kernel.{n}" for n in [*names, "blocks"]) if find_spec(name)
    ]


if TYPE_CHECKING:
    from streamr2.kernel import blocks as blocks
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


def readable(column: Any) -> bool:
    """Whether the kernel can read this as it lies."""
    return type(column) is np.ndarray and column.dtype in READ_IN_PLACE and column.flags.aligned


class Batch:
    """The columns of a batch, checked for shape."""

    def __init__(self, y_true: object, y_pred: object, weight: object, omit: bool) -> None:
        self.omit = omit
        true = as_column(y_true, "y_true")
        self.length = len(true)
        self.columns = [true, aligned(y_pred, "y_pred", self.length)]
        if weight is not None:
            self.columns.append(aligned(weight, "weight", self.length))

    def floats(self, start: int, stop: int) -> tuple[Floats, Floats, Floats | None]:
        whole = start == 0 and stop >= self.length  # slicing a dataframe's column is slow
        true, pred, *weight = self.columns if whole else [c[start:stop] for c in self.columns]
        return (
            as_floats(true, "y_true", start),
            as_floats(pred, "y_pred", start),
            as_floats(weight[0], "weight", start) if weight else None,
        )

    def feed(self, target: Running, first: int = 0) -> None:
        """Hand over the rows one by one; a refused row is named, and stops the rest."""
        target._omit = self.omit
        for start in range(first, self.length, CHUNK):
            target._feed(*self.floats(start, start + CHUNK), start)

    def explain(self, refusal: ValueError) -> NoReturn:
        """The kernel does not say which row it refused, so find it the slow way."""
        try:
            self.feed(Running())
        except ValueError as named:
            refusal = named
        raise refusal from None

    def summarise(self) -> bytes:
        def in_place(first_chunk: int, end_chunk: int) -> bytes:
            true, pred, *weight = (c[first_chunk * CHUNK : end_chunk * CHUNK] for c in self.columns)
            return blocks.Rows(true, pred, weight[0] if weight else None, self.omit).by_chunk(CHUNK)

        def converted(first_chunk: int, end_chunk: int) -> bytes:
            pieces = spans(first_chunk * CHUNK, end_chunk * CHUNK, 2 * CHUNK)
            return b"".join(
                blocks.Rows(*self.floats(*p), self.omit).by_chunk(CHUNK) for p in pieces
            )

        chunks = -(-self.length // CHUNK)
        try:
            if all(map(readable, self.columns)):
                return b"".join(in_threads(in_place, chunks, ROWS_PER_THREAD // CHUNK))
            if chunks == 1:
                return blocks.Rows(*self.floats(0, CHUNK), self.omit).by_chunk(CHUNK)
            # Each thread holds converted copies, so two at most keep the memory small.
            return b"".join(
                in_threads(converted, chunks, max(ROWS_PER_THREAD // CHUNK, chunks // 2))
            )
        except ValueError as refusal:
            self.explain(refusal)

    def summarise_groups(self, codes: NDArray[np.int32], groups: int) -> bytearray:
        """One packed state for each code in range(groups)."""
        # Each part has states of its own. Parts are cut by the data alone, whatever the threads.
        parts = min(16, self.length // max(ROWS_PER_THREAD, 32 * groups))
        parts = 1 << max(0, parts.bit_length() - 1)

        def work(first_part: int, end_part: int) -> list[bytearray]:
            cuts = [self.length * part // parts for part in range(first_part, end_part + 1)]
            return [self._sum_groups(codes, groups, *span) for span in pairwise(cuts)]

        try:
            if parts == 1:
                return self._sum_groups(codes, groups, 0, self.length)
            total, *others = chain.from_iterable(in_threads(work, parts, 1))
            for table in others:
                merge_each(total, table)
        except ValueError as refusal:
            self.explain(refusal)
        return total

    def _sum_groups(self, codes: NDArray[np.int32], groups: int, first: int, end: int) -> bytearray:
        table = bytearray(groups * STATE.itemsize)
        step = min(max(CHUNK, RUN * groups), 8 * CHUNK, end - first)
        if step < RUN * max(1, groups):
            for start, stop in spans(first, end, CHUNK):
                add_by_code(codes[start:stop], *self.floats(start, stop), self.omit, table)
            return table
        ends, ordered = np.empty(groups, np.int32), np.empty((len(self.columns), step))
        rows = blocks.Rows(
            ordered[0], ordered[1], ordered[2] if len(ordered) == 3 else None, self.omit
        )
        for start, stop in spans(first, end, step):
            sort_by_code(codes[start:stop], *self.floats(start, stop), ordered, ends)
            rows.add_runs(table, ends)
        return table


def summarise(y_true: object, y_pred: object, weight: object, omit: bool) -> bytes:
    """Packed states whose merge is the state of the batch."""
    if (
        type(y_true) is type(y_pred) is np.ndarray
        and (weight is None or type(weight) is np.ndarray)
        and y_true.size < 2 * ROWS_PER_THREAD
    ):
        try:
            return blocks.Rows(y_true, y_pred, weight, omit).by_chunk(CHUNK)
        except ValueError:
            pass  # the general path converts the arrays, or says what is wrong
    return Batch(y_true, y_pred, weight, omit).summarise()
