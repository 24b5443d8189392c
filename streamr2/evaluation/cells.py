"""Sums a batch by cell. The keys are numbered once, for all the models."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from streamr2.accumulators.errors import Errors
from streamr2.accumulators.summing import summarise_batch, summarise_groups
from streamr2.evaluation.options import LogBatch, Options
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Floats, Integers
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import Codes, number_integers, number_keys, number_rows
from streamr2.inputs.keys import as_key
from streamr2.inputs.times import LATEST
from streamr2.kernel.state_array import StateArray

# A cell's key holds its groups, or None if there are no such columns; then its period, or None.
Cell = tuple[Any, ...]
NO_TIME = LATEST


class Cells:
    """The `keys` of one batch, and each row's place among them."""

    def __init__(self, options: Options, groups: list[Any], seconds: Any) -> None:
        parts: list[tuple[list[Any], Codes | None]] = []
        for name, column in zip(options.by, groups, strict=True):
            try:
                parts.append(number_keys(column))
            except InputError as error:
                raise InputError(name, error.row, error.cause, in_table=True) from None
        parts = parts or [([None], None)]
        parts.append(_number_periods(options, seconds) if options.every else ([None], None))
        self.keys, self.codes = _combined(parts)

    def sums(self, y_true: Floats, y_pred: Floats, weight: Floats | None, omit: bool) -> StateArray:
        rows = Batch(y_true, y_pred, weight, omit)
        if self.codes is None:
            return summarise_batch(rows).merged()
        return summarise_groups(rows, self.codes, len(self.keys))

    def errors(self, batch: LogBatch, models: int) -> Iterator[dict[Cell, Errors]]:
        """For each model. The rows have been checked."""
        order, ends = slice(None), [0, len(batch.y_true)]
        if self.codes is not None:
            narrow = self.codes.astype(np.min_scalar_type(len(self.keys)))  # which sorts faster
            order = np.argsort(narrow, kind="stable")  # type: ignore[assignment]
            ends = [0, *np.bincount(self.codes, minlength=len(self.keys)).cumsum().tolist()]
        y_true = batch.y_true[order]
        weights = [] if batch.weight is None else [batch.weight[order]]
        for y_pred in batch.y_preds[:models]:
            columns = y_true, y_pred[order], *weights
            found = {key: Errors(nan_policy="omit") for key in self.keys}
            for errors, (start, stop) in zip(found.values(), pairwise(ends), strict=True):
                errors.update_many(*(column[start:stop] for column in columns))
            yield found


def _combined(parts: list[tuple[list[Any], Codes | None]]) -> tuple[list[Cell], Codes | None]:
    """From numbered columns, the tuples that their rows hold. Without codes, one is constant."""
    places: list[Integers] = []
    codes, count = None, 1
    for distinct, more in parts:
        if more is None:
            pairs = np.arange(count)
        elif codes is None:
            pairs, codes = np.arange(len(distinct)), more
        else:
            pairs, codes = _number_pairs(codes, more, len(distinct))
        before, own = np.divmod(pairs, max(1, len(distinct)))
        places, count = [*(column[before] for column in places), own], len(pairs)
    columns = (
        map(part[0].__getitem__, at.tolist()) for part, at in zip(parts, places, strict=True)
    )
    return list(zip(*columns, strict=True)), codes


def _number_pairs(first: Codes, second: Codes, width: int) -> tuple[Integers, Codes]:
    codes = np.empty(len(first), np.int32)
    return number_integers(
        lambda a, b: first[a:b].astype(np.int64) * width + second[a:b], codes
    ), codes


def _number_periods(options: Options, seconds: Any) -> tuple[list[Any], Codes]:
    periods: Any = options.periods()

    def steps(start: int, stop: int) -> Integers:
        piece = seconds[start:stop]
        if piece.dtype.kind != "f":
            return piece // periods.step  # type: ignore[no-any-return]
        whole: Floats = np.nan_to_num(np.floor(piece / periods.step), nan=NO_TIME)
        return whole.astype(np.int64)

    def number_span(first: int, codes: Codes) -> list[Any]:
        numbers = number_integers(lambda a, b: steps(first + a, first + b), codes).tolist()
        return [None if n == NO_TIME else as_key(periods.start(n), "period") for n in numbers]

    return number_rows(number_span, len(seconds))
