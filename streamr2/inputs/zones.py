"""Periods on the clock of a time zone."""

import math
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, Literal, NamedTuple

import numpy as np

from streamr2.inputs.durations import Duration, duration_seconds, duration_text
from streamr2.inputs.scalars import is_period
from streamr2.inputs.times import DAY, EARLIEST, EPOCH, LATEST, NAIVE_EPOCH

MONTHS = {"1mo": 1, "1q": 3, "1y": 12}
CALENDAR = ("1w", *MONTHS)
QUARTER_HOUR = 900  # every zone's offset is now a multiple of it
MODERN_YEAR = 2000
# The kinds of time: one with a zone or in epoch seconds, one without a zone, and a calendar's date.
INSTANT, NAIVE, DATE = range(3)
NaiveTimes = Literal["utc", "local"]


def as_zone(tz: str | tzinfo) -> tzinfo:
    # pytz's zones give wrong offsets when attached to a datetime, so they go by their name.
    name = getattr(tz, "zone", tz)
    if isinstance(name, tzinfo) or name == "UTC":
        return UTC if name == "UTC" else name  # type: ignore[return-value]
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError, TypeError:
        raise ValueError(f'unknown time zone {tz!r}; give a name such as "Europe/Paris"') from None


def zone_name(tz: str | tzinfo) -> str:
    """Give the name by which a zone can be stored, and found again."""
    name = str(getattr(tz, "key", tz))
    as_zone(name)
    return name


def _convertible(seconds: int) -> timedelta:
    """The nearest time since the epoch that datetime can put in any zone."""
    return timedelta(0, min(max(seconds, EARLIEST + DAY), LATEST - DAY))


def period_start(seconds: int, period: int, bucket: int, zone: tzinfo) -> datetime:
    """Where the period holding a bucket starts, by the zone's clock."""
    now = (EPOCH + _convertible(seconds)).astimezone(zone)
    offset = int((now.utcoffset() or timedelta()).total_seconds())
    # Old clocks had odd offsets, and a stray old stamp should not block the rest without need.
    straddles = (seconds + offset) % period + bucket > period
    if offset % bucket and offset % QUARTER_HOUR == 0 and (straddles or now.year >= MODERN_YEAR):
        raise ValueError(
            f"{duration_text(bucket)} buckets do not line up with the clock in {zone}, "
            f"which on {now:%Y-%m-%d} is at UTC{now:%z}; use buckets that divide that offset"
        )
    start = (NAIVE_EPOCH + _convertible((seconds + offset) // period * period)).replace(tzinfo=zone)
    # Where the clock repeats the start, a short period begins twice; a day stays one.
    first, second = (start.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    again = period < DAY and first < second <= now.astimezone(UTC)
    return (second if again else first).astimezone(zone)


def period_text(every: Duration, name: str) -> str:
    """The one spelling of a duration or a calendar period."""
    if isinstance(every, str) and every.strip() in CALENDAR:
        return every.strip()
    try:
        return duration_text(duration_seconds(every, name))
    except ValueError as error:
        raise ValueError(f"{error}, or one of the calendar's {', '.join(CALENDAR)}") from None


class Periods:
    """Periods of a fixed length or of the calendar, made of buckets if those are given."""

    def __init__(self, every: str, zone: tzinfo, bucket: int = 1) -> None:
        self._every, self._zone, self._bucket = every, zone, bucket
        self._length = DAY if every in CALENDAR else duration_seconds(every, "the period")
        if self._length % bucket:
            raise ValueError(f"{every} is not made of whole {duration_text(bucket)} buckets")
        # Periods begin at multiples of this step, so the times within one share their period.
        aligned = math.lcm(bucket, math.gcd(self._length, QUARTER_HOUR))
        self.step = self._length if zone is UTC else aligned

    def start(self, steps: int) -> datetime:
        """Of the period that holds the time `steps * step`."""
        start = period_start(steps * self.step, self._length, self._bucket, self._zone)
        if self._every not in CALENDAR:
            return start
        day = start.date()
        if self._every in MONTHS:
            day = day.replace(month=day.month - (day.month - 1) % MONTHS[self._every], day=1)
        else:
            day -= timedelta(day.weekday())
        noon = datetime(day.year, day.month, day.day, 12, tzinfo=self._zone)
        return period_start(int((noon - EPOCH).total_seconds()), DAY, 1, self._zone)


def time_kinds(column: Any) -> Any:
    """Give the kind of time that a column holds, or each row's kind if its type does not say."""
    kind = getattr(column, "dtype", None) or getattr(column, "type", "object")
    name = str(kind).lower()
    if name.startswith(("date32", "date64", "period")) or name in ("date", "datetime64[d]"):
        return DATE
    if name.startswith(("datetime", "timestamp")):
        return INSTANT if getattr(kind, "tz", getattr(kind, "time_zone", None)) else NAIVE
    if name.startswith(("object", "categor", "dictionary")):
        return np.fromiter(map(_kind_of, column), np.int8, len(column))
    return INSTANT


def _kind_of(time: Any) -> int:
    time = time.as_py() if hasattr(time, "as_py") else time
    if isinstance(time, datetime):
        return INSTANT if time.tzinfo else NAIVE
    if isinstance(time, np.datetime64):
        return int(time_kinds(time))
    return DATE if isinstance(time, date) or is_period(time) else INSTANT


class Clock(NamedTuple):
    """The zone of the periods, and what the user says that a time without a zone means."""

    tz: str = "UTC"
    naive_times: NaiveTimes | None = None

    @property
    def is_utc(self) -> bool:
        # Only a zone that has never changed its offset gives one without a date.
        return as_zone(self.tz).utcoffset(None) == timedelta()

    def check(self) -> None:
        if self.naive_times not in (None, "utc", "local"):
            raise ValueError(f'naive_times is {self.naive_times!r}; it must be "utc" or "local"')

    def instants(self, seconds: Any, kinds: Any, name: str) -> Any:
        """Give epoch seconds for times that were counted as if they were all in UTC."""
        if self.is_utc or np.all(kinds == INSTANT):
            return seconds
        if np.any((kinds == NAIVE) & np.isfinite(seconds)):
            if self.naive_times is None:
                raise ValueError(
                    f"column {name!r} has times without a zone, which could be in UTC or in "
                    f"{self.tz}; pass --naive-times utc or --naive-times local, or in Python "
                    'naive_times="utc" or "local"'
                )
            if self.naive_times == "utc":  # a date among such times is a midnight written short
                return seconds
        return np.where(kinds == INSTANT, seconds, _on_clock(seconds, as_zone(self.tz)))


def _on_clock(seconds: Any, zone: tzinfo) -> Any:
    """Find when the zone's clock first shows what UTC's showed at these times."""
    known = np.clip(np.nan_to_num(seconds), EARLIEST, LATEST)
    quarters, places = np.unique(known // QUARTER_HOUR, return_inverse=True)
    walls = (NAIVE_EPOCH + _convertible(int(quarter) * QUARTER_HOUR) for quarter in quarters)
    offsets = [(zone.utcoffset(wall) or timedelta()).total_seconds() for wall in walls]
    return seconds - np.array(offsets)[places]
