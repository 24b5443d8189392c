"""Times and durations, all as whole seconds."""

import math
import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.accumulators.columns import as_floats, is_from
from streamr2.accumulators.scalars import missing_message, to_float

Duration = str | timedelta | np.timedelta64

DAY = 86_400
UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAIVE_EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = -62_135_596_800, 253_402_300_800  # the years 1 to 9999


def duration_seconds(duration: Duration, name: str) -> int:
    seconds = math.nan
    if isinstance(duration, str):
        if match := re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?) ?(d|h|m|min|s|D|H)\s*", duration):
            seconds = round(float(match[1]) * UNITS[match[2][0].lower()], 6)
    elif isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, np.timedelta64) and duration.dtype.name[-2] not in "MY":
        seconds = float(duration / np.timedelta64(1, "s"))
    if not (0 < seconds <= LATEST - EARLIEST and seconds.is_integer()):
        raise ValueError(
            f"{name} is {duration!r}; it must be a positive, whole number of seconds, given as a "
            'timedelta or as text such as "90s", "5m", "1h" or "14d"'
        )
    return int(seconds)


def duration_text(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in UNITS.items() if seconds % size == 0)


def keeps_time_of_day(seconds: int) -> bool:
    """Whether periods of this length divide a day, or are whole days."""
    return not (DAY % seconds and seconds % DAY)


def datetime_seconds(time: datetime) -> float:
    since = time - (NAIVE_EPOCH if time.tzinfo is None else EPOCH)
    return since.days * DAY + since.seconds + (0.5 if since.microseconds else 0)


def epoch_seconds(time: Any) -> float:
    """NaN if missing. Beside a whole second, the fraction is only good for rounding up or down."""
    if isinstance(time, datetime) and time == time:  # pandas' NaT is a datetime too
        return datetime_seconds(time)
    if isinstance(time, date) and time == time:
        return (time - EPOCH.date()).days * DAY
    if isinstance(time, np.datetime64):
        whole = time.astype("M8[s]")
        return (
            math.nan if np.isnat(time) else int(whole.astype(np.int64)) + 0.5 * bool(time != whole)
        )
    return to_float(time, "it")


def checked_seconds(time: Any, name: str, omit: bool | None = None) -> float:
    """With `omit`, a missing time is NaN. Where it is False, the refusal names that way out."""
    time = time.as_py() if hasattr(time, "as_py") else time  # an Arrow scalar
    try:
        seconds = epoch_seconds(time)
    except ValueError:
        raise ValueError(
            f"{name} is {time!r:.40}; a time is epoch seconds, a datetime or a datetime64"
        ) from None
    if EARLIEST <= seconds < LATEST or (omit and math.isnan(seconds)):
        return seconds
    if math.isnan(seconds):
        raise ValueError(f"{name} is NaN or missing" if omit is None else missing_message(name))
    message = f"{name} is {seconds:.15g} seconds from 1970, outside the years 1 to 9999"
    for unit, power in (("milliseconds", 3), ("microseconds", 6), ("nanoseconds", 9)):
        if abs(seconds) < 10 ** (power + 11):
            raise ValueError(f"{message}; if it is in {unit}, divide it by 1e{power}")
    raise ValueError(message)


def whole_seconds(time: Any, name: str, omit: bool) -> int | None:
    seconds = checked_seconds(time, name, omit)
    return None if math.isnan(seconds) else math.floor(seconds)


def column_seconds(piece: Any, first: int) -> NDArray[Any]:
    """A slice of a time column in seconds, not yet checked for range. Missing is NaN."""
    if is_from("pandas.arrays", piece, "DatetimeArray"):
        piece = piece.to_numpy(f"M8[{piece.unit}]")
    elif is_from("polars", piece, "Series") and piece.dtype.is_temporal():
        piece = piece.to_numpy()
    elif is_from("pyarrow", piece, "Array", "ChunkedArray") and str(piece.type).startswith(
        ("timestamp", "date")
    ):
        piece = piece.to_numpy(zero_copy_only=False)
    if type(piece) is np.ndarray and piece.dtype.kind == "M":
        per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}.get(piece.dtype.name[11:-1])
        if per_second and piece.dtype.isnative:  # several times as fast as NumPy's conversion
            seconds = piece.view(np.int64) // per_second
        else:
            seconds = piece.astype("M8[s]").view(np.int64)
        return np.where(gaps, np.nan, seconds) if (gaps := np.isnat(piece)).any() else seconds
    if type(piece) is np.ndarray and piece.dtype == np.int64:
        return piece
    try:
        return as_floats(piece, "times", first)
    except ValueError:
        rows = enumerate(piece, first)
        return np.array([checked_seconds(time, f"times[{i}]", True) for i, time in rows], float)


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
