"""Whether errors are larger than usual, since when, and in which segments."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.container import states_at
from streamr2.accumulators.timeline import Timeline, bucket_span, buckets_in_use, merged_runs
from streamr2.inputs.columns import Mask
from streamr2.inputs.durations import Duration
from streamr2.inputs.grid import Grid
from streamr2.inputs.text import label, listed
from streamr2.inputs.times import HOUR
from streamr2.kernel.metrics import mse_parts
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.detection.blame import Blame
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.judge import USUAL_ALPHA, Judge, Sensitivity
from streamr2.statistics.detection.profile import ordinary
from streamr2.statistics.detection.scan import Scan, scan
from streamr2.statistics.detection.schedule import Period, Schedule, schedule_for
from streamr2.statistics.detection.steps import ratio
from streamr2.statistics.episodes import Episode, onset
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
    baseline: Period = None,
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
    pinned = None
    if baseline is not None:
        pinned = schedule.given_baseline(baseline, stop, 1 if window is None else schedule.longest)
        pinned = _trimmed(pinned, timeline, schedule)
    sensitivity = Sensitivity(min_rise, alpha)
    history, found = _scan_of_the_end([timeline], Judge(schedule, sensitivity), stop, pinned)
    episode = found.episodes[0][-1] if found.scores.window[0, -1] else None
    result = described(history, found, 0, episode, whole_window=window is not None)
    if result.status == "not enough data":
        return result._replace(note=_where_rows_end(timeline, last_bucket, result.window))
    if episode:
        result = result._replace(since=_since(timeline, history, 0, episode))
    if not parts:
        return result

    names, timelines = list(parts), list(parts.values())
    history, found = _scan_of_the_end(timelines, Blame(schedule, sensitivity), stop, pinned)
    blamed = [int(i) for i in np.argsort(-found.scores.strength) if found.scores.window[i, -1]]
    if not blamed:
        return result
    # The worst segment shows the start and the cause more sharply than the whole does.
    worst, episode = blamed[0], found.episodes[blamed[0]][-1]
    return result._replace(
        status="degraded",
        cause=cause_of_episode(history, worst, episode),
        targets_vary_less=False,
        since=_since(timelines[worst], history, worst, episode),
        segments=tuple(names[i] for i in blamed),
    )


def _scan_of_the_end(
    timelines: list[Timeline], method: Judge | Blame, stop: int, pinned: range | None
) -> tuple[History, Scan]:
    """Judge the last window's steps, all against the baseline of the last one."""
    schedule = method.schedule
    if pinned is None:
        history = History.of_timelines(timelines, schedule, range(stop - schedule.history, stop))
        has_rows = history.steps.rows > 0
        usual = schedule.baseline_for(history.length - 1, has_rows, np.zeros_like(has_rows))
    else:
        recent = range(stop - schedule.onset_search, stop)
        history = History.of_timelines(timelines, schedule, pinned, recent)
        has_begun = np.logical_or.accumulate(history.steps.rows > 0, 1)
        usual = has_begun & (np.arange(history.length) < len(pinned))
    return history, scan(history, method, [history.length - schedule.longest], usual)


def described(
    history: History, found: Scan, series: int, episode: Episode | None, whole_window: bool = False
) -> Check:
    """Give the verdict on one series at the end of a scan, without `since` and `segments`.

    In an `episode` it shows that episode's latest rows, unless the `whole_window` is asked for.
    """
    length, detectable = found.scores.longest, float(found.scores.detectable_rise[series])
    shown = slice(max(0, history.length - length), history.length)
    if episode and not whole_window:
        shown = slice(max(episode.start, episode.stop - length), episode.stop)
    now, is_usual = snapshot(history.states_at(series, shown)), np.zeros(history.length, bool)
    is_usual[found.baseline.places] = found.baseline.steps.rows[series] > 0
    if not episode and (math.isnan(detectable) or not now.n):
        usual = snapshot(history.states_at(series, is_usual))
        return Check("not enough data", None, math.nan, now, usual)
    alike = history.states_at(series, _at_the_same_times(history, is_usual, shown))
    if episode:
        return Check("degraded", cause_of(now, snapshot(alike)), detectable, now, snapshot(alike))
    return Check("ok", None, detectable, now, snapshot(alike), _vary_less(now, alike, length))


def cause_of_episode(history: History, series: int, episode: Episode) -> Cause:
    """Give the part of MSE that grew most, against the weeks before the episode."""
    steps, is_usual = slice(episode.start, episode.stop), np.zeros(history.length, bool)
    before = slice(max(0, episode.start - history.schedule.baseline_steps), episode.start)
    is_usual[before] = ordinary(history.steps.at(before, series)) if episode.start else False
    usual = history.states_at(series, _at_the_same_times(history, is_usual, steps))
    return cause_of(snapshot(history.states_at(series, steps)), snapshot(usual))


def cause_of(now: Accumulator, usual: Accumulator) -> Cause:
    """Give the part of MSE that grew most."""
    return CAUSES[int(np.subtract(mse_parts(now), mse_parts(usual)).argmax())]


def _at_the_same_times(history: History, is_usual: Mask, window: slice) -> Mask:
    """Keep the usual steps at the window's times of day, or else all of them."""
    alike = is_usual & np.isin(history.steps.slot, history.steps.slot[window])
    return alike if alike.any() else is_usual


def _since(timeline: Timeline, history: History, series: int, episode: Episode) -> datetime:
    """Give the hour in which an episode began, though its first step may be longer."""
    grid, first = history.schedule.grid, history.first_bucket(series, episode.start)
    hour = max(1, HOUR // grid.width)
    hours = merged_runs(timeline, first, hour, math.ceil(history.schedule.run / hour))
    sizes, rows = hours["sum_abs_residual"], hours["weight"]
    return grid.start(first + hour * onset(sizes - rows * ratio(sizes.sum(), rows.sum()) / 2))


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
