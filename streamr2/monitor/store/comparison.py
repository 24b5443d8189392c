"""Champion against challenger."""

import numpy as np

from streamr2.inputs.times import HOUR
from streamr2.monitor.store.cells import states_by, states_of
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.queries import bucket_records
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.store.segments import Segment
from streamr2.statistics.comparison import Comparison, compare_in_time


def compare_on_shared_ids(
    ledger: Ledger, models: tuple[str, str], segment: Segment, first: int, alpha: float
) -> Comparison:
    _check_known(ledger, models)
    older, newer = sorted(models, key=lambda name: ledger.catalogue.model(name).id)
    records = bucket_records(ledger, older, segment, first, rival=newer)
    records = records[records["n"] > 0]
    if not len(records):
        raise ValueError(
            f"{models[0]!r} and {models[1]!r} have no labelled id in common there; "
            "if traffic was divided between them at random, pass split=True"
        )
    # Each state holds the older model's errors as y, and the newer one's as p.
    starts, errors = states_by(start_of(records["place"]), records)
    sse = [
        errors[f"m2_{side}"] + errors["n"] * errors[f"mean_{side}"] ** 2
        for side in ("true", "pred")
    ]
    sse_a, sse_b = sse if older == models[0] else sse[::-1]
    hours = (starts[-1] - starts[0] + ledger.grid.width) / HOUR
    result = compare_in_time(errors["weight"], sse_a, sse_b, hours, alpha)
    return result._replace(n=int(errors["n"].sum()))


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
