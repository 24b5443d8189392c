"""Loads a log's rows into a monitor, and says what became of them."""

from contextlib import ExitStack
from operator import add
from typing import NamedTuple

import numpy as np

from streamr2.evaluation.engines.paths import BATCH, with_progress
from streamr2.files.file_reader import Rows
from streamr2.files.reader import Reader, gathered
from streamr2.files.request import Request
from streamr2.files.sources import find_sources
from streamr2.inputs.columns import Mask
from streamr2.monitor.events import numbered
from streamr2.monitor.ledger import Ledger
from streamr2.monitor.recorder import stored_ids
from streamr2.monitor.writing import Monitor


class Outcome(NamedTuple):
    paired: int = 0
    waiting: int = 0  # for a label, or for a prediction
    refused: int = 0
    empty: int = 0  # rows that had nothing to record


class Layout(NamedTuple):
    """The names of a log's columns."""

    id: str
    true: str | None
    models: dict[str, str]  # by the model's name
    segment: list[str]


def record_files(
    address: str, files: list[str], request: Request, layout: Layout, notes: list[str]
) -> Outcome:
    """The monitor is opened only once there are good rows for it."""
    total, monitor = Outcome(), None
    with ExitStack() as cleanup:
        reader = Reader(find_sources(files, cleanup, notes), request, notes)
        for rows in gathered((rows for _, rows in with_progress(reader, cleanup)), BATCH):
            _check_filled(layout.id, np.asarray(rows.keys[layout.id].is_null()), sum(total))
            if request.time and rows.seconds is not None:
                _check_filled(request.time, np.isnan(rows.seconds), sum(total))
            monitor = monitor or cleanup.enter_context(Monitor(address, nan_policy="omit"))
            total = Outcome(*map(add, total, _record(monitor, rows, layout)))
    return total


def _check_filled(name: str, gaps: Mask, rows_before: int) -> None:
    if gaps.any():
        row = rows_before + gaps.argmax() + 1
        raise ValueError(f"column {name!r}, row {row} is empty, which a monitor cannot take")


def _record(monitor: Monitor, rows: Rows, layout: Layout) -> Outcome:
    """An empty actual value is a label that has not come yet."""
    ids, segment = rows.keys[layout.id], {name: rows.keys[name] for name in layout.segment}
    for model, name in layout.models.items():
        monitor.predict_many(ids, rows.numbers[name], model, segment, rows.seconds)
    labelled = np.zeros(len(ids), bool)
    if layout.true is not None:
        labelled = ~np.isnan(rows.numbers[layout.true])
        monitor.label_many(ids.filter(labelled), rows.numbers[layout.true][labelled])
    places, distinct = numbered(stored_ids(ids))

    def outcome(ledger: Ledger) -> Outcome:
        entries = ledger.entries_of(distinct)[0]

        def rows_with(chosen: Mask) -> Mask:
            return np.isin(places, entries.row[chosen])

        refused = np.zeros(len(ids), bool)
        for model in layout.models:
            refused |= ~rows_with(entries.model == ledger.catalogue.model(model).id)
        given = labelled | bool(layout.models)
        paired = given & ~refused & rows_with(entries.model == 0) & rows_with(entries.model > 0)
        counts = paired, given & ~paired & ~refused, refused, ~given
        return Outcome(*(int(count.sum()) for count in counts))

    return monitor._read(outcome)
