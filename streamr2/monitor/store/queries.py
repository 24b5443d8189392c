"""Finds the sums and the rows of a model and segment."""

from typing import NamedTuple

import numpy as np

from streamr2.inputs.times import EARLIEST, LATEST
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.cells import Records, joined_records
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import place_of
from streamr2.monitor.store.segments import Segment


class KeptRow(NamedTuple):
    size: float  # of the error; NaN without a label or a prediction
    id: bytes
    start: int  # of its bucket
    segment: Segment
    y_true: float
    y_pred: float
    model: str


def bucket_series(ledger: Ledger, model: str, segment: Segment) -> list[int]:
    """Give the series that together hold the rows whose segment has all these names."""
    if segment:
        return list(ledger.catalogue.of_model(model, Kind.SEGMENT, segment))
    return list(filter(None, ledger.catalogue.find([Series(Kind.TOTAL, model)])))


def bucket_records(
    ledger: Ledger, model: str | None, segment: Segment, first: int = EARLIEST, end: int = LATEST
) -> Records:
    """None is any model. A damaged cell raises."""
    models = ledger.catalogue.model_names() if model is None else [model]
    series = (number for name in models for number in bucket_series(ledger, name, segment))
    return joined_records([checked_records(ledger, number, first, end) for number in series])


def checked_records(ledger: Ledger, series: int, first: int, end: int) -> Records:
    records = ledger.records(series, first, end)
    for place in ledger.damaged:
        if place_of(series, first) <= place < place_of(series, end):
            ledger.refuse_damaged(place)
    return records


def worst_rows(
    ledger: Ledger, model: str, segment: Segment, first: int, count: int
) -> list[KeptRow]:
    """Give the kept rows with the largest errors, from the bucket at `first` on, worst first."""
    model_id, worst = ledger.catalogue.model(model).id, dict[bytes, KeptRow]()
    series = bucket_series(ledger, model, segment)
    for run in ledger.runs(model_id, first):
        listed = run.listed()
        wanted = (listed["start"] >= first) & (not segment or np.isin(listed["series"], series))
        places = np.flatnonzero(wanted)
        places = places[np.argsort(-listed["size"][places])]
        while len(places):
            if len(worst) == count and listed["size"][places[0]] <= min(worst.values()).size:
                break
            ids, places = run.ids_at(places[:count]), places[count:]
            for row in kept_rows(ledger, ids):
                is_wanted = row.model == model and row.start >= first and row.size >= 0
                if is_wanted and set(segment) <= set(row.segment):
                    worst[row.id] = row
            worst = {row.id: row for row in sorted(worst.values(), reverse=True)[:count]}
    return list(worst.values())


def kept_rows(ledger: Ledger, ids: list[bytes]) -> list[KeptRow]:
    """Give each model's prediction for each of these ids, with its label if it has one."""
    entries = ledger.entries_of(ids)
    made, labels = entries.at(entries.model > 0), entries.labels(len(ids))[1].tolist()
    named = ledger.catalogue.series(made.series.tolist())
    columns = (part.tolist() for part in (made.row, made.start, made.series, made.value))
    return [
        KeptRow(
            abs(p - labels[row]), ids[row], start, named[n].segment, labels[row], p, named[n].model
        )
        for row, start, n, p in zip(*columns, strict=True)
    ]
