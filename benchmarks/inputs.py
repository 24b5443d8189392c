"""Every kind of input and reading beside its best peer, at sizes that nothing was tuned on."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import river.metrics
import torch

import streamr2 as sr
from benchmarks.accumulator import ROWS, numpy_r2
from benchmarks.timing import best_times, duration, figure, race, sample


def as_numpy(column):
    return column.double().numpy() if torch.is_tensor(column) else np.asarray(column, np.float64)


def without_missing(y, p):
    y, p = as_numpy(y), as_numpy(p)
    known = ~np.isnan(y + p)
    return numpy_r2(y[known], p[known])


def with_gaps(column):
    return np.where(np.random.default_rng(0).random(len(column)) < 0.1, np.nan, column)


HOLDERS = {
    "list": np.ndarray.tolist,
    "float32": lambda c: c.astype(np.float32),
    "int64": lambda c: c.astype(np.int64),
    "strided": lambda c: np.repeat(c, 3)[::3],
    "pandas": pd.Series,
    "Polars": pl.Series,
    "Arrow": pa.array,
    "torch": lambda c: torch.tensor(c, dtype=torch.float32),
}
WITH_GAPS = {
    "NumPy, 10% NaN": with_gaps,
    "pandas, 10% NA": lambda c: pd.Series(with_gaps(c), dtype="Float64"),
    "Polars, 10% null": lambda c: pl.Series(with_gaps(c), nan_to_null=True),
}


def batches(n: int) -> None:
    y, p = sample(n)
    acc = sr.Accumulator(nan_policy="omit")
    for name, hold in (HOLDERS | WITH_GAPS).items():
        a, b = hold(y), hold(p)
        peer = (
            without_missing
            if name in WITH_GAPS
            else lambda a, b: numpy_r2(as_numpy(a), as_numpy(b))
        )
        race(
            f"{n:,} rows, {name}",
            lambda a=a, b=b: acc.update_many(a, b),
            {"NumPy": lambda a=a, b=b, f=peer: f(a, b)},
            1,
        )


def containers(n: int) -> None:
    y, p = sample(n)
    keys = np.arange(n) % 23
    frame = pl.DataFrame({"key": keys, "time": 300 * keys, "y": y, "p": p})
    r2 = 1 - ((pl.col("y") - pl.col("p")) ** 2).mean() / pl.col("y").var(ddof=0)
    groups, timeline, rolling, decaying = (
        sr.Grouped(),
        sr.Timeline(),
        sr.Rolling(1000),
        sr.Decaying(500),
    )
    times = 300 * keys

    def tail():
        return np.isfinite(y).all(), np.isfinite(p).all(), numpy_r2(y[-1000:], p[-1000:])

    def decayed():
        w = 0.5 ** (np.arange(n, 0, -1) / 500)
        return 1 - w @ (y - p) ** 2 / (w @ (y - w @ y / w.sum()) ** 2)

    for name, ours, peer, theirs in [
        (
            "Grouped",
            lambda: groups.update_many(keys, y, p),
            "Polars",
            lambda: frame.group_by("key").agg(r2),
        ),
        (
            "Timeline",
            lambda: timeline.update_many(times, y, p),
            "Polars",
            lambda: frame.group_by(pl.col("time") // 300).agg(r2),
        ),
        (
            "Rolling",
            lambda: (rolling.update_many(y, p), rolling.r2),
            "NumPy",
            tail,
        ),
        ("Decaying", lambda: decaying.update_many(y, p), "NumPy", decayed),
    ]:
        race(f"{n:,} rows, `{name}`", ours, {peer: theirs}, 1)


def rows() -> None:
    acc, theirs = sr.Accumulator(), river.metrics.R2()
    for name, kind in (
        ("NumPy float32", np.float32),
        ("integers", int),
        ("torch scalars", torch.tensor),
    ):
        typed = [(kind(y), kind(p), 2.0) for y, p in ROWS[:300]]
        ours, peer = (
            lambda m=m, typed=typed: [m.update(*row) for row in typed] for m in (acc, theirs)
        )
        race(f"a weighted row of {name}", ours, {"river": peer}, 1, len(typed))
        theirs = river.metrics.R2()


def states() -> None:
    """With no peer for these, ten times the groups shows how they grow."""
    times = []
    for count in (30_000, 300_000):
        groups = sr.Grouped()
        groups.update_many(np.arange(3 * count) % count, *sample(3 * count))
        works = {
            "`to_columns`": groups.to_columns,
            "merging": lambda g=groups: g + g,
            "pickle and back": lambda g=groups: pickle.loads(pickle.dumps(g)),
            "JSON and back": lambda g=groups: sr.from_dict(json.loads(json.dumps(g.to_dict()))),
        }
        times.append(best_times(works, rounds=1))
    for work in works:
        figure(
            f"{work}, 30,000 and 300,000 groups", ", ".join(duration(t[work]) for t in times), ""
        )


def run() -> None:
    rows()
    for n in (77, 777_777):
        batches(n)
        containers(n)
    states()
