"""Joins a log with the actual values in another file, on disk and a share of the ids at a time."""

import os
import pickle
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files.file_reader import Rows
from streamr2.files.reader import gathered
from streamr2.inputs.columns import Integers
from streamr2.inputs.key_columns import ByCode
from streamr2.inputs.libraries.arrow import joined_batches

SHARE_ROWS = 1 << 19  # actual values that are in memory at once
BATCH_ROWS = 1 << 18


class Shelves:
    """Numbered lists of objects, in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: defaultdict[int, list[int]] = defaultdict(list)

    def put(self, shelf: int, item: object) -> None:
        self._places[shelf].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def spread(self, shelves: Integers, **columns: Any) -> None:
        """Each row of the columns goes to its shelf."""
        used, codes = np.unique(shelves, return_inverse=True)
        by_shelf, table = ByCode(codes.astype(np.int32), len(used)), pa.table(columns)
        (order,) = by_shelf.sorted([np.arange(len(codes))])
        for shelf, (start, stop) in zip(used.tolist(), by_shelf.spans, strict=True):
            for batch in table.take(order[start:stop]).to_batches():
                self.put(shelf, batch)

    def take(self, shelf: int) -> Iterator[Any]:
        for place in self._places.pop(shelf, ()):
            self._file.seek(place)
            yield pickle.load(self._file)


def with_actuals(
    log: Iterable[tuple[int, Rows]], actuals: Iterable[Rows], on: str, true: str
) -> Generator[tuple[int, Rows]]:
    """The log's rows in order, each batch with its file's number. No match is a missing value."""
    with TemporaryFile() as file:
        waiting, known, asked, found = (Shelves(file) for _ in range(4))
        count = 0
        for rows in gathered(actuals, BATCH_ROWS):
            waiting.put(0, rows)
            count += len(rows.keys[on])
        shares = 1 + count // SHARE_ROWS
        for rows in waiting.take(0):
            known.spread(_share_of(rows.keys[on], shares), id=rows.keys[on], y=rows.numbers[true])

        for batch, (number, rows) in enumerate(_gathered_by_file(log)):
            waiting.put(0, (number, rows))
            ids, places = rows.keys[on], np.arange(len(rows.keys[on]))
            asked.spread(_share_of(ids, shares), id=ids, batch=np.full(len(ids), batch), row=places)

        for share in range(shares):
            if pieces := list(known.take(share)):
                _match(pa.Table.from_batches(pieces).drop_null(), asked.take(share), found, on)

        for batch, (number, rows) in enumerate(waiting.take(0)):
            y_true = np.full(len(rows.keys[on]), np.nan)
            for matches in found.take(batch):
                y_true[np.asarray(matches["row"])] = matches["y"]
            yield number, rows._replace(numbers={true: y_true, **rows.numbers})


def _share_of(ids: Any, shares: int) -> Integers:
    if shares == 1:
        return np.zeros(len(ids), np.int64)
    return np.fromiter(map(hash, np.asarray(ids)), np.int64, len(ids)) % shares


def _gathered_by_file(log: Iterable[tuple[int, Rows]]) -> Iterator[tuple[int, Rows]]:
    for number, batches in groupby(log, itemgetter(0)):
        for rows in gathered(map(itemgetter(1), batches), BATCH_ROWS):
            yield number, rows


def _match(known: pa.Table, asked: Iterator[pa.RecordBatch], found: Shelves, on: str) -> None:
    ids = known["id"].combine_chunks()
    for repeat in np.flatnonzero(pc.index_in(ids, ids).to_numpy() != np.arange(len(ids)))[:1]:
        raise ValueError(f"--actuals has the {on} {ids[repeat].as_py()!r} more than once")
    for rows in joined_batches(asked, SHARE_ROWS):
        y_true = known["y"].take(pc.index_in(rows["id"], ids))
        found.spread(rows["batch"].to_numpy(), row=rows["row"], y=y_true.fill_null(np.nan))
