"""The hourly sums that verdicts are made from, as plain arrays that outlive their transaction."""

import json
import math
from typing import NamedTuple

import numpy as np

from streamr2.inputs.times import DAY, EARLIEST, LATEST
from streamr2.monitor.store.catalogue import LABELS, Kind, Series
from streamr2.monitor.store.cells import Records
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import Ruling

FIRST_DAYS = 28  # of a series, which are the reference for its later ones
REFERENCE_MAE = 2  # its place in the list that schema version 2 stored in place of those days


class Track(NamedTuple):
    """The hours of a model or of one of its segments."""

    by_time: Records  # by the time of the prediction
    by_arrival: Records  # by the time at which a prediction met its label
    unpaired: Records  # the predictions that have no label
    earliest: Records  # the first of `by_time`, or the first since its errors were accepted


class Decided(NamedTuple):
    """What a person has decided about a model, or about one of its segments."""

    segment: str | None
    ruling: str
    time: int
    made: int


class History(NamedTuple):
    """Of one model. Times and durations are in seconds."""

    hour: int
    tz: str
    whole: Track
    segments: dict[str, Track]
    all_labels: Records  # of the whole monitor, by their arrival
    decisions: list[Decided]  # oldest first
    reference_mae: float = math.nan  # where schema version 2 has kept this, and not the first days


def read_history(
    ledger: Ledger, model: str, first: int, end: int, decided_by: float = LATEST
) -> History:
    """Read the model as a whole, and the decisions made before `decided_by`.

    The caller adds the segments that it needs.
    """
    decisions = [one for one in read_decisions(ledger, model) if one.made < decided_by]
    reference = ledger.catalogue.model(model).reference
    return History(
        ledger.hour,
        ledger.settings.tz,
        read_track(ledger, Series(Kind.HOURS, model), first, end, decisions),
        {},
        ledger.records(LABELS, first, end),
        decisions,
        json.loads(reference)[REFERENCE_MAE] if reference else math.nan,
    )


def read_decisions(ledger: Ledger, model: str) -> list[Decided]:
    number = ledger.catalogue.model(model).id
    return [
        Decided(next(iter(json.loads(one.segment)), None), one.ruling, one.time, one.made)
        for one in sorted(ledger.catalogue.decisions)
        if one.model == number
    ]


def read_track(
    ledger: Ledger,
    series: Series,
    first: int,
    end: int,
    decisions: list[Decided],
    arrivals_from: int = EARLIEST,
) -> Track:
    by_time = ledger.remembered(series, first, end)
    return Track(
        by_time,
        ledger.remembered(series._replace(kind=Kind.ARRIVALS), max(first, arrivals_from), end),
        ledger.remembered(series._replace(kind=Kind.UNPAIRED), first, end),
        earliest_hours(ledger, series, decisions, end, by_time),
    )


def earliest_hours(
    ledger: Ledger,
    series: Series,
    decisions: list[Decided],
    end: int = LATEST,
    latest: Records | None = None,
) -> Records:
    """A young series has them among its `latest` hours, so they need not be read again."""
    accepted = (
        one.time
        for one in decisions
        if one.ruling == Ruling.ERRORS_ACCEPTED and one.segment in (None, *series.segment)
    )
    first, most = max(accepted, default=EARLIEST), FIRST_DAYS * max(1, DAY // ledger.hour)
    places = ledger.records(series, first, end, most=1)["place"]
    if latest is not None and len(places) and places.min() in latest["place"]:
        order = np.argsort(latest["place"], kind="stable")
        found: Records = latest.take(order[latest["place"][order] >= places.min()][:most])
        return found
    return ledger.records(series, first, end, most)
