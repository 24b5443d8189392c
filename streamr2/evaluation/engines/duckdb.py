"""DuckDB: the named columns of a relation, batch by batch."""

from typing import Any

from streamr2.evaluation.engines import frames
from streamr2.evaluation.job import Job
from streamr2.inputs.extras import require


def score_table(relation: Any, job: Job) -> Any:
    require("tables", "pyarrow")
    if not hasattr(relation, "columns"):
        raise TypeError(f"cannot read a {type(relation).__name__} as a table; pass a relation")
    names = job.names(relation.columns)
    chosen = relation.project(", ".join(f"#{relation.columns.index(name) + 1}" for name in names))
    # A result that is left open would block the caller's connection.
    with chosen.to_arrow_reader(frames.STREAM_ROWS) as stream:
        return job.score(batch.rename_columns(names) for batch in stream)
