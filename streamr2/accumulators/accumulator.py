"""The state of one stream of rows."""

import copy
from collections.abc import Iterable
from typing import Any, Self, final

from streamr2.accumulators.mergeable import Mergeable
from streamr2.accumulators.scores import (
    Scores,
    scores_shown,
)
from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.running import Running
from streamr2.accumulators.summing import summarise
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.possible import equal_within_rounding
from streamr2.kernel.state_array import StateArray
from streamr2.saving.layouts import Fields


@final
@direct_update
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

    def __merge__(self, other: Self) -> None:
        self._absorb(StateArray.of(other))

    def __same_rows__(self, other: Self) -> bool:
        return equal_within_rounding(StateArray.of(self), StateArray.of(other))

    def __getstate__(self) -> Fields:
        return {"nan_policy": self.nan_policy, "state": StateArray.of(self)}

    def __setstate__(self, fields: Fields) -> None:
        self._omit = omits(fields["nan_policy"])
        self._absorb(fields["state"])

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin._omit = self._omit
        twin._absorb(StateArray.of(self))
        return twin

    def __repr__(self) -> str:
        return f"Accumulator({scores_shown(self)})"


def snapshot(states: StateArray, omit: bool = False) -> Accumulator:
    """The merge of the states, read-only: rows added to it would never reach their container."""
    accumulator = Accumulator.__new__(Accumulator)
    accumulator._absorb(states)
    accumulator._omit, accumulator._frozen = omit, True
    return accumulator


def merge[M: Mergeable](parts: Iterable[M]) -> M:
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
