"""Which steps, windows and baseline suit a timeline, and what its caller asked for."""

import math
from typing import NamedTuple

import numpy as np

from streamr2.accumulators.timeline import Timeline, merged_runs
from streamr2.inputs.columns import Integers, Mask
from streamr2.inputs.durations import Duration
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY, HOUR, checked_seconds

Period = Duration | tuple[object, object] | None

# Each window's weight. Real errors come in bursts, so short windows stray furthest by chance.
WINDOWS = {HOUR: 0.5, 6 * HOUR: 0.8, DAY: 1.0}
FEW_ROWS_A_DAY, LONGER_WINDOWS = 20, (3, 7)  # a thin stream also gets these multiples of a day
STEP_HOURS = (1, 2, 3, 4, 6, 8, 12, 24)  # and then whole days
BASELINE, BASELINE_WINDOWS = 56 * DAY, 16  # whichever is longer
GAP = 3 * DAY  # before the baseline, so that an incident does not become its own norm
# A young stream cannot spare that gap. This share of it is baseline.
YOUNG_SHARE = 0.75
LEAST_HISTORY = 2 * DAY
FEWEST_GIVEN_WINDOWS = 10  # in a baseline that the caller gives
ONSET_SEARCH = 7 * DAY


class Schedule(NamedTuple):
    """Steps are numbered so that step i starts with the bucket `i * run + phase`."""

    grid: Grid
    run: int  # buckets in a step
    phase: int
    weights: dict[int, float]  # by a window's length in steps

    @property
    def seconds(self) -> int:
        return self.run * self.grid.width

    @property
    def longest(self) -> int:
        return max(self.weights)

    @property
    def slots(self) -> int:
        return max(1, round(DAY / self.seconds))

    def count(self, seconds: float) -> int:
        """The steps that cover this long."""
        return math.ceil(seconds / self.seconds)

    def step_of(self, bucket: int) -> int:
        return (bucket - self.phase) // self.run

    def bucket_of(self, step: int) -> int:
        return step * self.run + self.phase

    def slot_of(self, steps: Integers) -> Integers:
        return steps * self.seconds % DAY * self.slots // DAY

    @property
    def onset_search(self) -> int:
        return max(self.count(ONSET_SEARCH), 3 * self.longest)

    @property
    def baseline_steps(self) -> int:
        return max(self.count(BASELINE), BASELINE_WINDOWS * self.longest)

    @property
    def gap(self) -> int:
        return max(self.count(GAP), self.longest)

    @property
    def history(self) -> int:
        """The steps that a verdict looks back over, where no baseline is given."""
        return self.baseline_steps + self.gap

    def baseline_for(self, step: int, has_rows: Mask, flagged: Mask) -> Mask:
        """Mark each series' baseline for judging `step`: its latest steps that are not flagged.

        It is empty where the series is too young.
        """
        places, seen = np.arange(step + 1), has_rows[:, : step + 1].cumsum(1)
        stop = np.maximum(step - self.gap, (seen > YOUNG_SHARE * seen[:, -1:]).argmax(1))
        usual = (places < stop[:, None]) & ~flagged[:, : step + 1]
        usual &= usual[:, ::-1].cumsum(1)[:, ::-1] <= self.baseline_steps
        usual &= np.logical_or.accumulate(usual & has_rows[:, : step + 1], 1)
        # A step of slack, since a stream's first rows may come late in its first hour.
        is_old_enough = step + 2 - usual.argmax(1) >= self.count(LEAST_HISTORY)
        return usual & is_old_enough[:, None]

    def given_baseline(self, baseline: Period, stop: int, window: int) -> range:
        """The steps of a caller's baseline, for a `window` of so many steps before `stop`."""
        if isinstance(baseline, tuple | list):
            if len(baseline) != 2:
                raise ValueError(
                    f"baseline is {baseline!r:.80}; it must be a duration, or (start, end)"
                )
            start, end = (checked_seconds(time, "the baseline's start or end") for time in baseline)
            if not start < end:
                raise ValueError("the baseline must start before it ends")
            first = self.step_of(self.grid.stop(start) - 1) + 1
            span = range(first, self.step_of(self.grid.bucket(end)))
            if span.start < stop and span.stop > stop - window:
                raise ValueError("the baseline must not include the window")
        else:
            assert baseline is not None
            end = stop - self.longest
            span = range(end - self.grid.count(baseline, "baseline") // self.run, end)
        if len(span) < FEWEST_GIVEN_WINDOWS * window or len(span) * self.seconds <= DAY:
            raise ValueError(
                f"the baseline must span {FEWEST_GIVEN_WINDOWS} windows, and more than a day"
            )
        return span


def schedule_for(timeline: Timeline, stop: int, window: Duration | None = None) -> Schedule:
    """For verdicts up to the bucket `stop`. A step is an hour, or longer if errors are rarer."""
    grid = Grid(timeline.bucket)
    hour = max(1, round(HOUR / grid.width))
    hours = max(BASELINE // (hour * grid.width), BASELINE_WINDOWS)
    recent = merged_runs(timeline, stop - hours * hour, hour, hours)
    rows, has_errors = recent["n"], recent["sse"] > 0
    busy = np.flatnonzero(has_errors if has_errors.sum() > 2 else rows)
    spacing = float(np.median(np.diff(busy))) * hour * grid.width if len(busy) > 1 else 0
    step = next((h * HOUR for h in STEP_HOURS if h * HOUR >= spacing), round(spacing / DAY) * DAY)
    run = max(1, round(step / grid.width))
    if window is not None:
        buckets = grid.count(window, "window")
        run = max(size for size in range(1, min(run, buckets) + 1) if buckets % size == 0)
        return Schedule(grid, run, stop % run, {buckets // run: 1.0})
    weights = {max(1, round(seconds / (run * grid.width))): w for seconds, w in WINDOWS.items()}
    in_use = np.flatnonzero(rows)
    days = (np.ptp(in_use) + 1) * hour * grid.width / DAY if len(in_use) else 0
    if rows.sum() < FEW_ROWS_A_DAY * days:
        weights |= {times * max(weights): 1.0 for times in LONGER_WINDOWS}
    return Schedule(grid, run, stop % run, weights)
