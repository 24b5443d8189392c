"""Periods on the clock of a time zone."""

import math
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from streamr2.inputs.durations import Duration, duration_seconds, duration_text
from streamr2.inputs.scalars import is_null, is_period
from streamr2.inputs.times import DAY, EARLIEST, EPOCH, LATEST, NAIVE_EPOCH

MONTHS = {"1mo": 1, "1q": 3, "1y": 12}
CALENDAR = ("1w", *MONTHS)
QUARTER_HOUR = 900  # every zone's offset is now a multiple of it
MODERN_YEAR = 2000


def as_zone(tz: str | tzinfo) -> tzinfo:
    # pytz's zones give wrong offsets when attached to a datetime, so they go by their name.
    name = getattr(tz, "zone", tz)
    if isinstance(name, tzinfo) or name == "UTC":
        return UTC if name == "UTC" else name  # type: ignore[return-value]
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise ValueError(f'unknown time zone {tz!r}; give a name such as "Europe/Paris"') from None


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


def holds_dates(column: Any) -> bool:
    """Dates and pandas' periods belong to a calendar, and are no instants."""
    kind = str(getattr(column, "dtype", None) or getattr(column, "type", "object")).lower()
    if kind != "object":
        return kind.startswith(("date32", "date64", "period")) or kind in ("date", "datetime64[d]")
    first = next((value for value in column if not is_null(value) and value == value), None)
    return type(first) is date or is_period(first)


def on_clock(seconds: Any, zone: tzinfo) -> Any:
    """When the zone's clock shows what UTC's showed at these times."""
    if zone is UTC:
        return seconds
    distinct, places = np.unique(seconds, return_inverse=True)
    walls = (NAIVE_EPOCH + _convertible(int(time)) for time in np.nan_to_num(distinct).tolist())
    offsets = [(zone.utcoffset(wall) or timedelta()).total_seconds() for wall in walls]
    return seconds - np.array(offsets)[places]
