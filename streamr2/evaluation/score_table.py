"""One entry point for dataframes, Arrow streams and engines."""

from collections.abc import Sequence
from typing import Any, overload

from streamr2.accumulators.accumulator import Accumulator, merge
from streamr2.accumulators.container import keys_and_states
from streamr2.accumulators.grouped import Grouped, grouped_of
from streamr2.evaluation.engines import engine_for
from streamr2.evaluation.job import Job, Names
from streamr2.evaluation.options import Options
from streamr2.evaluation.scorecard import sums_of
from streamr2.inputs.scalars import NanPolicy


@overload
def score_table(
    table: object,
    y_true: str,
    y_pred: str,
    weight: str | None = ...,
    by: None = ...,
    *,
    nan_policy: NanPolicy = ...,
) -> Accumulator: ...
@overload
def score_table(
    table: object,
    y_true: str,
    y_pred: str,
    weight: str | None = ...,
    *,
    by: str | Sequence[str],
    nan_policy: NanPolicy = ...,
) -> Grouped: ...
@overload
def score_table(
    table: object,
    y_true: str,
    y_pred: str,
    weight: str | None,
    by: str | Sequence[str],
    *,
    nan_policy: NanPolicy = ...,
) -> Grouped: ...
def score_table(
    table: Any,
    y_true: str,
    y_pred: str,
    weight: str | None = None,
    by: str | Sequence[str] | None = None,
    *,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """Score named columns of a pandas, Polars, Arrow, DuckDB, Dask or Spark table.

    Gives an Accumulator, or with `by` a Grouped; a list of columns gives tuples as keys.
    Lazy tables are read batch by batch, and engines reduce each partition where it lies.
    """
    names, is_list = Names(), isinstance(by, list | tuple)
    if is_list and not by:
        raise ValueError("by names no column")
    scored = names.of(y_true), [model := names.of(y_pred)], names.if_any(weight)
    options = Options(*scored, [] if by is None else names.several(by), None, None, [])
    empty = Accumulator(nan_policy=nan_policy)  # refuses a bad nan_policy before any work starts
    job = Job(options, names.columns, nan_policy, follows_order=False)
    cells = sums_of(engine_for(table).score_table(table, job)).cells[model]
    if by is None:
        return merge([empty, cells.total()])
    keys, states = keys_and_states(cells)
    return grouped_of([key[:-1] if is_list else key[0] for key in keys], states, nan_policy)
