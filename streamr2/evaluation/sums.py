"""The inside of a Scorecard: how it takes rows, merges and rolls up."""

import copy
import operator
from typing import Any, Self

import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.container import absorb, keys_and_states
from streamr2.accumulators.errors import Errors
from streamr2.accumulators.grouped import Grouped, grouped_of
from streamr2.accumulators.stores.table import merge_tables
from streamr2.evaluation.cells import Cell, Cells
from streamr2.evaluation.options import LogBatch, Options
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.stretches import Stretches
from streamr2.inputs.errors import InputError
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.state_array import StateArray


class Sums:
    """`shared[model]` holds the model and the baseline, each on the rows that both have."""

    def __init__(self, options: Options, nan_policy: NanPolicy = "omit") -> None:
        self.options, self.nan_policy, self._omit = options, nan_policy, omits(nan_policy)
        self.cells = {model: Grouped(nan_policy="omit") for model in options.pred}
        compared = [] if options.baseline is None else options.pred
        self.shared = {model: (Grouped(), Grouped()) for model in compared}
        tallied = options.pred if options.needs_errors() else []
        self.errors: dict[str, dict[Cell, Errors]] = {model: {} for model in tallied}
        self.stretches = Stretches(len(options.pred))
        self.unpredicted = [0] * len(options.pred)  # rows that have an actual value, by model
        self.sample: Sample | None = None

    def tables(self) -> list[Grouped]:
        return [*self.cells.values(), *(table for pair in self.shared.values() for table in pair)]

    def totals(self) -> dict[str, Accumulator]:
        return {model: cells.total() for model, cells in self.cells.items()}

    def add(self, batch: LogBatch, follows_order: bool = True) -> None:
        """A refusal names its column and its row in the batch, and leaves the sums unusable."""
        options, models = self.options, len(self.cells)
        cells = Cells(options, batch.groups, batch.seconds)
        if options.every and any(key[-1] is None for key in cells.keys):  # a row needs its period
            batch = batch._replace(y_true=np.where(np.isnan(batch.seconds), np.nan, batch.y_true))
        own = [self._checked(cells, batch, place) for place in range(len(batch.y_preds))]
        has_gaps = [bool(states["n_skipped"].any()) for states in own]
        gaps = [
            np.isnan(p) if some else None for p, some in zip(batch.y_preds, has_gaps, strict=True)
        ]

        def shared(scored: int, other: int) -> StateArray:
            if (gap := gaps[other]) is None:
                return own[scored]
            y_true = np.where(gap, np.nan, batch.y_true)
            return cells.sums(y_true, batch.y_preds[scored], batch.weight, True)

        pairs = [s for m in range(len(self.shared)) for s in (shared(m, -1), shared(-1, m))]
        self.absorb(cells.keys, own[:models] + pairs)
        if self.errors:
            for ours, found in zip(self.errors.values(), cells.errors(batch, models), strict=True):
                ours |= _merged_errors(ours, found.items())
        if follows_order:
            self.stretches.add(batch.y_true, batch.y_preds[:models], batch.weight)
            for model, gap in enumerate(gaps[:models]):
                if gap is not None:
                    gap &= ~np.isnan(batch.y_true) & (batch.weight is None or batch.weight > 0)
                    self.unpredicted[model] += int(gap.sum())

    def _checked(self, cells: Cells, batch: LogBatch, place: int) -> StateArray:
        options = self.options
        try:
            return cells.sums(batch.y_true, batch.y_preds[place], batch.weight, self._omit)
        except InputError as error:
            predicted = options.predicted()[place]
            names = {"y_true": options.true, "y_pred": predicted, "weight": options.weight}
            raise InputError(names[error.column], error.row, error.cause, in_table=True) from None

    def absorb(self, keys: list[Cell], states: list[StateArray]) -> None:
        """One array for each of `tables`."""
        for table, array in zip(self.tables(), states, strict=True):
            absorb(table, keys, array)

    def merge(self, other: Self) -> None:
        """All or none."""
        stretches = self.stretches.followed_by(other.stretches.states)
        unpredicted = list(map(operator.add, self.unpredicted, other.unpredicted))
        errors = {m: e | _merged_errors(e, other.errors[m].items()) for m, e in self.errors.items()}
        sample = None if any(self.cells.values()) else other.sample
        merge_tables(self.tables(), other.tables())
        self.stretches.states, self.unpredicted = stretches, unpredicted
        self.errors, self.sample = errors, sample

    def rolled_up(self, places: list[int], keeps_period: bool) -> "Sums":
        """With the groups at these places alone."""
        options = self.options._replace(by=[self.options.by[place] for place in places])
        if options.every and not keeps_period:
            options = options._replace(time=None, every=None, tz="UTC")
        rolled = Sums(options, self.nan_policy)

        def coarser(key: Cell) -> Cell:
            return *([key[p] for p in places] or [None]), key[-1] if keeps_period else None

        for table, finer in zip(rolled.tables(), self.tables(), strict=True):
            keys, states = keys_and_states(finer)
            absorb(table, list(map(coarser, keys)), states)
        for model, found in self.errors.items():
            rolled.errors[model] = _merged_errors({}, ((coarser(k), e) for k, e in found.items()))
        rolled.stretches = copy.copy(self.stretches)
        rolled.unpredicted = list(self.unpredicted)
        rolled.sample = self.sample if options.time == self.options.time else None
        return rolled

    def margin(self, model: str, by_period: bool) -> Grouped:
        """A model's cells merged by period, or else by their groups."""
        keys, states = keys_and_states(self.cells[model])
        part = -1 if by_period else 0 if len(self.options.by) < 2 else slice(-1)
        return grouped_of([key[part] for key in keys], states)


def _merged_errors(ours: dict[Cell, Errors], more: Any) -> dict[Cell, Errors]:
    """New states for the keys in `more`, so that no two scorecards share one that changes."""
    merged: dict[Cell, Errors] = {}
    for key, errors in more:
        if key not in merged:
            merged[key] = Errors(nan_policy="omit")
            if key in ours:
                merged[key] += ours[key]
        merged[key] += errors
    return merged
