"""Metrics in which old rows fade."""

import math
from datetime import timedelta
from numbers import Real
from operator import index
from typing import Any, Self, final, overload

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.accumulators.mergeable import Mergeable, check_settings
from streamr2.accumulators.scores import (
    scores_shown,
)
from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.fading import Fading
from streamr2.accumulators.summing import summarise
from streamr2.accumulators.window import Window
from streamr2.inputs.batch import Batch
from streamr2.inputs.durations import Duration, duration_seconds, duration_text
from streamr2.inputs.rows import check_rows
from streamr2.inputs.scalars import NanPolicy, is_plain, omits
from streamr2.inputs.times import EARLIEST, LATEST, precise_column, precise_seconds
from streamr2.kernel import builds
from streamr2.kernel.possible import equal_within_rounding
from streamr2.kernel.state_array import StateArray
from streamr2.kernel.threads import CHUNK, spans
from streamr2.saving.layouts import Fields

FADED = 1e-300
# A batch is summed in runs, within which the weights neither round nor grow too much.
LONGEST_RUN, HALF_LIVES_IN_A_RUN = 1024, 32


@direct_update
class Decaying(Fading, Window, saved_as="Decaying"):
    """The metrics of all rows, each row's weight halving every `half_life` counted rows.

    >>> recent = Decaying(half_life=1)
    >>> recent.update_many([0, 0], [3, 0])
    >>> recent.mae
    1.0

    With a duration such as "6h", weights halve with time. Updates then take `time`, in any order.
    """

    __slots__ = ("__weakref__",)

    @overload
    def __new__(cls, half_life: float = ..., *, nan_policy: NanPolicy = ...) -> Self: ...
    @overload
    def __new__(cls, half_life: Duration, *, nan_policy: NanPolicy = ...) -> DecayingByTime: ...
    def __new__(cls, half_life: Any = None, *, nan_policy: NanPolicy = "raise") -> Any:
        is_timed = isinstance(half_life, str | timedelta | np.timedelta64)
        return super().__new__(DecayingByTime if is_timed else cls)

    def __init__(self, half_life: Any, *, nan_policy: NanPolicy = "raise") -> None:
        if not is_plain(half_life, Real) or not 0 < half_life < math.inf:
            raise ValueError(
                f"half_life is {half_life!r}; it must be a positive number of rows, or a duration"
            )
        self._half_life, self._omit = half_life, omits(nan_policy)

    @property
    def half_life(self) -> Any:
        """The number of rows, or the timedelta, over which a weight halves."""
        return self._half_life

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of rows, oldest first. If any row is refused, none is added."""
        batch, later = Batch(y_true, y_pred, weight, self._omit), Fading()
        later._half_life = self._half_life
        run = int(min(LONGEST_RUN, 1 + HALF_LIVES_IN_A_RUN * self._half_life))
        for start, stop in spans(0, batch.length, CHUNK):
            true, pred, weights = batch.floats(start, stop)
            growing = np.empty(len(true))
            check_rows(true, pred, weights, self._omit, start)
            later._weigh(true, pred, weights, run, growing)
            later._append_runs(builds.blocks.Rows(true, pred, growing, True).by_chunk(run))
        self._append(later)

    def __getstate__(self) -> Fields:
        state, age = self._contents()
        return {
            "nan_policy": self.nan_policy,
            "half_life": self._half_life,
            "state": state,
            "age": int(age),
        }

    def __setstate__(self, fields: Fields) -> None:
        Decaying.__init__(self, fields["half_life"], nan_policy=fields["nan_policy"])
        self._absorb(fields["state"])
        self._resume(index(fields["age"]), self.n)

    def __repr__(self) -> str:
        return f"Decaying(half_life={self._half_life:g}, {scores_shown(self)})"


@final
class DecayingByTime(Mergeable, Decaying, saved_as="DecayingByTime"):  # type: ignore[misc]
    """What `Decaying("6h")` gives. Weights are as they stand at the newest counted row."""

    __slots__ = ()

    def __init__(self, half_life: Duration, *, nan_policy: NanPolicy = "raise") -> None:
        self._half_life, self._omit = duration_seconds(half_life, "half_life"), omits(nan_policy)

    @property
    def half_life(self) -> timedelta:
        """The time over which a weight halves."""
        return timedelta(seconds=self._half_life)

    def update(self, y_true: object, y_pred: object, weight: object = 1.0, *, time: object) -> None:  # type: ignore[override]
        """Add one row. A refused row changes nothing."""
        if type(time) is not float or not EARLIEST <= time < LATEST:
            time = math.nan if weight == 0 else precise_seconds(time, "time", self._omit)
        self._update_at(y_true, y_pred, weight, time)

    def update_many(  # type: ignore[override]
        self, y_true: object, y_pred: object, weight: object = None, *, time: object
    ) -> None:
        """Add a batch of rows. If any row is refused, none is added."""
        batch = Batch(y_true, y_pred, weight, self._omit, time=time)
        true, pred, weights = batch.floats(0, batch.length)
        seconds = precise_column(batch.beside["time"], "time", self._omit, weights)
        checked = snapshot(summarise(true, pred, weights, self._omit))
        n, oldest = checked.n, seconds.min(initial=LATEST)
        if n < batch.length or math.isnan(oldest):
            counts = ~(np.isnan(true) | np.isnan(pred) | np.isnan(seconds)) & (
                weights is None or weights > 0
            )
            n, seconds = int(counts.sum()), np.where(counts, seconds, -math.inf)
        latest = seconds.max(initial=EARLIEST)
        with np.errstate(all="ignore"):
            faded = seconds - latest
            np.exp2(np.divide(faded, self._half_life, faded), faded)
            if weights is not None:
                faded *= weights
            faded[faded <= FADED] = 0  # past a float's range; such rows still count in `n`
        states = summarise(true, pred, faded, True)
        record = states.records[0]
        record["n"] = n if record["n"] else 0
        record["n_skipped"] = checked.n + checked.n_skipped - record["n"]
        self._absorb_at(states, latest)

    def __check_merge__(self, other: Self) -> None:
        check_settings({"half_life": self._text()}, {"half_life": other._text()})

    def __merge__(self, other: Self) -> None:
        self._absorb_at(StateArray.of(other), other._latest)

    def __same_rows__(self, other: Self) -> bool:
        ours, theirs = StateArray.of(self), StateArray.of(other)
        return self._latest == other._latest and equal_within_rounding(ours, theirs)

    def _text(self) -> str:
        return duration_text(int(self._half_life))

    def __getstate__(self) -> Fields:
        state, age = self._contents()
        fields = {"half_life": self._text(), "state": state, "age": age, "latest": self._latest}
        return {"nan_policy": self.nan_policy, **fields}

    def __setstate__(self, fields: Fields) -> None:
        DecayingByTime.__init__(self, fields["half_life"], nan_policy=fields["nan_policy"])
        self._absorb(fields["state"])
        self._resume(fields["age"], math.inf if self.n else 0)
        self._latest = fields["latest"]
        if not EARLIEST <= self._latest < LATEST:
            raise ValueError("its time is out of range")

    def __repr__(self) -> str:
        return f"Decaying(half_life={self._text()!r}, {scores_shown(self)})"
