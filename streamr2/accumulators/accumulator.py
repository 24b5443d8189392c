"""The state of one stream of rows."""

import copy
from collections.abc import Iterable
from typing import Any, Self, TypeVar, final

from streamr2.accumulators.base import Mergeable, Scores
from streamr2.accumulators.batch import summarise
from streamr2.accumulators.rows import Running, own_update
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.scalars import NanPolicy, omits
from streamr2.accumulators.states import as_records, read_states
from streamr2.kernel.possible import alike

M = TypeVar("M", bound=Mergeable)


@final
@own_update
class Accumulator(Running, Scores, Mergeable, saved_as="Accumulator"):
    """Running sums over (actual, predicted) rows, from which every metric is read.

    >>> acc = Accumulator()
    >>> acc.update(2, 3)
    >>> acc.update_many([4, 5, 7, 9, 12], [4, 4, 8, 8, 11])
    >>> acc
    Accumulator(n=6, r2=0.923664, pearson_r2=0.936146, rmse=0.912871)

    A row with a missing value raises, or with `nan_policy="omit"` is counted in `n_skipped`.
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self._omit = omits(nan_policy)

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of rows. If any row is refused, none is added."""
        self._absorb(summarise(y_true, y_pred, weight, self._omit))

    def _merge(self, other: Self) -> None:
        self._absorb(other._packed())

    def _same_rows(self, other: Self) -> bool:
        return alike(self._packed(), other._packed())

    def _fields(self) -> Fields:
        return {"state": as_records(self._packed()).reshape(())}

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(nan_policy=fields["nan_policy"])
        restored._absorb(read_states(fields["state"], 1))
        return restored

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin._omit = self._omit
        twin._absorb(self._packed())
        return twin

    def __repr__(self) -> str:
        return f"Accumulator({self._shown()})"


def snapshot(packed: bytes, omit: bool) -> Accumulator:
    """The merge of packed states, read-only: rows added to it would never reach their container."""
    accumulator = Accumulator.__new__(Accumulator)
    accumulator._absorb(packed)
    accumulator._omit, accumulator._frozen = omit, True
    return accumulator


def merge(parts: Iterable[M]) -> M:
    """The state of all the parts' rows; the parts are left unchanged.

    No parts at all give an empty Accumulator.
    """
    remaining = iter(parts)
    first: Any = next(remaining, Accumulator())
    if not isinstance(first, Mergeable):
        hint = "; merge the windows' snapshot()s" if hasattr(first, "snapshot") else ""
        raise TypeError(f"cannot merge a {type(first).__name__}{hint}")
    total: Any = copy.copy(first)
    for part in remaining:
        total += part
    return total  # type: ignore[no-any-return]
