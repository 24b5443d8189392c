"""One state per key."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, final

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.container import Partition, key_column
from streamr2.accumulators.scores import (
    scores_shown,
)
from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.routing import RowsByKey
from streamr2.accumulators.summing import (
    summarise_groups,
)
from streamr2.inputs.batch import Batch
from streamr2.inputs.key_columns import number_keys
from streamr2.inputs.keys import as_key
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.text import TITLES, html_table, label, number
from streamr2.kernel.state_array import StateArray

MOST_SHOWN = 60


@final
@direct_update
class Grouped(RowsByKey, Partition, Mapping[Any, Accumulator], saved_as="Grouped"):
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
        batch = Batch(y_true, y_pred, weight, self._omit, keys=keys)
        distinct, codes = number_keys(batch.beside["keys"])
        self._absorb(distinct, summarise_groups(batch, codes, len(distinct)), spare=True)

    def to_columns(self, names: Sequence[str] | None = None) -> dict[str, Any]:
        """The keys and the names of `summary()`, as columns ready for a dataframe.

        The keys go under `key`; tuples get a column for each part, `key_0` and on, or `names`.
        """
        columns = self._to_columns("key")
        keys = columns.pop("key")
        lengths = set(map(len, keys)) if all(type(key) is tuple for key in keys) else set()
        width = lengths.pop() if len(lengths) == 1 else 0
        if names is None:
            names = [f"key_{part}" for part in range(width)] or ["key"]
        names = [names] if isinstance(names, str) else list(names)
        if keys and len(names) != max(1, width):
            raise ValueError(f"{len(names)} names for keys of {max(1, width)} parts")
        if len({*names, *columns}) < len(names) + len(columns):
            raise ValueError(f"names must differ from each other, and from {', '.join(columns)}")
        if not width:
            return {name: keys.copy() for name in names} | columns
        parts = (key_column(list(part)) for part in zip(*keys, strict=True))
        return dict(zip(names, parts, strict=True)) | columns

    def _repr_html_(self) -> str:
        shown = list(islice(self.items(), MOST_SHOWN))
        columns = [["key", *(label(key) for key, _ in shown)]] + [
            [TITLES[name], *(number(name, getattr(state, name)) for _, state in shown)]
            for name in ("n", "r2", "pearson_r2", "rmse", "mae", "bias")
        ]
        cut = f"the first {len(shown)} of {len(self):,} groups" if len(self) > len(shown) else ""
        return html_table(columns, cut)

    def __getitem__(self, key: object) -> Accumulator:
        try:
            return self._snapshot(Accumulator, key)
        except KeyError, TypeError:
            try:
                return self._snapshot(Accumulator, as_key(key, "key"))
            except KeyError, ValueError:
                raise KeyError(key) from None

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._slots))  # a copy, as another thread may add a key meanwhile

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return f"Grouped(groups={len(self)}, {scores_shown(self.total())})"


def grouped_of(keys: list[Any], states: StateArray, nan_policy: NanPolicy = "raise") -> Grouped:
    grouped = Grouped(nan_policy=nan_policy)
    grouped._absorb(keys, states)
    return grouped
