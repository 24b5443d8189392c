"""Loads a log's rows into a monitor, and says what became of them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.evaluation.engines.paths import with_progress
from streamr2.files.by_id import with_repeats
from streamr2.files.keys import as_ids
from streamr2.files.reader import Reader
from streamr2.files.request import Request, Rows
from streamr2.files.sources import Source, find_sources
from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.monitor.monitor import Monitor
from streamr2.monitor.reader import kept_entries
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.events import numbered
from streamr2.monitor.store.recorder import stored_ids

LABEL = 0  # the model of an entry that is a label


class Outcome(NamedTuple):
    """Each row is counted in one of the first five fields."""

    paired: int = 0
    waiting: int = 0  # for a label, or for a prediction
    refused: int = 0
    empty: int = 0  # rows that had nothing to record
    repeated: int = 0  # rows whose id comes again later, and is counted there
    replaced: int = 0  # rows that changed a stored prediction or label

    def __str__(self) -> str:
        rare = {"without a label": self.empty, "with an id that comes again": self.repeated}
        counts = {"paired": self.paired, "waiting": self.waiting, "refused": self.refused}
        counts |= {words: count for words, count in rare.items() if count}
        listed = ", ".join(f"{count:,} {words}" for words, count in counts.items())
        return f"{sum(counts.values()):,} rows: {listed}; {self.replaced:,} replaced a stored value"


class Layout(NamedTuple):
    """What a log's columns of numbers are, and whether its later rows correct earlier ones."""

    true: str | None
    models: dict[str, str]  # the columns, by the model's name
    last_wins: bool


def record_files(
    address: str, files: list[str], request: Request, layout: Layout, notes: list[str]
) -> Outcome:
    """All the files are read before the monitor is opened, so a bad row leaves it as it was."""
    total, monitor = Outcome(), None
    with ExitStack() as cleanup:
        reader = Reader(find_sources(files, cleanup, notes), request, notes)
        log = _checked(with_progress(reader, cleanup), request)
        batches = with_repeats(log, partial(_facts, request, layout))
        for rows, comes_again in cleanup.enter_context(closing(batches)):
            monitor = monitor or cleanup.enter_context(Monitor(address, nan_policy="omit"))
            total = Outcome(
                *map(add, total, _record(monitor, rows, comes_again, layout), strict=True)
            )
    return total


def _checked(log: Iterable[tuple[Source, Rows]], request: Request) -> Iterator[Rows]:
    rows_before: dict[str, int] = {}
    for source, rows in log:
        gaps = {request.ids[0]: np.asarray(rows.ids.is_null())}
        if rows.seconds is not None:
            gaps[" + ".join(request.times)] = np.isnan(rows.seconds)
        for name, is_empty in gaps.items():
            for row in np.flatnonzero(is_empty)[:1] + rows_before.get(source.path, 0) + 1:
                raise ValueError(
                    f"{source.name}: column {name!r}, row {row} is empty, which a monitor "
                    "cannot take"
                )
        rows_before[source.path] = rows_before.get(source.path, 0) + rows.size
        if rows.size:
            yield rows


def _facts(request: Request, layout: Layout, rows: Rows) -> dict[str, Any]:
    """Give what each row would store, with null where it would correct nothing."""
    if layout.last_wins:
        return {}
    facts = {name: pa.array(values, from_pandas=True) for name, values in rows.numbers.items()}
    if not layout.models:
        return facts
    # A time and a segment are stored with a prediction, and an empty segment is a segment too.
    predicts = np.any([~np.isnan(rows.numbers[name]) for name in layout.models.values()], axis=0)
    for name, keys in rows.keys.items():
        text = as_ids([pa.table([keys], [name])[name].combine_chunks()], is_typed=True).fill_null(
            ""
        )
        facts.setdefault(name, pc.if_else(predicts, text, pa.scalar(None, pa.string())))
    if rows.seconds is not None:
        times = pa.array(np.floor(rows.seconds).astype("M8[s]"), mask=~predicts)
        facts.setdefault(" + ".join(request.times), times)
    return facts


def _record(monitor: Monitor, rows: Rows, comes_again: Mask, layout: Layout) -> Outcome:
    """An empty actual value is a label that has not come yet."""
    places, distinct = numbered(stored_ids(rows.ids))

    before, model_ids = kept_entries(monitor, distinct, list(layout.models))
    replaces, labelled = np.zeros(rows.size, bool), np.zeros(rows.size, bool)
    for (model, name), model_id in zip(layout.models.items(), model_ids, strict=True):
        replaces |= _replaces(before.at(before.model == model_id), places, rows.numbers[name])
        monitor.predict_many(rows.ids, rows.numbers[name], model, rows.keys, rows.seconds)
    if layout.true is not None:
        y_true = rows.numbers[layout.true]
        labelled = ~np.isnan(y_true)
        replaces |= _replaces(before.at(before.model == LABEL), places, y_true)
        monitor.label_many(rows.ids.filter(labelled), y_true[labelled])
    after, model_ids = kept_entries(monitor, distinct, list(layout.models))

    def rows_with(chosen: Mask) -> Mask:
        return np.isin(places, after.row[chosen])

    refused = np.zeros(rows.size, bool)
    for model_id in model_ids:
        refused |= ~rows_with(after.model == model_id)
    given = labelled | bool(layout.models)
    paired = given & ~refused & rows_with(after.model == LABEL) & rows_with(after.model != LABEL)
    fates = [fate & ~comes_again for fate in (paired, given & ~paired & ~refused, refused, ~given)]
    return Outcome(*(int(mask.sum()) for mask in (*fates, comes_again, replaces & ~refused)))


def _replaces(stored: Entries, places: Integers, values: Floats) -> Mask:
    """Say which values differ from the one before them for their id, stored or in this batch."""
    ids, values = np.append(stored.row, places), np.append(stored.value, values)
    present = np.flatnonzero(~np.isnan(values))
    order = present[np.argsort(ids[present], kind="stable")]
    replaces = np.zeros(len(ids), bool)
    replaces[order[1:]] = (np.diff(ids[order]) == 0) & (np.diff(values[order]) != 0)
    return replaces[len(stored.row) :]
