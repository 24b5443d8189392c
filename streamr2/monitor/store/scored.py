"""Finds the kept rows that have the largest errors.

An index on every row's error would slow each write. Instead, each step of upkeep appends one *run*
for each model, which lists the rows that it has scored. A later correction leaves a run outdated,
so a search checks what it finds against the rows themselves.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Integers
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.schema import SCORED_ROW


class Run(NamedTuple):
    """A row of that table, without its key."""

    queue: int  # that of its last row to be dropped
    model: int
    latest: int  # the start of its latest bucket
    ids: bytes
    numbers: bytes

    def listed(self) -> Any:
        return np.frombuffer(self.numbers, SCORED_ROW)

    def ids_at(self, places: Integers) -> list[bytes]:
        lengths = self.listed()["id_length"]
        ends = lengths.cumsum(dtype=np.int64)[places]
        spans = zip((ends - lengths[places]).tolist(), ends.tolist(), strict=True)
        return [self.ids[start:end] for start, end in spans]


def runs_of(entries: Entries, ids: Any, queue: Integers) -> Iterator[Run]:
    """`ids`, an array of objects, and `queue` have a value for each row."""
    scored, errors = entries.scored(len(ids))
    order = np.argsort(scored.model, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(scored.model[order])) + 1):
        if len(own):
            yield _run(scored.at(own), errors[own], ids, queue)


def _run(scored: Entries, errors: Floats, ids: Any, queue: Integers) -> Run:
    names, numbers = ids[scored.row].tolist(), np.empty(len(errors), SCORED_ROW)
    numbers["size"], numbers["start"], numbers["series"] = abs(errors), scored.start, scored.series
    numbers["id_length"] = np.fromiter(map(len, names), np.uint8, len(names))
    latest, model = int(scored.start.max()), int(scored.model[0])
    return Run(int(queue[scored.row].max()), model, latest, b"".join(names), numbers.tobytes())
