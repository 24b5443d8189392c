"""The labels and predictions that are kept for some ids, and how new ones correct them."""

from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.monitor.store.events import split
from streamr2.monitor.store.schema import ENTRY


class Entries(NamedTuple):
    """A label has model 0 and series 0. A value is NaN if it came missing."""

    row: Integers  # its id's place in a list
    model: Integers
    series: Integers
    start: Integers
    arrived: Integers
    value: Floats

    @classmethod
    def decoded(cls, rows: Integers, stored: list[bytes]) -> Entries:
        records = np.frombuffer(b"".join(stored), ENTRY)
        counts = np.fromiter(map(len, stored), np.int64, len(stored)) // ENTRY.itemsize
        integers = (records[name].astype(np.int64) for name in cls._fields[1:-1])
        return cls._make([np.repeat(rows, counts), *integers, records["value"]])

    def encoded(self) -> tuple[Integers, list[bytes]]:
        """The rows, and each one's entries. They must be in order."""
        records = np.empty(len(self.row), ENTRY)
        for name in ENTRY.names or ():
            records[name] = getattr(self, name)
        ends = np.flatnonzero(np.diff(self.row, append=-1)) + 1
        return self.row[ends - 1], split(records.tobytes(), (ends * ENTRY.itemsize).tolist())

    def at(self, places: Any) -> Entries:
        if places.dtype == bool:  # find the places once, not once for each field
            if places.all():
                return self
            places = np.flatnonzero(places)
        return Entries._make(field.take(places, 0) for field in self)

    def followed_by(self, later: Entries) -> Entries:
        return Entries._make(map(np.concatenate, zip(self, later, strict=True)))

    @property
    def keys(self) -> Integers:
        return self.row << 32 | self.model

    def labels(self, rows: int) -> tuple[Mask, Floats, Integers]:
        """For each row: whether it has a label, the value, and when that arrived."""
        labels = self.at(self.model == 0)
        present, arrived = np.zeros(rows, bool), np.zeros(rows, np.int64)
        value = np.full(rows, np.nan)
        present[labels.row] = True
        value[labels.row], arrived[labels.row] = labels.value, labels.arrived
        return present, value, arrived

    def scored(self, rows: int) -> tuple[Entries, Floats]:
        """Give the predictions that have a value and an actual value, and their errors."""
        errors = self.labels(rows)[1][self.row] - self.value
        is_scored = (self.model > 0) & ~np.isnan(errors)
        return self.at(is_scored), errors[is_scored]

    def lone_labels(self) -> int:
        """Those that have no prediction."""
        return int(np.count_nonzero(np.bincount(self.row)[self.row[self.model == 0]] == 1))


def corrected(kept: Entries, events: Entries, timed: Mask) -> tuple[Entries, Mask, Entries]:
    """Give the outcome, by row and model; which of it is new; and the entries at other times.

    A later value and segment replace earlier ones, and so does a later time if one was given.
    A missing value corrects nothing.
    """
    both = kept.followed_by(events)
    order = np.argsort(both.keys, kind="stable")
    both, timed = both.at(order), np.append(np.zeros(len(kept.row), bool), timed)[order]
    firsts = np.flatnonzero(np.diff(both.keys, prepend=-1))

    def last(where: Mask) -> Integers:
        return np.maximum(firsts, np.maximum.reduceat(np.arange(len(order)) * where, firsts))

    real = ~np.isnan(both.value)
    first, latest = both.at(firsts), last(real)
    final = first._replace(
        series=both.series[latest], value=both.value[latest], start=both.start[last(real & timed)]
    )
    differs = (
        (order[firsts] >= len(kept.row))
        | (final.series != first.series)
        | (final.start != first.start)
    )
    differs |= (final.value != first.value) & real[latest]
    timed[firsts] = True
    elsewhere = both.start != np.repeat(final.start, np.diff(firsts, append=len(order)))
    return final, differs, both.at(timed & elsewhere)
