"""What counts as a key, and how keys are spelled when saved."""

import reprlib
from datetime import date, datetime, timezone
from typing import Any

import numpy as np

from streamr2.accumulators.scalars import is_null

Key = str | int | bool | date | datetime | tuple["Key", ...] | None
PLAIN = {str, int, bool, type(None)}


def as_key(value: Any, name: str) -> Key:
    """The plain Python form of a key, under which it is kept and looked up."""
    if type(value) in PLAIN:
        return value  # type: ignore[no-any-return]
    if is_null(value):
        return None
    if isinstance(value, tuple):
        return tuple(as_key(part, name) for part in value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float | np.floating):
        if value != value:
            return None
        if value.is_integer() and abs(float(value)) <= 2**53:  # integers turn float beside a NaN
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
    elif hasattr(value, "as_py"):  # an Arrow scalar
        return as_key(value.as_py(), name)
    elif getattr(value, "shape", None) == () and not isinstance(value, np.timedelta64):
        return as_key(value[()] if isinstance(value, np.ndarray) else value.item(), name)
    raise ValueError(
        f"{name} is {reprlib.repr(value)} ({type(value).__name__}); a key is a str, int, bool, "
        "date, datetime (to the microsecond), None, or a tuple of those; convert others to text"
    )


def spell_keys(keys: list[Key]) -> list[Any]:
    return keys if set(map(type, keys)) <= PLAIN else list(map(_spelled, keys))


def read_keys(saved: Any) -> list[Key]:
    if not isinstance(saved, list):
        raise ValueError("its keys are not a list")
    keys = saved if set(map(type, saved)) <= PLAIN else list(map(_read, saved))
    if len(set(keys)) != len(keys):
        raise ValueError("a key stands twice")
    return keys


def _spelled(key: Key) -> Any:
    if isinstance(key, tuple):
        return list(map(_spelled, key))
    return {type(key).__name__: key.isoformat()} if isinstance(key, date) else key


def _read(saved: Any) -> Key:
    match saved:
        case str() | int() | None:
            return saved
        case list():
            return tuple(map(_read, saved))
        case {"date": text}:
            return date.fromisoformat(text)
        case {"datetime": text}:
            return datetime.fromisoformat(text)
    raise ValueError(f"{reprlib.repr(saved)} is not a key")
