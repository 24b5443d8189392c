"""A state from which rows can be taken out again, for river's windows."""

import math

import numpy as np

from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.journal import Journal
from streamr2.accumulators.window import ROW, Window, row_columns
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.saving.layouts import Fields


@direct_update
class Revertible(Journal, Window, saved_as="Revertible"):
    """The state of a metric that has no `window` of its own, and may sit in one of river's."""

    __slots__ = ("__weakref__",)

    def __init__(self, nan_policy: NanPolicy) -> None:
        self._omit = omits(nan_policy)

    def __getstate__(self) -> Fields:
        state, rows, reverting = self._contents()
        return {
            "nan_policy": self.nan_policy,
            "state": state,
            "rows": np.frombuffer(rows, ROW),
            "reverting": reverting,
            "repeat": list(self._repeat() or ()),
        }

    def __setstate__(self, fields: Fields) -> None:
        self._omit = omits(fields["nan_policy"])
        if fields["reverting"]:
            self._grow_tree()
        self._feed(*row_columns(fields["rows"]), 0)
        repeat = tuple(fields["repeat"])
        if len(repeat) not in (0, 3) or not all(map(math.isfinite, repeat)):
            raise ValueError("its repeat is not a row")
        self._resume(fields["state"], repeat or None)
