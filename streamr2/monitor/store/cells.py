"""Cells: the tallies and sums of one series in one bucket."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamr2.inputs.columns import Integers, Mask
from streamr2.kernel.exact import ExactSums
from streamr2.kernel.state_array import StateArray
from streamr2.monitor.store.databases.database import Row
from streamr2.monitor.store.events import split
from streamr2.monitor.store.schema import CELL, STATE_SUMS, TALLIES

Records = NDArray[np.void]  # of CELL
CRC_BYTES = 4
# The CRC of any bytes that end with their own.
WHOLE = 0x2144DF1C
N = TALLIES.index("n")


class Cells(NamedTuple):
    """Cells, or changes to them, in which a row that is taken out counts as negative."""

    places: Integers
    tallies: Integers  # a column for each of TALLIES
    sums: ExactSums

    @classmethod
    def joined(cls, parts: list[Cells]) -> Cells:
        """The sum of the parts, with each place once and in order."""
        scale = max(part.sums.scale for part in parts)
        places = np.concatenate([part.places for part in parts])
        order = np.argsort(places, kind="stable")
        distinct, starts = np.unique(places[order], return_index=True)
        tallies = np.concatenate([part.tallies for part in parts])[order]
        sums = np.concatenate([part.sums.at_scale(scale) for part in parts])[order]
        if len(distinct):
            tallies, sums = np.add.reduceat(tallies, starts), np.add.reduceat(sums, starts)
        return cls(distinct, tallies, ExactSums(sums, scale))

    @classmethod
    def decoded(cls, rows: list[Row]) -> tuple[Cells, list[int]]:
        """The whole ones among stored rows, and the places of the damaged."""
        whole = [row for row in rows if is_whole(row[0], row[1]) and is_sealed(row[0], row[2])]
        records = np.frombuffer(b"".join(row[1] for row in whole), CELL)
        tallies = np.column_stack([records[name] for name in TALLIES])
        sums = ExactSums.decoded([row[2][:-CRC_BYTES] for row in whole])
        damaged = {row[0] for row in rows} - {row[0] for row in whole}
        return cls(records["place"], tallies, sums), sorted(damaged)

    def at(self, places: NDArray[Any]) -> Cells:
        return Cells(
            self.places[places],
            self.tallies[places],
            self.sums._replace(values=self.sums.values[places]),
        )

    def are_empty(self) -> Mask:
        """Sums are exact, so a cell whose rows have all been taken out is zero throughout."""
        is_empty: Mask = np.count_nonzero(self.tallies, 1) == 0
        is_empty[is_empty] = ~self.sums.values[is_empty].astype(bool).any(1)
        return is_empty

    def records(self) -> Records:
        records, states = np.zeros(len(self.places), CELL), self.sums.states(self.tallies[:, N])
        records["place"] = self.places
        for name, tally in zip(TALLIES, self.tallies.T, strict=True):
            records[name] = tally
        for name in STATE_SUMS:
            records[name] = states[name]
        return records

    def encoded(self) -> list[list[Any]]:
        """The table's columns."""
        places, size = self.places.tolist(), CELL.itemsize
        bodies = split(self.records().tobytes(), list(range(size, size * len(places) + 1, size)))
        return [
            places,
            [sealed(body[:-CRC_BYTES]) for body in bodies],
            [
                sealed(exact, place)
                for place, exact in zip(places, self.sums.encoded(), strict=True)
            ],
        ]


def sealed(body: bytes, place: int | None = None) -> bytes:
    """With a CRC, as a database need not notice damage in a value. A record holds its place."""
    return body + zlib.crc32(body, _seed(place)).to_bytes(CRC_BYTES, "little")


def _seed(place: int | None) -> int:
    return 0 if place is None else zlib.crc32(place.to_bytes(8, "little"))


def is_sealed(place: int | None, stored: object) -> bool:
    return type(stored) is bytes and zlib.crc32(stored, _seed(place)) == WHOLE


def is_whole(place: int, record: Any) -> bool:
    return is_sealed(None, record) and record[:8] == place.to_bytes(8, "little")


def decode_records(rows: list[Row]) -> tuple[Records, list[int]]:
    """From rows of place and record: the whole ones, and the places of the damaged."""
    places, stored = [row[0] for row in rows], [row[1] for row in rows]
    if set(map(type, stored)) <= {bytes} and set(map(zlib.crc32, stored)) <= {WHOLE}:
        records = np.frombuffer(b"".join(stored), CELL)
        if np.array_equal(records["place"], places):
            return records, []
    whole = decode_records([row for row in rows if is_whole(*row)])[0]
    return whole, [place for place, record in rows if not is_whole(place, record)]


def joined_records(parts: list[Records]) -> Records:
    # np.concatenate copies records field by field, which is far slower.
    if len(parts) == 1:
        return parts[0]
    return np.frombuffer(b"".join(part.tobytes() for part in parts), CELL)


def states_of(records: Records) -> StateArray:
    return StateArray.from_records(records[["n", "n_skipped", *STATE_SUMS]])


def states_by(groups: Integers, records: Records) -> tuple[list[int], StateArray]:
    """The distinct groups in order, and each one's records merged."""
    distinct, places = np.unique(groups, return_inverse=True)
    return distinct.tolist(), states_of(records).regrouped(places, len(distinct))
