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
    FEWEST_WEEKS,
    LABEL_SHARE,
    LATE_HOURS,
    SPAN_HOURS,
    STALL_SHARE,
    YOUNG_DAYS,
)
from streamr2.statistics.detection.steps import earlier, median, quantiles, ratio, sliding
from streamr2.statistics.episodes import Episode, Evidence, extend

SATURDAY, MONDAY_NOON = 5, 0.5  # in days since Monday's midnight
SHORTEST_SPAN = 3  # in places, so that one is left when its ends are trimmed


class Span(NamedTuple):
    """A run of hours whose count must reach a `share` of its count in earlier weeks.

    In the earlier weeks, the first and last `trim` hours of the run are not counted.
    """

    length: int
    trim: int  # the hours left out at each end, in which a late or early delivery might fall
    share: float


class Shortfall(NamedTuple):
    row: int
    episode: Episode
    is_sure: bool  # if not, the history is too short to tell it from a habit


def usual_spans(clock: Clock) -> list[Span]:
    """Give the spans over which counts are compared, with the longest first."""
    lengths = sorted({max(SHORTEST_SPAN, clock.count(hours)) for hours in SPAN_HOURS}, reverse=True)
    return [Span(n, min(n // 3, clock.count(LATE_HOURS)), STALL_SHARE) for n in lengths]


def week_of_labels(clock: Clock) -> Span:
    return Span(max(SHORTEST_SPAN, clock.week), 0, LABEL_SHARE)


class Volume:
    """Hourly counts by arrival, with a row for each series.

    Labels are owed only for predictions. Their usual count is scaled by any fall in `owed_for`.
    """

    def __init__(
        self, counts: Floats, clock: Clock, spans: Sequence[Span], owed_for: Sequence[Floats] = ()
    ) -> None:
        self._counts, self._clock, self._spans, self._owed = counts, clock, spans, owed_for
        # The first hour may hold a backlog, so it is no part of what is usual.
        self._firsts = first_places(counts) + 1

    def shortfalls(self) -> Iterator[Shortfall]:
        unsure: dict[int, list[Episode]] = {}

        def sure_episodes(rows: Mask, flagged: Mask) -> list[list[Episode]]:
            found = []
            owed = [part[rows] for part in self._owed]
            totals = _Totals(
                self._counts[rows], owed, self._firsts[rows], flagged[rows], self._clock
            )
            alarms = totals.alarms(self._spans)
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

    def _evidence(self, row: int, flagged: Mask, windows: Integers, alarm: int) -> Evidence:
        """Hold each hour against what it brought in some ordinary weeks before an alarm."""
        clock, is_begun = self._clock, np.arange(self._clock.length) >= self._firsts[row]
        is_under_a_day = windows[alarm] < clock.day
        counts = _steady(self._counts[row]) if is_under_a_day else self._counts[row]
        stop = alarm + 1 - min(windows[alarm], (alarm - self._firsts[row]) // 2)
        periods = _ordinary_periods(counts, flagged, range(self._firsts[row], stop), clock)

        def usual(values: Floats) -> Floats:
            profile: Floats = values[periods].mean(0)
            return np.resize(np.roll(profile, periods[0, 0]), clock.length)

        owed = [(sliding(v[row], clock.day), sliding(usual(v[row]), clock.day)) for v in self._owed]
        expected = usual(counts) * _fall(owed) * is_begun
        expected[-1] *= clock.elapsed
        variance = _dispersion(self._counts[row], is_begun & ~flagged, clock)[stop - 1]
        return Evidence(
            excess=(expected - counts) / variance,
            weight=expected / variance,
            least=1 - self._spans[0].share,
            cycle=1 if is_under_a_day else clock.day,
        )


class _Totals:
    """Some rows' running totals, from which any span is held against earlier weeks."""

    def __init__(
        self, counts: Floats, owed: list[Floats], firsts: Integers, flagged: Mask, clock: Clock
    ) -> None:
        self._clock, self._ages = clock, np.arange(clock.length) - firsts[:, None]
        self._all, self._steady = counts.cumsum(1), _steady(counts).cumsum(1)
        self._owed, self._flagged = [part.cumsum(1) for part in owed], flagged.cumsum(1, float)
        self._dispersion = _dispersion(counts, (self._ages >= 0) & ~flagged, clock)
        is_pause = (_last(self._all, SHORTEST_SPAN) == 0) & (self._ages >= SHORTEST_SPAN)
        self._has_paused = np.logical_or.accumulate(is_pause, 1)

    def alarms(self, spans: Sequence[Span]) -> tuple[Integers, Mask]:
        """Give each hour's shortest span that is short, and say where that cannot be a habit."""
        windows, is_sure = np.zeros(self._all.shape, int), np.zeros(self._all.shape, bool)
        for span in spans:
            rows, hours, may_be_habit = self._short_hours(span)
            windows[rows, hours] = span.length
            is_sure[rows, hours] |= ~may_be_habit
        return windows, is_sure

    def _short_hours(self, span: Span) -> tuple[Integers, Integers, Mask]:
        """Give the rows and hours at which a span is short, and whether each may be a habit."""
        clock, (length, trim, share) = self._clock, span
        came = _last(self._all, length)
        if not trim:  # a delivery can then be late only if the span may end later
            came = sliding(came, 2 * clock.count(LATE_HOURS), np.maximum)
        source = self._all if length >= clock.day else self._steady
        trimmed = np.where(self._ages >= length - 1, _last(source, length, trim), np.nan)
        unflagged = np.where(_last(self._flagged, length, trim) > 0, np.nan, trimmed)
        shares = np.append(np.full(clock.length - 1, share), share * clock.elapsed)
        dispersion = earlier(self._dispersion, length)

        # Only the few hours that are short of their busiest earlier day need a closer look.
        busiest = np.fmax.accumulate(by_day(unflagged, clock.day, empty=np.nan), 1)
        busiest = busiest.reshape(len(busiest), -1)[:, : clock.length]
        rows, hours = at = np.nonzero(_is_short(came, shares * busiest, dispersion))
        owed = [_last(part, length) for part in self._owed] if len(rows) else []

        def is_short_of(usual: Floats) -> Mask:
            return _is_short(came[at], shares[hours] * usual, dispersion[at])

        weeks, days = (_earlier_periods(unflagged, owed, at, n) for n in (clock.week, clock.day))
        is_young = np.count_nonzero(~np.isnan(weeks), 1) < FEWEST_WEEKS
        usual = np.where(is_young, median(days)[:, 0], quantiles(weeks, [0.25])[0, :, 0])
        usual[is_young & (np.count_nonzero(~np.isnan(days), 1) < YOUNG_DAYS)] = np.nan

        # Earlier days know nothing of the week's rhythm. So a young stream may be keeping a habit
        # if last week was the same, or if this is its first weekend.
        last_week, weekday = (
            _earlier_periods(trimmed, owed, at, clock.week)[:, 0],
            clock.weekdays(hours),
        )
        is_weekend = (weekday >= SATURDAY) | (weekday < MONDAY_NOON)
        may_rest = (came[at] > 0) | self._has_paused[rows, np.maximum(hours - clock.day, 0)]
        is_like_before = np.where(
            np.isnan(last_week), is_weekend & may_rest, ~is_short_of(last_week)
        )
        is_short = is_short_of(usual)
        return rows[is_short], hours[is_short], (is_young & is_like_before)[is_short]


def _ordinary_periods(counts: Floats, flagged: Mask, hours: range, clock: Clock) -> Integers:
    """Give the places of some of the last weeks among these hours, or of days if there are few.

    They are the quieter ones among those least in alarm, so neither a rush nor an outage counts.
    """
    period = clock.week if len(hours) >= FEWEST_WEEKS * clock.week else clock.day
    starts = np.arange(hours.stop - period, hours.start - 1, -period)[:BASELINE_WEEKS]
    places: Integers = (starts if len(starts) else np.array([hours.start]))[:, None] + np.arange(
        period
    )
    places = places.clip(max=clock.length - 1)
    for values in (flagged, counts):
        totals = values[places].sum(1)
        places = places[totals <= np.median(totals)]
    return places


def _fall(pairs: Sequence[tuple[Floats, Floats]]) -> Floats | float:
    """Give the least share that some counts have kept of their earlier ones, and at most 1."""
    least: Floats | float = 1.0
    for now, before in pairs:
        least = np.minimum(least, np.where(before > 0, ratio(now, before), 1))
    return least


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
    return found * _fall([(part[row, hour], part[row, before.clip(0)]) for part in owed])


def _dispersion(counts: Floats, is_known: Mask, clock: Clock) -> Floats:
    """Give the variance of daily counts over their mean, as far as it is known at each hour.

    It is 1 for arrivals at random, and near 0 for regular ones, such as a daily forecast.
    """
    daily = sliding(counts, clock.day)
    is_whole = 1.0 * (sliding(is_known.astype(float), clock.day) == clock.day)
    dispersion = np.ones_like(daily)
    for lag in (clock.day, clock.week):
        both = is_whole * earlier(is_whole, lag)
        squares = (both * (daily - earlier(daily, lag)) ** 2 / 2).cumsum(-1)
        # One day of random arrivals is assumed, so that a few equal days prove nothing.
        dispersion = np.minimum(
            dispersion, (squares + clock.day) / ((both * daily).cumsum(-1) + clock.day)
        )
    return dispersion
