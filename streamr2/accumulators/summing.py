"""Reduces a batch to states, on several threads."""

from itertools import chain, pairwise
from typing import Any

import numpy as np

from streamr2.inputs.batch import Batch
from streamr2.inputs.key_columns import Codes
from streamr2.kernel import builds
from streamr2.kernel.grouping import add_by_code, sort_by_code
from streamr2.kernel.state_array import StateArray
from streamr2.kernel.threads import CHUNK, ROWS_PER_THREAD, in_threads, spans

ROWS_WORTH_SORTING = 96  # with this many to a group, the block sums beat adding each row


def summarise(y_true: object, y_pred: object, weight: object, omit: bool) -> StateArray:
    """States whose merge is the state of the batch."""
    if (
        type(y_true) is type(y_pred) is np.ndarray
        and (weight is None or type(weight) is np.ndarray)
        and y_true.size < 2 * ROWS_PER_THREAD
    ):
        try:
            return builds.blocks.Rows(y_true, y_pred, weight, omit).by_chunk(CHUNK)
        except ValueError:
            pass  # the general path converts the arrays, or says what is wrong
    return summarise_batch(Batch(y_true, y_pred, weight, omit))


def summarise_batch(batch: Batch) -> StateArray:
    """States whose merge is the state of the batch."""

    def in_place(first_chunk: int, end_chunk: int) -> StateArray:
        true, pred, *weight = (c[first_chunk * CHUNK : end_chunk * CHUNK] for c in batch.columns)
        return builds.blocks.Rows(true, pred, weight[0] if weight else None, batch.omit).by_chunk(
            CHUNK
        )

    def converted(first_chunk: int, end_chunk: int) -> StateArray:
        pieces = spans(first_chunk * CHUNK, end_chunk * CHUNK, 2 * CHUNK)
        return StateArray.joined(
            [builds.blocks.Rows(*batch.floats(*p), batch.omit).by_chunk(CHUNK) for p in pieces]
        )

    chunks = -(-batch.length // CHUNK)
    try:
        if all(map(builds.readable, batch.columns)):
            return StateArray.joined(in_threads(in_place, chunks, ROWS_PER_THREAD // CHUNK))
        if chunks == 1:
            return builds.blocks.Rows(*batch.floats(0, CHUNK), batch.omit).by_chunk(CHUNK)
        # Each thread holds converted copies, so two at most keep the memory small.
        return StateArray.joined(
            in_threads(converted, chunks, max(ROWS_PER_THREAD // CHUNK, chunks // 2))
        )
    except ValueError as refusal:
        batch.explain(refusal)


def summarise_groups(batch: Batch, codes: Codes, groups: int) -> StateArray:
    """One state for each code in range(groups)."""
    # Each part has states of its own. Parts are cut by the data alone, whatever the threads.
    parts = min(16, batch.length // max(ROWS_PER_THREAD, 32 * groups))
    parts = 1 << max(0, parts.bit_length() - 1)

    def work(first_part: int, end_part: int) -> list[StateArray]:
        cuts = [batch.length * part // parts for part in range(first_part, end_part + 1)]
        return [_sum_groups(batch, codes, groups, *span) for span in pairwise(cuts)]

    try:
        if parts == 1:
            return _sum_groups(batch, codes, groups, 0, batch.length)
        total, *others = chain.from_iterable(in_threads(work, parts, 1))
        for table in others:
            total += table
    except ValueError as refusal:
        batch.explain(refusal)
    return total


def _sum_groups(batch: Batch, codes: Codes, groups: int, first: int, end: int) -> StateArray:
    table = StateArray(groups)
    step = min(max(CHUNK, ROWS_WORTH_SORTING * groups), 8 * CHUNK, end - first)
    if step < ROWS_WORTH_SORTING * max(1, groups):
        for start, stop in spans(first, end, CHUNK):
            add_by_code(codes[start:stop], *batch.floats(start, stop), batch.omit, table)
        return table
    ends, ordered = np.empty(groups, np.int32), np.empty((len(batch.columns), step))
    rows = builds.blocks.Rows(
        ordered[0], ordered[1], ordered[2] if len(ordered) == 3 else None, batch.omit
    )
    for start, stop in spans(first, end, step):
        sort_by_code(codes[start:stop], *batch.floats(start, stop), ordered, ends)
        rows.add_runs(table, ends)
    return table


def summarise_matrices(true: Any, pred: Any, weight: Any, omit: bool) -> StateArray | None:
    """All outputs in one pass over the memory; None if they have to go one by one."""
    arrays = [true, pred] if weight is None else [true, pred, weight]
    if not all(map(builds.readable, arrays)) or len({array.shape[-1] for array in arrays}) > 1:
        return None
    chunk = max(512, 4 * CHUNK // len(true))

    def work(first_chunk: int, end_chunk: int) -> StateArray:
        y, p, *w = [array.T[first_chunk * chunk : end_chunk * chunk] for array in arrays]
        return builds.blocks.Rows(y, p, w[0] if w else None, omit, 2).by_chunk(chunk)

    try:
        parts = in_threads(work, -(-true.shape[1] // chunk), 1)
        return StateArray.joined(parts).merged(len(true))
    except ValueError:
        return None  # going one by one names the row
