"""Every type's `update_many`, from every holder, at sizes that nothing was tuned on.

A peer starts from the same holders, and gives R² alone. We add the batch to a running state.
"""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch

import streamr2 as sr
from benchmarks.accumulator import numpy_r2
from benchmarks.timing import grid, ratio, sample

NAMES = list("01234")  # of the outputs, or the features


def gaps(column):
    return np.where(np.random.default_rng(0).random(column.shape) < 0.02, np.nan, column)


def either(vector, matrix):
    return lambda values: (vector if values.ndim == 1 else matrix)(values)


def as_polars(values):
    return pl.Series(values) if values.ndim == 1 else pl.from_numpy(values, NAMES, orient="row")


HOLDERS = {
    "float64": np.asarray,
    "float32": lambda c: c.astype(np.float32),
    "int64": lambda c: c.astype(np.int64),
    "strided": lambda c: np.repeat(c, 3, axis=0)[::3],
    "lists": np.ndarray.tolist,
    "pandas": either(pd.Series, lambda m: pd.DataFrame(m).rename(columns=str)),
    "Polars": as_polars,
    "Arrow": either(pa.array, lambda m: pa.table(list(m.T), NAMES)),
    "torch": lambda c: torch.tensor(c, dtype=torch.float32),
    "weights": np.asarray,
    "2% NaN": gaps,
    "pandas, 2% NA": lambda c: HOLDERS["pandas"](gaps(c)).astype("Float64"),
    "Polars, 2% null": lambda c: as_polars(gaps(c)).fill_nan(None),
}
TAGS = {"lists": np.ndarray.tolist, "pandas": pd.Series, "Polars": pl.Series, "Arrow": pa.array}


def floats(values):
    if isinstance(values, pd.DataFrame):
        return values.to_numpy(np.float64, na_value=np.nan)
    return values.double().numpy() if torch.is_tensor(values) else np.asarray(values, np.float64)


def weighted_r2(y, p, w):
    if w is None and y.ndim == 1:
        return numpy_r2(y, p)
    w = np.ones(len(y)) if w is None else w
    return 1 - w @ (y - p) ** 2 / (w @ (y - w @ y / w.sum()) ** 2)


def fading_r2(y, p, w):
    return weighted_r2(y, p, np.exp2(np.arange(-len(y), 0) / 500) * (1 if w is None else w))


def last_r2(y, p, w):
    np.isfinite(y).all(), np.isfinite(p).all()  # any row may be refused
    return weighted_r2(y[-1000:], p[-1000:], w if w is None else w[-1000:])


def numpy_groups(y, p, w, keys):
    codes, w = np.unique(keys, return_inverse=True)[1], np.ones(len(y)) if w is None else w
    means = np.bincount(codes, w * y) / np.bincount(codes, w)
    return 1 - np.bincount(codes, w * (y - p) ** 2) / np.bincount(
        codes, w * (y - means[codes]) ** 2
    )


def polars_groups(y, p, w, keys):
    frame = pl.DataFrame({"key": keys, "y": y, "p": p} | ({} if w is None else {"w": w}))
    y, squares, weight = pl.col("y"), (pl.col("y") - pl.col("p")) ** 2, pl.col("w")
    if w is None:
        return frame.group_by("key").agg(1 - squares.mean() / y.var(ddof=0))
    spread = (weight * y * y).sum() - (weight * y).sum() ** 2 / weight.sum()
    return frame.group_by("key").agg(1 - (weight * squares).sum() / spread)


def numpy_fit(x, y, w):
    columns = np.column_stack([np.ones(len(y)), x, y])
    columns = columns if w is None else columns * np.sqrt(w)[:, None]
    return np.linalg.lstsq(columns[:, :-1], columns[:, -1])


def races(n: int, holder: str) -> dict[str, float]:
    """Each type's ratio to its best peer."""
    hold, tag = HOLDERS[holder], TAGS.get(holder.split(",")[0], np.asarray)
    y, p = map(hold, sample(n))
    ys, ps = (hold(column.reshape(n, len(NAMES))) for column in sample(n * len(NAMES)))
    w = np.linspace(1, 2, n) if holder == "weights" else None
    rng = np.random.default_rng(n)
    keys, times = tag(7919 * rng.integers(23, size=n)), tag(np.sort(rng.integers(7200, size=n)))

    def peer(formula, a=y, b=p, tags=lambda: ()):
        def work():
            columns = [floats(a), floats(b), w, *tags()]
            if "2%" in holder:
                gap = [np.isnan(c) if c.ndim == 1 else np.isnan(c).any(axis=1) for c in columns[:2]]
                known = ~(gap[0] | gap[1])
                columns = [c if c is None else c[known] for c in columns]
            return formula(*columns)

        return work

    def by(tags):
        return [peer(formula, tags=tags) for formula in (numpy_groups, polars_groups)]

    def ours(state, *columns):
        if isinstance(state, sr.Rolling):  # it does its sums when read
            return lambda: (state.update_many(*columns, w), state.r2)
        return lambda: state.update_many(*columns, w)

    omit = {"nan_policy": "omit"}
    contests = [
        (sr.Accumulator(**omit), (y, p), [peer(weighted_r2)]),
        (sr.Rolling(1000, **omit), (y, p), [peer(last_r2)]),
        (sr.Decaying(500, **omit), (y, p), [peer(fading_r2)]),
        (sr.Grouped(**omit), (keys, y, p), by(lambda: [np.asarray(keys)])),
        (sr.Timeline(**omit), (times, y, p), by(lambda: [np.asarray(times) // 300])),
        (sr.MultiOutput(**omit), (ys, ps), [peer(weighted_r2, ys, ps)]),
        (sr.LeastSquares(NAMES, **omit), (ps, y), [peer(numpy_fit, ps, y)]),
    ]
    return {
        f"`{type(state).__name__}`": ratio(ours(state, *columns), peers)
        for state, columns, peers in contests
    }


def run() -> None:
    np.seterr(divide="ignore")  # a peer's group of one row
    for n in (77, 7777, 777_777):
        grid(f"{n:,} rows", {holder: races(n, holder) for holder in HOLDERS})
