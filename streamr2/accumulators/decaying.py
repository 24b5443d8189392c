"""Metrics in which old rows fade."""

import math
from numbers import Real
from typing import final

import numpy as np

from streamr2.accumulators.scores import (
    scores_shown,
)
from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.fading import Fading
from streamr2.accumulators.window import Window
from streamr2.inputs.batch import Batch
from streamr2.inputs.scalars import NanPolicy, is_plain, omits
from streamr2.kernel import builds
from streamr2.kernel.threads import CHUNK, spans
from streamr2.saving.layouts import Fields


@final
@direct_update
class Decaying(Fading, Window, saved_as="Decaying"):
    """The metrics of all rows, each row's weight halving every `half_life` counted rows.

    >>> recent = Decaying(half_life=1)
    >>> recent.update_many([0, 0], [3, 0])
    >>> recent.mae
    1.0
    """

    __slots__ = ("__weakref__",)

    def __init__(self, half_life: float, *, nan_policy: NanPolicy = "raise") -> None:
        if not is_plain(half_life, Real) or not 0 < half_life < math.inf:
            raise ValueError(f"half_life is {half_life!r}; it must be a positive number of rows")
        self._half_life, self._omit = half_life, omits(nan_policy)

    @property
    def half_life(self) -> float:
        """The number of rows over which a weight halves."""
        return self._half_life

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of rows, oldest first. If any row is refused, none is added."""
        batch, later = Batch(y_true, y_pred, weight, self._omit), Fading()
        later._half_life, later._omit = self._half_life, self._omit
        run = int(min(1024, 1 + 32 * self._half_life))  # weights within a run stay in range
        for start, stop in spans(0, batch.length, CHUNK):
            true, pred, weights = batch.floats(start, stop)
            growing = np.empty(len(true))
            later._weigh(true, pred, weights, start, run, growing)
            later._append_runs(builds.blocks.Rows(true, pred, growing, True).by_chunk(run))
        self._append(later)

    def __getstate__(self) -> Fields:
        state, age = self._contents()
        return {
            "nan_policy": self.nan_policy,
            "half_life": self._half_life,
            "state": state,
            "age": age,
        }

    def __setstate__(self, fields: Fields) -> None:
        Decaying.__init__(self, fields["half_life"], nan_policy=fields["nan_policy"])
        self._absorb(fields["state"])
        self._resume(fields["age"])

    def __repr__(self) -> str:
        return f"Decaying(half_life={self._half_life:g}, {scores_shown(self)})"
