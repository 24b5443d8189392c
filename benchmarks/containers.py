"""Windows, groups, timelines, outputs and the river metrics."""

import collections
import subprocess
import sys
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import sklearn.metrics
from river import metrics, utils

import streamr2 as sr
from benchmarks.accumulator import ROWS, updates, updates_and_gets, updates_and_reads
from benchmarks.timing import figure, race, sample

N = 8_000_000
METRICS = "1 - avg((y - p) ** 2) / var_pop(y), corr(y, p), avg((y - p) ** 2), avg(abs(y - p))"
METRICS = METRICS.replace("(y - p) ** 2", "(y - p) * (y - p)")  # its power function is slow


def by_row() -> None:
    for size in (10, 1000, 1_000_000):
        ours, theirs = sr.Rolling(size), utils.Rolling(metrics.R2, size)
        # Each call turns the whole window over, so that it pays for rebuilding the stacks.
        repeats = 1 + size // len(ROWS)
        works = [updates_and_reads(ours), updates_and_gets(theirs)]
        ours, theirs = (lambda w=w, r=repeats: [w() for _ in range(r)] for w in works)
        ours(), theirs()
        race(f"`Rolling({size:,})`: update, read", ours, {"river": theirs}, 10, repeats * len(ROWS))
    ours, theirs = updates(sr.Decaying(500)), updates(metrics.R2())
    race("`Decaying.update`", ours, {"river": theirs}, 2, len(ROWS))

    keyed = [(f"city {i % 50}", *row) for i, row in enumerate(ROWS)]
    timed = [(datetime(2024, 1, 1) + timedelta(seconds=i), *row) for i, row in enumerate(ROWS)]

    def tagged(state, rows):
        for tag, y, p in rows:
            state.update(tag, y, p)

    def river_dict():
        groups = collections.defaultdict(metrics.R2)
        for key, y, p in keyed:
            groups[key].update(y, p)

    def river_time():
        window = utils.TimeRolling(metrics.R2, timedelta(minutes=5))
        for time, y, p in timed:
            window.update(y, p, t=time)

    race(
        "`Grouped.update`", lambda: tagged(sr.Grouped(), keyed), {"river": river_dict}, 2, len(ROWS)
    )
    race(
        "`Timeline.update`",
        lambda: tagged(sr.Timeline(), timed),
        {"river": river_time},
        2,
        len(ROWS),
    )


def against_duckdb(work, ours, keys, expression, goal) -> None:
    y, p = sample(N)
    database = duckdb.connect()
    # DuckDB runs in parallel only over several record batches.
    batches = pa.table({"key": keys, "y": y, "p": p}).to_batches(122_880)
    database.register("log", pa.Table.from_batches(batches))
    query = f"select {expression}, {METRICS} from log group by 1"
    race(work, lambda: ours(y, p), {"DuckDB": lambda: database.sql(query).fetchnumpy()}, goal)


def grouped(keys):
    def work(y, p):
        groups = sr.Grouped()
        groups.update_many(keys, y, p)
        return groups.to_columns()

    return work


def by_batch() -> None:
    rng = np.random.default_rng(0)
    for count in (50, 100_000):
        keys = rng.integers(2**62, size=count)[rng.integers(count, size=N)]
        work = f"`Grouped.update_many`, 8M rows, {count:,}"
        against_duckdb(f"{work} integer keys", grouped(keys), keys, "key", 3)
        text = pa.array(keys % 10**9).cast("string")
        holders = {"Arrow": text, "Polars": pl.Series(text), "pandas": pd.Series(text, dtype="str")}
        for name, column in holders.items():
            against_duckdb(f"{work} {name} text keys", grouped(column), text, "key", 1)

    times = np.datetime64("2024-01-01", "us") + rng.integers(14 * 86_400 * 10**6, size=N)
    for order, stamps in (("sorted", np.sort(times)), ("shuffled", times)):
        against_duckdb(
            f"`Timeline.update_many`, 8M {order} rows",
            lambda y, p, stamps=stamps: sr.Timeline("5m").update_many(stamps, y, p),
            stamps,
            "time_bucket(interval 5 minute, key)",
            2,
        )
    for outputs in (3, 500):
        y, p = (column.reshape(-1, outputs) for column in sample(6_000_000))
        race(
            f"`MultiOutput.update_many`, {len(y):,} × {outputs}",
            lambda y=y, p=p: sr.MultiOutput().update_many(y, p),
            {"scikit-learn": lambda y=y, p=p: sklearn.metrics.r2_score(y, p)},
            3,
        )


MILLION_GROUPS = """
import numpy as np, streamr2 as sr
def memory(name):
    return int(open("/proc/self/status").read().split(name)[1].split()[0]) * 1024 / 1e6
keys, y = np.arange(4_000_000) % 1_000_000 * 7919, np.ones(4_000_000)
before = memory("VmRSS:")
groups = sr.Grouped()
groups.update_many(keys, y, y)
print(f"{memory('VmRSS:') - before:.0f} MB, peak {memory('VmHWM:') - before:.0f} MB")
"""


def run() -> None:
    by_row()
    by_batch()
    used = subprocess.check_output([sys.executable, "-c", MILLION_GROUPS], text=True)
    figure("a million groups", used.strip(), "400 MB")
