"""Reduces a batch to states, on several threads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamr2.inputs.batch import Batch
from streamr2.inputs.key_columns import Codes, Span
from streamr2.kernel import builds
from streamr2.kernel.piles import sum_in_piles
from streamr2.kernel.runs import sum_by_code
from streamr2.kernel.state_array import StateArray
from streamr2.kernel.threads import CHUNK, ROWS_PER_THREAD, even_spans, in_threads, spans

MOST_CONVERTERS = 2  # threads, since each holds converted copies
MOST_PARTS = 16
MOST_PILES = 512  # for more to fit in the cache, each would be too small a block
# Each part has states of its own, so it needs this many rows to a group; a second, a quarter.
ROWS_PER_GROUP = 128


def summarise(y_true: object, y_pred: object, weight: object, omit: bool) -> StateArray:
    """The batch's one state."""
    if type(y_true) is type(y_pred) is np.ndarray and (
        weight is None or type(weight) is np.ndarray
    ):
        try:
            return builds.blocks.Rows(y_true, y_pred, weight, omit).total()
        except ValueError:
            pass  # the general path converts the arrays, or says what is wrong
    return summarise_batch(Batch(y_true, y_pred, weight, omit))


def summarise_batch(batch: Batch) -> StateArray:
    def converted(span: Span) -> StateArray:
        return builds.blocks.Rows(*batch.floats(*span), batch.omit).total()

    true, pred, *weight = batch.columns
    try:
        if all(map(builds.readable, batch.columns)):
            return builds.blocks.Rows(true, pred, weight[0] if weight else None, batch.omit).total()
        if batch.length <= ROWS_PER_THREAD:
            return converted((0, batch.length))
        pieces = spans(0, batch.length, ROWS_PER_THREAD)
        return StateArray.joined(in_threads(converted, pieces, MOST_CONVERTERS)).merged()
    except ValueError as refusal:
        batch.explain(refusal)


def summarise_groups(batch: Batch, codes: Codes, groups: int) -> StateArray:
    """One state for each code in range(groups)."""
    shares = batch.length / (ROWS_PER_GROUP * max(1, groups))

    def chunks(part: Span) -> Iterator[Any]:
        for start, stop in spans(*part, CHUNK):
            columns = batch.floats(start, stop)
            yield codes[start:stop], *(c if c is None else np.ascontiguousarray(c) for c in columns)

    def summed(part: Span) -> StateArray:
        if groups <= MOST_PILES and shares > 1:
            return sum_in_piles(chunks(part), groups, batch.omit, len(batch.columns) > 2)
        return sum_by_code(chunks(part), groups, batch.omit)

    count = int(min(MOST_PARTS, batch.length // ROWS_PER_THREAD, max(shares, min(2, 4 * shares))))
    count = 1 << max(0, count.bit_length() - 1)  # so that threads get as many each
    try:
        total, *others = in_threads(summed, even_spans(batch.length, count), count)
        for part in others:
            total += part
    except ValueError as refusal:
        batch.explain(refusal)
    return total


def summarise_matrices(true: Any, pred: Any, weight: Any, omit: bool) -> StateArray | None:
    """From arrays of shape (k, n), in one pass. None if the outputs have to go one by one."""
    if all(map(builds.readable, [true, pred] if weight is None else [true, pred, weight])):
        try:
            return builds.blocks.Rows(true.T, pred.T, weight, omit, 2).total()
        except ValueError:
            pass  # going one by one names the row
    return None
