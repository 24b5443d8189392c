"""All of Accumulator's metrics against each peer's R² alone."""

import subprocess
import sys
import time
import tracemalloc

import numpy as np
import polars as pl
import river.metrics
import sklearn.metrics
import torch
import torchmetrics

import streamr2 as sr
from benchmarks.timing import best_times, duration, figure, race, report, sample

ROWS = list(zip(*(column.tolist() for column in sample(2000)), strict=True))
GOALS = {30: 6, 2000: 5, 7777: 5, 100_000: 4, 1_000_000: 5, 10_000_000: 5, 40_000_000: 5}


def updates(metric):
    def work():
        for y, p in ROWS:
            metric.update(y, p)

    return work


def updates_and_reads(state):
    def work():
        for y, p in ROWS:
            state.update(y, p)
            state.r2  # noqa: B018

    return work


def updates_and_gets(metric):
    def work():
        for y, p in ROWS:
            metric.update(y, p)
            metric.get()

    return work


def numpy_r2(y, p):
    residual, centred = y - p, y - y.mean()
    return 1 - (residual @ residual) / (centred @ centred)


def after_a_pause(work) -> float:
    """The median time, once any waiting thread has gone to sleep."""
    times = []
    for _ in range(99):
        time.sleep(0.002)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def batches(n: int) -> None:
    y, p = sample(n)
    weight, y32, p32 = np.abs(p), y.astype(np.float32), p.astype(np.float32)
    frame, tensors = pl.DataFrame({"y": y, "p": p}), (torch.from_numpy(p), torch.from_numpy(y))
    polars_r2 = 1 - ((pl.col("y") - pl.col("p")) ** 2).mean() / pl.col("y").var(ddof=0)
    acc, torch_r2 = sr.Accumulator(), torchmetrics.R2Score()
    peers = {
        "NumPy": lambda: numpy_r2(y, p),
        "Polars": lambda: frame.select(polars_r2),
        "scikit-learn": lambda: sklearn.metrics.r2_score(y, p),
    }
    times = best_times(
        peers
        | {
            "plain": lambda: acc.update_many(y, p),
            "weighted": lambda: acc.update_many(y, p, weight),
            "float32": lambda: acc.update_many(y32, p32),
            "torchmetrics": lambda: torch_r2.update(*tensors),
            "`y @ p`": lambda: y @ p,
        }
    )
    work, fastest, ours = f"`update_many`, {n:,} rows", min(peers, key=times.get), times["plain"]
    report(work, ours, fastest, times[fastest], GOALS[n])
    if n == 100_000:
        rested = [after_a_pause(f) for f in (lambda: acc.update_many(y, p), peers[fastest])]
        report(f"{work}, each after a pause", rested[0], fastest, rested[1], None)
    if 1000 <= n <= 1_000_000:
        report(work, ours, "torchmetrics", times["torchmetrics"], 2)
    if n >= 10_000_000:
        report(work, ours, "`y @ p`", times["`y @ p`"], 0.7)
    if n in (30, 100_000, 10_000_000):
        for kind in ("weighted", "float32"):
            report(f"{work}, {kind}", times[kind], "our plain batch", ours, None)


def extra_memory() -> int:
    peaks = []
    for dtype in ("f8", "f4", "f2", "i8", "u1", "g"):
        y = np.ones(20_000_000, dtype)[::2]
        tracemalloc.start()
        sr.score(y, y, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return max(peaks)


def import_time() -> float:
    code = "import numpy, time; t = time.time(); import streamr2; print(time.time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def run() -> None:
    acc, theirs, per = sr.Accumulator(), river.metrics.R2(), len(ROWS)
    race("`update`", updates(acc), {"river": updates(theirs)}, 5, per)
    race(
        "`update`, read `r2`", updates_and_reads(acc), {"river": updates_and_gets(theirs)}, 12, per
    )
    for n in GOALS:
        batches(n)
    figure("extra memory in `update_many`", f"{extra_memory() / 1e6:.1f} MB", "16 MB")
    figure("`import streamr2`, after NumPy", duration(import_time()), "30 ms")
