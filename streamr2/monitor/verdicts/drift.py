"""Whether the errors have crept far above those of the first weeks, too slowly to be degraded."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.monitor.store.history import FIRST_DAYS
from streamr2.monitor.store.schema import Ruling, start_of
from streamr2.monitor.verdicts.findings import Finding
from streamr2.monitor.verdicts.hours import Hours, Series, by_day
from streamr2.monitor.verdicts.thresholds import (
    CHANCE,
    DRIFT_RISES,
    SEGMENT_DRIFT_RISES,
    YOUNG_DAYS,
)
from streamr2.statistics.checks import cause_of
from streamr2.statistics.detection.steps import earlier, mean_or_nan, median, ratio, sliding
from streamr2.statistics.episodes import onset


class Days(NamedTuple):
    """Each series' rows on each day, and the logarithms of four levels of its errors.

    The first is the MAE. The next two are the MAE over the error of forecasting each hour by the
    mean label of the hour before, or of the day before. The last is the MAE over the labels' size.
    Those three do not rise when the labels grow wilder or larger.
    """

    rows: Floats
    levels: Floats

    @classmethod
    def of(cls, hours: Hours, day: int, first: int = 0, kept: Mask | bool = True) -> Self:
        rows, sums = hours["n"] * kept, hours.states.records.reshape(hours.shape)
        mean, variance = sums["mean_true"].copy(), ratio(sums["m2_true"], hours["n"])

        def daily(values: Floats) -> Floats:
            return by_day(values, day, first).sum(-1)

        mae = mean_or_nan(daily(hours["sum_abs_residual"] * kept), daily(rows))
        levels = [mae]
        for lag in (1, day):
            weights = rows * (earlier(rows, lag) > 0)
            naive = weights * np.sqrt(variance + (mean - earlier(mean, lag)) ** 2)
            levels.append(mean_or_nan(mae, ratio(daily(naive), daily(weights))))
        # A size counts only up to twice the spread, since a mere shift makes nothing harder.
        size, centre = (
            ratio(daily(rows * v), daily(rows)) for v in (np.sqrt(variance + mean**2), mean)
        )
        between = by_day(rows, day, first) * (by_day(mean, day, first) - centre[..., None]) ** 2
        spread = np.sqrt(ratio(between.sum(-1) + daily(rows * variance), daily(rows)))
        levels.append(mean_or_nan(mae, np.minimum(size, 2 * spread)))
        stacked = np.stack(levels)
        return cls(daily(rows), np.log(np.where(stacked > 0, stacked, np.nan)))


def drifts(series: Series, mix: Floats, mended: Mask, stop: int) -> Iterator[Finding]:
    """Judge the whole days before the place `stop`, without the hours of `mended` faults.

    `mix` is the factor by which the mix of segments has scaled the model's errors in each hour.
    """
    clock, counts = series.clock, series.by_time["n"]
    day, before = clock.day, clock.first % clock.day
    kept = series.since(Ruling.ERRORS_ACCEPTED) & ~mended
    rows, levels = Days.of(series.by_time, day, clock.first, kept)
    mixed, plain = (by_day(part, day, clock.first).sum(1) for part in (counts[0] * mix, counts[0]))
    levels[0, 0] -= np.log(mean_or_nan(mixed, plain))
    rows, levels = (part[..., : (before + stop) // day] for part in (rows, levels))
    if not rows.any():
        return
    first_days, reference = _reference(series)
    rises = _with_contrast(levels - reference.levels, rows, series)
    limits = np.concatenate(
        [
            _passed_limits(rises[:, part], rows[part], reference.rows[part], table)
            for part, table in ((slice(1), DRIFT_RISES), (slice(1, None), SEGMENT_DRIFT_RISES))
        ]
    )
    # A mended fault is over once the latest days are nearer to the reference than to the limit.
    daily = np.fmin.reduce(rises)
    latest = ratio(sliding(rows * np.nan_to_num(daily), YOUNG_DAYS), sliding(rows, YOUNG_DAYS))
    in_alarm = ~np.isnan(limits) & ((latest > limits / 2) | (sliding(rows, YOUNG_DAYS) == 0))
    edges = np.diff(in_alarm.astype(int), prepend=0, append=0)
    for row, alarm, end in zip(*np.nonzero(edges > 0), np.nonzero(edges < 0)[1], strict=True):
        start = onset(np.nan_to_num(daily[row, : alarm + 1] - limits[row, alarm] / 2))
        first, last = (max(0, int(days) * day - before) for days in (start, end))
        usual = snapshot(first_days.states_at(row, 0, first_days.shape[1]))
        cause = cause_of(snapshot(series.by_time.states_at(row, first, last)), usual)
        ended = clock.time(last) if end < rows.shape[1] else None
        yield Finding(series.names[row], "drifted", clock.time(first), ended, cause)


def _with_contrast(rises: Floats, rows: Floats, series: Series) -> Floats:
    """Add one more rise: that of a segment's MAE over the MAE of the other segments."""
    contrast = np.full(rows.shape, np.nan)
    for members in series.dimensions.values():
        own = rises[0, members]
        weights = rows[members] * ~np.isnan(own)
        sums = weights * np.nan_to_num(own)
        others = mean_or_nan(sums.sum(0) - sums, weights.sum(0) - weights)
        contrast[members] = own - np.where(np.isnan(others), own, others)
    return np.concatenate([rises, contrast[None]])


def _passed_limits(
    rises: Floats, rows: Floats, reference_rows: Floats, table: dict[int, float]
) -> Floats:
    """Give the limit that every rise has passed on the median day of a span, or NaN."""
    limits = np.full(rows.shape, np.nan)
    for days, rise in table.items():
        padded = np.pad(rises, [(0, 0), (0, 0), (days - 1, 0)], constant_values=np.nan)
        least = np.fmin.reduce(median(sliding_window_view(padded, days, -1))[..., 0])
        # The logarithm of a median MAE has a variance of up to 2 over its rows.
        counts = np.maximum(sliding(rows, days), 1)
        by_chance = CHANCE * np.sqrt(2 / counts + 2 / np.maximum(reference_rows, 1))
        is_covered = 2 * sliding(np.sign(rows), days) > days
        limits[is_covered & (least > np.maximum(np.log(rise), by_chance))] = np.log(rise)
    return limits


def _reference(series: Series) -> tuple[Hours, Days]:
    """Give each series' first days that have labels; and their rows and their median levels."""
    clock = series.clock
    tables = [track.earliest[track.earliest["n"] > 0] for track in series.tracks]
    places, ages = [], []
    for table in tables:
        hours = clock.grid.buckets(start_of(table["place"]))
        days = np.unique(hours // clock.day, return_inverse=True)[1]
        places.append(np.where(days < FIRST_DAYS, days * clock.day + hours % clock.day, -1))
        last = clock.first + clock.length
        ages.append((last - hours.min(initial=last)) / clock.day)
    in_order: Integers = np.concatenate(places)
    first_days = Hours(tables, lambda _: in_order, FIRST_DAYS * clock.day)
    rows, levels = Days.of(first_days, clock.day)
    # The later days of a young series are what is judged, so they are no part of the reference.
    is_kept = np.arange(FIRST_DAYS) < np.array(ages)[:, None] * 2 / 3
    usual = median(np.where(is_kept, levels, np.nan))
    if series.history.reference_mae > 0:
        usual[0, 0] = np.log(series.history.reference_mae)
    return first_days, Days((rows * is_kept).sum(1, keepdims=True), usual)
