"""Sums a batch by cell. The keys are numbered once, for all the models."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from streamr2.accumulators.errors import Errors
from streamr2.accumulators.summing import summarise_batch, summarise_groups
from streamr2.evaluation.options import LogBatch, Options
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Floats, Integers
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import ByCode, Codes, combine, number_integers, number_keys
from streamr2.inputs.keys import as_key
from streamr2.inputs.numbering import recode
from streamr2.inputs.times import NO_TIME
from streamr2.inputs.zones import Periods, as_zone
from streamr2.kernel.state_array import StateArray

# A cell's key holds its groups, or None if there are no such columns; then its period, or None.
Cell = tuple[Any, ...]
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
            return summarise_batch(rows)
        return summarise_groups(rows, self.codes, len(self.keys))

    def errors(self, batch: LogBatch, models: int) -> Iterator[dict[Cell, Errors]]:
        """For each model. The rows have been checked."""
        columns: list[Any] = [batch.y_true, batch.weight, *batch.y_preds[:models]]
        spans = [(0, len(batch.y_true))]
        if self.codes is not None:
            by_code = ByCode(self.codes, len(self.keys))
            columns, spans = by_code.sorted(columns), by_code.spans
        y_true, weight, *y_preds = columns
        for y_pred in y_preds:
            found = {key: Errors(nan_policy="omit") for key in self.keys}
            for errors, span in zip(found.values(), spans, strict=True):
                rows = slice(*span)
                errors.update_many(
                    y_true[rows], y_pred[rows], None if weight is None else weight[rows]
                )
            yield found


def _number_periods(options: Options, seconds: Any) -> tuple[list[Any], Codes]:
    periods: Any = options.periods()

    def steps(start: int, stop: int) -> Integers:
        piece = seconds[start:stop]
        if piece.dtype.kind != "f":
            return piece // periods.step  # type: ignore[no-any-return]
        whole: Floats = np.fmin(np.floor(piece / periods.step), NO_TIME)  # which replaces NaN
        return whole.astype(np.int64)

    numbers, codes = number_integers(steps, len(seconds))
    places: dict[Any, int] = {}
    starts = (_start(options.every, options.tz, number) for number in numbers.tolist())
    place_of = np.array([places.setdefault(start, len(places)) for start in starts], np.int32)
    if len(places) < len(numbers):
        recode(codes, place_of)
    return list(places), codes


@lru_cache(KNOWN_STARTS)
def _start(every: str, tz: str, steps: int) -> Any:
    """Cached, since each batch of a long run tends to meet the same periods."""
    return None if steps == NO_TIME else as_key(Periods(every, as_zone(tz)).start(steps), "period")
