"""score_table on frames and engines, and merging saved shards."""

import os
import subprocess
import sys
import tempfile
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from distributed import Client, wait
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.sql import SparkSession

import streamr2 as sr
from benchmarks.timing import duration, figure, race, sample

N, PARTITIONS = 20_000_000, 10


def scoring(table):
    return lambda: sr.score_table(table, "y", "p")


def against_arithmetic(where: str, log) -> None:
    r2 = 1 - ((log.y - log.p) ** 2).mean() / log.y.var(ddof=0)
    race(f"Dask, 20M rows {where}", scoring(log), {"its column arithmetic": r2.compute}, 2)


def on_dask(folder: str) -> None:
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        stored = dd.read_parquet(folder)
        against_arithmetic("from Parquet", stored)
        scan = [dask.delayed(len)(part) for part in stored.to_delayed()]
        race("the same", scoring(stored), {"its bare scan": lambda: dask.compute(*scan)}, None)
        held = stored.persist()  # last, or the races above would find its partitions in memory
        wait(held)
        against_arithmetic("in memory", held)


def on_spark(folder: str) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        log = spark.read.parquet(folder)
        floor = log.mapInArrow(lambda batches: (b.slice(0, 0) for b in batches), log.schema)
        race(
            "Spark, 20M rows",
            scoring(log),
            {"an empty `mapInArrow`": lambda: floor.select("y").collect()},
            None,
        )
        evaluator = RegressionEvaluator(labelCol="y", predictionCol="p", metricName="r2")
        race(
            "Spark, 20M rows from Parquet",
            scoring(log),
            {"MLlib": lambda: evaluator.evaluate(log)},
            None,
        )


def merging(folder: str) -> None:
    for number, rows in enumerate(np.random.default_rng(0).normal(size=(10_000, 2, 200))):
        card, shards = (
            sr.evaluate(pl.DataFrame({"y": rows[0], "p": rows[1]}), "y", "p"),
            sr.Shards(),
        )
        shards.add(f"part-{number}", card)
        sr.save(shards, f"{folder}/{number}.json")
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "streamr2", "merge", folder], check=True, capture_output=True
    )
    figure("`streamr2 merge`, 10,000 files", duration(time.perf_counter() - start), "")


def run() -> None:
    y, p = sample(N)
    for name, make in (("pandas", pd.DataFrame), ("Polars", pl.DataFrame)):
        frame = make({"y": y, "p": p})
        arrays = {"`update_many`": lambda f=frame: sr.score(f["y"].to_numpy(), f["p"].to_numpy())}
        race(f"`score_table`, 20M rows in {name}", scoring(frame), arrays, 1 / 1.2)
    with tempfile.TemporaryDirectory() as folder:
        for number, part in enumerate(frame.iter_slices(N // PARTITIONS)):
            part.write_parquet(f"{folder}/{number}.parquet", compression="snappy")
        on_dask(folder)
        on_spark(folder)
    with tempfile.TemporaryDirectory() as folder:
        merging(folder)
