"""Metrics of the last rows."""

from numbers import Integral
from typing import final

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.accumulators.scores import scores_shown
from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.queue import Queue
from streamr2.accumulators.summing import summarise_batch
from streamr2.accumulators.window import Window
from streamr2.inputs.batch import Batch
from streamr2.inputs.rows import check_rows
from streamr2.inputs.scalars import NanPolicy, is_plain, omits
from streamr2.kernel.limits import COUNT_BITS
from streamr2.saving.layouts import Fields

ROW = np.dtype([(name, np.float64) for name in ("y_true", "y_pred", "weight")])  # the struct Row
MANY_ROWS = 2000


@final
@direct_update
class Rolling(Queue, Window, saved_as="Rolling"):
    """The metrics of the last `size` counted rows. A row that has left leaves no trace.

    >>> window = Rolling(size=2)
    >>> window.update_many([1e14, 2, 4], [0, 3, 4])
    >>> window.mse
    0.5
    """

    __slots__ = ("__weakref__",)

    def __init__(self, size: int, *, nan_policy: NanPolicy = "raise") -> None:
        if not is_plain(size, Integral) or not 1 <= int(size) < 2**COUNT_BITS:
            raise ValueError(f"a window's size is {size!r}; it must be a number of rows, 1 or more")
        self._size, self._omit = size, omits(nan_policy)

    @property
    def size(self) -> int:
        """The number of rows in a full window."""
        return self._size

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of rows, oldest first. If any row is refused, none is added."""
        batch, first, whole = Batch(y_true, y_pred, weight, self._omit), 0, None
        if batch.length > self._size + MANY_ROWS:
            whole = snapshot(summarise_batch(batch))  # the quickest check of rows that pass through
            first = max(0, whole.n - self._size)  # at least `size` counted rows follow this one
        rows = batch.floats(first, batch.length)
        skipped = check_rows(*rows, self._omit, first)
        self._append(*rows, whole.n_skipped if whole else skipped)

    def __getstate__(self) -> Fields:
        rows, stacked, n_skipped = self._contents()
        return {
            "nan_policy": self.nan_policy,
            "size": self._size,
            "rows": np.frombuffer(rows, ROW),
            "stacked": stacked,
            "n_skipped": n_skipped,
        }

    def __setstate__(self, fields: Fields) -> None:
        Rolling.__init__(self, fields["size"], nan_policy=fields["nan_policy"])
        self.update_many(*(fields["rows"][name] for name in ROW.names or ()))
        self._resume(fields["stacked"], fields["n_skipped"])

    def __repr__(self) -> str:
        return f"Rolling(size={self._size}, {scores_shown(self)})"
