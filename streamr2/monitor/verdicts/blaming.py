"""Which segments of a dimension are degraded, and which of those are to blame."""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.columns import Floats
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.hours import Series, by_day
from streamr2.monitor.verdicts.mix import Dimension, Newcomer
from streamr2.monitor.verdicts.scanned import Degradation
from streamr2.monitor.verdicts.thresholds import (
    CHANCE,
    FEWEST_ROWS,
    HOLD_HOURS,
    NEW_DAYS,
    NEWCOMER_RECOVERY,
    SPAN_HOURS,
    WORSE,
)
from streamr2.statistics.checks import Cause, cause_of
from streamr2.statistics.detection.blame import LIMIT_PER_LOG_SEGMENT
from streamr2.statistics.detection.steps import mean_or_nan, median, ratio, sliding
from streamr2.statistics.episodes import Episode, Evidence, extend


def degraded_segments(
    series: Series, dimension: Dimension, standing_out: list[Degradation], model: list[Degradation]
) -> list[Degradation]:
    """Give those that stand out, those that are new and worse, and those that share a fault."""
    found = []
    for one in standing_out:
        named = {other.row for other in standing_out if other.overlaps(one)}
        rest = [row for row in dimension.rows if row not in named]
        shared = [fault.hours for fault in model if fault.overlaps(one)]
        found.append(one._replace(is_blamed=not shared or _spares(series, rest, one, shared)))
    for newcomer in dimension.newcomers:
        found += _worse_than_older(series, newcomer, model, len(dimension.newcomers))
    for fault in model:
        is_worse = _Sizes.of(series, dimension.rows, fault.hours).is_worse
        for row in compress(dimension.rows, is_worse):
            cause = _cause(series, row, fault.hours)
            found.append(Degradation(row, fault.hours, fault.is_over, cause, is_blamed=False))
    return found


def _spares(series: Series, rest: list[int], own: Degradation, model: list[slice]) -> bool:
    """Say whether a segment's fault has been seen to spare the rest, while its model is degraded.

    It may also have come on top of an earlier fault of the model, or have outlasted it.
    """
    before, after = slice(model[0].start, own.hours.start), slice(model[-1].stop, own.hours.stop)
    cases = [_Sizes.of(series, rest, own.hours)]
    if before.stop - before.start > series.clock.count(HOLD_HOURS):
        cases.append(_Sizes.of(series, rest, own.hours, before))
    if _Sizes.of(series, [own.row], after).is_worse:
        cases.append(_Sizes.of(series, rest, after))
    return any(sizes.are_usual() for sizes in cases)


class _Sizes(NamedTuple):
    """Some segments' rows in a span, the sum of their absolute errors, and its usual value."""

    rows: Floats
    total: Floats
    usual: Floats

    @classmethod
    def of(cls, series: Series, rows: list[int], span: slice, before: slice | None = None) -> Self:
        """The usual MAE is that of the median day before. Without one, a segment has no rows."""
        day, hours = series.clock.day, series.by_time
        before = before or slice(max(0, span.start - NEW_DAYS * day), max(1, span.start))
        counts, sizes = (
            np.stack([hours["n"][rows], hours["sum_abs_residual"][rows]])
            * series.since(Ruling.ERRORS_ACCEPTED)[rows]
        )
        daily = (by_day(part[:, before], day).sum(-1) for part in (sizes, counts))
        usual = np.nan_to_num(median(mean_or_nan(*daily))[:, 0])
        own_counts, own_sizes = (part[:, span].sum(1) * (usual > 0) for part in (counts, sizes))
        return cls(own_counts, own_sizes, usual * own_counts)

    @property
    def is_worse(self) -> Any:
        return self.total > self.usual * WORSE * np.exp(ratio(CHANCE, np.sqrt(self.rows)))

    def are_usual(self) -> bool:
        together = _Sizes._make(part.sum() for part in self)
        return bool(together.rows >= FEWEST_ROWS and not together.is_worse)


def _worse_than_older(
    series: Series, newcomer: Newcomer, model: list[Degradation], newcomers: int
) -> Iterator[Degradation]:
    """Find when a new segment's MAE is above its bar, by a margin and beyond chance."""
    clock, (row, bar, older_rows) = series.clock, newcomer
    rows, sizes, squares = (series.by_time[name][row] for name in ("n", "sum_abs_residual", "sse"))
    age, is_judged = np.arange(clock.length) - series.births[row], older_rows > 0
    # One that has replaced the others has nothing beside it. It is to blame if its model is
    # degraded from its first day.
    for fault in model:
        is_judged[fault.hours] |= age[fault.hours] < clock.day
    is_judged &= (age < NEW_DAYS * clock.day) & (bar > 0)
    # The variance is taken from the rows themselves, so one wild label cannot raise an alarm.
    variance = squares - 2 * bar * sizes + rows * bar**2 + ratio((rows * bar) ** 2, older_rows)
    terms = np.stack([sizes, rows * bar, variance.clip(0)]) * is_judged
    limit = CHANCE + LIMIT_PER_LOG_SEGMENT * np.log(newcomers)
    windows = np.zeros(clock.length, int)
    for length in sorted(map(clock.count, SPAN_HOURS), reverse=True):
        own, expected, variance = sliding(terms, length)
        windows[(own > WORSE * expected) & (own - expected > limit * np.sqrt(variance))] = length

    weight = rows * (bar > 0)
    excess = weight * np.minimum(ratio(sizes, rows * bar) - 1, CHANCE)
    evidence = Evidence(excess, weight, most=rows, recovery=NEWCOMER_RECOVERY)
    episodes: list[Episode] = []
    extend(episodes, windows, lambda _: evidence)
    return (Degradation(row, e.steps, e.is_over, _cause(series, row, e.steps)) for e in episodes)


def _cause(series: Series, row: int, span: slice) -> Cause:
    """Hold a segment's rows against its last week's, or a new one's against its model's."""
    hours, first = series.by_time, span.start - series.clock.week
    usual = snapshot(hours.states_at(row, first, span.start))
    if usual.n < FEWEST_ROWS:
        usual = snapshot(hours.states_at(0, first, span.start))
    return cause_of(snapshot(hours.states_at(row, span.start, span.stop)), usual)
