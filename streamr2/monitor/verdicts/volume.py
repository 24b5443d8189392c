"""The first comparison: have far fewer predictions or labels come than usual?"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from operator import not_
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.monitor.verdicts.findings import settled
from streamr2.monitor.verdicts.hours import Clock, by_day, first_places
from streamr2.monitor.verdicts.thresholds import (
    BASELINE_WEEKS,
    CHANCE,
    LABEL_SHARE,
    LATE_HOURS,
    SPAN_HOURS,
    STALL_SHARE,
    YOUNG_DAYS,
)
from streamr2.statistics.detection.steps import earlier, median, quantiles, ratio, sliding
from streamr2.statistics.episodes import Episode, Evidence, extend

SATURDAY, MONDAY_NOON = 5, 0.5  # in days since Monday's midnight


class Span(NamedTuple):
    """So many hours must bring a `share` of what they did in earlier weeks, less their ends."""

    length: int
    trim: int  # the hours left out at each end, in which a late or early delivery might fall
    share: float


class Shortfall(NamedTuple):
    row: int
    episode: Episode
    is_sure: bool  # if not, the history is too short to tell it from a habit


def usual_spans(clock: Clock) -> list[Span]:
    """Give them with the longest first."""
    lengths = sorted({max(3, clock.count(hours)) for hours in SPAN_HOURS}, reverse=True)
    return [Span(n, min(n // 3, clock.count(LATE_HOURS)), STALL_SHARE) for n in lengths]


def week_of_labels(clock: Clock) -> Span:
    return Span(max(3, clock.week), 0, LABEL_SHARE)


class Volume:
    """Hourly counts by arrival, with a row for each series.

    Labels are owed only for predictions. Their usual count is scaled by any fall in `owed_for`.
    """

    def __init__(
        self, counts: Floats, clock: Clock, spans: Sequence[Span], owed_for: Sequence[Floats] = ()
    ) -> None:
        self._counts, self._clock, self._spans, self._owed_for = counts, clock, spans, owed_for
        # The first hour may hold a backlog, so it is no part of what is usual.
        self._firsts = first_places(counts) + 1

    def shortfalls(self) -> Iterator[Shortfall]:
        unsure: dict[int, list[Episode]] = {}

        def sure_episodes(rows: Mask, flagged: Mask) -> list[list[Episode]]:
            found = []
            alarms = self._alarms(rows, flagged[rows])
            for row, windows, is_sure in zip(np.flatnonzero(rows).tolist(), *alarms, strict=True):
                episodes: list[Episode] = []
                extend(episodes, windows, partial(self._evidence, row, flagged[row], windows))
                are_sure = [self._is_sure(one, is_sure) for one in episodes]
                found.append(list(compress(episodes, are_sure)))
                unsure[row] = list(compress(episodes, map(not_, are_sure)))
            return found

        for row, own in enumerate(settled(sure_episodes, self._counts.shape)):
            yield from (Shortfall(row, episode, True) for episode in own)
            yield from (Shortfall(row, episode, False) for episode in unsure[row])

    def _is_sure(self, episode: Episode, sure_alarms: Mask) -> bool:
        """A long span rings on when traffic is back, so an alarm counts only while it is not."""
        (excess, weight), least = episode.evidence[:2], episode.evidence.least
        lately = sliding(excess - least * weight, self._clock.count(LATE_HOURS) + 1)
        counts = sure_alarms & (lately > 0)
        return bool(sure_alarms[episode.alarm] or counts[episode.steps].any())

    def _alarms(self, rows: Mask, flagged: Mask) -> tuple[Integers, Mask]:
        """Give each hour's shortest span that is short, and say where that cannot be a habit."""
        clock, counts = self._clock, self._counts[rows]
        ages = np.arange(clock.length) - self._firsts[rows, None]
        dispersion = _dispersion(counts, (ages >= 0) & ~flagged, clock)
        totals, steady_totals = counts.cumsum(1), _steady(counts).cumsum(1)
        owed_totals = [basis[rows].cumsum(1) for basis in self._owed_for]
        flagged_totals = flagged.cumsum(1, float)
        has_paused = np.logical_or.accumulate((_last(totals, 3) == 0) & (ages >= 3), 1)
        windows, is_sure = np.zeros(counts.shape, int), np.zeros(counts.shape, bool)
        for span in self._spans:
            came = _last(totals, span.length)
            if not span.trim:  # a delivery can then be late only if the span may end later
                came = sliding(came, 2 * clock.count(LATE_HOURS), np.maximum)
            source = totals if span.length >= clock.day else steady_totals
            seen = np.where(ages >= span.length - 1, _last(source, *span[:2]), np.nan)
            usable = np.where(_last(flagged_totals, *span[:2]) > 0, np.nan, seen)
            shares = np.full(clock.length, span.share)
            shares[-1] *= clock.elapsed
            variance = earlier(dispersion, span.length)

            # Only the few hours that are short of every earlier day need a closer look.
            days = by_day(usable, clock.day, empty=np.nan)
            most = np.fmax.accumulate(days, 1).reshape(len(days), -1)[:, : clock.length]
            row, hour = at = np.nonzero(_is_short(came, shares * most, variance))
            if not len(row):
                continue
            owed = [_last(total, span.length) for total in owed_totals]
            weeks = _earlier_periods(usable, owed, at, clock.week)
            days = _earlier_periods(usable, owed, at, clock.day)
            last_week = _earlier_periods(seen, owed, at, clock.week)[:, 0]
            is_young = np.count_nonzero(~np.isnan(weeks), 1) < 2
            usual = np.where(is_young, median(days)[:, 0], quantiles(weeks, [0.25])[0, :, 0])
            usual[is_young & (np.count_nonzero(~np.isnan(days), 1) < YOUNG_DAYS)] = np.nan
            is_short = _is_short(came[at], shares[hour] * usual, variance[at])

            # Earlier days know nothing of the week's rhythm. So a young stream may be keeping a
            # habit if last week was the same, or if this is its first weekend.
            weekday = clock.weekdays(hour)
            is_weekend = (weekday >= SATURDAY) | (weekday < MONDAY_NOON)
            ever_rests = (came[at] > 0) | has_paused[row, np.maximum(hour - clock.day, 0)]
            as_last_week = ~_is_short(came[at], shares[hour] * last_week, variance[at])
            may_be_habit = np.where(np.isnan(last_week), is_weekend & ever_rests, as_last_week)
            windows[row[is_short], hour[is_short]] = span.length
            is_sure[at] |= is_short & ~(is_young & may_be_habit)
        return windows, is_sure

    def _evidence(self, row: int, flagged: Mask, windows: Integers, alarm: int) -> Evidence:
        """Expect of each hour what it brought in the quieter half of the weeks before an alarm."""
        clock, first = self._clock, self._firsts[row]
        stop = alarm + 1 - min(windows[alarm], (alarm - first) // 2)
        period = clock.week if stop - first >= 2 * clock.week else clock.day
        starts = np.arange(stop - period, first - 1, -period)[:BASELINE_WEEKS]
        places = np.maximum(starts, first)[:, None] + np.arange(period)
        is_short = windows[alarm] < clock.day
        counts = _steady(self._counts[row]) if is_short else self._counts[row]
        if not len(places):
            places = np.minimum(first + np.arange(period), alarm)[None]
        places = places[flagged[places].sum(1) <= np.median(flagged[places].sum(1))]
        places = places[counts[places].sum(1) <= np.median(counts[places].sum(1))]

        def usual(values: Floats) -> Floats:
            profile: Floats = values[places].mean(0)
            return np.resize(np.roll(profile, places[0, 0]), clock.length)

        scale = np.ones(clock.length)
        for basis in self._owed_for:
            now, before = (sliding(part, clock.day) for part in (basis[row], usual(basis[row])))
            scale = np.minimum(scale, np.where(before > 0, ratio(now, before), 1))
        expected = usual(counts) * scale * (np.arange(clock.length) >= first)
        expected[-1] *= clock.elapsed
        is_known = (np.arange(clock.length) >= first) & ~flagged
        variance = _dispersion(self._counts[row][None], is_known[None], clock)[0, stop - 1]
        least, cycle = 1 - self._spans[0].share, 1 if is_short else clock.day
        return Evidence(
            (expected - counts) / variance, expected / variance, least=least, cycle=cycle
        )


def _steady(counts: Floats) -> Floats:
    """Give the running median, which leaves out deliveries. Spans of under a day go by it.

    A delivery may be later than such a span allows, and says nothing of the stream beside it.
    """
    padded = np.concatenate([counts[..., [0, 0]], counts, counts[..., [-1, -1]]], -1)
    around: Floats = np.sort(sliding_window_view(padded, 5, -1))
    return around[..., 2]


def _last(totals: Floats, length: int, trim: int = 0) -> Floats:
    """From running totals, sum the `length` hours up to each, less `trim` at each end."""
    return earlier(totals, trim) - earlier(totals, length - trim)


def _is_short(came: Floats, least: Floats, dispersion: Floats) -> Mask:
    # Counts are whole numbers, so the half keeps one lost row of a regular stream from counting.
    return least - came - 0.5 > CHANCE * np.sqrt(least * dispersion)


def _earlier_periods(
    sums: Floats, owed: list[Floats], at: tuple[Integers, ...], period: int
) -> Floats:
    """Give the sums of the same span in earlier periods, for some rows and hours."""
    row, hour = (part[:, None] for part in at)
    before = hour - period * np.arange(1, BASELINE_WEEKS + 1)
    found = np.where(before >= 0, sums[row, before.clip(0)], np.nan)
    scale = np.ones_like(found)
    for basis in owed:
        then = basis[row, before.clip(0)]
        scale = np.minimum(scale, np.where(then > 0, ratio(basis[row, hour], then), 1))
    return found * scale


def _dispersion(counts: Floats, is_known: Mask, clock: Clock) -> Floats:
    """Give the variance of daily counts over their mean, as far as it is known at each hour.

    It is 1 for arrivals at random, and near 0 for regular ones, such as a daily forecast.
    """
    daily = sliding(counts, clock.day)
    is_whole = 1.0 * (sliding(is_known.astype(float), clock.day) == clock.day)
    dispersion = np.ones_like(daily)
    for lag in (clock.day, clock.week):
        both = is_whole * earlier(is_whole, lag)
        squares = (both * (daily - earlier(daily, lag)) ** 2 / 2).cumsum(1)
        # One day of random arrivals is assumed, so that a few equal days prove nothing.
        dispersion = np.minimum(
            dispersion, (squares + clock.day) / ((both * daily).cumsum(1) + clock.day)
        )
    return dispersion
