"""A metric's value after every row."""

import math
from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from streamr2.accumulators.decaying import Decaying
from streamr2.accumulators.rolling import Rolling
from streamr2.accumulators.summing import summarise
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Floats, aligned
from streamr2.inputs.durations import Duration, duration_seconds
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import number_keys
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import precise_column
from streamr2.kernel.curves import Curves
from streamr2.kernel.metrics import METRICS, PROPERTIES
from streamr2.kernel.threads import CHUNK, in_threads


def curve(
    y_true: object,
    y_pred: object,
    weight: object = None,
    *,
    window: int | Duration | None = None,
    half_life: float | Duration | None = None,
    time: object = None,
    by: object = None,
    metrics: str | Sequence[str] = ("r2",),
    nan_policy: NanPolicy = "raise",
) -> dict[str, Floats]:
    """For each metric, what an Accumulator, Rolling or Decaying would read after each row.

    >>> curve([2, 4, 5], [3, 4, 2], window=2, metrics="mae")
    {'mae': array([1. , 0.5, 1.5])}

    With `by`, each group has a curve of its own. With `time`, the span is a duration.
    """
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in set(names) - set(PROPERTIES):
        raise ValueError(f"a curve has no metric {name!r}; choose from {', '.join(PROPERTIES)}")
    span, is_timed = _span(window, half_life, time)
    batch = Batch(y_true, y_pred, weight, omits(nan_policy))
    length, (true, pred, weights) = batch.length, batch.floats(0, batch.length)
    counted = summarise(true, pred, weights, batch.omit).merged()["n"].sum()
    clock = None
    if is_timed:
        clock = precise_column(aligned(time, "time", length), "time", batch.omit, weights)
        true = np.where(np.isnan(clock), np.nan, true)
    if counted < length or is_timed:
        with np.errstate(all="ignore"):
            known = ~(np.isnan(true) | np.isnan(pred))
            weights = np.where(known, 1.0 if weights is None else np.nan_to_num(weights), 0)
    columns, order, ends = [true, pred, weights, clock], None, [0, length]
    if by is not None:
        keys, codes = number_keys(aligned(by, "by", length))
        order = np.argsort(codes.astype(np.min_scalar_type(len(keys))), kind="stable")
        ends = [0, *np.bincount(codes).cumsum().tolist()]
        columns = [None if column is None else column.take(order) for column in columns]
    ordered: list[Any] = [None if c is None else np.require(c, float, ["C", "A"]) for c in columns]
    if is_timed:
        _check_order(ordered[3], ends, order)
    elif counted < length:  # only counted rows fill a window or age it
        ordered[3] = np.cumsum(ordered[2] > 0, dtype=float)

    out = np.empty((len(names), length))
    curves = Curves(
        ordered[0], ordered[1], ordered[2], ordered[3], [METRICS[n] for n in names], out
    )
    parts = [(first, first, end) for first, end in pairwise(ends)]
    if window is not None and by is None and ordered[3] is None:
        size = int(span)
        cuts = [*range(0, length, max(CHUNK, 4 * size)), length]  # by the data, not the threads
        parts = [(max(0, first - size), first, end) for first, end in pairwise(cuts)]

    def work(start: int, stop: int) -> None:
        for oldest, first, end in parts[start:stop]:
            if window is None:
                curves.decayed(first, end, span)
            else:
                curves.rolling(oldest, first, end, span)

    in_threads(work, len(parts), max(1, len(parts) * CHUNK // max(1, length)))
    if order is not None:
        for values in out:
            values[order] = values.copy()
    return dict(zip(names, out, strict=True))


def _span(window: Any, half_life: Any, time: object) -> tuple[float, bool]:
    """The window or half-life, infinite for none; and whether it is in seconds."""
    if window is not None and half_life is not None:
        raise ValueError("give a window or a half_life, not both")
    name, span = ("half_life", half_life) if window is None else ("window", window)
    if isinstance(span, str | timedelta | np.timedelta64):
        if time is None:
            raise ValueError(f"{name} is a duration, so it needs `time`")
        return duration_seconds(span, name), True
    if span is None:
        return math.inf, False
    if time is not None:
        raise ValueError(f'with `time`, {name} must be a duration, such as "6h"')
    (Decaying if window is None else Rolling)(span)  # refuses what that type would
    return span, False


def _check_order(clock: Floats, ends: list[int], order: Any) -> None:
    timed = np.flatnonzero(~np.isnan(clock))
    back = np.flatnonzero(np.diff(clock[timed]) < 0)
    before, rows = (np.searchsorted(ends, timed[back + step], "right") for step in (0, 1))
    for row in timed[back + 1][before == rows][:1].tolist():
        place = row if order is None else int(order[row])
        raise InputError("time", place, "goes back; sort the rows by time")
