"""The second comparison: is a spread, a size or a share far outside anything seen before?"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.monitor.verdicts.findings import Fault, Finding, settled
from streamr2.monitor.verdicts.hours import Clock, Series, by_day
from streamr2.monitor.verdicts.thresholds import (
    BASELINE_WEEKS,
    HOLD_HOURS,
    RANGE_DAYS,
    VALUE_SPAN_HOURS,
    YOUNG_DAYS,
)
from streamr2.statistics.detection.steps import earlier, ratio, sliding
from streamr2.statistics.episodes import RECOVERY, Episode, Evidence, extend

FALLS, RISES = -1, 1


class Sign(NamedTuple):
    """A sign of bad data: a value for the span of hours up to each, by series and hour."""

    fault: Fault
    direction: int  # in which a fault moves it
    value: Callable[[int], Floats]  # for a span's length; NaN where it has too few rows
    # For that length and the next shorter one: whether the span says enough to raise an alarm.
    can_ring: Callable[[int, int], Mask]
    worst: float = math.inf  # the range never reaches further, whatever has been seen


def ruling_of(fault: str) -> str:
    return f"{fault} accepted"


def outside_range(series: Series, sign: Sign, factor: float, first_row: int) -> Iterator[Finding]:
    """Find where a sign lies `factor` times beyond the range that shorter spans have had."""
    clock, counts = series.clock, series.since(ruling_of(sign.fault))
    counts[:first_row] = False
    lengths = sorted({1, *map(clock.count, VALUE_SPAN_HOURS)})
    shorter = {long: short for short, long in pairwise(lengths)} or {1: 1}

    @cache
    def value(length: int) -> Floats:
        """A fall is turned round, so that a fault always makes the value too large."""
        return np.where(counts, sign.direction * sign.value(length), np.nan)

    def episodes_of(rows: Mask, flagged: Mask) -> list[list[Episode]]:
        windows, largest = np.zeros((rows.sum(), clock.length), int), {}
        day_of = (clock.first % clock.day + np.arange(clock.length)) // clock.day
        for length, short in reversed(shorter.items()):
            usual = np.where(flagged[rows], np.nan, value(short)[rows])
            seen, days = _largest_before(usual, clock, gap=2 * length)
            largest[length] = np.fmin(seen, sign.worst)
            # A few days have shown little of the range, so the factor is larger at first.
            limit = (
                largest[length] * (factor * (1 + ratio(RANGE_DAYS, days) ** 2)) ** sign.direction
            )
            if (rings := value(length)[rows] > limit[:, day_of]).any():
                windows[rings & sign.can_ring(length, short)[rows]] = length

        def evidence(i: int, row: int, alarm: int) -> Evidence:
            """One short span that is back inside the range is enough to show a recovery."""
            length = windows[i, alarm]
            values, edge = value(shorter[length])[row], largest[length][i, day_of[alarm]]
            return Evidence(RECOVERY * (values > edge).astype(float), 1.0 * ~np.isnan(values))

        found: list[list[Episode]] = [[] for _ in windows]
        for i in np.flatnonzero(windows.any(1)).tolist():
            extend(found[i], windows[i], partial(evidence, i, int(np.flatnonzero(rows)[i])))
        return found

    accepted = series.decided(ruling_of(sign.fault), field="made")
    for row, episodes in enumerate(settled(episodes_of, counts.shape)):
        for one in episodes:
            start, end = clock.time(one.start), clock.time(one.stop) if one.is_over else None
            is_held = one.stop > max(accepted[row], clock.length - clock.count(HOLD_HOURS))
            yield Finding(series.names[row], "bad data", start, end, sign.fault, bool(is_held))


def _largest_before(values: Floats, clock: Clock, gap: int) -> tuple[Floats, Integers]:
    """For each day, give the largest value of the weeks that end `gap` hours before it.

    Also count the days that have one. Without enough of them, it is NaN.
    """
    shifted = np.full_like(values, np.nan)
    shifted[:, gap:] = values[:, : max(0, clock.length - gap)]
    daily = np.fmax.reduce(by_day(shifted, clock.day, clock.first, np.nan), -1)
    span = BASELINE_WEEKS * clock.week // clock.day
    days = earlier(sliding(1.0 * ~np.isnan(daily), span)).astype(int)
    return np.where(days >= YOUNG_DAYS, earlier(sliding(daily, span, np.fmax)), np.nan), days
