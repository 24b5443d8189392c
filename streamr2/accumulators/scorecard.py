"""Several models scored on one log, by group and period: what the command line keeps."""

from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.batch import Batch
from streamr2.accumulators.columns import Floats
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.key_columns import number_keys
from streamr2.accumulators.states import STATE
from streamr2.accumulators.stretches import Stretches
from streamr2.accumulators.times import EARLIEST, EPOCH, duration_seconds


class Columns(NamedTuple):
    """What was scored. Scorecards merge only if they agree on all of it."""

    true: str
    pred: list[str]
    weight: str | None
    by: str | None
    time: str | None
    every: str | None
    missing: list[str]

    def numeric(self) -> list[str]:
        return list(dict.fromkeys(name for name in (self.true, *self.pred, self.weight) if name))

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.numeric(), *filter(None, (self.by, self.time))]))


class LogBatch(NamedTuple):
    y_true: Floats
    y_preds: list[Floats]
    weight: Floats | None
    groups: Any
    seconds: Floats | None


class Scorecard:
    """`cells[model]` is keyed by (group, period start); None stands for what is absent."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.cells = {model: Grouped(nan_policy="omit") for model in columns.pred}
        self.stretches = Stretches()

    def add(self, batch: LogBatch) -> None:
        y_true, weight = batch.y_true, batch.weight
        if batch.seconds is not None and self.columns.every:  # a row needs its period
            y_true = np.where(np.isfinite(batch.seconds), y_true, np.nan)
        keys, codes = self._number_cells(batch)
        for cells, y_pred in zip(self.cells.values(), batch.y_preds, strict=True):
            rows = Batch(y_true, y_pred, weight, omit=True)
            packed = rows.summarise() if codes is None else rows.summarise_groups(codes, len(keys))
            cells._absorb(keys * (len(packed) // STATE.itemsize) if codes is None else keys, packed)
        self.stretches.add(y_true, batch.y_preds, weight)

    def _number_cells(self, batch: LogBatch) -> tuple[list[Any], Any]:
        groups, codes = ([None], None) if batch.groups is None else number_keys(batch.groups)
        if batch.seconds is None or not self.columns.every:
            return [(group, None) for group in groups], codes
        every = duration_seconds(self.columns.every, "every")
        timed = np.where(np.isfinite(batch.seconds), batch.seconds, np.nan)
        numbers, period_codes = number_keys(np.floor(timed / every))
        starts = [
            n if n is None else EPOCH + timedelta(seconds=max(EARLIEST, n * every)) for n in numbers
        ]
        if codes is None:
            return [(None, start) for start in starts], period_codes
        pairs, codes = number_keys(codes.astype(np.int64) * len(starts) + period_codes)
        return [(groups[pair // len(starts)], starts[pair % len(starts)]) for pair in pairs], codes

    def totals(self) -> dict[str, Accumulator]:
        return {model: cells.total() for model, cells in self.cells.items()}

    def margin(self, model: str, axis: int) -> Grouped:
        """A model's cells merged by group (axis 0) or by period (axis 1)."""
        keys, packed = self.cells[model]._contents()
        merged = Grouped()
        merged._absorb([key[axis] for key in keys], packed)
        return merged

    def __iadd__(self, other: Self) -> Self:
        for model, cells in self.cells.items():
            cells += other.cells[model]
        self.stretches.extend(other.stretches.states)
        return self
