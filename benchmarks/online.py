"""`curve` against Polars computing R² alone, and the PyTorch metrics against torchmetrics."""

import numpy as np
import polars as pl
import torch
import torchmetrics

import streamr2 as sr
import streamr2.torch
from benchmarks.timing import race, sample

ROWS = 2_000_000


def run() -> None:
    (true, pred), keys = sample(ROWS), np.random.default_rng(0).integers(0, 1000, ROWS)
    frame, y = pl.DataFrame({"y": true, "p": pred, "k": keys}), pl.col("y")
    squared = (y - pl.col("p")) ** 2

    def contest(work, r2, goal, **options):
        peer = {"Polars": lambda: frame.select(r2)}
        race(f"`curve`, 2M rows, {work}", lambda: sr.curve(true, pred, **options), peer, goal)

    def rolling(size):
        return 1 - squared.rolling_mean(size) / y.rolling_var(size, ddof=0)

    for size in (10, 1000, 100_000):
        contest(f"window {size:,}", rolling(size), 2, window=size)
    contest(
        "cumulative",
        1 - squared.cum_sum() / ((y * y).cum_sum() - y.cum_sum() ** 2 / y.cum_count()),
        2,
    )
    decayed = 1 - squared.ewm_mean(half_life=500) / y.ewm_var(half_life=500, bias=True)
    contest("decayed", decayed, 1.5, half_life=500)
    contest("by 1,000 groups", rolling(100).over("k"), 2, window=100, by=keys)
    for shape, goal in (((256,), 1.5), ((32, 20_000), 0.5)):
        batch = torch.randn(shape), torch.randn(shape)
        ours, theirs = streamr2.torch.R2Score(), torchmetrics.R2Score()
        peer = {"torchmetrics": lambda m=theirs, batch=batch: m.update(*batch)}
        race(
            f"`torch.R2Score.update`, {shape}",
            lambda m=ours, batch=batch: m.update(*batch),
            peer,
            goal,
        )
