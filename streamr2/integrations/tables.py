"""One entry point for dataframes, Arrow streams and engines."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.batch import Batch
from streamr2.accumulators.columns import as_column, is_from
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.key_columns import combine, number_keys
from streamr2.accumulators.scalars import NanPolicy
from streamr2.integrations.extras import require

STREAM_ROWS = 1 << 18


class Job(NamedTuple):
    """What to score. Engines send it to their workers."""

    y_true: str
    y_pred: str
    weight: str | None
    by: str | list[str] | None
    nan_policy: NanPolicy

    def names(self, available: Iterable[Any]) -> list[str]:
        """The columns to read, each once."""
        keys = self.by if isinstance(self.by, list) else [self.by]
        wanted = [self.y_true, self.y_pred, self.weight, *keys]
        if not all(isinstance(name, Hashable) for name in wanted):
            raise TypeError("score_table takes one name for each column; score() takes columns")
        names, available = [n for n in dict.fromkeys(wanted) if n is not None], list(available)
        for name in names:
            if available.count(name) != 1:
                fault = "several columns" if name in available else "no column"
                raise ValueError(
                    f"the table has {fault} {name!r}; its columns are {available!r:.300}"
                )
        return names

    def empty(self) -> Any:
        return (Accumulator if self.by is None else Grouped)(nan_policy=self.nan_policy)

    def score(self, pieces: Iterable[Any]) -> Any:
        """Each piece gives its columns by name."""
        state, first = self.empty(), 0
        for piece in pieces:
            rows = (
                piece[self.y_true],
                piece[self.y_pred],
                None if self.weight is None else piece[self.weight],
            )
            try:
                if self.by is None:
                    state.update_many(*rows)
                elif isinstance(self.by, list):
                    keys = [number_keys(as_column(piece[name], "keys")) for name in self.by]
                    state._add(Batch(*rows, state._omit), *combine(keys))
                else:
                    state.update_many(piece[self.by], *rows)
            except ValueError as error:
                raise ValueError(self._in_table_terms(str(error), first)) from None
            first += len(rows[0])
        return state

    def _in_table_terms(self, message: str, first: int) -> str:
        names = {
            "y_true": self.y_true,
            "y_pred": self.y_pred,
            "weight": self.weight,
            "keys": self.by,
        }
        pattern = rf"^({'|'.join(names)})\[(\d+)\]"
        return re.sub(
            pattern, lambda m: f"column {names[m[1]]!r}, row {first + int(m[2])}", message
        )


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
    if keys == []:
        raise ValueError("by names no column")
    job = Job(y_true, y_pred, weight, keys, nan_policy)  # type: ignore[arg-type]
    job.empty()  # refuses a bad nan_policy before any work starts
    if is_from("dask.dataframe", table, "DataFrame"):
        from streamr2.integrations.dask import score_frame

        return score_frame(table, job)
    if type(table).__module__.startswith("pyspark.sql"):
        from streamr2.integrations.spark import score_frame

        return score_frame(table, job)
    return job.score(_pieces(table, job))


def _pieces(table: Any, job: Job) -> Iterable[Any]:
    require("tables", "narwhals", "pyarrow")
    import narwhals

    if is_from("pandas", table, "DataFrame"):  # Narwhals refuses it if unused columns share a name
        return [{name: table[name] for name in job.names(table.columns)}]
    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        return [{name: frame.get_column(name).to_native() for name in job.names(frame.columns)}]
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.select(job.names(frame.collect_schema().names()))
        table = frame.to_native()
        if frame.implementation.is_polars():
            return table.collect_batches(chunk_size=STREAM_ROWS)  # type: ignore[no-any-return]
        if frame.implementation.is_duckdb():
            return table.to_arrow_reader(STREAM_ROWS)  # type: ignore[no-any-return]
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"cannot read a {type(table).__name__} as a table; score() takes columns")
    import pyarrow

    stream = (
        table
        if isinstance(table, pyarrow.RecordBatchReader)
        else pyarrow.RecordBatchReader.from_stream(table)
    )
    names = job.names(stream.schema.names)
    return gathered(batch.select(names) for batch in stream)


def gathered(batches: Iterable[Any], most: int = STREAM_ROWS) -> Iterator[Any]:
    """Small Arrow batches joined into tables, so that each pays for its groups less often."""
    from pyarrow import Table

    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= most or len(held) >= 1000:
            yield Table.from_batches(held)
            held, rows = [], 0
    if held:
        yield Table.from_batches(held)
