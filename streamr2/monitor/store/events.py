"""Predictions and labels as they are appended, and as they are read back."""

import struct
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamr2.inputs.columns import Integers
from streamr2.monitor.store.catalogue import LABELS
from streamr2.monitor.store.databases.database import Row
from streamr2.monitor.store.schema import EVENT

RUN = 10_000  # events in a row of the table, and so in a step of upkeep
LONGEST_ID = 128  # bytes; a longer one is kept as its hash, since an index has a limit
HASHED = b"\xff"  # no text starts with this byte
LABEL = LABELS.name
pack_event = struct.Struct("<dqqii").pack  # an EVENT


class Events(NamedTuple):
    """In order of arrival. `numbers["name"]` points into `names`."""

    ids: list[bytes]
    names: list[str]
    numbers: NDArray[np.void]

    @classmethod
    def decoded(cls, rows: list[Row]) -> Events:
        """From rows of size, time written, names, ids and numbers."""
        sizes, _, name_lines, id_runs, number_runs = zip(*rows, strict=True)
        numbers, text = np.frombuffer(b"".join(number_runs), EVENT).copy(), b"".join(id_runs)
        ends = numbers["id_length"].cumsum().tolist()
        if len(numbers) != sum(sizes) or ends[-1] != len(text):
            raise OSError("the monitor's database is damaged: an event is cut short")
        every_name = "\n".join(name_lines).split("\n")
        codes, names = numbered(every_name)
        counts = np.array([lines.count("\n") + 1 for lines in name_lines])
        numbers["name"] = codes[numbers["name"] + np.repeat(counts.cumsum() - counts, sizes)]
        return cls(split(text, ends), names, numbers)

    def encoded(self, written: float) -> list[Row]:
        self.numbers["id_length"] = np.fromiter(map(len, self.ids), np.int32, len(self.ids))
        rows = []
        for start in range(0, len(self.ids), RUN):
            numbers = self.numbers[start : start + RUN].copy()
            used, numbers["name"] = np.unique(numbers["name"], return_inverse=True)
            names = "\n".join(self.names[i] for i in used)
            ids = b"".join(self.ids[start : start + RUN])
            rows.append((len(numbers), int(written), names, ids, numbers.tobytes()))
        return rows


def stored_id(text: str) -> bytes:
    encoded = text.encode("utf-8", "surrogatepass")
    return encoded if len(encoded) <= LONGEST_ID else HASHED + sha256(encoded).digest()


def shown_id(stored: bytes) -> str:
    """An id that was too long to keep is shown as its hash."""
    if stored.startswith(HASHED):
        return f"sha256:{stored[1:].hex()}"
    return stored.decode("utf-8", "surrogatepass")


def numbered(values: list[Any]) -> tuple[Integers, list[Any]]:
    """Each value's place among the distinct ones, and those."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    if len(places) == len(values):
        return np.arange(len(values)), values
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values)), list(places)


def split(text: bytes, ends: list[int]) -> list[bytes]:
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
