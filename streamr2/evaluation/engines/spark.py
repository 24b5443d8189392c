"""Spark: the engine takes the sums. The kernel sums the rows that it leaves in doubt."""

import pickle
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

import pyarrow

from streamr2.accumulators.accumulator import merge
from streamr2.evaluation.engines.frames import gathered
from streamr2.evaluation.engines.spark_sums import in_engine
from streamr2.evaluation.job import Job
from streamr2.inputs.errors import in_part

FAN_IN = 64
SCHEMA = "part long, state binary"


def score_table(frame: Any, job: Job) -> Any:
    frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame  # pandas on Spark
    if frame.isStreaming:
        raise TypeError(
            "a streaming Spark frame has no last row; score each micro-batch inside "
            "writeStream.foreachBatch, and keep the results in Shards by batch id"
        )
    names, job = job.names(frame.columns), job._replace(follows_order=False)
    large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
    binary = pyarrow.large_binary() if large.lower() == "true" else pyarrow.binary()

    def score_partition(batches: Iterable[Any]) -> Iterator[Any]:
        part = import_module("pyspark").TaskContext.get().partitionId()
        result: object
        try:
            result = job.score(piece.rename_columns(names) for piece in gathered(batches))
        except ValueError as error:  # raised here, Spark would retry it and bury the message
            result = in_part(error, f"partition {part}")
        yield from _row(part, result, binary).to_batches()

    def merge_branch(rows: Any) -> Any:
        return _row(min(rows["part"].to_pylist()), _merged(job, rows.to_pylist()), binary)

    chosen = frame.select(*("`" + name.replace("`", "``") + "`" for name in names))
    chosen = chosen.toDF(*(f"c{i}" for i in range(len(names))))  # mapInArrow trips on dots
    sure, doubtful = in_engine(chosen, job, names)
    if doubtful is None:
        return sure
    leaves = doubtful.mapInArrow(score_partition, SCHEMA).selectExpr(
        "*", f"part div {FAN_IN} as branch"
    )
    result = _merged(job, leaves.groupBy("branch").applyInArrow(merge_branch, SCHEMA).collect())
    if isinstance(result, ValueError):
        raise result
    return sure + result


def _row(part: int, result: Any, binary: Any) -> Any:
    return pyarrow.table({"part": [part], "state": pyarrow.array([pickle.dumps(result)], binary)})


def _merged(job: Job, rows: list[Any]) -> Any:
    """The states merged in order of partition, or the first refusal among them."""
    results = [pickle.loads(row["state"]) for row in sorted(rows, key=lambda row: row["part"])]
    refusals = [result for result in results if isinstance(result, ValueError)]
    return refusals[0] if refusals else merge([job.empty(), *results])
