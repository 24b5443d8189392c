"""One state per bucket of event time."""

import math
import time as clock
from datetime import UTC, timedelta, tzinfo
from functools import cache
from typing import Any, Self, final

import numpy as np

from streamr2.accumulators import times
from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.batch import Batch
from streamr2.accumulators.columns import aligned, as_floats
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.key_columns import (
    FEW_ROWS,
    Codes,
    Integers,
    number_integers,
    number_keys,
    number_rows,
)
from streamr2.accumulators.keyed import Partition
from streamr2.accumulators.keys import Key, as_key
from streamr2.accumulators.rows import own_update
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.scalars import NanPolicy, omits
from streamr2.accumulators.states import STATE
from streamr2.accumulators.table import TimeTable
from streamr2.accumulators.times import EARLIEST, LATEST, Duration

NO_TIME = LATEST  # stands for a missing time among a batch's bucket numbers


@final
@own_update
class Timeline(TimeTable, Partition, saved_as="Timeline"):
    """Rows by event time, in any order, read by window or by period.

    >>> timeline = Timeline(bucket="1m")
    >>> timeline.update_many([130, 10, 170], [2, 40, 5], [3, 0, 4])
    >>> timeline.window("2m", end=180).mse
    1.0
    """

    __slots__ = ("__weakref__",)

    def __init__(self, bucket: Duration = "5m", *, nan_policy: NanPolicy = "raise") -> None:
        self._width, self._omit = times.duration_seconds(bucket, "bucket"), omits(nan_policy)

    @property
    def bucket(self) -> timedelta:
        """The width of a bucket."""
        return timedelta(seconds=self._width)

    def update_many(
        self, times: object, y_true: object, y_pred: object, weight: object = None
    ) -> None:
        """Add a batch of rows, each to its time's bucket. If any row is refused, none is added."""
        batch = Batch(y_true, y_pred, weight, self._omit)
        column = aligned(times, "times", batch.length)

        def number_span(first: int, codes: Codes) -> Any:
            def buckets(start: int, stop: int) -> Integers:
                return self._buckets(column, batch, first + start, first + stop)

            return number_integers(buckets, codes).tolist()

        if 0 < batch.length <= FEW_ROWS:
            buckets, codes = number_keys(self._buckets(column, batch, 0, batch.length))
        else:
            buckets, codes = number_rows(number_span, batch.length)
        packed = batch.summarise_groups(codes, len(buckets))
        if NO_TIME in buckets:
            code = buckets.index(NO_TIME)
            _skip_all(packed, code)
            buckets[code] = None
        self._absorb(buckets, packed)

    def _buckets(self, column: Any, batch: Batch, start: int, stop: int) -> Integers:
        seconds = times.column_seconds(column[start:stop], start)
        if seconds.min() >= EARLIEST and seconds.max() < LATEST:
            whole = np.floor(seconds) if seconds.dtype.kind == "f" else seconds
            return whole.astype(np.int64, copy=False) // self._width
        timed = (seconds >= EARLIEST) & (seconds < LATEST)
        excused = timed | (np.isnan(seconds) & self._omit)
        for weight in batch.columns[2:]:
            excused |= as_floats(weight[start:stop], "weight", start) == 0
        if not excused.all():
            row = int(excused.argmin())
            times.checked_seconds(seconds[row], f"times[{start + row}]", self._omit)
        return np.where(timed, np.where(timed, seconds, 0) // self._width, NO_TIME).astype(np.int64)

    def window(self, duration: Duration, end: object = None) -> Accumulator:
        """The rows in the `duration` before `end`, read-only.

        `end` is exclusive and is rounded up to a bucket. It defaults to now.
        """
        stop = self._bucket_after(end)
        span = range(stop - self._count(duration, "window"), stop)
        return snapshot(self._within(span)[1], self._omit)

    def _within(self, span: range) -> tuple[list[int], bytes]:
        """Buckets in order and their states, at a cost of the span or the timeline, if shorter."""
        sparse = len(span) > len(self._slots)
        buckets = [b for b in self._in_use() if b in span] if sparse else list(span)
        return buckets, self._gather(buckets)

    def series(self, period: Duration, tz: str | tzinfo = "UTC") -> Grouped:
        """The periods that have rows, in order, keyed by their start on the clock of `tz`."""
        seconds, zone = self._count(period, "period") * self._width, _zone(tz)
        buckets = self._in_use()
        # Periods begin on this grid, so buckets within one step of it share their period.
        grid = seconds if zone is UTC else math.lcm(self._width, math.gcd(seconds, 900))

        @cache
        def start(step: int) -> Key:
            return as_key(times.period_start(step * grid, seconds, self._width, zone), "start")

        series = Grouped()
        series._omit = self._omit
        series._absorb([start(b * self._width // grid) for b in buckets], self._gather(buckets))
        return series

    def drop_before(self, time: object) -> None:
        """Forget the buckets that end at or before `time`."""
        self._drop_before(math.floor(times.checked_seconds(time, "the cut-off")) // self._width)

    def _in_use(self) -> list[int]:
        return sorted(bucket for bucket in list(self._slots) if bucket is not None)

    def _bucket_after(self, end: object) -> int:
        seconds = clock.time() if end is None else times.checked_seconds(end, "end")
        return -(-math.ceil(seconds) // self._width)

    def _count(self, duration: Duration, name: str) -> int:
        seconds = times.duration_seconds(duration, name)
        if seconds % self._width:
            raise ValueError(
                f"a {name} of {times.duration_text(seconds)} is not a whole number of "
                f"{times.duration_text(self._width)} buckets"
            )
        return seconds // self._width

    def _settings(self) -> Fields:
        return {"bucket": times.duration_text(self._width)}

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(fields["bucket"], nan_policy=fields["nan_policy"])._refill(fields)
        possible = range(EARLIEST // restored._width, (LATEST - 1) // restored._width + 1)
        if not all(b is None or (type(b) is int and b in possible) for b in restored._slots):
            raise ValueError("a key is not a bucket number")
        if snapshot(restored._gather([None]), False).n:
            raise ValueError("it counts rows that have no time")
        return restored

    def __repr__(self) -> str:
        bucket, buckets = times.duration_text(self._width), len(self._in_use())
        return f"Timeline(bucket={bucket!r}, buckets={buckets}, {self.total()._shown()})"


def _skip_all(packed: bytearray, code: int) -> None:
    states = np.frombuffer(packed, STATE)
    skipped = states["n"][code] + states["n_skipped"][code]
    states[code] = 0
    states["n_skipped"][code] = skipped


def _zone(tz: str | tzinfo) -> tzinfo:
    # pytz's zones give wrong offsets when attached to a datetime, so they go by their name.
    name = getattr(tz, "zone", tz)
    if isinstance(name, tzinfo) or name == "UTC":
        return UTC if name == "UTC" else name  # type: ignore[return-value]
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise ValueError(f'unknown time zone {tz!r}; give a name such as "Europe/Paris"') from None
