"""Champion against challenger."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamr2.inputs.times import HOUR
from streamr2.monitor.store.cells import states_of
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.overlaps import Models, Overlap
from streamr2.monitor.store.queries import bucket_records, bucket_series
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.store.segments import Segment, dimension_of
from streamr2.statistics.comparison import Comparison, compare_in_time


class Rival(NamedTuple):
    model: str
    segment: Segment

    def __str__(self) -> str:
        return " ".join(map(repr, [self.model, *self.segment]))


def compare_on_shared_ids(
    ledger: Ledger, a: Rival, b: Rival, first: int, alpha: float
) -> Comparison:
    _check_rivals(ledger, a, b)
    if a.segment != b.segment:
        raise ValueError(
            f"{a} and {b} are different segments, so they are not compared id by id; "
            "if traffic was divided between them at random, pass split=True"
        )
    models, segment = (a.model, b.model), a.segment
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


def compare_by_hour(ledger: Ledger, a: Rival, b: Rival, first: int, alpha: float) -> Comparison:
    """Within an hour the two saw like traffic, even if their shares of it have since changed."""
    _check_rivals(ledger, a, b)
    both = [bucket_records(ledger, model, segment, first) for model, segment in (a, b)]
    hours = [start_of(records["place"]) // ledger.hour for records in both]
    shared = np.intersect1d(
        *(own[records["n"] > 0] for own, records in zip(hours, both, strict=True))
    )
    if not len(shared):
        raise ValueError(f"{a} and {b} have labelled rows in no hour in common there")
    ours, theirs = (
        states_of(records).regrouped(
            np.where(np.isin(own, shared), np.searchsorted(shared, own), -1), len(shared)
        )
        for own, records in zip(hours, both, strict=True)
    )
    # This weight is as precise as the difference.
    weight = ours["weight"] * theirs["weight"] / (ours["weight"] + theirs["weight"])
    span = (np.ptp(shared) + 1) * ledger.hour / HOUR
    result = compare_in_time(weight, weight * ours["mse"], weight * theirs["mse"], span, alpha)
    return result._replace(n=int(ours["n"].sum() + theirs["n"].sum()))


def _check_rivals(ledger: Ledger, a: Rival, b: Rival) -> None:
    for model, segment in (a, b):
        # A segment that both share may simply have no rows, but one that tells them apart must.
        for name in (None, *set(segment) - (set(a.segment) & set(b.segment))):
            ledger.catalogue.check_known(model, name)
    if a == b:
        raise ValueError(f"champion and challenger are both {a}")
    names = {*a.segment, *b.segment}
    if a.model == b.model and len(set(map(dimension_of, names))) == len(names):
        raise ValueError(f"{a} and {b} can share rows; give two values of one dimension")
