"""A verdict on a stream whose labels come late.

Quick outcomes are labelled first, so a half-labelled window is biased. The verdict waits for the
newest window whose coverage has settled near its usual level.
"""

import math
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.columns import Floats
from streamr2.accumulators.states import STATE, States
from streamr2.accumulators.timeline import Timeline
from streamr2.accumulators.times import DAY, EPOCH
from streamr2.statistics.checks import FEWEST_ROWS, Cause, Check, check

BASELINE = 14 * DAY
SETTLED = 0.95  # of the usual coverage
# `delay` sums the seconds from each prediction to its label.
BUCKET = np.dtype(
    [
        ("bucket", "i8"),
        ("predicted", "i8"),
        ("delay", "f8"),
        ("delay_squared", "f8"),
        ("state", STATE),
    ]
)
Status = Literal["ok", "degraded", "labels stalled", "not enough data"]


class Health(NamedTuple):
    """`window`, `coverage` and `check` are of the window that closes at `end`."""

    status: Status
    cause: Cause | None
    end: datetime
    coverage: float
    window: Accumulator
    check: Check

    def __str__(self) -> str:
        coverage = (
            "no predictions" if math.isnan(self.coverage) else f"{self.coverage:.0%} labelled"
        )
        where = f"window ending {self.end:%Y-%m-%d %H:%M} UTC, {coverage}"
        if self.status == "labels stalled":
            return f"labels stalled: they are overdue ({where})"
        if self.status != self.check.status:
            return f"not enough data: no recent window has its labels yet ({where})"
        return f"{self.check} ({where})"


def labelled(records: States) -> Floats:
    return np.add(records["state"]["n"], records["state"]["n_skipped"], dtype=float)  # type: ignore[no-any-return]


def timeline_of(records: States, width: int) -> Timeline:
    timeline = Timeline(f"{width}s")
    timeline._absorb(records["bucket"].tolist(), records["state"].tobytes())
    return timeline


def health(records: States, width: int, size: int, now: float) -> Health:
    """Judge windows of `size` buckets, each `width` seconds wide, from records up to `now`."""
    stop, length = -(-math.ceil(now) // width), size * width
    age = stop - 1 - records["bucket"]  # in buckets, so that each series below starts at the newest

    def running(values: Floats) -> Floats:
        """Item k is the total over the k newest buckets."""
        return np.bincount(age + 1, values, int(age.max()) + size + 2).cumsum()

    predicted, known = running(records["predicted"]), running(labelled(records))
    day = max(size, DAY // width)
    per_day = [np.diff(np.append(total[::day], total[-1])) for total in (known, predicted)]
    shares = per_day[0][per_day[0] > 0] / per_day[1][per_day[0] > 0]
    usual = float(np.quantile(shares, 0.75, method="higher")) if len(shares) else 1.0

    def settled(labels: Floats, rows: Floats) -> Any:
        chance = 2 * np.sqrt(rows * usual * (1 - usual))  # where only some rows get labels
        return (labels > 0) & (labels >= SETTLED * usual * rows - chance)

    rows, labels = predicted[size:] - predicted[:-size], known[size:] - known[:-size]
    ready = settled(labels, rows)
    lag = int(ready.argmax())  # 0 if none is

    # Labels are overdue once they have taken clearly longer than in the last settled day.
    recent = (age >= lag) & (age < lag + day)
    count = labelled(records)[recent].sum() or 1
    mean = records["delay"][recent].sum() / count
    deviation = math.sqrt(max(0, records["delay_squared"][recent].sum() / count - mean**2))
    patience = math.ceil(1.25 * (mean + 2 * deviation) / width) + size if ready.any() else day
    span = [
        min(patience, len(known) - 1),
        max(min(patience, len(known) - 1), lag) if ready.any() else -1,
    ]
    overdue_labels, overdue = (np.diff(total[span]) for total in (known, predicted))

    end = (stop - lag) * width
    verdict = check(
        timeline_of(records, width), f"{length}s", f"{max(BASELINE, 14 * length)}s", end
    )
    status: Status = verdict.status
    if overdue[0] >= FEWEST_ROWS and not settled(overdue_labels, overdue)[0]:
        status = "labels stalled"
    elif not ready.any() or lag > patience + size:
        status = "not enough data"
    coverage = float(labels[lag] / rows[lag]) if rows[lag] else math.nan
    cause = verdict.cause if status == "degraded" else None
    return Health(status, cause, EPOCH + timedelta(seconds=end), coverage, verdict.window, verdict)
