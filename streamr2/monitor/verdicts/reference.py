"""What a series was like in its first four weeks, or in those since it was accepted."""

import json
from typing import NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.columns import Floats
from streamr2.inputs.times import DAY
from streamr2.kernel.metrics import mse_parts
from streamr2.monitor.store.cells import Records, states_of
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.verdicts.coverage import Coverage
from streamr2.statistics.detection.steps import ratio

REFERENCE_DAYS, WEEK = 28, 7
THIN_DAY = 0.2  # of the median day's rows; a few trial rows before a launch are no reference
STEADY_ROWS = 500  # with these, the first week alone is a level to go by
# What can be wrong with rows, and what it is a share of.
FAULTS = {"missing_predictions": "predicted", "missing_labels": "labelled", "copied": "n"}


class Reference(NamedTuple):
    start: int  # of its first day
    rows: int
    mae: float  # the median day's
    mean_error: float
    mse_parts: list[float]
    # For each of FAULTS, its share on the median day: in the worst hour, and over the whole day.
    shares: list[list[float]]
    coverage: Coverage | None = None  # of a whole model, once it has had a week of live labels

    @classmethod
    def from_json(cls, text: str) -> "Reference":
        stored = cls(*json.loads(text))
        return stored._replace(coverage=stored.coverage and Coverage(*stored.coverage))


def reference_of(records: Records, end: int) -> Reference | None:
    """From a series' earliest hours. The last third of a young series is left out."""
    records = records[records["predicted"] > 0]
    starts = start_of(records["place"])
    if not len(starts):
        return None
    days, day = np.unique((starts - starts.min()) // DAY, return_inverse=True)
    predicted = np.bincount(day, records["predicted"])
    kept = np.flatnonzero(predicted >= THIN_DAY * np.median(predicted))[:REFERENCE_DAYS]
    start = int(starts[day == kept[0]].min())
    age = (end - start) / DAY
    kept = kept[days[kept] - days[kept[0]] < max(1, int(age) - recent_days(age))]
    by_day = states_of(records).regrouped(day, len(days))[kept]
    by_day = by_day[by_day["n"] > 0]
    counts = {
        "predicted": records["predicted"],
        "n": records["n"],
        "labelled": records["n"] + records["n_skipped"],
    }
    shares = []
    for fault, whole in FAULTS.items():
        worst = np.zeros(len(days))
        np.maximum.at(worst, day, ratio(records[fault], counts[whole]))
        daily = ratio(np.bincount(day, records[fault]), np.bincount(day, counts[whole]))
        shares.append([_median(worst[kept]), _median(daily[kept])])
    maes = by_day["mae"]
    mae = _median(maes)
    if by_day["n"][:WEEK].sum() >= STEADY_ROWS:
        # A fault that began in the second week must not become the reference.
        mae = min(mae, _median(maes[:WEEK]))
    typical = snapshot(by_day[maes <= 2 * mae])
    parts = list(mse_parts(typical)) if typical.n else [0.0] * 3
    mean_error = -_median(by_day["bias"])
    return Reference(start, int(by_day["n"].sum()), mae, mean_error, parts, shares)


def recent_days(age: float) -> int:
    """The days that are judged against the reference, of a series so many days old."""
    return int(min(WEEK, max(1, age // 3)))


def _median(values: Floats) -> float:
    if not len(values):
        return 0.0
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
