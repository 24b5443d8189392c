import os
import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hostile_log import LOG, OPTIONS, assert_scored
from pyspark import TaskContext
from pyspark.sql import SparkSession

import streamr2 as sr
from streamr2.evaluation.engines import spark as integration
from streamr2.evaluation.engines.spark_sums import in_engine
from streamr2.evaluation.job import Job
from streamr2.evaluation.options import Options

pytestmark = [
    pytest.mark.skipif(
        not (shutil.which("java") or os.environ.get("JAVA_HOME")), reason="Spark needs Java"
    ),
    pytest.mark.filterwarnings("default"),
]


@pytest.fixture(scope="module")
def frame(log):
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    builder = SparkSession.builder.master("local[2,2]")  # two cores, two tries for a task
    with builder.config(
        map={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}
    ).getOrCreate() as spark:
        yield spark.createDataFrame(log.table).repartition(5, "k")  # three keys leave two empty


def test_partitions_equal_the_oracle(log, frame, monkeypatch):
    monkeypatch.setattr(integration, "FAN_IN", 2)
    log.check(lambda: frame)
    log.check_refusals(lambda: frame)


def test_a_task_that_fails_once_counts_once(log, frame, tmp_path):
    def fail_once(batches):
        for batch in batches:
            yield batch
            if TaskContext.get().attemptNumber() == 0:
                (tmp_path / "failed").touch()
                raise RuntimeError("the first try fails after handing over rows")

    plain = frame.withColumnRenamed("y.true", "y")
    log.check(lambda: plain.mapInArrow(fail_once, plain.schema).withColumnRenamed("y", "y.true"))
    assert (tmp_path / "failed").exists()


def test_a_frame_without_rows_gives_an_empty_state(frame):
    assert len(sr.score_table(frame.limit(0), "y.true", "p", by="k")) == 0


def test_large_arrow_types_are_scored(log, frame):
    frame.sparkSession.conf.set("spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        log.check(lambda: frame)
    finally:
        frame.sparkSession.conf.unset("spark.sql.execution.arrow.useLargeVarTypes")


def test_a_scorecard_equals_the_oracle(frame):
    spark = frame.sparkSession
    assert_scored(sr.evaluate(spark.createDataFrame(LOG).repartition(3), **OPTIONS))


def test_ordinary_sums_stay_in_the_engine_and_keep_their_digits(frame):
    spark, rows = frame.sparkSession, 2_000_000
    frame = spark.range(rows).selectExpr("double(id % 7) / 8 + 1e9 as c0", "c0 + 0.1D as c1")
    frame = frame.selectExpr("*", "0.1D as c2", "timestamp_ntz'1969-12-31 23:59:59.5' as c3")
    names = ["c0", "c1", "c2", "c3"]
    job = Job(Options("c0", ["c1"], "c2", [], "c3", "1d", []), {n: n for n in names}, "raise")
    card, doubtful = in_engine(frame, job, names)
    y = np.arange(rows) % 7 / 8 + 1e9
    want, found = sr.score(y, y + 0.1), card.to_columns()
    assert (doubtful, found["period"][0].day) == (None, 31)
    for name in ("r2", "mse", "mae", "bias", "pearson_r"):
        assert found[name][0] == pytest.approx(getattr(want, name), rel=1e-14)


@pytest.mark.parametrize("metrics", ["mae", "mape"], ids=["in the engine", "on the workers"])
def test_a_time_without_a_zone_does_not_go_by_the_sessions_clock(frame, metrics):
    times = pd.date_range("2024-03-10", periods=12, freq="30min").as_unit("us")
    table = pa.table({"t": times, "y": np.arange(12) + 1.0, "p": np.arange(12) * 1.5})
    spark = frame.sparkSession
    rows = spark.createDataFrame(table, "t timestamp_ntz, y double, p double")
    options = {"time": "t", "every": "1h", "metrics": metrics}
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        for zone in ({}, {"tz": "Asia/Kolkata", "naive_times": "local"}):
            ours, arrows = (sr.evaluate(t, "y", "p", **options | zone) for t in (rows, table))
            assert ours.to_columns()["period"] == arrows.to_columns()["period"]
            assert list(ours.to_columns()["n"]) == [2] * 6
        with pytest.raises(ValueError, match="naive_times"):
            sr.evaluate(rows, "y", "p", **options, tz="Asia/Kolkata")
    finally:
        spark.conf.unset("spark.sql.session.timeZone")


def test_a_streaming_frame_says_what_to_pass_instead(frame):
    with pytest.raises(TypeError, match="foreachBatch"):
        sr.evaluate(frame.sparkSession.readStream.format("rate").load(), "value", "value")
