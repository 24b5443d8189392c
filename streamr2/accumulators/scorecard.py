"""Several models scored on one log, by group and period: what the command line keeps."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.base import Mergeable
from streamr2.accumulators.batch import Batch
from streamr2.accumulators.columns import Floats
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.key_columns import combine, number_keys
from streamr2.accumulators.saving import Fields, read_nested
from streamr2.accumulators.states import as_records, merged, read_states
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


class Scorecard(Mergeable, saved_as="Scorecard"):
    """`cells[model]` is keyed by (group, period start); None stands for what is absent."""

    _omit = True

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.cells = {model: Grouped(nan_policy="omit") for model in columns.pred}
        self.stretches = Stretches(len(columns.pred))

    def add(self, batch: LogBatch) -> None:
        y_true, weight = batch.y_true, batch.weight
        if batch.seconds is not None and self.columns.every:  # a row needs its period
            y_true = np.where(np.isfinite(batch.seconds), y_true, np.nan)
        keys, codes = self._number_cells(batch)
        for cells, y_pred in zip(self.cells.values(), batch.y_preds, strict=True):
            rows = Batch(y_true, y_pred, weight, omit=True)
            if codes is None:
                cells._absorb(keys, merged(rows.summarise()))
            else:
                cells._add(rows, keys, codes)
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
        return combine([(groups, codes), (starts, period_codes)])

    def totals(self) -> dict[str, Accumulator]:
        return {model: cells.total() for model, cells in self.cells.items()}

    def margin(self, model: str, axis: int) -> Grouped:
        """A model's cells merged by group (axis 0) or by period (axis 1)."""
        keys, packed = self.cells[model]._contents()
        margin = Grouped()
        margin._absorb([key[axis] for key in keys], packed)
        return margin

    def _settings(self) -> Fields:
        return {f"--{name}": value for name, value in self.columns._asdict().items()}

    def _merge(self, other: Self) -> None:
        for model, cells in self.cells.items():
            cells += other.cells[model]
        self.stretches.extend(other.stretches.states)

    def _same_rows(self, other: Self) -> bool:
        return all(cells._same_rows(other.cells[model]) for model, cells in self.cells.items())

    def __copy__(self) -> Self:
        twin = type(self)(self.columns)
        twin._merge(self)
        return twin

    def _fields(self) -> Fields:
        return {
            "columns": self.columns._asdict(),
            "cells": tuple(self.cells.values()),
            "stretches": as_records(b"".join(self.stretches.states)),
        }

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        columns = Columns(**fields["columns"])
        texts = [columns.true, *columns.pred, *columns.missing]
        texts += [name for name in (columns.weight, columns.by, columns.time) if name is not None]
        if not columns.pred or type(columns.pred) is not list or set(map(type, texts)) != {str}:
            raise ValueError("its columns are not names")
        if columns.every is not None:
            duration_seconds(columns.every, "its period")
        restored = cls(columns)
        cells = read_nested(fields["cells"], len(columns.pred))
        if not all(type(g) is Grouped and all(map(_is_cell, g)) for g in cells):
            raise ValueError("its cells are not keyed by group and period")
        restored.cells = dict(zip(columns.pred, cells, strict=True))
        if len(restored.cells) != len(cells):
            raise ValueError("a model stands twice")
        restored.stretches.restore(read_states(fields["stretches"]))
        return restored

    def __repr__(self) -> str:
        return "; ".join(f"{model}: {total._shown()}" for model, total in self.totals().items())


def _is_cell(key: object) -> bool:
    match key:
        case (str() | None, None):
            return True
        case (str() | None, datetime(tzinfo=zone)):
            return zone == UTC
    return False
