"""One state per key."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, final

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.batch import Batch
from streamr2.accumulators.columns import aligned
from streamr2.accumulators.key_columns import Codes, number_keys
from streamr2.accumulators.keyed import Partition
from streamr2.accumulators.keys import as_key
from streamr2.accumulators.rows import own_update
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.scalars import NanPolicy, omits
from streamr2.accumulators.table import KeyTable


@final
@own_update
class Grouped(KeyTable, Partition, Mapping[Any, Accumulator], saved_as="Grouped"):
    """A mapping from keys, in order of arrival, to read-only Accumulators.

    >>> cities = Grouped()
    >>> cities.update_many(["Paris", "Oslo", "Paris"], [2, 4, 5], [3, 4, 4])
    >>> cities["Paris"].mse, cities.total().n
    (1.0, 3)
    """

    __slots__ = ("__weakref__",)
    # Mapping's equality would compare snapshots by identity, and find no two alike.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self._omit = omits(nan_policy)

    def update_many(
        self, keys: object, y_true: object, y_pred: object, weight: object = None
    ) -> None:
        """Add a batch of rows, each to its key's group. If any row is refused, none is added."""
        batch = Batch(y_true, y_pred, weight, self._omit)
        self._add(batch, *number_keys(aligned(keys, "keys", batch.length)))

    def _add(self, batch: Batch, keys: list[Any], codes: Codes) -> None:
        self._absorb(keys, batch.summarise_groups(codes, len(keys)))

    def to_columns(self) -> dict[str, Any]:
        """`key` and the names of `summary()`, as columns ready for a dataframe."""
        return self._to_columns("key")

    def __getitem__(self, key: object) -> Accumulator:
        try:
            return self._snapshot(Accumulator, key)
        except (KeyError, TypeError):
            try:
                return self._snapshot(Accumulator, as_key(key, "key"))
            except (KeyError, ValueError):
                raise KeyError(key) from None

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._slots))  # a copy, as another thread may add a key meanwhile

    def __len__(self) -> int:
        return len(self._slots)

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        return cls(nan_policy=fields["nan_policy"])._refill(fields)

    def __repr__(self) -> str:
        return f"Grouped(groups={len(self)}, {self.total()._shown()})"
