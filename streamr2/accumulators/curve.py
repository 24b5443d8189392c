"""A metric's value after every row."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.accumulators.decaying import Decaying
from streamr2.accumulators.rolling import Rolling
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import Floats
from streamr2.inputs.durations import Duration, duration_seconds
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import ByCode, number_keys
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import precise_column
from streamr2.kernel import builds
from streamr2.kernel.curves import Curves
from streamr2.kernel.limits import LARGEST_MAGNITUDE, OVERFLOW
from streamr2.kernel.metrics import METRICS, PROPERTIES
from streamr2.kernel.state_array import StateArray
from streamr2.kernel.threads import CHUNK, even_spans, in_threads, spans

WINDOWS_IN_A_PIECE = 4  # at least, since a piece sums the window before it too


class Piece(NamedTuple):
    """Rows whose values can be worked out apart from the others'."""

    first: int
    end: int
    oldest: int = 0  # the first row that a window may hold
    before: StateArray = StateArray(1)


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
    beside = ({"time": time} if is_timed else {}) | ({} if by is None else {"by": by})
    batch = Batch(y_true, y_pred, weight, omits(nan_policy), **beside)
    length, groups = batch.length, None
    columns, chunks = _checked(batch)
    if by is not None:
        keys, codes = number_keys(batch.beside["by"])
        groups = ByCode(codes, len(keys))
        columns = groups.sorted(columns)
    columns = [column if column is None else np.ascontiguousarray(column) for column in columns]
    true, pred, weights, clock = columns
    if is_timed:
        _check_order(clock, groups)
    elif weights is not None and not weights.all():  # only counted rows fill a window or age it
        clock = np.cumsum(weights > 0, dtype=float)

    out = np.empty((len(names), length))
    curves = Curves(true, pred, weights, clock, span, [METRICS[name] for name in names], out)
    if groups:
        pieces = [Piece(first, end, first) for first, end in groups.spans]
    elif window is not None:
        pieces = _rolling_pieces(length, span, clock)
    elif half_life is None:
        pieces = _cumulative_pieces(length, chunks)
    else:
        pieces = [Piece(0, length)]

    def draw(some: tuple[int, int]) -> None:
        for first, end, oldest, before in pieces[slice(*some)]:
            if window is None:
                curves.decayed(before, first, end)
            else:
                curves.rolling(oldest, first, end)

    threads = length // CHUNK
    in_threads(draw, even_spans(len(pieces), min(len(pieces), 1 + threads)), threads)
    return {
        name: values.take(groups.places) if groups else values
        for name, values in zip(names, out, strict=True)
    }


def _rolling_pieces(length: int, size: float, clock: Floats | None) -> list[Piece]:
    firsts = np.arange(0, length, CHUNK)
    if len(firsts) < 2 or (clock is not None and np.isnan(clock).any()):
        return [Piece(0, length)]
    if clock is None:
        oldest = np.maximum(firsts - int(size), 0)
    else:
        oldest = np.searchsorted(clock, clock[firsts] - size, "right")
    step = CHUNK * (1 + WINDOWS_IN_A_PIECE * int((firsts - oldest).max()) // CHUNK)
    return [Piece(first, end, int(oldest[first // CHUNK])) for first, end in spans(0, length, step)]


def _cumulative_pieces(length: int, chunks: StateArray) -> list[Piece]:
    pieces, before = [], StateArray(1)
    for first, end in spans(0, length, CHUNK):
        pieces.append(Piece(first, end, before=before))
        if end < length:
            before = StateArray.joined([before, chunks[first // CHUNK]]).merged()
    return pieces


def _checked(batch: Batch) -> tuple[list[Any], StateArray]:
    """y_true, y_pred, weight (0 where a row does not count) and seconds; and each chunk's state."""
    true, pred, weight = batch.floats(0, batch.length)
    try:
        chunks = builds.blocks.Rows(true, pred, weight, batch.omit).by_chunk(CHUNK)
    except ValueError as refusal:
        batch.explain(refusal)
    total = snapshot(chunks)
    if total.weight + total.sse + total.m2_true + total.m2_pred >= LARGEST_MAGNITUDE:
        raise ValueError(OVERFLOW)
    seconds = None
    if "time" in batch.beside:
        seconds = precise_column(batch.beside["time"], "time", batch.omit, weight)
    if total.n_skipped or (seconds is not None and np.isnan(seconds).any()):
        known = [~np.isnan(c) for c in (true, pred, weight, seconds) if c is not None]
        weight = np.where(np.all(known, axis=0), 1.0 if weight is None else weight, 0)
    return [true, pred, weight, seconds], chunks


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


def _check_order(clock: Any, groups: ByCode | None) -> None:
    if (clock[1:] >= clock[:-1]).all():
        return
    timed = np.flatnonzero(~np.isnan(clock))
    back = np.flatnonzero(np.diff(clock[timed]) < 0)
    ends = [end for _, end in groups.spans] if groups else []
    before, after = (np.searchsorted(ends, timed[back + step], "right") for step in (0, 1))
    for place in timed[back + 1][before == after][:1].tolist():
        row = int((groups.places == place).argmax()) if groups else place
        raise InputError("time", row, "goes back; sort the rows by time")
