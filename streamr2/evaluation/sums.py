"""The inside of a Scorecard: how it takes rows, merges and rolls up."""

import copy
import operator
from collections.abc import Callable
from typing import Any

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
from streamr2.inputs.keys import typed_key
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.state_array import StateArray

KeyTypes = list[set[type]]  # the types that each key column holds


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
        self._key_types: KeyTypes | None = None  # found when they are first needed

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
        self._key_types = None
        for table, array in zip(self.tables(), states, strict=True):
            absorb(table, keys, array)

    def key_types(self, *others: Sums) -> KeyTypes:
        """Give the types that each key column holds, here or in the others."""
        if self._key_types is None:
            cells = [cell for table in self.cells.values() for cell in table]
            places = map(operator.itemgetter, range(len(self.options.by)))
            self._key_types = [set(map(type, map(place, cells))) for place in places]
        columns = zip(self._key_types, *(other.key_types() for other in others), strict=True)
        return [set().union(*column) for column in columns]

    def with_keys_typed(self, *others: Sums) -> Sums:
        """Where a key column holds text and other types, here or in the others, let "3" be 3.

        A text file cannot say that its keys are numbers or dates, as a frame of the same rows does.
        """
        types = self.key_types(*others)
        if not any(str in column and column - {str, type(None)} for column in types):
            return self

        def typed(cell: Cell) -> Cell:
            parts = zip(cell[:-1], types, strict=True)
            return *(typed_key(k, kinds) if type(k) is str else k for k, kinds in parts), cell[-1]

        return self._with_cells_renamed(self.options, typed)

    def merge(self, other: Sums) -> None:
        """All or none."""
        ours, theirs = self.with_keys_typed(other), other.with_keys_typed(self)
        merged = {
            "stretches": Stretches(
                len(self.cells), self.stretches.followed_by(other.stretches.states)
            ),
            "unpredicted": list(
                map(operator.add, self.unpredicted, other.unpredicted, strict=True)
            ),
            "errors": {
                model: found | _merged_errors(found, theirs.errors[model].items())
                for model, found in ours.errors.items()
            },
            "sample": None if any(self.cells.values()) else other.sample,
            "_key_types": ours.key_types(theirs),
        }
        fields = vars(ours) | merged
        merge_tables(ours.tables(), theirs.tables())
        self.__dict__ = fields

    def rolled_up(self, places: list[int], keeps_period: bool) -> Sums:
        """With the groups at these places alone."""
        options = self.options._replace(by=[self.options.by[place] for place in places])
        if options.every and not keeps_period:
            options = options._replace(time=None, every=None, tz="UTC")

        def coarser(key: Cell) -> Cell:
            return *([key[p] for p in places] or [None]), key[-1] if keeps_period else None

        return self._with_cells_renamed(options, coarser)

    def _with_cells_renamed(self, options: Options, rename: Callable[[Cell], Cell]) -> Sums:
        """Give a copy in which the cells that get the same new key are merged."""
        renamed = Sums(options, self.nan_policy)
        for table, old in zip(renamed.tables(), self.tables(), strict=True):
            keys, states = keys_and_states(old)
            absorb(table, list(map(rename, keys)), states)
        for model, found in self.errors.items():
            renamed.errors[model] = _merged_errors({}, ((rename(k), e) for k, e in found.items()))
        renamed.stretches = copy.copy(self.stretches)
        renamed.unpredicted = list(self.unpredicted)
        renamed.sample = self.sample if options.time == self.options.time else None
        return renamed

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
