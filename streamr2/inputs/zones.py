"""Periods on the clock of a time zone."""

from datetime import UTC, datetime, timedelta, tzinfo

from streamr2.inputs.durations import duration_text
from streamr2.inputs.times import DAY, EARLIEST, EPOCH, LATEST, NAIVE_EPOCH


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
    if offset % bucket and offset % 900 == 0 and (straddles or now.year >= 2000):
        raise ValueError(
            f"{duration_text(bucket)} buckets do not line up with the clock in {zone}, "
            f"which on {now:%Y-%m-%d} is at UTC{now:%z}; use buckets that divide that offset"
        )
    start = (NAIVE_EPOCH + _convertible((seconds + offset) // period * period)).replace(tzinfo=zone)
    # Where the clock repeats the start, a short period begins twice; a day stays one.
    first, second = (start.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    again = period < DAY and first < second <= now.astimezone(UTC)
    return (second if again else first).astimezone(zone)
