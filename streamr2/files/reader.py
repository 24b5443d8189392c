"""The one path from names to batches of rows."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from streamr2.files import stamps
from streamr2.files.file_reader import SMALL_FILE, FileReader, Rows, open_format
from streamr2.files.request import Request
from streamr2.files.sources import Source
from streamr2.kernel.threads import thread_limit

T = TypeVar("T")
U = TypeVar("U")
MOST_THREADS = 8
PACKING = 16  # times that a packed file is taken to grow
FILE_FAULTS: tuple[Any, ...] = (OSError, ValueError, EOFError, LookupError, RecursionError)
FILE_FAULTS += pa.ArrowException, isal_zlib.error


class Reader:
    """`notes` gets what was passed over. `done` is the bytes read so far, of `total`."""

    def __init__(self, sources: list[Source], request: Request, notes: list[str]) -> None:
        self.sources, self._request, self._notes = sources, request, notes
        self.total, self.done = sum(source.size for source in sources), 0
        self._tables_checked: set[str] = set()
        self._date_order, self._order_lock = request.date_order, threading.Lock()

    def batches(self) -> Generator[tuple[Source, Rows]]:
        """In order. Threads share out the small files, and the blocks of a large one."""
        threads = min(thread_limit(), MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            in_order = partial(_in_order, pool, 2 * threads)

            def read_if_small(source: Source) -> list[Rows] | None:
                return list(self._read(source, _one_by_one, [0])) if _is_small(source) else None

            for source, whole in in_order(read_if_small, self.sources):
                start, position = self.done, [0]
                for rows in self._read(source, in_order, position) if whole is None else whole:
                    self.done = start + position[0]
                    yield source, rows
                self.done = start + source.size

    def _open(self, source: Source, position: list[int]) -> FileReader:
        form = open_format(source, self._request, position, self._tables_checked)
        return FileReader(source, self._request, form, self._find_date_order)

    def _read(self, source: Source, in_order: Any, position: list[int]) -> Iterator[Rows]:
        if self.total and not source.size:  # engines write such files for partitions without rows
            return
        with blamed_on(source):
            file = self._open(source, position)
            blocks = file.format.blocks(file.places)
            first = ((block, None) for block in islice(blocks, 1))  # it settles the form
            for block, quick in chain(first, in_order(file.quickly, blocks)):
                rows = quick or file.carefully(block)
                file.rows += row_count(rows)
                yield rows
            if note := file.format.note():
                self._notes.append(f"{source.name}: {note}")

    def _find_date_order(self) -> str:
        with self._order_lock:
            if not self._date_order:
                self._date_order = stamps.only_order(self._all_times(), self._request.time or "")
            return self._date_order

    def _all_times(self) -> Iterator[Any]:
        for source in self.sources:
            if source.size:
                file = self._open(source, [0])
                for block in file.format.blocks(file.places):
                    yield file.time_column(file.columns(block, {})[self._request.time or ""])


def _is_small(source: Source) -> bool:
    may_be_packed = source.name.endswith((".gz", ".zst")) or source.name != source.path
    return source.size * (PACKING if may_be_packed else 1) < SMALL_FILE


def _one_by_one(work: Callable[[T], U], items: Iterable[T]) -> Iterator[tuple[T, U]]:
    return ((item, work(item)) for item in items)


def _in_order(
    pool: ThreadPoolExecutor, ahead: int, work: Callable[[T], U], items: Iterable[T]
) -> Iterator[tuple[T, U]]:
    """`pool.map`, but only a few items ahead; and a fault in getting an item waits its turn."""
    running: deque[tuple[T, Future[U]]] = deque()
    fault = None
    items = iter(items)
    while True:
        try:
            while not fault and len(running) < ahead:
                running.append((item := next(items), pool.submit(work, item)))
        except (StopIteration, ValueError) as error:
            fault = error
        if not running:
            if isinstance(fault, ValueError):
                raise fault
            return
        item, future = running.popleft()
        yield item, future.result()


def row_count(rows: Rows) -> int:
    return len(next(chain(rows.numbers.values(), rows.keys.values())))


def gathered(batches: Iterable[Rows], least: int) -> Iterator[Rows]:
    """Small batches joined, so that each pays for its groups less often."""

    def joined(held: list[Rows]) -> Rows:
        if len(held) == 1:
            return held[0]
        first = held[0]
        numbers = {n: np.concatenate([rows.numbers[n] for rows in held]) for n in first.numbers}
        seconds = None if first.seconds is None else np.concatenate([rows.seconds for rows in held])
        keys = {n: pa.chunked_array([r.keys[n] for r in held], pa.string()) for n in first.keys}
        return Rows(numbers, seconds, keys)

    held, count = [], 0
    for rows in batches:
        held.append(rows)
        if (count := count + row_count(rows)) >= least:
            rows, held, count = joined(held), [], 0  # which frees the pieces
            yield rows
    if held:
        yield joined(held)


@contextmanager
def blamed_on(source: Source) -> Iterator[None]:
    try:
        yield
    except FILE_FAULTS as error:
        cause = str(error).strip().splitlines()[0]
        arrow_refused_text = isinstance(error, pa.ArrowInvalid) and "UTF8" in cause
        if isinstance(error, UnicodeError) or arrow_refused_text:
            cause = "its text is in another encoding; pass --encoding, such as cp1252 or utf-16"
        raise ValueError(f"{source.name}: {cause}") from None
