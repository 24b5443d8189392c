"""Finds the sums and the rows of a model and segment."""

from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Integers
from streamr2.inputs.times import EARLIEST, LATEST
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.cells import Records, joined_records, states_by
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import place_of, start_of
from streamr2.monitor.store.segments import Segment


class Predictions(NamedTuple):
    """All of a model's predictions in each hour that has any, labelled or not."""

    starts: Integers
    count: Integers  # type: ignore[assignment]
    # These are NaN where an earlier schema has not kept the predictions that never got a label.
    mean: Floats
    variance: Floats


class WorstRow(NamedTuple):
    size: float  # of the error
    id: bytes
    start: int  # of its bucket
    segment: Segment
    y_true: float
    y_pred: float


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


def predictions_by_hour(
    ledger: Ledger, model: str, name: str | None = None, first: int = EARLIEST, end: int = LATEST
) -> Predictions:
    """`name` is one name in a segment, such as "city=oslo"."""
    segment = () if name is None else (name,)
    hours, unpaired = (
        ledger.remembered(Series(kind, model, segment), first, end)
        for kind in (Kind.HOURS, Kind.UNPAIRED)
    )
    both = joined_records([hours[hours["predicted"] > hours["missing_predictions"]], unpaired])
    starts, states = states_by(start_of(both["place"]), both)
    places = np.searchsorted(starts, start_of(both["place"]))
    count = np.bincount(places, both["predicted"] - both["missing_predictions"]).astype(np.int64)
    known = np.where(states["n"] == count, 1, np.nan)
    variance = states["m2_pred"] / np.maximum(count, 1)
    return Predictions(np.array(starts), count, states["mean_pred"] * known, variance * known)


def worst_rows(
    ledger: Ledger, model: str, segment: Segment, first: int, count: int
) -> list[WorstRow]:
    """Give the kept rows with the largest errors, from the bucket at `first` on, worst first."""
    model_id, worst = ledger.catalogue.model(model).id, dict[bytes, WorstRow]()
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
            for row in _kept_rows(ledger, ids, model_id):
                if row.start >= first and set(segment) <= set(row.segment):
                    worst[row.id] = row
            worst = {row.id: row for row in sorted(worst.values(), reverse=True)[:count]}
    return list(worst.values())


def _kept_rows(ledger: Ledger, ids: list[bytes], model: int) -> list[WorstRow]:
    entries = ledger.entries_of(ids)
    y_true, (scored, errors) = entries.labels(len(ids))[1], entries.scored(len(ids))
    named = ledger.catalogue.series(scored.series.tolist())
    columns = (c.tolist() for c in (errors, scored.row, scored.start, scored.series, scored.value))
    return [
        WorstRow(abs(error), ids[row], start, named[series].segment, float(y_true[row]), y_pred)
        for (error, row, start, series, y_pred), own in zip(
            zip(*columns, strict=True), scored.model == model, strict=True
        )
        if own
    ]
