"""`curve` against Polars computing R² alone, decay by time, and PyTorch against torchmetrics."""

import numpy as np
import polars as pl
import torch
import torchmetrics

import streamr2 as sr
import streamr2.torch
from benchmarks.batches import weighted_r2
from benchmarks.timing import race, sample


def curves(rows: int, size: str, has_goals: bool) -> None:
    (true, pred), keys = sample(rows), np.random.default_rng(0).integers(0, rows // 2000 + 2, rows)
    times = np.datetime64("2024-01-01", "ms") + 1000 * np.arange(rows)
    frame, y = pl.DataFrame({"y": true, "p": pred, "k": keys, "t": times}), pl.col("y")
    squared = (y - pl.col("p")) ** 2

    def contest(work, r2, goal, **options):
        ours, peer = lambda: sr.curve(true, pred, **options), {"Polars": lambda: frame.select(r2)}
        race(f"`curve`, {size} rows, {work}", ours, peer, goal if has_goals else None)

    def rolling(size):
        return 1 - squared.rolling_mean(size) / y.rolling_var(size, ddof=0)

    for window in (10, 1000, 100_000) if has_goals else (77,):
        contest(f"window {window:,}", rolling(window), 2, window=window)
    spread = (y * y).cum_sum() - y.cum_sum() ** 2 / y.cum_count()
    contest("cumulative", 1 - squared.cum_sum() / spread, 2)
    decayed = 1 - squared.ewm_mean(half_life=500) / y.ewm_var(half_life=500, bias=True)
    contest("decayed", decayed, 1.5, half_life=500)
    contest("by groups of 2,000", rolling(100).over("k"), 2, window=100, by=keys)
    hourly = 1 - squared.rolling_mean_by("t", "1h") / y.rolling_var_by("t", "1h", ddof=0)
    contest("an hour's window", hourly, None, window="1h", time=times)

    fading, seconds = sr.Decaying("6h"), np.arange(rows, dtype=float)
    race(
        f"`Decaying` by time, {size} rows",
        lambda: fading.update_many(true, pred, time=seconds),
        {"NumPy": lambda: weighted_r2(true, pred, np.exp2((seconds - seconds.max()) / 21_600))},
        None,
    )


def tensors(shape: tuple[int, ...], goal: float | None) -> None:
    batch = torch.randn(shape), torch.randn(shape)
    for call, its_goal in (("update", goal), ("forward", None)):
        ours, theirs = (getattr(m.R2Score(), call) for m in (streamr2.torch, torchmetrics))
        peer = {"torchmetrics": lambda theirs=theirs: theirs(*batch)}
        race(f"`torch.R2Score.{call}`, {shape}", lambda ours=ours: ours(*batch), peer, its_goal)

    # In training, the predictions carry a gradient, and so does what `forward` returns.
    tracked = batch[0].clone().requires_grad_(), batch[1]
    ours, theirs = streamr2.torch.R2Score(), torchmetrics.R2Score()
    peer = {"torchmetrics": lambda: theirs(*tracked)}
    race(f"`torch.R2Score.forward` in training, {shape}", lambda: ours(*tracked), peer, None)


def run() -> None:
    curves(777, "777", False)
    curves(2_000_000, "2M", True)
    curves(20_000_000, "20M", False)
    for shape, goal in (((256,), 1.5), ((777, 77), None), ((32, 20_000), 0.5)):
        tensors(shape, goal)
