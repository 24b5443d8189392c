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
import pyarrow.compute as pc
from isal import isal_zlib

from streamr2.evaluation.files import stamps
from streamr2.evaluation.files.file_reader import SMALL_FILE, FileReader, Rows, open_format
from streamr2.evaluation.files.numbers import UNREADABLE
from streamr2.evaluation.files.request import Request
from streamr2.evaluation.files.sources import Source
from streamr2.kernel.threads import thread_limit

T = TypeVar("T")
U = TypeVar("U")
MOST_THREADS = 8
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
                return (
                    list(self._read(source, lambda work, items: ((i, work(i)) for i in items), [0]))
                    if _is_small(source)
                    else None
                )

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
            for block, quick in chain(
                ((first, None) for first in islice(blocks, 1)), in_order(file.quickly, blocks)
            ):
                rows = quick or file.carefully(block)
                file.rows += row_count(rows)
                yield rows
            if note := file.format.note():
                self._notes.append(f"{source.name}: {note}")

    def _find_date_order(self) -> str:
        """Reads on, through all the files, until only one order of day, month and year fits."""
        with self._order_lock:
            orders, days, name = list(stamps.ORDERS), set(), self._request.time or ""
            for source in filter(
                lambda source: source.size, self.sources if not self._date_order else ()
            ):
                file = self._open(source, [0])
                for block in file.format.blocks(file.places):
                    column = file.time_column(file.columns(block, {})[name])
                    texts = (
                        pc.unique(
                            pc.replace_substring_regex(column, r"[T ,_:]+(at )?\d\d?:\d\d.*", "")
                        )
                        if column.type == pa.string()
                        else pa.array([])
                    )
                    days |= {
                        d
                        for d in texts.drop_null().to_pylist()
                        if min(stamps.day_start(d, o) for o in stamps.ORDERS) < UNREADABLE
                    }
                    orders = [
                        o
                        for o in orders
                        if all(stamps.day_start(day, o) < UNREADABLE for day in days)
                    ]
                    if len(orders) < 2:
                        break
                if len(orders) < 2:
                    break
            if not self._date_order:
                if (
                    len({tuple(stamps.day_start(day, order) for day in days) for order in orders})
                    != 1
                ):
                    fits = "several orders fit" if orders else "no one order fits"
                    raise ValueError(
                        f"column {name!r}: {min(days)!r} could have the day or the month first, "
                        f"and {fits} "
                        f"the column; pass --date-order {' or '.join(orders or stamps.ORDERS)}"
                    )
                self._date_order = orders[0]
            return self._date_order


def _is_small(source: Source) -> bool:
    """Packed data may grow a hundredfold."""
    return source.size < SMALL_FILE // (
        16 if source.name.endswith((".gz", ".zst")) or source.name != source.path else 1
    )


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
        numbers = {
            name: np.concatenate([rows.numbers[name] for rows in held]) for name in held[0].numbers
        }
        seconds = (
            None if held[0].seconds is None else np.concatenate([rows.seconds for rows in held])
        )
        return Rows(
            numbers,
            seconds,
            {
                n: pa.chunked_array([rows.keys[n] for rows in held], pa.string())
                for n in held[0].keys
            },
        )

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
        if isinstance(error, UnicodeError) or (
            isinstance(error, pa.ArrowInvalid) and "UTF8" in cause
        ):
            cause = "its text is in another encoding; pass --encoding, such as cp1252 or utf-16"
        raise ValueError(f"{source.name}: {cause}") from None
