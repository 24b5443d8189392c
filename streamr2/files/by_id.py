"""Matches rows by their ids, for logs that need not fit in memory.

This is a Grace hash join: the rows are spread over partitions on disk by a hash of their ids, and
one partition at a time is read back.
"""

import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files.keys import ID_GAP, id_shown
from streamr2.files.reader import gathered
from streamr2.files.request import Rows
from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.inputs.key_columns import ByCode
from streamr2.inputs.libraries.arrow import joined_batches

PARTITION_ROWS = 1 << 19
BATCH_ROWS = 1 << 18


class Spill:
    """Numbered lists of objects, in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: defaultdict[int, list[int]] = defaultdict(list)

    def put(self, number: int, item: object) -> None:
        self._places[number].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def spread(self, numbers: Integers, columns: dict[str, Any]) -> None:
        """Put each row of the columns in the list with its number."""
        used, codes = np.unique(numbers, return_inverse=True)
        by_number, table = ByCode(codes.astype(np.int32), len(used)), pa.table(columns)
        (order,) = by_number.sorted([np.arange(len(codes))])
        for number, (start, stop) in zip(used.tolist(), by_number.spans, strict=True):
            for batch in table.take(order[start:stop]).to_batches():
                self.put(number, batch)

    def read(self, number: int) -> Iterator[Any]:
        for place in self._places[number]:
            self._file.seek(place)
            yield pickle.load(self._file)

    def hold(self, batches: Iterable[Rows]) -> int:
        """Put the batches in list 0, and give the number of partitions that their rows need."""
        count = 0
        for rows in gathered(batches, BATCH_ROWS):
            self.put(0, rows)
            count += rows.size
        return 1 + count // PARTITION_ROWS

    def partition(self, ids: Any, partitions: int, columns: dict[str, Any]) -> None:
        numbers = np.zeros(len(ids), np.int64)
        if partitions > 1:
            numbers = np.fromiter(map(hash, np.asarray(ids)), np.int64, len(ids)) % partitions
        self.spread(numbers, {"id": ids} | columns)


def _origins(batch: int, rows: Rows) -> dict[str, Integers]:
    return {"batch": np.full(rows.size, batch), "row": np.arange(rows.size)}


def _first_places(ids: Any) -> Integers:
    """For each id, give the place where it first stands."""
    ids = ids.combine_chunks()
    return pc.index_in(ids, ids).to_numpy()  # type: ignore[no-any-return]


def _one_spelling_of_times(ids: Any) -> Any:
    """Programs write one time in many ways, and one file may hold a day as a time at midnight."""
    if not pc.any(pc.match_substring(ids, ":")).as_py():
        return ids
    day, end = r"(\d{4}-\d\d-\d\d)", f"({ID_GAP}|$)"
    needless = r"(?::00(?:\.0+)?|(:\d\d)(?:\.0+)?)?(?:Z|\+00(?::?00)?)?"
    ids = pc.replace_substring_regex(ids, rf"{day}[T ](\d\d:\d\d){needless}{end}", r"\1 \2\3\4")
    return pc.replace_substring_regex(ids, f"{day} 00:00{end}", r"\1\2")


def with_actuals(
    log: Iterable[tuple[int, Rows]], actuals: Iterable[Rows], id_name: str, notes: list[str]
) -> Generator[tuple[int, Rows, Floats]]:
    """Give each batch of the log, with its file's number, and its actual values or NaN."""
    with TemporaryFile() as file:
        held_actuals, held_log, known, asked, found = (Spill(file) for _ in range(5))
        partitions = held_actuals.hold(actuals)
        for rows in held_actuals.read(0):
            (y_true,) = rows.numbers.values()
            known.partition(_one_spelling_of_times(rows.ids), partitions, {"y": y_true})
        by_file = (
            (number, rows)
            for number, batches in groupby(log, itemgetter(0))
            for rows in gathered(map(itemgetter(1), batches), BATCH_ROWS)
        )
        for batch, (number, rows) in enumerate(by_file):
            held_log.put(0, (number, rows))
            asked.partition(_one_spelling_of_times(rows.ids), partitions, _origins(batch, rows))

        for partition in range(partitions):
            if not (pieces := list(known.read(partition))):
                continue
            table = pa.Table.from_batches(pieces).drop_null().combine_chunks()
            for repeat in np.flatnonzero(_first_places(table["id"]) != np.arange(len(table)))[:1]:
                raise ValueError(
                    f"--actuals has the {id_name} {id_shown(table['id'][repeat].as_py())} more "
                    "than once; if it takes several columns to name a row, repeat --on"
                )
            for piece in joined_batches(asked.read(partition), PARTITION_ROWS):
                y_true = table["y"].take(pc.index_in(piece["id"], table["id"])).fill_null(np.nan)
                found.spread(piece["batch"].to_numpy(), {"row": piece["row"], "y": y_true})

        has_match = False
        for batch, (number, rows) in enumerate(held_log.read(0)):
            y_true = np.full(rows.size, np.nan)
            for piece in found.read(batch):
                y_true[np.asarray(piece["row"])] = piece["y"]
            has_match = has_match or not np.isnan(y_true).all()
            yield number, rows, y_true
        if not has_match:
            notes.append(
                f"no {id_name} of the log has a value in --actuals; are they written alike?"
            )


def with_repeats(
    log: Iterable[Rows], facts: Callable[[Rows], dict[str, Any]]
) -> Generator[tuple[Rows, Mask]]:
    """Read the whole log. Then give each batch, and which of its rows' ids come again later.

    `facts` gives the columns in which two rows with one id must not differ, unless one is null.
    """
    with TemporaryFile() as file:
        held, spread, repeats = (Spill(file) for _ in range(3))
        partitions = held.hold(log)
        names: list[str] = []
        for batch, rows in enumerate(held.read(0)):
            names, columns = list(found := facts(rows)), enumerate(found.values())
            numbered = {str(place): column for place, column in columns}
            spread.partition(rows.ids, partitions, _origins(batch, rows) | numbered)

        for partition in range(partitions):
            if not (pieces := list(spread.read(partition))):
                continue
            table = pa.Table.from_batches(pieces).combine_chunks()
            backwards = table.take(np.arange(len(table))[::-1])
            earlier = backwards.filter(_first_places(backwards["id"]) != np.arange(len(table)))
            if len(earlier):
                for place, name in enumerate(names):
                    _check_agreement(table.select(["id", str(place)]).drop_null(), name)
                repeats.spread(earlier["batch"].to_numpy(), {"row": earlier["row"]})

        for batch, rows in enumerate(held.read(0)):
            comes_again = np.zeros(rows.size, bool)
            for piece in repeats.read(batch):
                comes_again[np.asarray(piece["row"])] = True
            yield rows, comes_again


def _check_agreement(table: Any, name: str) -> None:
    ids, values = table.columns
    firsts = values.take(_first_places(ids))
    for row in np.flatnonzero(np.asarray(pc.not_equal(values, firsts)))[:1]:
        raise ValueError(
            f"the id {id_shown(ids[row].as_py())} comes twice, with {firsts[row]} and with "
            f"{values[row]} as {name!r}; pass --last-wins if later rows correct earlier ones"
        )
