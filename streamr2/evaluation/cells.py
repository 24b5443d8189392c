"""Sums a batch by cell. The keys are numbered once, for all the models."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from streamr2.accumulators.errors import Errors
from streamr2.accumulators.summing import summarise_batch, summarise_groups
from streamr2.evaluation.options import LogBatch, Options
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Floats, Integers
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import Codes, combine, number_integers, number_keys, number_rows
from streamr2.inputs.keys import as_key
from streamr2.inputs.times import LATEST
from streamr2.inputs.zones import Periods, as_zone
from streamr2.kernel.state_array import StateArray

# A cell's key holds its groups, or None if there are no such columns; then its period, or None.
Cell = tuple[Any, ...]
NO_TIME = LATEST
KNOWN_STARTS = 1 << 16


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
        self.keys, self.codes = combine(parts)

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


def _number_periods(options: Options, seconds: Any) -> tuple[list[Any], Codes]:
    periods: Any = options.periods()

    def steps(start: int, stop: int) -> Integers:
        piece = seconds[start:stop]
        if piece.dtype.kind != "f":
            return piece // periods.step  # type: ignore[no-any-return]
        whole: Floats = np.nan_to_num(np.floor(piece / periods.step), nan=NO_TIME)
        return whole.astype(np.int64)

    def number_span(first: int, codes: Codes) -> Any:
        return number_integers(lambda a, b: steps(first + a, first + b), codes).tolist()

    numbers, codes = number_rows(number_span, len(seconds))
    places: dict[Any, int] = {}
    starts = (_start(options.every, options.tz, number) for number in numbers)
    place_of = np.array([places.setdefault(start, len(places)) for start in starts], np.int32)
    return list(places), codes if len(places) == len(numbers) else place_of.take(codes)


@lru_cache(KNOWN_STARTS)
def _start(every: str, tz: str, steps: int) -> Any:
    """Cached, since each batch of a long run tends to meet the same periods."""
    return None if steps == NO_TIME else as_key(Periods(every, as_zone(tz)).start(steps), "period")
