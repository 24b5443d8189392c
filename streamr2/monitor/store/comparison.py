"""Champion against challenger."""

from collections import defaultdict

import numpy as np

from streamr2.inputs.times import HOUR
from streamr2.monitor.store.cells import states_of
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.overlaps import Models, Overlap
from streamr2.monitor.store.queries import bucket_records, bucket_series
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.store.segments import Segment
from streamr2.statistics.comparison import Comparison, compare_in_time


def compare_on_shared_ids(
    ledger: Ledger, models: tuple[str, str], segment: Segment, first: int, alpha: float
) -> Comparison:
    _check_known(ledger, models)
    older, newer = sorted(models, key=lambda name: ledger.catalogue.model(name).id)
    pair = [ledger.catalogue.model(name).id for name in (older, newer)]
    # The sums stand with the oldest model that shares the older one's time and segment.
    holders = [
        ledger.catalogue.name_of(m) for m in ledger.catalogue.models.values() if m.id <= pair[0]
    ]
    # A correction may stand in another series than its row, so they are added up exactly.
    by_start, key = defaultdict[int, Overlap](Overlap), Models(tuple(pair), 1)
    for series in (n for model in holders for n in bucket_series(ledger, model, segment)):
        for start, overlap in ledger.overlaps_of(series, first):
            by_start[start].add(key, overlap.of_pair(*pair), overlap.scale)
    remembered = ledger.catalogue.model(older)
    table = [
        (start, count, *(total / (1 << overlap.scale) for total in sums))
        for start, overlap in sorted(by_start.items())
        for count, *sums in overlap.terms.values()
        if count > 0 and not remembered.forgotten_from <= start < remembered.forgotten_before
    ]
    if not table:
        raise ValueError(
            f"{models[0]!r} and {models[1]!r} have no labelled id in common there; "
            "if traffic was divided between them at random, pass split=True"
        )
    starts, counts, *sse = np.array(table, float).T
    sse_a, sse_b = sse if older == models[0] else sse[::-1]
    hours = (starts[-1] - starts[0] + ledger.grid.width) / HOUR
    result = compare_in_time(counts, sse_a, sse_b, hours, alpha)
    return result._replace(n=int(counts.sum()))


def compare_by_hour(
    ledger: Ledger, models: tuple[str, str], segment: Segment, first: int, alpha: float
) -> Comparison:
    """Within an hour the two saw like traffic, even if their shares of it have since changed."""
    _check_known(ledger, models)
    both = [bucket_records(ledger, model, segment, first) for model in models]
    hours = [start_of(records["place"]) // ledger.hour for records in both]
    shared = np.intersect1d(
        *(own[records["n"] > 0] for own, records in zip(hours, both, strict=True))
    )
    if not len(shared):
        raise ValueError(
            f"{models[0]!r} and {models[1]!r} have labelled rows in no hour in common there"
        )
    a, b = (
        states_of(records).regrouped(
            np.where(np.isin(own, shared), np.searchsorted(shared, own), -1), len(shared)
        )
        for own, records in zip(hours, both, strict=True)
    )
    weight = a["weight"] * b["weight"] / (a["weight"] + b["weight"])  # as precise as the difference
    span = (np.ptp(shared) + 1) * ledger.hour / HOUR
    result = compare_in_time(weight, weight * a["mse"], weight * b["mse"], span, alpha)
    return result._replace(n=int(a["n"].sum() + b["n"].sum()))


def _check_known(ledger: Ledger, models: tuple[str, str]) -> None:
    for model in models:
        ledger.catalogue.check_known(model)
    if models[0] == models[1]:
        raise ValueError(f"champion and challenger are both {models[0]!r}")
