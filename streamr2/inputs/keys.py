"""What counts as a key, and how keys are sorted."""

import re
import reprlib
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

import numpy as np

from streamr2.inputs.errors import InputError
from streamr2.inputs.scalars import is_null, is_period

Key = str | int | bool | date | datetime | timedelta | tuple["Key", ...] | None
PLAIN = {str, int, bool, type(None)}
PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,75})(?:\.0+)?")  # 007 is no spelling of 7
DURATION = re.compile(r"(?:(-?\d{1,8}) days?,? \+?)?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
DIGITS, PADDED_DIGITS = re.compile(r"\d+"), 20
MOST_DIGITS = 76  # of Arrow's widest decimal


def as_key(value: Any, name: str, row: int | None = None) -> Key:
    """The plain Python form of a key, under which it is kept and looked up."""
    if type(value) in PLAIN:
        return value  # type: ignore[no-any-return]
    if is_null(value):
        return None
    if isinstance(value, tuple):
        return tuple(as_key(part, name, row) for part in value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float | np.floating):
        if value != value:
            return None
        # Integers turn into floats beside a NaN.
        if value.is_integer() and abs(float(value)) <= 2**53:  # type: ignore[union-attr]
            return int(value)
    elif isinstance(value, Decimal):  # as databases hold ids
        if value.is_nan():
            return None
        if value.is_finite() and value.adjusted() < MOST_DIGITS and value == int(value):
            return int(value)
    elif isinstance(value, datetime):
        if not getattr(value, "nanosecond", 0):
            # With their zone kept, the two 02:30s of a clock change would compare equal.
            offset = value.utcoffset()
            zone = None if offset is None else timezone(offset)
            return datetime.combine(value.date(), value.time().replace(fold=0), zone)
    elif isinstance(value, date):
        return date(value.year, value.month, value.day)
    elif isinstance(value, np.datetime64):
        moment = value.astype("M8[us]") if isinstance(value.item(), int) else value
        if np.isnat(value) or (moment == value and isinstance(moment.item(), date)):
            return moment.item()  # type: ignore[no-any-return]
    elif isinstance(value, timedelta):
        if not getattr(value, "nanoseconds", 0):
            return timedelta(value.days, value.seconds, value.microseconds)
    elif isinstance(value, np.timedelta64):
        span = value.astype("m8[us]") if value.dtype.name[-3:] == "ns]" else value
        if np.isnat(value) or (span == value and isinstance(span.item(), timedelta)):
            return span.item()  # type: ignore[no-any-return]
    elif is_period(value) or isinstance(value, getattr(sys.modules.get("uuid"), "UUID", ())):
        return str(value)
    elif hasattr(value, "as_py"):  # an Arrow scalar
        return as_key(value.as_py(), name, row)
    elif getattr(value, "shape", None) == ():
        return as_key(value[()] if isinstance(value, np.ndarray) else value.item(), name, row)
    raise InputError(
        name,
        row,
        f"is {reprlib.repr(value)} ({type(value).__name__}); a key is a str, int, bool, UUID, "
        "date, datetime or duration (to the microsecond), None, or a tuple of those; convert "
        "others to text",
    )


def typed_key(text: str, types: set[type]) -> Key:
    """Give the key of one of these types that the text spells, or else the text."""
    if int in types and (whole := WHOLE_NUMBER.fullmatch(text)):
        return int(whole[1])
    if bool in types and text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        if date in types and (day := date.fromisoformat(text)).isoformat() == text:
            return day
    with suppress(ValueError):
        if datetime in types and text[4:5] == "-":
            return as_key(datetime.fromisoformat(text), "key")
    if timedelta in types and (found := DURATION.fullmatch(text)):
        days, hours, minutes, seconds = (float(part) for part in found.groups("0"))
        return timedelta(days, hours=hours, minutes=minutes, seconds=seconds)
    return text


def natural(key: object) -> tuple[Any, ...]:
    """A sort key: numbers by value, then text with part-2 before part-10, times, and None."""
    if isinstance(key, datetime):
        return (2, key, True) if key.tzinfo else (2, key.replace(tzinfo=UTC), False)
    if isinstance(key, timedelta):
        return 0, key.total_seconds(), ""
    if key is None:
        return (3,)
    text = str(key)
    if PLAIN_NUMBER.fullmatch(text):
        return 0, float(text), repr(key)
    return 1, DIGITS.sub(lambda run: run[0].zfill(PADDED_DIGITS), text.casefold()), repr(key)
