"""Whether far fewer predictions or labels have come than usual."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamr2.inputs.columns import Floats, Integers
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.hours import Hours
from streamr2.statistics.detection.steps import earlier, quantiles

FAR_FEWER = 5  # times; holidays and quiet weeks stay above this
FEWEST = 20  # that must have come in the earlier weeks, so that none coming is no chance
SHORTEST = 2  # hours
WEEKS = 8
RARE = 4  # one week in so many may have had an outage or a holiday, which must not hide the next
YOUNG_WEEKS = RARE - 1  # fewer cannot tell an earlier outage from a habit
# A delivery may be a sixth of its interval late, up to this many hours; or that many early.
LATENESS, MOST_GRACE = 6, 6
# A thin stream is silent after twice its longest gap, once it has shown this many.
LONGER_GAP, FEWEST_GAPS = 2, 10
UNKNOWN_DAYS = 1.5  # until it has, a silence this long leaves nothing to judge by
# It is a stall once it outlasts a week; or a long weekend, after so many deliveries.
OVERDUE_DAYS, LONG_WEEKEND_DAYS, FEW_DELIVERIES = 8, 4, 3
STREAMING_HOURS = 3
STREAMING_SHARE = 0.2  # of all hours; office hours have a little more
NOISE = 4  # standard deviations of an hour's count
FRIDAY, SATURDAY = 4, 5


class Silence(NamedTuple):
    start: int  # a place among the hours
    missed: float  # the fewest that would have come by now
    in_doubt: bool = False  # the history is too short to say whether it is usual


def predictions_silence(hours: Hours, first: int) -> Silence | None:
    counts = _arrivals(hours["predictions_came"], hours["predicted"], first)
    silences = [*_stream_silences(counts, hours.day), *_silences(counts, hours.day)]
    overdue = _overdue(np.flatnonzero(counts), hours)
    return _verdict(silences, overdue, counts, hours)


def labels_silence(hours: Hours, deliveries: Deliveries, first: int) -> Silence | None:
    """Only while there are predictions for them: a segment that has closed gets none."""
    counts = _arrivals(hours["labels_came"], hours.labelled, first)
    delay = deliveries.usual_delay
    silences = []
    for rule in (_stream_silences, _delivery_silences, _silences):
        if silence := _surest(rule(counts, hours.day)):
            due = deliveries.shortfall[max(0, silence.start - delay - 1) : len(hours) - delay]
            if due.sum() >= silence.missed / 2:
                silences.append(silence)
    return _verdict(silences, _labels_overdue(counts, hours, deliveries, first), counts, hours)


def _labels_overdue(
    counts: Floats, hours: Hours, deliveries: Deliveries, first: int
) -> Silence | None:
    if deliveries.stop <= first or deliveries.shortfall[deliveries.stop :].sum() < FEWEST / 2:
        return None
    # The wait for the first delivery is a gap too. `counts` lacks the labels of loaded history.
    began = np.flatnonzero(hours["predictions_came"])[:1]
    return _overdue(np.unique([*began, *np.flatnonzero(counts), deliveries.last]), hours)


def is_unaccountably_quiet(counts: Floats, day: int) -> bool:
    """Nothing has come for long, and too little before to say whether that is usual."""
    used = np.flatnonzero(counts)
    quiet = len(counts) - 1 - used[-1] if len(used) else len(counts)
    longest = max(UNKNOWN_DAYS * day, np.diff(used).max(initial=0))
    return len(used) <= FEWEST_GAPS and quiet > longest


def _arrivals(came: Floats, by_own_time: Floats, first: int) -> Floats:
    """Loaded history has no arrivals. If they now stream in, it stands in by its own times."""
    counts = came.copy()
    used = np.flatnonzero(came)
    if len(used) >= STREAMING_HOURS and 2 * len(used) > np.ptp(used):
        counts[: used[0] + 1] = by_own_time[: used[0] + 1]
    counts[:first] = 0
    return counts


def _overdue(used: Integers, hours: Hours) -> Silence | None:
    """For what came only a few times, in the hours `used`, and so has shown no schedule."""
    if not 0 < len(used) <= FEWEST_GAPS + 2:
        return None
    days = LONG_WEEKEND_DAYS if len(used) >= FEW_DELIVERIES else OVERDUE_DAYS
    longest = max(days * hours.day, LONGER_GAP * np.diff(used).max(initial=0))
    return Silence(int(used[-1]) + 1, 1) if len(hours) - 2 - used[-1] >= longest else None


def _surest(silences: Iterable[Silence]) -> Silence | None:
    """The first that is beyond doubt, or else the first."""
    return min(silences, key=lambda silence: silence.in_doubt, default=None)


def _verdict(
    silences: list[Silence], overdue: Silence | None, counts: Floats, hours: Hours
) -> Silence | None:
    found = []
    for silence in silences:
        in_doubt = silence.in_doubt or _may_be_weekend(silence.start, counts, hours)
        found.append(silence._replace(in_doubt=in_doubt))
    if overdue:
        found.append(overdue)
    return _surest(found)


def _may_be_weekend(start: int, counts: Floats, hours: Hours) -> bool:
    """Until a week has been seen, what stops for the night on a Friday may be back on Monday."""
    day = hours.day
    stopped = hours.grid.start(hours.span.start + start) + timedelta(hours=MOST_GRACE)
    night_before = counts[max(0, start - day) :][1 : 1 + STREAMING_HOURS]
    return (
        start - int((counts > 0).argmax()) < 7 * day
        and stopped.weekday() in (FRIDAY, SATURDAY)
        and not night_before.any()
        and len(counts) - start <= 3 * day + MOST_GRACE
    )


def _streamed(counts: Floats) -> tuple[Floats, Floats]:
    """The running median, which no delivery moves; and the counts without their deliveries."""
    around = sliding_window_view(np.pad(counts, STREAMING_HOURS - 1), 2 * STREAMING_HOURS - 1)
    level = np.sort(around)[:, STREAMING_HOURS - 1]
    return level, np.minimum(counts, FAR_FEWER * level + 1)


def _delivery_silences(counts: Floats, day: int) -> Iterator[Silence]:
    """Deliveries that have stopped beside a stream that goes on."""
    born = int((counts > 0).argmax())
    counts, level, stream = (part[born:-STREAMING_HOURS] for part in (counts, *_streamed(counts)))
    delivered = counts - stream
    if (delivered >= FEWEST).sum() <= FEW_DELIVERIES or (level > 0).mean() <= STREAMING_SHARE:
        return
    # A small one, as after a holiday, counts too, if it is more than the stream's own noise.
    least = np.median(delivered[delivered >= FEWEST]) / FAR_FEWER
    start = int(np.flatnonzero(counts - level >= np.maximum(least, NOISE * level**0.5))[-1]) + 1
    yield from _missed(delivered, born, start, day, MOST_GRACE if day > 1 else 0)


def _stream_silences(counts: Floats, day: int) -> Iterator[Silence]:
    """A stream that has died beside deliveries that go on, each of which looks like its return."""
    born = int((counts > 0).argmax())
    level, stream = _streamed(counts)
    for alive in (level > 0, level * FAR_FEWER > np.quantile(level[born:], 0.9)):
        start = len(alive) - int(alive[::-1].argmax())
        delivered = min(part.sum() for part in np.split(counts - stream, [start]))
        if delivered < FEWEST or alive[born:start].mean() <= STREAMING_SHARE:
            continue
        # The level of the latest hours is not known yet.
        yield from _missed(stream[born:-STREAMING_HOURS], born, start - born, day, 0)


def _silences(counts: Floats, day: int) -> Iterator[Silence]:
    used = np.flatnonzero(counts)
    if not len(used):
        return
    if used[-1] >= len(counts) - SHORTEST and counts[-SHORTEST:].max() * FAR_FEWER >= counts.max():
        return  # the usual case, told quickly
    born, emptied = int(used[0]), int(used[-1]) + 1
    counts = counts[born:]
    period = 7 * day if len(counts) > 8 * day else day
    past = np.stack([earlier(counts + 1, k * period) for k in range(1, WEEKS + 1)]) - 1
    usual = np.nan_to_num(quantiles(np.where(past < 0, np.nan, past).T, [0.5])[0, :, 0])
    # A quiet hour at night is no sign of life, or a trickle would end every stall.
    average = np.median(np.add.reduceat(counts, np.arange(0, len(counts), day))) / day
    alive = np.flatnonzero((counts > 0) & (counts * FAR_FEWER >= np.maximum(usual, average)))
    for start in (emptied - born, int(alive[-1]) + 1 if len(alive) else 0):
        early = start > 0 and counts[start - 1] > FAR_FEWER * usual[start - 1]
        yield from _missed(counts, born, start, day, MOST_GRACE if early and day > 1 else 0)
    if len(used) > FEWEST_GAPS and len(counts) >= 2 * day:
        quiet = born + len(counts) - 1 - emptied
        gaps = np.sort(np.diff(used))[::-1]
        if quiet >= max(SHORTEST, LONGER_GAP * _longest_usual_gap(gaps, day)):
            yield Silence(emptied, 1)
        elif gaps.sum() < YOUNG_WEEKS * 7 * day and quiet >= max(SHORTEST, LONGER_GAP * gaps[1]):
            yield Silence(emptied, 1, in_doubt=True)


def _longest_usual_gap(gaps: Integers, day: int) -> int:
    """Of these, longest first. It passes over a rare few that were silences themselves."""
    for rare in range(WEEKS // RARE, 0, -1):
        is_rare = gaps.sum() >= max(RARE * gaps[:rare].sum(), (RARE * rare - 1) * 7 * day)
        if is_rare and gaps[rare - 1] > LONGER_GAP * gaps[rare]:
            return int(gaps[rare])
    return int(gaps[0])


def _missed(counts: Floats, born: int, start: int, day: int, skipped: int) -> Iterator[Silence]:
    """Whether far fewer have come from `start` on than before. `counts` begin at the place `born`.

    Any span from there will do, so a stall stays one when it has lasted long enough to look usual.
    """
    if not 2 * day <= start < len(counts) - SHORTEST:
        return
    week = 7 * day
    came, past = _spans(counts, start, week if start >= week else day, skipped)
    ordinary = past[(len(past) + 1) // RARE if start >= week else 0]
    fewest = np.where(past * FAR_FEWER < ordinary, np.inf, past).min(0)
    if missed := _first_far_fewer(came, fewest):
        yield Silence(born + start, missed)
    if start < YOUNG_WEEKS * week:
        # The fewest may have been an outage, so ask the busier weeks; or days, beside a lone week.
        came, past = _spans(counts, start, week if start >= 2 * week else day, skipped)
        if missed := _first_far_fewer(came, past[3 * len(past) // 4]):
            yield Silence(born + start, missed, in_doubt=True)


def _spans(counts: Floats, start: int, period: int, skipped: int) -> tuple[Floats, Floats]:
    """What came in ever longer spans from `start`, and in earlier periods' spans, fewest first."""
    starts = np.arange(start - period, -1, -period)[:WEEKS, None]
    lengths = np.arange(SHORTEST, min(len(counts) - start, period + MOST_GRACE + 1))
    sums = np.append(0, counts.cumsum())
    due = np.minimum(lengths - np.minimum(lengths // LATENESS, MOST_GRACE), period)
    past = sums[starts + np.maximum(due, skipped)] - sums[starts + skipped]
    came = sums[start + lengths + 1] - sums[start]  # with the hour that is running
    return came, np.sort(past, 0)


def _first_far_fewer(came: Floats, usual: Floats) -> float:
    """What is usual in the first span in which far fewer came, or 0."""
    short = usual[(usual >= FEWEST) & (came * FAR_FEWER < usual)]
    return float(short[0]) if len(short) else 0
