"""Reads many files into batches of rows, in order, on several threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from streamr2.files import stamps
from streamr2.files.file_reader import FileReader
from streamr2.files.formats import open_format
from streamr2.files.request import Request, Rows
from streamr2.files.sources import Source
from streamr2.files.totals import TotalsCheck
from streamr2.kernel.threads import thread_limit

MOST_THREADS = 8


class Reader:
    """`notes` gets what was passed over. `done` is the bytes read so far, of `total`."""

    def __init__(self, sources: list[Source], request: Request, notes: list[str]) -> None:
        self.sources, self._request, self._notes = sources, request, notes
        self.total, self.done = sum(source.size for source in sources), 0
        self._checked_folders: set[str] = set()
        self._date_order, self._order_lock = request.date_order, threading.Lock()
        if request.time_format:
            stamps.check_format(request.time_format)

    def batches(self) -> Generator[tuple[Source, Rows]]:
        """Threads read the first block of the small files ahead, and share out all later blocks."""
        threads = min(thread_limit(), MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            in_order = partial(_in_order, pool, 2 * threads)

            def begun(source: Source) -> Iterator[Rows]:
                batches = self._read(source, in_order)
                return chain(list(islice(batches, 1)), batches) if source.is_small else batches

            for source, batches in in_order(begun, self.sources):
                start = self.done
                for rows in batches:
                    self.done = start + source.position
                    yield source, rows
                self.done = start + source.size

    def _open(self, source: Source) -> FileReader:
        form = open_format(source, self._request, self._checked_folders)
        return FileReader(source, self._request, form, self._find_date_order)

    def _read(self, source: Source, in_order: Any) -> Iterator[Rows]:
        if self.total and not source.size:  # engines write such files for partitions without rows
            return
        with blamed_on(source):
            file, count = self._open(source), 0
            may_have_totals = not (file.format.is_typed or self._request.keep_totals)
            totals = TotalsCheck(self._request, file.format) if may_have_totals else None
            blocks = file.format.blocks(file.places)
            first = ((block, None) for block in islice(blocks, 1))  # the others depend on it
            for block, quick in chain(first, in_order(file.quickly, blocks)):
                rows = quick or file.carefully(block, count)
                count += rows.size
                if totals:
                    totals.add(rows)
                yield rows
            if totals:
                totals.finish()
            if note := file.format.note():
                self._notes.append(f"{source.name}: {note}")

    def _find_date_order(self) -> str:
        with self._order_lock:
            if not self._date_order:
                self._date_order = stamps.only_order(self._all_times(), self._request.times[0])
            return self._date_order

    def _all_times(self) -> Iterator[Any]:
        for source in self.sources:
            if source.size:
                file = self._open(source)
                for block in file.format.blocks(file.places):
                    yield file.time_column(file.columns(block, {}))


def _in_order[T, U](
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


def gathered(batches: Iterable[Rows], least: int) -> Iterator[Rows]:
    """Join small batches, so that each pays for its groups less often."""
    # Files of different formats may give one key different types, which cannot share a column.
    for _, alike in groupby(batches, lambda rows: [keys.type for keys in rows.keys.values()]):
        held, count = [], 0
        for rows in alike:
            held.append(rows)
            if (count := count + rows.size) >= least:
                rows, held, count = _joined(held), [], 0  # which frees the pieces
                yield rows
        if held:
            yield _joined(held)


def _joined(batches: list[Rows]) -> Rows:
    first, *others = batches
    if not others:
        return first
    seconds = [rows.seconds for rows in batches if rows.seconds is not None]
    return Rows(
        {name: np.concatenate([rows.numbers[name] for rows in batches]) for name in first.numbers},
        np.concatenate(seconds) if seconds else None,
        {name: pa.chunked_array([rows.keys[name] for rows in batches]) for name in first.keys},
        None if first.ids is None else pa.chunked_array([rows.ids for rows in batches]),
    )


@contextmanager
def blamed_on(source: Source) -> Iterator[None]:
    """Each library has errors of its own for a damaged file. Make them one that names the file."""
    try:
        yield
    except ImportError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        arrow_refused_text = isinstance(error, pa.ArrowInvalid) and "UTF8" in cause
        if isinstance(error, UnicodeError) or arrow_refused_text:
            cause = "its text is in another encoding; pass --encoding, such as cp1252 or utf-16"
        raise ValueError(f"{source.name}: {cause}") from None
