"""What the containers of many states share: merging, saving, and reading as columns."""

from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.base import SUMMARY, Mergeable
from streamr2.accumulators.keys import read_keys, spell_keys
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.states import as_records, read_states
from streamr2.accumulators.table import Table
from streamr2.kernel.possible import alike


class Keyed(Table, Mergeable):
    __slots__ = ()

    def _same_rows(self, other: Self) -> bool:
        keys, packed = self._contents()
        return len(keys) == len(other._slots) and alike(packed, other._gather(keys))

    def _merge(self, other: Self) -> None:
        self._absorb_table(other)

    def _to_columns(self, key_name: str) -> dict[str, Any]:
        keys, packed = self._columns(SUMMARY)
        columns = dict(zip(SUMMARY, np.frombuffer(packed).reshape(len(SUMMARY), -1), strict=True))
        counts = {name: columns[name].astype(np.int64) for name in ("n", "n_skipped")}
        if datetime in (kinds := set(map(type, keys))) and kinds <= {datetime, type(None)}:
            offsets = {key.utcoffset() for key in keys if key}
            if len(offsets) > 1 and None not in offsets:  # a dataframe's column has one zone
                keys = [key and key.astimezone(UTC) for key in keys]
        return {key_name: keys} | columns | counts

    def _fields(self) -> Fields:
        keys, packed = self._contents()
        return self._settings() | {"keys": spell_keys(keys), "states": as_records(packed)}

    def _refill(self, fields: Fields) -> Self:
        keys = read_keys(fields["keys"])
        self._absorb(keys, read_states(fields["states"], len(keys)))
        return self

    def __copy__(self) -> Self:
        twin = type(self)(**self._settings())
        twin._omit = self._omit
        twin._absorb_table(self)
        return twin


class Partition(Keyed):
    """A container in which each row belongs to one key."""

    __slots__ = ()

    def total(self) -> Accumulator:
        """All the rows together, read-only."""
        return snapshot(self._total(), self._omit)

    @property
    def n(self) -> int:
        """The number of rows counted."""
        return self.total().n

    @property
    def n_skipped(self) -> int:
        """The number of rows skipped for a missing value (in a Timeline, a missing time too)."""
        return self.total().n_skipped
