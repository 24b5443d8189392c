"""One entry point for dataframes, Arrow streams and engines."""

from collections.abc import Sequence
from typing import Any, overload

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.grouped import Grouped
from streamr2.evaluation.engines import engine_for
from streamr2.evaluation.job import Job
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
    keys = list(by) if isinstance(by, list | tuple) else by
    if isinstance(keys, list) and not keys:
        raise ValueError("by names no column")
    job = Job(y_true, y_pred, weight, keys, nan_policy)  # type: ignore[arg-type]
    job.empty()  # refuses a bad nan_policy before any work starts
    return engine_for(table).score_table(table, job)
