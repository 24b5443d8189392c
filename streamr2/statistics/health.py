"""A verdict on a stream whose labels come late.

Quick outcomes are labelled first, so a half-labelled window is biased. The verdict waits for the
newest window whose coverage has settled near its usual level.
"""

import math
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np

from streamr2.accumulators import timeline as timelines
from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.timeline import Timeline
from streamr2.inputs.columns import Floats
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY, EPOCH
from streamr2.kernel.state_array import StateArray
from streamr2.saving.fields import Records
from streamr2.saving.layouts import STATE_1
from streamr2.statistics.checks import Cause, Check, check
from streamr2.statistics.detection.verdicts import FEWEST_ROWS

SETTLED = 0.98  # of the usual coverage
ARRIVING = 0.85  # whatever the delays' shape, this share comes within the time that is waited
# The record of the monitor's schema version 1.
# `delay` sums the seconds from each prediction to its label.
BUCKET = np.dtype(
    [
        ("bucket", "<i8"),
        ("predicted", "<i8"),
        ("delay", "<f8"),
        ("delay_squared", "<f8"),
        ("state", STATE_1),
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
            return f"labels stalled: overdue since the {where}"
        if self.status != self.check.status:
            return f"not enough data: no recent window has its labels yet ({where})"
        return f"{self.check} ({where})"


def baseline_seconds(window: int) -> int:
    return 14 * max(DAY, window)


def labelled(records: Records) -> Floats:
    return np.add(records["state"]["n"], records["state"]["n_skipped"], dtype=float)  # type: ignore[no-any-return]


def timeline_of(records: Records, width: int) -> Timeline:
    # As plain words, which NumPy copies several times as fast as nested records.
    words = records.view("<i8").reshape(-1, BUCKET.itemsize // 8)[:, -STATE_1.itemsize // 8 :]
    states = StateArray.from_records(words.copy().view(STATE_1).ravel())
    return timelines.timeline_of(Grid(f"{width}s"), records["bucket"].tolist(), states)


class _Labels:
    """How far the labels have come. An age counts buckets back from the newest."""

    def __init__(self, records: Records, stop: int, width: int, size: int) -> None:
        self.size, self.day, self.width = size, max(size, DAY // width), width
        age = stop - 1 - records["bucket"]
        self.oldest = int(age.max())
        tallies = (
            records["predicted"],
            labelled(records),
            records["delay"],
            records["delay_squared"],
        )
        by_age = [np.bincount(age + 1, tally, self.oldest + 2) for tally in tallies]
        self._running = np.cumsum(by_age, axis=1)
        rows, labels = self.over(np.arange(0, self.oldest + 1, self.day), self.day)[:2]
        shares = labels[labels > 0] / rows[labels > 0]
        self.usual = float(np.quantile(shares, 0.75, method="higher")) if len(shares) else 1.0

    def over(self, age: Any, length: int) -> Any:
        """Predictions, labels, delay and squared delay in `length` buckets from each age."""
        first, end = np.minimum([age, age + length], self.oldest + 1)
        return self._running[:, end] - self._running[:, first]

    def reached(self, share: float, age: Any, length: int) -> Any:
        rows, labels = self.over(age, length)[:2]
        chance = 2 * np.sqrt(rows * self.usual * (1 - self.usual))  # where only some get labels
        return (labels > 0) & (labels >= share * self.usual * rows - chance)

    def patience(self, lag: int) -> int:
        """The age past which labels are overdue, by the settled days' delays."""
        _, labels, delay, squares = self.over(np.arange(lag, self.oldest + 1, self.day), self.day)
        mean, mean_square = np.stack([delay, squares])[:, labels > 0] / labels[labels > 0]
        slow = mean + 2 * np.sqrt(np.maximum(0, mean_square - mean**2))
        # The median passes over an outage. History that was loaded at once shows no delay.
        usual = np.quantile(slow[slow >= min(60, slow[0])], 0.5, method="lower")
        return math.ceil(1.25 * float(usual) / self.width) + self.size

    def same_delivery(self, lag: int) -> list[int]:
        """The earlier windows whose labels came in one batch with those of the window at `lag`."""
        ages = np.arange(lag, lag + 7 * self.day, self.size)
        _, labels, delay, _ = self.over(ages, self.size)
        ages, delays = ages[labels > 0], delay[labels > 0] / labels[labels > 0]
        came = delays / self.width - ages
        return ages[1:][np.cumprod(abs(came[1:] - came[0]) < self.size / 2) > 0].tolist()  # type: ignore[no-any-return]


def health(records: Records, width: int, size: int, now: float) -> Health:
    """Judge windows of `size` buckets, each `width` seconds wide, from records up to `now`."""
    stop, length = -(-math.ceil(now) // width), timedelta(seconds=size * width)
    labels, timeline = _Labels(records, stop, width, size), timeline_of(records, width)

    def judge(age: int) -> Health:
        end, start = (stop - age) * width, (stop - 1 - labels.oldest) * width
        verdict = check(timeline, length, f"{baseline_seconds(size * width)}s", end)
        # A lasting incident enters the recent baseline, so the earliest days have a say too.
        early = max(2 * DAY, 11 * size * width, (end - start) // 3)
        if verdict.status == "ok" and start + early + size * width < end:
            second = check(timeline, length, (start, start + early + size * width), end)
            verdict = second if second.cause else verdict
        rows, known = labels.over(age, size)[:2]
        coverage, ends = float(known / rows) if rows else math.nan, EPOCH + timedelta(seconds=end)
        return Health(verdict.status, verdict.cause, ends, coverage, verdict.window, verdict)

    ready = labels.reached(SETTLED, np.arange(labels.oldest + 1), size)
    lag = int(ready.argmax())  # the age of the newest settled window; 0 if there is none
    patience = labels.patience(lag) if ready.any() else labels.day
    overdue = max(0, lag - patience) if ready.any() else labels.oldest + 1
    newest = judge(lag)
    waiting = labels.over(patience, overdue)[0]
    if waiting >= FEWEST_ROWS and not labels.reached(ARRIVING, patience, overdue):
        partial = judge(patience)  # the labels that still come may show an incident
        return partial if partial.cause else newest._replace(status="labels stalled", cause=None)
    if not ready.any() or not labels.over(0, patience + size)[0]:
        return newest._replace(status="not enough data", cause=None)
    if lag > patience:  # a few labels are slow or lost, and the rest have had their time
        return judge(patience)
    if not newest.cause and (batch := labels.same_delivery(lag)):
        errors = {age: timeline.window(length, (stop - age) * width).mse for age in batch}
        worst = map(judge, sorted(batch, key=lambda age: -np.nan_to_num(errors[age]))[:2])
        return next((window for window in worst if window.cause), newest)
    return newest
