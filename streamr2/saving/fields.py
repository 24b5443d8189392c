"""The kinds of saved field. Each goes between a value in memory and the value as stored.

JSON spells stored records out, and pickle packs them. The checksum covers stored values.
"""

import json
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.kernel.possible import check_possible
from streamr2.kernel.state_array import StateArray
from streamr2.saving.keys import read_keys, spell_keys

Records = NDArray[np.void]
NEGATIVE_ZERO = np.uint64(1 << 63)  # never saved, since some JSON tools drop its sign


class Field:
    """A JSON value, kept as it is."""

    def store(self, value: Any) -> Any:
        return value

    def write(self, stored: Any, packed: bool) -> Any:
        return stored

    def read(self, written: Any) -> Any:
        """The stored value, from either spelling. It has not been checked yet."""
        return written

    def restore(self, stored: Any) -> Any:
        return stored

    def digest(self, stored: Any) -> Any:
        """The bytes that go into the checksum."""
        return _text_digest(stored) if type(stored) is str else json.dumps(stored).encode()


class Floats(Field):
    """A float or a list of them. Some JSON tools write 2.0 as 2."""

    def read(self, written: Any) -> Any:
        if isinstance(written, list):
            return list(map(self.read, written))
        return float(written) if type(written) is int else written


class Options(Field):
    """A JSON object with these names. Some JSON tools reorder them."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def read(self, written: Any) -> Any:
        if written is None:
            return None
        _check_names(written, self.names)
        return {name: written[name] for name in self.names}


class Keys(Field):
    def store(self, value: Any) -> Any:
        return None if value is None else spell_keys(list(value))

    def restore(self, stored: Any) -> Any:
        return None if stored is None else read_keys(stored)


class Table(Field):
    """Records of 64-bit numbers. In memory they are an array with the same field names."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self.dtype, self.names = dtype, dtype.names or ()

    def store(self, value: Any) -> Records:
        records = value if _same(value.dtype, self.dtype) else self._by_name(value)
        words = np.frombuffer(records, "<u8")
        return np.frombuffer(
            (words * (words != NEGATIVE_ZERO)).astype("<u8", copy=False), self.dtype
        )

    def _by_name(self, columns: Any) -> Records:
        records = np.empty(len(columns[self.names[0]]), self.dtype)
        for name in self.names:
            records[name] = columns[name]
        return records

    def write(self, stored: Records, packed: bool) -> Any:
        return stored.tobytes() if packed else {name: stored[name].tolist() for name in self.names}

    def read(self, written: Any) -> Records:
        if isinstance(written, bytes):
            return np.frombuffer(written, self.dtype)
        _check_names(written, self.names)
        columns = {n: written[n] if type(written[n]) is list else [written[n]] for n in self.names}
        length = len(columns[self.names[0]])
        for name, column in columns.items():
            whole = self.dtype[name].kind == "i"
            if not set(map(type, column)) <= ({int} if whole else {int, float}):
                raise ValueError(f"{name} is not {'an integer' if whole else 'a number'}")
            if len(column) != length:
                raise ValueError(f"{name} has {len(column)} values, not {length}")
        return self._by_name(columns)

    def restore(self, stored: Records) -> Any:
        return np.require(stored, self.dtype.newbyteorder("="), "A")

    def digest(self, stored: Records) -> Any:
        return stored


class States(Table):
    """A `StateArray`, each state of which some rows could have produced."""

    def store(self, value: StateArray) -> Records:
        return super().store(value.records)

    def restore(self, stored: Records) -> StateArray:
        states = StateArray.from_records(stored)
        check_possible(states)
        return states


class OneState(States):
    """JSON has a number under each name, not a list."""

    def write(self, stored: Records, packed: bool) -> Any:
        return stored.tobytes() if packed else dict(zip(self.names, stored.item(), strict=True))

    def restore(self, stored: Records) -> StateArray:
        if len(stored) != 1:
            raise ValueError(f"it holds {len(stored)} states, not 1")
        return super().restore(stored)


@lru_cache(maxsize=64)
def _text_digest(text: str) -> bytes:
    return json.dumps(text).encode()


@cache
def _same(first: np.dtype[np.void], second: np.dtype[np.void]) -> bool:
    return first == second  # which NumPy works out field by field


def _check_names(written: Any, names: tuple[str, ...]) -> None:
    if not isinstance(written, dict) or written.keys() - set(names):
        raise ValueError(f"expected the fields {', '.join(names)}")


class Objects(Field):
    """A list of whole saved objects. `documents.py` saves and restores each of them."""

    def digest(self, stored: Any) -> Any:
        return super().digest([document["checksum"] for document in stored])
