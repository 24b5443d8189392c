"""Times, as seconds from 1970."""

import math
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.inputs.columns import Floats, as_floats
from streamr2.inputs.errors import InputError
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.scalars import MISSING_CAUSE, is_period, to_float

HOUR, DAY = 3600, 86_400
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAIVE_EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = -62_135_596_800, 253_402_300_800  # the years 1 to 9999
NO_TIME = LATEST  # stands for a missing time among the numbers of buckets or periods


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
        fraction = 0.0 if time == whole else 0.5
        return math.nan if np.isnat(time) else int(whole.astype(np.int64)) + fraction
    return datetime_seconds(time.start_time) if is_period(time) else to_float(time, "it")


def checked_seconds(
    time: Any, name: str, omit: bool | None = None, row: int | None = None
) -> float:
    """With `omit`, a missing time is NaN. Where it is False, the refusal names that way out."""
    time = time.as_py() if hasattr(time, "as_py") else time  # an Arrow scalar
    try:
        seconds = epoch_seconds(time)
    except ValueError:
        raise InputError(
            name, row, f"is {time!r:.40}; a time is epoch seconds, a datetime or a datetime64"
        ) from None
    if EARLIEST <= seconds < LATEST or (omit and math.isnan(seconds)):
        return seconds
    if math.isnan(seconds):
        raise InputError(name, row, "is NaN or missing" if omit is None else MISSING_CAUSE)
    cause = f"is {seconds:.15g} seconds from 1970, outside the years 1 to 9999"
    for unit, power in (("milliseconds", 3), ("microseconds", 6), ("nanoseconds", 9)):
        if abs(seconds) < 10 ** (power + 11):
            raise InputError(name, row, f"{cause}; if it is in {unit}, divide it by 1e{power}")
    raise InputError(name, row, cause)


def column_seconds(piece: Any, first: int, name: str = "times") -> NDArray[Any]:
    """A slice of a time column in seconds, not yet checked for range. Missing is NaN."""
    piece = adapter_for(piece).times(piece)
    if type(piece) is np.ndarray and piece.dtype.kind == "M":
        piece = piece.astype(piece.dtype.newbyteorder("="), copy=False)
        if per_second := PER_SECOND.get(
            _unit(piece)
        ):  # several times as fast as NumPy's conversion
            seconds = piece.view(np.int64) // per_second
        elif piece.dtype == "M8[D]":
            seconds = piece.view(np.int64) * DAY
        else:
            seconds = piece.astype("M8[s]").view(np.int64)
        return _with_gaps(seconds, piece)
    if type(piece) is np.ndarray and piece.dtype == np.int64:
        return piece
    try:
        return as_floats(piece, name, first)
    except ValueError:
        rows = enumerate(piece, first)
        return np.array([checked_seconds(time, name, True, i) for i, time in rows], float)


def _unit(times: NDArray[np.datetime64]) -> str:
    unit, multiple = np.datetime_data(times.dtype)
    return unit if multiple == 1 else ""


def _with_gaps(seconds: NDArray[Any], times: NDArray[np.datetime64]) -> NDArray[Any]:
    has_gaps = len(times) and np.isnat(times[times.view(np.int64).argmin()])  # NaT is the least
    return np.where(np.isnat(times), np.nan, seconds) if has_gaps else seconds


def precise_seconds(time: Any, name: str, omit: bool, row: int | None = None) -> float:
    """`checked_seconds`, with the true fraction of a second."""
    time = time.as_py() if hasattr(time, "as_py") else time
    seconds = checked_seconds(time, name, omit, row)
    if seconds % 1 > 0 and isinstance(time, datetime | np.datetime64):
        moment: Any = time if isinstance(time, datetime) else time.astype("M8[us]").item()
        return math.floor(seconds) + float(moment.microsecond) / 1e6
    return seconds


def precise_column(column: Any, name: str, omit: bool, weight: Floats | None) -> Floats:
    """Checked, with the fractions of a second. NaN is missing, or masked by a weight of 0."""
    column = adapter_for(column).times(column)
    if type(column) is np.ndarray and column.dtype.kind == "M":
        is_coarse = column.dtype in ("M8[s]", "M8[ms]")
        ticks = column if is_coarse else column.astype("M8[us]", copy=False)
        seconds: Floats = _with_gaps(ticks.view(np.int64) / PER_SECOND[_unit(ticks)], ticks)
    else:
        try:
            seconds = as_floats(column, name, 0)
        except ValueError:
            seconds = np.array([precise_seconds(t, name, True, i) for i, t in enumerate(column)])
    checked: Floats = checked_column(seconds, name, omit, weight)
    return checked


def are_in_range(seconds: Any) -> bool:
    return not len(seconds) or bool(seconds.min() >= EARLIEST and seconds.max() < LATEST)


def checked_column(
    seconds: Any, name: str, omit: bool, weight: Floats | None, first: int = 0
) -> Any:
    """With NaN for a time that is missing, or out of range in a masked row."""
    if are_in_range(seconds):
        return seconds
    timed = (seconds >= EARLIEST) & (seconds < LATEST)
    excused = timed | (np.isnan(seconds) & omit) | (weight is not None and weight == 0)
    for row in np.flatnonzero(~excused)[:1].tolist():
        checked_seconds(seconds[row], name, omit, first + row)
    return np.where(timed, seconds, np.nan)
