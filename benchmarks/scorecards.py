"""`evaluate` against Polars and DuckDB computing R², r and MAE; and on Spark."""

import tempfile

import duckdb
import numpy as np
import polars as pl

import streamr2 as sr
from benchmarks.timing import race, sample

ROWS = 4_000_000


def backtest(models: int, rows: int = ROWS) -> pl.DataFrame:
    rng, (y, p) = np.random.default_rng(0), sample(rows)
    days = np.datetime64("2024-01-01") + rng.integers(0, 400, rows)
    keys = {"day": days, "store": rng.integers(0, 1500, rows), "kind": rng.integers(0, 20, rows)}
    return pl.DataFrame(
        {"y": y, **keys} | {f"p{m}": p + rng.normal(size=rows) for m in range(models)}
    )


def contest(work: str, source, models: int, keys: list[str], goal: float | None, **options) -> None:
    names, y = [f"p{m}" for m in range(models)], pl.col("y")
    frame = pl.scan_parquet(source) if isinstance(source, str) else source.lazy()
    metrics = [
        metric.alias(f"{name}_{place}")
        for name in names
        for place, metric in enumerate(
            [
                1 - ((y - pl.col(name)) ** 2).mean() / y.var(ddof=0),
                pl.corr("y", name),
                (y - pl.col(name)).abs().mean(),
            ]
        )
    ]
    table = (
        duckdb.read_parquet(source)
        if isinstance(source, str)
        else duckdb.from_arrow(source.to_arrow())
    )
    sql = ", ".join(
        f"1 - avg((y - {p}) * (y - {p})) / var_pop(y), corr(y, {p}), avg(abs(y - {p}))"
        for p in names
    )
    peers = {
        "Polars": lambda: frame.group_by(keys).agg(metrics).collect(),
        "DuckDB": lambda: table.aggregate(f"{', '.join(keys)}, {sql}").fetchnumpy(),
    }
    race(work, lambda: sr.evaluate(source, "y", names, **options).to_columns(), peers, goal)


def on_spark() -> None:
    from pyspark.ml.evaluation import RegressionEvaluator
    from pyspark.sql import SparkSession, functions

    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "2g")
    builder = builder.config("spark.driver.bindAddress", "127.0.0.1").config(
        "spark.driver.host", "127.0.0.1"
    )
    spark = (
        builder.config("spark.ui.enabled", False)
        .config("spark.ui.showConsoleProgress", False)
        .getOrCreate()
    )
    names = [f"p{m}" for m in range(5)]
    with tempfile.TemporaryDirectory() as folder:
        for part in range(2):
            backtest(5).write_parquet(f"{folder}/{part}.parquet")
        frame = spark.read.parquet(folder)
        evaluator = RegressionEvaluator(predictionCol="p0", labelCol="y", metricName="r2")
        peer = {"MLlib's evaluator": lambda: evaluator.evaluate(frame)}
        race("Spark, 8M rows, one model", lambda: sr.evaluate(frame, "y", "p0"), peer, 2)
        r2 = [functions.expr(f"1 - avg((y - {p}) * (y - {p})) / var_pop(y)") for p in names]
        peer = {"`groupBy`, R² alone": lambda: frame.groupBy("day").agg(*r2).collect()}
        race("Spark, 5 models by date", lambda: sr.evaluate(frame, "y", names, by="day"), peer, 0.6)
    spark.stop()


def run() -> None:
    daily = {"time": "day", "every": "1d"}
    contest("`evaluate`, 4M rows, 4 models, 400 days", backtest(4), 4, ["day"], 2, **daily)
    contest("the same on 7,777 rows", backtest(4, 7777), 4, ["day"], None, **daily)
    contest("the same on 40M rows", backtest(4, 10 * ROWS), 4, ["day"], None, **daily)
    with tempfile.TemporaryDirectory() as folder:
        backtest(4).write_parquet(path := f"{folder}/log.parquet")
        contest("4M rows from Parquet", path, 4, ["day"], 1.2, **daily)
    keys = ["store", "kind"]
    contest("5 models by two keys, 30,000 cells", backtest(5), 5, keys, 1.2, by=keys)
    on_spark()
