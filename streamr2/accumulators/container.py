"""What the containers of many states share, and the functions by which other layers reach in."""

from datetime import UTC, datetime
from typing import Any, Self

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.mergeable import Mergeable
from streamr2.accumulators.scores import (
    SUMMARY,
    TakesRows,
)
from streamr2.accumulators.stores.table import StateTable, merge_tables
from streamr2.inputs.scalars import omits
from streamr2.kernel.possible import equal_within_rounding
from streamr2.kernel.state_array import StateArray
from streamr2.saving.layouts import Fields


class Container(StateTable, TakesRows, Mergeable):
    __slots__ = ()

    def __same_rows__(self, other: Self) -> bool:
        keys, states = self._contents()
        return len(keys) == len(other._slots) and equal_within_rounding(states, other._gather(keys))

    def __merge__(self, other: Self) -> None:
        merge_tables([self], [other])

    def _to_columns(self, key_name: str) -> dict[str, Any]:
        keys, states = self._contents()
        return {key_name: key_column(keys)} | {name: states[name].copy() for name in SUMMARY}

    def __getstate__(self) -> Fields:
        keys, states = self._contents()
        return {"nan_policy": self.nan_policy, "keys": keys, "states": states}

    def __setstate__(self, fields: Fields) -> None:
        self._omit = omits(fields["nan_policy"])
        self._absorb(fields["keys"], fields["states"], spare=True)


class Partition(Container):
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


def key_column(keys: list[Any]) -> list[Any]:
    """As a dataframe can take them."""
    if datetime in (kinds := set(map(type, keys))) and kinds <= {datetime, type(None)}:
        offsets = {key.utcoffset() for key in keys if key}
        if len(offsets) > 1 and None not in offsets:  # a dataframe's column has one zone
            keys = [key and key.astimezone(UTC) for key in keys]
    return keys


def keys_and_states(container: Container) -> tuple[list[Any], StateArray]:
    return container._contents()


def states_at(container: Container, keys: list[Any]) -> StateArray:
    """An absent key's state is empty."""
    return container._gather(keys)


def absorb(container: Container, keys: list[Any], states: StateArray) -> None:
    """Merge the ith state into the ith key, all or none. Keys are in plain form, and may repeat."""
    container._absorb(keys, states)
