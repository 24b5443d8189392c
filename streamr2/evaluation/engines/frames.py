"""Tables in this process: frames are read in place, lazy ones and streams batch by batch."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from streamr2.evaluation.job import Job
from streamr2.inputs.extras import require
from streamr2.inputs.libraries import adapter_for, library_of

STREAM_ROWS = 1 << 18


def score_table(table: Any, job: Job) -> Any:
    if library_of(type(table)) == "polars" and hasattr(type(table), "collect"):
        return job.score(_collected(table, job))
    is_frame = len(getattr(table, "shape", ())) == 2
    if is_frame and (names := adapter_for(table).names(table)) is not None:
        return job.score([{name: table[name] for name in job.names(names)}], len(table))
    if library_of(type(table)) == "pyarrow" and hasattr(table, "scanner"):  # a dataset
        # One file at a time, and little of it ahead, or the scan would outrun the sums.
        ahead = {"batch_readahead": 4, "fragment_readahead": 1}
        batches = table.to_batches(columns=job.names(table.schema.names), **ahead)
        is_parquet = type(getattr(table, "format", None)).__name__ == "ParquetFileFormat"
        return job.score(gathered(batches), table.count_rows() if is_parquet else None)
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"cannot read a {type(table).__name__} as a table; score() takes columns")
    require("tables", "pyarrow")
    from pyarrow import RecordBatchReader

    if isinstance(table, RecordBatchReader):
        return _score_stream(table, job)
    with RecordBatchReader.from_stream(table) as stream:
        return _score_stream(stream, job)


def _collected(frame: Any, job: Job) -> Any:
    if not hasattr(frame, "collect_batches"):
        raise TypeError(
            "a lazy frame needs Polars 1.34 or later; upgrade it, or pass frame.collect()"
        )
    polars = sys.modules["polars"]
    held = frame.collect_schema().names()
    # By place, since Polars takes a name such as ^y$ or * for a pattern.
    chosen = frame.select(polars.nth([held.index(name) for name in job.names(held)]))
    return chosen.collect_batches(chunk_size=STREAM_ROWS)


def _score_stream(stream: Any, job: Job) -> Any:
    names = job.names(stream.schema.names)
    return job.score(gathered(batch.select(names) for batch in stream))


def gathered(batches: Iterable[Any]) -> Iterator[Any]:
    """Join small Arrow batches, so that each pays for its groups less often."""
    from streamr2.inputs.libraries.arrow import joined_batches

    return joined_batches(batches, STREAM_ROWS)
