"""The hourly sums that verdicts are made from, as plain arrays that outlive their transaction."""

from typing import NamedTuple

from streamr2.inputs.times import DAY, EARLIEST, LATEST
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.cells import Records
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import Ruling, start_of

FIRST_DAYS = 28  # of a series, which are the reference for its later ones


class Track(NamedTuple):
    """The hours of a model or of one of its segments."""

    recent: Records
    earliest: Records  # the first ones, or the first since its errors were accepted


class Launch(NamedTuple):
    """A model's first weeks of live labels, or its first since its traffic was accepted."""

    arrival: Records  # the first cell of its arrivals, if it has any
    hours: Records


class History(NamedTuple):
    """Of one model. Times and durations are in seconds."""

    hour: int
    errors_from: int
    arrivals_from: int
    forgotten_before: int
    reference: str  # as schema version 2 stored it, or empty
    whole: Track
    arrivals: Records
    launch: Launch


def read_history(ledger: Ledger, model: str, first: int, end: int) -> History:
    catalogue = ledger.catalogue
    return History(
        ledger.hour,
        catalogue.decided(model, Ruling.ERRORS_ACCEPTED),
        catalogue.decided(model, Ruling.TRAFFIC_ACCEPTED),
        catalogue.model(model).forgotten_before,
        catalogue.model(model).reference,
        read_track(ledger, Series(Kind.HOURS, model), first, end),
        ledger.remembered(Series(Kind.ARRIVALS, model), first, end),
        read_launch(ledger, model),
    )


def read_track(ledger: Ledger, series: Series, first: int, end: int) -> Track:
    return Track(ledger.remembered(series, first, end), earliest_hours(ledger, series, end))


def earliest_hours(ledger: Ledger, series: Series, end: int = LATEST) -> Records:
    first = ledger.catalogue.decided(series.model, Ruling.ERRORS_ACCEPTED)
    return ledger.records(series, first, end, most=FIRST_DAYS * max(1, DAY // ledger.hour))


def read_launch(ledger: Ledger, model: str) -> Launch:
    first = ledger.catalogue.decided(model, Ruling.TRAFFIC_ACCEPTED)
    arrival = ledger.records(Series(Kind.ARRIVALS, model), first, most=1)
    start = int(start_of(arrival["place"]).min()) if len(arrival) else EARLIEST
    end = start + max(FIRST_DAYS * DAY, 4 * ledger.hour)
    return Launch(arrival, ledger.records(Series(Kind.HOURS, model), start, end))
