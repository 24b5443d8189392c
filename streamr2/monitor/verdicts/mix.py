"""How hard each segment is. Traffic that moves to a harder one raises errors, and is no fault."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.monitor.store.history import FIRST_DAYS
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.hours import Hours, Series, by_day
from streamr2.monitor.verdicts.thresholds import ACCEPTED_DAYS, FEWEST_ROWS, YOUNG_DAYS
from streamr2.statistics.detection.profile import LEAST_MAE
from streamr2.statistics.detection.steps import mean_or_nan, median, ratio


class Mix(NamedTuple):
    """For each hour, how the mix of segments alone would scale MAE and shift the mean error."""

    size: Floats
    shift: Floats


class Newcomer(NamedTuple):
    """A segment that has appeared since its model's first week, such as a canary."""

    row: int
    bar: Floats  # for each hour, the MAE that the hardest older segment would have had
    older_rows: Floats  # the rows that show this; without any, the bar is that of earlier hours


class Dimension(NamedTuple):
    """The usual errors of each segment of one dimension, by hour, against those of them all."""

    rows: list[int]
    sizes: Floats  # the factor on MAE
    shifts: Floats  # of the mean error
    newcomers: list[Newcomer]

    @classmethod
    def of(cls, series: Series, rows: list[int]) -> Self:
        levels = _Levels(series, rows)
        newcomers = []
        for i in np.argsort(levels.births, kind="stable").tolist() if levels.unit > 0 else ():
            if levels.is_accepted[i]:
                levels.learn_accepted(i)
            elif not levels.is_original[i] and (newcomer := levels.learn_new(i)):
                newcomers.append(newcomer)
        return cls(rows, levels.sizes, levels.shifts, newcomers)

    def mix(self, hours: Hours, otherwise: Mix) -> Mix:
        """Rows in none of the segments are ordinary. Hours with only those take `otherwise`."""
        shares = ratio(hours["n"][self.rows], hours["n"][0])
        size = np.maximum(1 + (shares * (self.sizes - 1)).sum(0), LEAST_MAE)
        return Mix(*np.where(shares.any(0), [size, (shares * self.shifts).sum(0)], otherwise))


def explaining_mix(
    dimensions: list[Dimension], hours: Hours, is_latest: Mask, otherwise: Mix | None = None
) -> Mix:
    """Give the mix of the dimension that explains the most of the latest errors."""
    plain = otherwise or Mix(np.ones(hours.shape[1]), np.zeros(hours.shape[1]))
    mixes = [dimension.mix(hours, plain) for dimension in dimensions]
    return max(mixes, key=lambda mix: float(mix.size @ (hours["n"][0] * is_latest)), default=plain)


class _Levels:
    """Learns a dimension's usual errors.

    The original segments, which were there in the model's first week, have those of their median
    day. Any other is held against the older ones in the same hours, so that a hard day or a growing
    business changes nothing.
    """

    def __init__(self, series: Series, rows: list[int]) -> None:
        self._series, self._rows, clock = series, rows, series.clock
        accepted, places = series.decided(Ruling.ERRORS_ACCEPTED), np.arange(clock.length)
        begun = max(accepted[0], series.births[0])
        fields = [series.by_time[name][rows] for name in ("n", "sum_abs_residual", "sum_residual")]
        sums = np.stack(fields) * (places >= begun)
        self._counts, self._absolute, self._signed = sums
        self.births = np.where(series.is_older, 0, series.births)[rows]
        first_week = begun + min(clock.week, (clock.length - begun) // 2)
        self.is_original = (self.births < first_week) & self._counts.any(1)
        self._accepted, self.is_accepted = accepted[rows], accepted[rows] > accepted[0]

        is_later = self.is_accepted[:, None] & (places >= self._accepted[:, None])
        counts, absolute, signed = by_day(sums * ~is_later, clock.day).sum(-1)
        counts *= ((counts > 0).cumsum(1) <= FIRST_DAYS) & self.is_original[:, None]
        mae, mean_error = median(mean_or_nan(np.stack([absolute, signed]), counts))
        shares = ratio(counts.sum(1), counts.sum())
        self.unit, self._mean_error = (shares @ np.nan_to_num(v[:, 0]) for v in (mae, mean_error))
        self.sizes = np.nan_to_num(mean_or_nan(mae, self.unit), nan=1).repeat(clock.length, 1)
        self.shifts = np.nan_to_num(mean_error - self._mean_error).repeat(clock.length, 1)

    def learn_accepted(self, i: int) -> None:
        start = self._accepted[i]
        first = slice(start, start + ACCEPTED_DAYS * self._series.clock.day)
        rows, absolute = self._counts[:, first], self._absolute[:, first].sum(1)
        # Other segments may be faulty too, so the least risen one shows what is ordinary now.
        units = ratio(absolute, (self.sizes[:, first] * rows).sum(1))
        others = np.delete(np.where(rows.sum(1) >= FEWEST_ROWS, units, np.inf), i)
        unit = max(self.unit, others.min() if np.isfinite(others).any() else 0)
        self.sizes[i, start:] = ratio(absolute[i], rows[i].sum()) / unit or 1
        mean_error = ratio(self._signed[i, first].sum(), self._counts[i, first].sum())
        self.shifts[i, start:] = mean_error - self._mean_error

    def learn_new(self, i: int) -> Newcomer | None:
        """It may be as hard as the hardest older one, or harder in step with its larger values."""
        clock, start = self._series.clock, self.births[i]
        first = slice(start, start + clock.week)
        around = slice(max(0, start - clock.week), first.stop)
        older = self._older(i, start)
        in_use = older.members & self._counts[:, around].any(1)
        if not in_use.any():
            return None
        typical = ratio(older.expected[around].sum(), older.rows[around].sum())
        own_scale = ratio(self._scales[:, i, first].sum(1), self._counts[i, first].sum())
        older_scale = ratio(self._scales[..., around].sum(2) @ in_use, older.rows[around].sum())
        growth = ratio(own_scale, older_scale).min()
        allowed = max(self.sizes[in_use, start].max(), typical * growth)
        shown = self._counts[i, first] * (older.rows[first] > 0)
        size = ratio(self._absolute[i, first] @ (shown > 0), shown @ older.unit[first])
        self.sizes[i] = min(size, allowed) if shown.sum() >= FEWEST_ROWS else typical
        return Newcomer(self._rows[i], allowed * older.unit, older.rows)

    def _older(self, i: int, start: int) -> _Older:
        clock = self._series.clock
        members = self.is_original | (self.births <= start - YOUNG_DAYS * clock.day)
        members[i] = False
        counts = self._counts[members]
        absolute, expected = self._absolute[members].sum(0), (self.sizes[members] * counts).sum(0)
        before = slice(max(0, start - clock.week), start + 1)
        otherwise = ratio(absolute[before].sum(), expected[before].sum())
        unit = np.where(expected > 0, ratio(absolute, expected), otherwise)
        return _Older(members, counts.sum(0), expected, unit)

    @cached_property
    def _scales(self) -> Floats:
        """Each hour's rows times the root mean square of its labels, and of its predictions."""
        hours = self._series.by_time
        sums = hours.states.records.reshape(hours.shape)[self._rows]
        squares = [sums[f"m2_{s}"] + sums["n"] * sums[f"mean_{s}"] ** 2 for s in ("true", "pred")]
        scales: Floats = np.sqrt(self._counts * np.stack(squares))
        return scales


class _Older(NamedTuple):
    """The segments against which a new one is held, and their totals in each hour."""

    members: Mask
    rows: Floats
    expected: Floats  # the rows, each counted by how hard its segment is
    unit: Floats  # the MAE of an ordinary row; where they have no rows, that of the week before
