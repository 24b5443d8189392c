"""Several models scored on one log, by group and period: what the command line keeps."""

import operator
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.container import absorb, keys_and_states
from streamr2.accumulators.grouped import Grouped, grouped_of
from streamr2.accumulators.mergeable import Mergeable, check_settings
from streamr2.accumulators.scores import scores_shown
from streamr2.accumulators.stores.table import merge_tables
from streamr2.accumulators.summing import summarise_batch, summarise_groups
from streamr2.evaluation.stretches import Stretches
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Floats
from streamr2.inputs.durations import duration_seconds
from streamr2.inputs.grid import Grid
from streamr2.inputs.key_columns import combine, number_keys
from streamr2.saving.layouts import Fields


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

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.cells = {model: Grouped(nan_policy="omit") for model in columns.pred}
        self.stretches = Stretches(len(columns.pred))
        self.unpredicted = [0] * len(columns.pred)  # rows that have an actual value, by model

    def add(self, batch: LogBatch) -> None:
        y_true, weight = batch.y_true, batch.weight
        if batch.seconds is not None and self.columns.every:  # a row needs its period
            y_true = np.where(np.isfinite(batch.seconds), y_true, np.nan)
        keys, codes = self._number_cells(batch)
        for cells, y_pred in zip(self.cells.values(), batch.y_preds, strict=True):
            rows = Batch(y_true, y_pred, weight, omit=True)
            if codes is None:
                absorb(cells, keys, summarise_batch(rows).merged())
            else:
                absorb(cells, keys, summarise_groups(rows, codes, len(keys)))
        self.stretches.add(y_true, batch.y_preds, weight)
        for model, y_pred in enumerate(batch.y_preds):
            if (gaps := np.isnan(y_pred)).any():
                gaps &= ~np.isnan(y_true) & (weight is None or weight > 0)
                self.unpredicted[model] += int(gaps.sum())

    def _number_cells(self, batch: LogBatch) -> tuple[list[Any], Any]:
        groups, codes = ([None], None) if batch.groups is None else number_keys(batch.groups)
        if batch.seconds is None or not self.columns.every:
            return [(group, None) for group in groups], codes
        grid, timed = Grid(self.columns.every), np.isfinite(batch.seconds)
        buckets = np.where(timed, grid.buckets(np.where(timed, batch.seconds, 0)), np.nan)
        numbers, period_codes = number_keys(buckets)
        starts = [None if number is None else grid.start(number) for number in numbers]
        if codes is None:
            return [(None, start) for start in starts], period_codes
        return combine([(groups, codes), (starts, period_codes)])

    def totals(self) -> dict[str, Accumulator]:
        return {model: cells.total() for model, cells in self.cells.items()}

    def margin(self, model: str, axis: int) -> Grouped:
        """A model's cells merged by group (axis 0) or by period (axis 1)."""
        keys, states = keys_and_states(self.cells[model])
        return grouped_of([key[axis] for key in keys], states)

    def __check_merge__(self, other: Self) -> None:
        check_settings(self._settings(), other._settings())

    def _settings(self) -> Fields:
        return {f"--{name}": value for name, value in self.columns._asdict().items()}

    def __merge__(self, other: Self) -> None:
        stretches = self.stretches.followed_by(other.stretches.states)
        unpredicted = list(map(operator.add, self.unpredicted, other.unpredicted))
        merge_tables(list(self.cells.values()), list(other.cells.values()))
        self.stretches.states, self.unpredicted = stretches, unpredicted

    def __same_rows__(self, other: Self) -> bool:
        return all(cells.__same_rows__(other.cells[model]) for model, cells in self.cells.items())

    def __copy__(self) -> Self:
        twin = type(self)(self.columns)
        twin.__merge__(self)
        return twin

    def __getstate__(self) -> Fields:
        return {
            "nan_policy": "omit",
            "columns": self.columns._asdict(),
            "cells": tuple(self.cells.values()),
            "stretches": self.stretches.states,
            "unpredicted": self.unpredicted if any(self.unpredicted) else None,
        }

    def __setstate__(self, fields: Fields) -> None:
        columns = Columns(**fields["columns"])
        texts = [columns.true, *columns.pred, *columns.missing]
        texts += [name for name in (columns.weight, columns.by, columns.time) if name is not None]
        if not columns.pred or type(columns.pred) is not list or set(map(type, texts)) != {str}:
            raise ValueError("its columns are not names")
        if columns.every is not None:
            duration_seconds(columns.every, "its period")
        cells = fields["cells"]
        if not all(type(g) is Grouped and all(map(_is_cell, g)) for g in cells):
            raise ValueError("its cells are not keyed by group and period")
        self.cells = dict(zip(columns.pred, cells, strict=True))
        self.unpredicted = fields["unpredicted"] or [0] * len(cells)
        if [type(count) for count in self.unpredicted] != [int] * len(cells):
            raise ValueError("its counts do not match its models")
        if len(self.cells) != len(cells):
            raise ValueError("a model stands twice")
        self.columns, self.stretches = columns, Stretches(len(cells), fields["stretches"])

    def __repr__(self) -> str:
        return "; ".join(
            f"{model}: {scores_shown(total)}" for model, total in self.totals().items()
        )


def _is_cell(key: object) -> bool:
    match key:
        case (str() | None, None):
            return True
        case (str() | None, datetime(tzinfo=zone)):
            return zone == UTC
    return False
