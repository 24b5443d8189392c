"""Whether errors are larger than usual, since when, and in which segments."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.container import states_at
from streamr2.accumulators.timeline import Timeline, bucket_span, buckets_in_use
from streamr2.inputs.durations import Duration
from streamr2.inputs.grid import Grid
from streamr2.inputs.text import label, listed
from streamr2.kernel.metrics import mse_parts
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.detection.blame import blame
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.schedule import Baseline, Schedule, schedule_for
from streamr2.statistics.detection.verdicts import USUAL_ALPHA, Sensitivity, bad_run
from streamr2.statistics.noise import check_probability

Cause = Literal["offset", "gain", "noise"]
CAUSES: tuple[Cause, ...] = ("offset", "gain", "noise")
# R² is said to have fallen with the targets' variance if that shrank by this factor, and so did
# 1 − R² grow, while MSE grew by less than the second.
NARROWER, STEADY_MSE = 1.5, 1.3


class Check(NamedTuple):
    """`detectable_rise` says what an "ok" is worth: a smaller rise of MSE could go unseen."""

    status: Literal["ok", "degraded", "not enough data"]
    cause: Cause | None
    detectable_rise: float
    window: Accumulator
    baseline: Accumulator  # the baseline's rows at the window's times of day
    targets_vary_less: bool = False
    since: datetime | None = None
    segments: tuple[Any, ...] = ()  # those to blame, worst first
    note: str = ""  # with not enough data: where the timeline's rows end, if outside the window

    def __str__(self) -> str:
        now, usual = self.window, self.baseline
        if self.status == "not enough data":
            counts = (
                f"the window has {now.n:,} rows and the baseline {usual.n:,}; "
                "it takes recent rows, and two days of history (or ten rows, where they are rarer)"
            )
            # The counts of a window that misses all the rows would only mislead.
            reasons = [self.note] if self.note and not now.n else [counts, self.note]
            return f"not enough data: {'; '.join(filter(None, reasons))}"
        change = f"MSE {usual.mse:.3g} to {now.mse:.3g}"
        if self.status == "ok":
            note = "; R² fell only because the targets vary less" if self.targets_vary_less else ""
            return f"ok: {change}, and a rise of {self.detectable_rise:.0%} would have shown{note}"
        since = f", since {label(self.since, '1m')} UTC" if self.since else ""
        if self.segments:
            return (
                f"degraded in {listed(self.segments)}: mostly {self.cause}{since}; overall {change}"
            )
        shift = now.bias - usual.bias
        amount = f" ({shift:{'+#.2g' if abs(shift) < 9.9 else '+.3g'}})" * (self.cause == "offset")
        return f"degraded: {change}, mostly {self.cause}{amount}{since}"


def check(
    timeline: Timeline,
    window: Duration | None = None,
    baseline: Baseline = None,
    end: object = None,
    min_rise: float = 0.10,
    alpha: float = USUAL_ALPHA,
    *,
    segments: Mapping[Any, Timeline] | None = None,
) -> Check:
    """Have the errors before `end` grown beyond chance, and MSE by more than `min_rise`?

    It needs no settings. A `window` replaces its own of 1, 6 and 24 hours. A `baseline` is the
    time just before the window, or `(start, end)` to pin a known good period. `segments` are the
    timelines of the whole's parts, by name.
    """
    parts = _checked_segments(timeline, {} if segments is None else segments)
    check_probability("alpha", alpha, 1e-12, 0.5)
    if not 0 <= min_rise < math.inf:
        raise ValueError(f"min_rise is {min_rise!r}; it must be 0 or more")
    last_bucket = Grid(timeline.bucket).stop(end)
    schedule = schedule_for(timeline, last_bucket, window)
    stop = schedule.step_of(last_bucket)
    if baseline is None:
        past = recent = History.of(timeline, schedule, range(stop - schedule.history, stop))
        (span,) = schedule.baselines(past.steps.rows, past.span.start, range(stop - 1, stop))
    else:
        span = schedule.given_baseline(baseline, stop, 1 if window is None else schedule.longest)
        span = _trimmed(span, timeline, schedule)
        past = History.of(timeline, schedule, span)
        recent = History.of(timeline, schedule, range(stop - schedule.onset_search, stop))
    sensitivity = Sensitivity(min_rise, alpha)
    result = _verdict(past, span, recent, stop, sensitivity, whole_window=window is not None)
    if result.status == "not enough data":
        return result._replace(note=_where_rows_end(timeline, last_bucket, result.window))
    return _with_blame(result, parts, schedule, span, stop, sensitivity)


def _where_rows_end(timeline: Timeline, stop: int, window: Accumulator) -> str:
    """Advice for a `window` that ends at the bucket `stop`. Empty if it holds the newest row."""
    buckets = buckets_in_use(timeline)
    counted = np.flatnonzero(states_at(timeline, buckets)["n"])  # some hold only skipped rows
    if not len(counted):
        skipped = f", apart from {timeline.n_skipped:,} skipped" if timeline.n_skipped else ""
        return f"the timeline has no rows{skipped}"
    rows_stop = buckets[counted[-1]] + 1
    if window.n and rows_stop <= stop:
        return ""
    grid = Grid(timeline.bucket)
    precision = "1s" if grid.width % 60 else "1m"
    rows_end, window_end = (label(grid.start(bucket), precision) for bucket in (rows_stop, stop))
    return (
        f"the timeline's rows end at {rows_end} UTC, but the window ends at {window_end} UTC; "
        "to judge the newest rows, pass the time at which they end as `end`"
    )


def _verdict(
    past: History,
    baseline: range,
    recent: History,
    stop: int,
    sensitivity: Sensitivity,
    whole_window: bool = False,
) -> Check:
    """On the windows before the step `stop`. An alarm shows its own rows, or the whole window."""
    schedule, judge = recent.schedule, past.judge(baseline, sensitivity)
    length = max(judge.limits if judge else (), default=schedule.longest)
    window = range(stop - length, stop)
    now = snapshot(recent.states_in(window))
    if judge is None or not judge.can_judge(now.n):
        return Check("not enough data", None, math.nan, now, snapshot(past.states_in(baseline)))
    searched = range(stop - schedule.onset_search, stop)
    relative = judge.profile.relative(recent.steps_in(searched))
    scores, detectable = judge.scores(relative), judge.detectable_rise(now.n)
    if scores.value[-1] <= 1:
        return ok_check(past, baseline, now, window, detectable)
    run = bad_run(judge.evidence(relative, scores, -1), scores.length[-1])
    bad = searched[run.start : run.stop]
    return degraded_check(
        past, baseline, recent, bad, window if whole_window else bad[-length:], detectable
    )


def ok_check(
    past: History, baseline: range, now: Accumulator, window: range, detectable: float
) -> Check:
    usual = past.usual_states(baseline, window)
    return Check("ok", None, detectable, now, snapshot(usual), _vary_less(now, usual, len(window)))


def degraded_check(
    past: History, baseline: range, recent: History, bad: range, shown: range, detectable: float
) -> Check:
    now, usual = snapshot(recent.states_in(shown)), snapshot(past.usual_states(baseline, shown))
    since = recent.first_row_from(bad.start)
    return Check("degraded", cause_of(now, usual), detectable, now, usual, since=since)


def _with_blame(
    result: Check,
    segments: dict[Any, Timeline],
    schedule: Schedule,
    baseline: range,
    stop: int,
    sensitivity: Sensitivity,
) -> Check:
    if not segments:
        return result
    names, timelines = list(segments), list(segments.values())
    searched = range(stop - schedule.onset_search, stop)
    before, now = (schedule.steps_of_each(timelines, span) for span in (baseline, searched))
    blamed = blame(before, now, schedule, sensitivity)
    if not blamed:
        return result
    # The worst segment shows the start and the cause more sharply than the whole does.
    worst, run = timelines[blamed[0].segment], blamed[0].run
    window, recent = searched[run.start : run.stop], History.of(worst, schedule, searched)
    usual = History.of(worst, schedule, baseline).usual_states(baseline, window)
    return result._replace(
        status="degraded",
        cause=cause_of(snapshot(recent.states_in(window)), snapshot(usual)),
        targets_vary_less=False,
        since=recent.first_row_from(window.start),
        segments=tuple(names[one.segment] for one in blamed),
    )


def cause_of(now: Accumulator, usual: Accumulator) -> Cause:
    """The part of MSE that grew most."""
    return CAUSES[int(np.subtract(mse_parts(now), mse_parts(usual)).argmax())]


def _checked_segments(timeline: Timeline, segments: Mapping[Any, Timeline]) -> dict[Any, Timeline]:
    if not isinstance(timeline, Timeline):
        raise TypeError(f"check takes a Timeline, not a {type(timeline).__name__}")
    if not isinstance(segments, Mapping):
        raise TypeError(f"segments must map names to Timelines; it is a {type(segments).__name__}")
    for name, part in segments.items():
        if not isinstance(part, Timeline):
            raise TypeError(f"segment {name!r} is a {type(part).__name__}, not a Timeline")
        if part.bucket != timeline.bucket:
            raise ValueError(
                f"segment {name!r} has buckets of {part.bucket}, not {timeline.bucket}"
            )
    return dict(segments)


def _trimmed(span: range, timeline: Timeline, schedule: Schedule) -> range:
    """Less the steps before the first row and after the last, however far back a caller pins it."""
    used = bucket_span(timeline)
    first = max(span.start, schedule.step_of(used.start))
    return range(first, max(first, min(span.stop, schedule.step_of(used.stop - 1) + 1)))


def _vary_less(now: Accumulator, usual: StateArray, length: int) -> bool:
    """Against the baseline's windows one by one, since between them the target varies more."""
    count = len(usual) // length
    windows = usual.regrouped(np.arange(len(usual)) // length, count)
    windows = windows[windows["n"] > 0]
    if not len(windows):
        return False
    variance, mse = float(np.median(windows["m2_true"] / windows["weight"])), snapshot(usual).mse
    if not (variance and mse):
        return False
    narrower, larger = now.m2_true / now.weight / variance, now.mse / mse
    return narrower < 1 / NARROWER and NARROWER * narrower < larger < STEADY_MSE
