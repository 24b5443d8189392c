"""Scores a Spark dataframe by group, on a local session. Spark needs Java."""

import os
import sys

from pyspark.sql import SparkSession

import streamr2 as sr

os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}

with (
    SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate() as spark
):
    log = spark.range(200_000).selectExpr(
        "id % 3 as shop", "randn(0) as y", "y + randn(9) / 2 as p"
    )
    for shop, state in sr.score_table(log, y_true="y", y_pred="p", by="shop").items():
        print(shop, state)
