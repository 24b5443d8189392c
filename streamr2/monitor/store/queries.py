"""Finds the cells of a model and segment."""

from streamr2.inputs.times import EARLIEST, LATEST
from streamr2.monitor.store.catalogue import Kind
from streamr2.monitor.store.cells import Records, joined_records
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import place_of
from streamr2.monitor.store.segments import Segment


def bucket_records(
    ledger: Ledger,
    model: str | None,
    segment: Segment,
    first: int = EARLIEST,
    end: int = LATEST,
    rival: str = "",
) -> Records:
    """Of the rows whose segment has all these names. None is any model. A damaged cell raises."""
    kind, parts = Kind.SEGMENT if segment else Kind.TOTAL, []
    for number, series in enumerate(ledger.catalogue.series):
        if (
            (series.kind, series.rival) == (kind, rival)
            and model in (None, series.model)
            and set(segment) <= set(series.segment)
        ):
            parts.append(checked_records(ledger, number, first, end))
    return joined_records(parts)


def checked_records(ledger: Ledger, series: int, first: int, end: int) -> Records:
    records = ledger.records(series, first, end)
    for place in ledger.damaged:
        if place_of(series, first) <= place < place_of(series, end):
            raise OSError(f"the monitor is damaged: {ledger.describe(place)} fails its checksum")
    return records
