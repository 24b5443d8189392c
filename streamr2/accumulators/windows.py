"""Metrics of the recent rows: a hard window, and a fading one."""

import math
from numbers import Integral, Real
from typing import NoReturn, Self, final

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.base import Scores
from streamr2.accumulators.batch import CHUNK, Batch, blocks, spans
from streamr2.accumulators.rows import own_update
from streamr2.accumulators.saving import Fields, Saveable
from streamr2.accumulators.scalars import NanPolicy, omits
from streamr2.accumulators.sliding import Fading, Queue
from streamr2.accumulators.states import as_records, as_rows, read_rows, read_states


class Window(Scores, Saveable):
    __slots__ = ()

    def snapshot(self) -> Accumulator:
        """The window as it stands, as a read-only Accumulator that can be merged."""
        return snapshot(self._packed(), self._omit)

    def __add__(self, other: object) -> NoReturn:
        raise TypeError("windows do not merge; merge their snapshot()s instead")

    __radd__ = __add__


@final
@own_update
class Rolling(Queue, Window, saved_as="Rolling"):
    """The metrics of the last `size` counted rows. A row that has left leaves no trace.

    >>> window = Rolling(size=2)
    >>> window.update_many([1e14, 2, 4], [0, 3, 4])
    >>> window.mse
    0.5
    """

    __slots__ = ("__weakref__",)

    def __init__(self, size: int, *, nan_policy: NanPolicy = "raise") -> None:
        if not isinstance(size, Integral) or not 1 <= int(size) < 2**62:
            raise ValueError(f"a window's size is {size!r}; it must be a number of rows, 1 or more")
        self._size, self._omit = size, omits(nan_policy)

    @property
    def size(self) -> int:
        """The number of rows in a full window."""
        return self._size

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of rows, oldest first. If any row is refused, none is added."""
        batch, later, first = Batch(y_true, y_pred, weight, self._omit), Queue(), 0
        later._size = self._size
        whole = None
        if batch.length > self._size + 1000:  # rows that would only pass through are only checked
            whole = snapshot(batch.summarise(), False)
            first = max(0, whole.n - self._size)  # at least `size` counted rows follow this one
        batch.feed(later, first)
        self._append(later, (whole or later).n_skipped)

    def _fields(self) -> Fields:
        rows, stacked, n_skipped = self._contents()
        return {
            "size": self._size,
            "rows": as_rows(rows),
            "stacked": stacked,
            "n_skipped": n_skipped,
        }

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(fields["size"], nan_policy=fields["nan_policy"])
        restored._feed(*read_rows(fields["rows"]), 0)
        restored._resume(fields["stacked"], fields["n_skipped"])
        return restored

    def __repr__(self) -> str:
        return f"Rolling(size={self._size}, {self._shown()})"


@final
@own_update
class Decaying(Fading, Window, saved_as="Decaying"):
    """The metrics of all rows, each row's weight halving every `half_life` counted rows.

    >>> recent = Decaying(half_life=1)
    >>> recent.update_many([0, 0], [3, 0])
    >>> recent.mae
    1.0
    """

    __slots__ = ("__weakref__",)

    def __init__(self, half_life: float, *, nan_policy: NanPolicy = "raise") -> None:
        if not isinstance(half_life, Real) or not 0 < half_life < math.inf:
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
            later._append_runs(blocks.Rows(true, pred, growing, True).by_chunk(run))
        self._append(later)

    def _fields(self) -> Fields:
        state, age = self._contents()
        return {"half_life": self._half_life, "state": as_records(state).reshape(()), "age": age}

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(fields["half_life"], nan_policy=fields["nan_policy"])
        restored._absorb(read_states(fields["state"], 1))
        restored._resume(fields["age"])
        return restored

    def __repr__(self) -> str:
        return f"Decaying(half_life={self._half_life:g}, {self._shown()})"
