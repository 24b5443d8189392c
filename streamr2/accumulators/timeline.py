"""One state per bucket of event time."""

from datetime import timedelta, tzinfo
from functools import cache, partial
from typing import Any, Self, final

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.container import Partition
from streamr2.accumulators.grouped import Grouped, grouped_of
from streamr2.accumulators.mergeable import check_settings
from streamr2.accumulators.scores import (
    scores_shown,
)
from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.routing import RowsByTime
from streamr2.accumulators.summing import (
    summarise_groups,
)
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Integers
from streamr2.inputs.durations import Duration
from streamr2.inputs.grid import Grid
from streamr2.inputs.key_columns import FEW_ROWS, number_integers, number_keys
from streamr2.inputs.keys import as_key
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import (
    EARLIEST,
    LATEST,
    NO_TIME,
    are_in_range,
    checked_column,
    checked_seconds,
    column_seconds,
)
from streamr2.inputs.zones import CALENDAR, Periods, as_zone, period_text
from streamr2.kernel.state_array import StateArray
from streamr2.saving.layouts import Fields


@final
@direct_update
class Timeline(RowsByTime, Partition, saved_as="Timeline"):
    """Rows by event time, in any order, read by window or by period.

    >>> timeline = Timeline(bucket="1m")
    >>> timeline.update_many([130, 10, 170], [2, 40, 5], [3, 0, 4])
    >>> timeline.window("2m", end=180).mse
    1.0
    """

    __slots__ = ("__weakref__",)

    def __init__(self, bucket: Duration = "5m", *, nan_policy: NanPolicy = "raise") -> None:
        self._grid, self._omit = Grid(bucket), omits(nan_policy)

    @property
    def bucket(self) -> timedelta:
        """The width of a bucket."""
        return timedelta(seconds=self._grid.width)

    def update_many(
        self, times: object, y_true: object, y_pred: object, weight: object = None
    ) -> None:
        """Add a batch of rows, each to its time's bucket. If any row is refused, none is added."""
        batch = Batch(y_true, y_pred, weight, self._omit, times=times)
        buckets_of = partial(self._buckets, batch.beside["times"], batch)
        if batch.length <= FEW_ROWS:
            buckets, codes = number_keys(buckets_of(0, batch.length).tolist())
        else:
            distinct, codes = number_integers(buckets_of, batch.length)
            buckets = distinct.tolist()
        states = summarise_groups(batch, codes, len(buckets))
        if NO_TIME in buckets:
            code = buckets.index(NO_TIME)
            _skip_all(states, code)
            buckets[code] = None
        self._absorb(buckets, states, spare=True)

    def _buckets(self, column: Any, batch: Batch, start: int, stop: int) -> Integers:
        seconds = column_seconds(column[start:stop], start)
        if are_in_range(seconds):
            return self._grid.buckets(seconds)
        weight = batch.floats(start, stop)[2]
        seconds = checked_column(seconds, "times", self._omit, weight, start)
        return np.where(np.isnan(seconds), NO_TIME, self._grid.buckets(np.nan_to_num(seconds)))

    def window(self, duration: Duration, end: object = None) -> Accumulator:
        """The rows in the `duration` before `end`, read-only.

        `end` is exclusive and is rounded up to a bucket. It defaults to now.
        """
        stop, count = self._grid.stop(end), self._grid.count(duration, "window")
        return snapshot(self._merged_runs(stop - count, count, 1), self._omit)

    def series(self, period: Duration, tz: str | tzinfo = "UTC") -> Grouped:
        """The periods that have rows, in order, keyed by their start on the clock of `tz`."""
        every, width = period_text(period, "period"), self._grid.width
        if every not in CALENDAR:
            self._grid.count(period, "period")  # names the bucket, if it does not divide the period
        periods, buckets = Periods(every, as_zone(tz), width), buckets_in_use(self)
        start = cache(lambda steps: as_key(periods.start(steps), "start"))
        starts = [start(bucket * width // periods.step) for bucket in buckets]
        return grouped_of(starts, self._gather(buckets), self.nan_policy)

    def drop_before(self, time: object) -> None:
        """Forget the buckets that end at or before `time`."""
        self._drop_before(self._grid.bucket(checked_seconds(time, "the cut-off")))

    def __check_merge__(self, other: Self) -> None:
        check_settings(self._settings(), other._settings())

    def _settings(self) -> Fields:
        return {"bucket": str(self._grid)}

    def __getstate__(self) -> Fields:
        return self._settings() | Partition.__getstate__(self)

    def __setstate__(self, fields: Fields) -> None:
        self._grid = Grid(fields["bucket"])
        Partition.__setstate__(self, fields)
        possible = range(self._grid.bucket(EARLIEST), self._grid.bucket(LATEST - 1) + 1)
        if not all(b is None or (type(b) is int and b in possible) for b in self._slots):
            raise ValueError("a key is not a bucket number")
        if self._gather([None])["n"].any():
            raise ValueError("it counts rows that have no time")

    def __repr__(self) -> str:
        bucket, buckets = str(self._grid), len(buckets_in_use(self))
        return f"Timeline(bucket={bucket!r}, buckets={buckets}, {scores_shown(self.total())})"


def _skip_all(states: StateArray, code: int) -> None:
    skipped = states["n"][code] + states["n_skipped"][code]
    states.records[code] = 0
    states["n_skipped"][code] = skipped


def timeline_of(grid: Grid, buckets: list[int], states: StateArray) -> Timeline:
    timeline = Timeline(str(grid))
    timeline._absorb(buckets, states)
    return timeline


def buckets_in_use(timeline: Timeline) -> list[int]:
    return sorted(bucket for bucket in list(timeline._slots) if bucket is not None)


def bucket_span(timeline: Timeline) -> range:
    """From the first bucket in use to the last."""
    buckets = timeline._slots.keys() - {None}
    return range(min(buckets, default=0), max(buckets, default=-1) + 1)


def merged_runs(timeline: Timeline, first: int, run: int, count: int) -> StateArray:
    """`count` states, each of `run` consecutive buckets, from the bucket `first` on."""
    return timeline._merged_runs(first, run, count)
