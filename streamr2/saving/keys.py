"""How keys are spelled when saved."""

import reprlib
from datetime import date, datetime, timedelta
from typing import Any

from streamr2.inputs.keys import PLAIN, Key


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
    if isinstance(key, timedelta):
        return {"microseconds": str(key // timedelta(microseconds=1))}
    return {type(key).__name__: key.isoformat()} if isinstance(key, date) else key


def _read(saved: Any) -> Key:
    match saved:
        case str() | int() | None:
            return saved
        case list():
            return tuple(map(_read, saved))
        case {"date": text}:
            return date.fromisoformat(text)
        case {"microseconds": str(text)}:
            return timedelta(microseconds=int(text))
        case {"datetime": text}:
            return datetime.fromisoformat(text)
    raise ValueError(f"{reprlib.repr(saved)} is not a key")
