"""`Errors` against river and NumPy, and the river metrics against river's own."""

import numpy as np
from river import metrics, utils

import streamr2 as sr
import streamr2.river
from benchmarks.timing import race, sample

LEVELS = (0.5, 0.9, 0.99)
ROWS = list(zip(*(column.tolist() for column in sample(2000)), strict=True))


def feeding(metric, reads=False):
    def updates():
        for y, p in ROWS:
            metric.update(y, p)

    def updates_and_reads():
        for y, p in ROWS:
            metric.update(y, p)
            metric.get()

    return updates_and_reads if reads else updates


def ours(y, p):
    errors = sr.Errors()
    errors.update_many(y, p)
    sums = errors.mape, errors.smape, errors.wape, errors.rmsle, errors.max_error
    return sums, [errors.quantile(q) for q in LEVELS]


def with_numpy(y, p):
    size, true = abs(y - p), abs(y)
    logs = np.log1p(y) - np.log1p(p)
    shares = np.mean(size / true), 2 * np.mean(size / (true + abs(p))), size.sum() / true.sum()
    return shares, np.sqrt(logs @ logs / len(y)), size.max(), np.quantile(size, LEVELS)


def run() -> None:
    bundle = {"river": feeding(metrics.MAPE() + metrics.SMAPE() + metrics.RMSLE())}
    race("`Errors.update`", feeding(sr.Errors()), bundle, 2, len(ROWS))
    for rows in (3000, 30_000, 300_000, 10_000_000):
        y, p = map(abs, sample(rows))
        peer = {"NumPy": lambda y=y, p=p: with_numpy(y, p)}
        race(f"`Errors`, {rows:,} rows, then read", lambda y=y, p=p: ours(y, p), peer, 2)
    for work, wrap, goal in (
        ("`river.R2`: update, then `get`", lambda kind: kind(), 3),
        ("the same inside `utils.Rolling`", lambda kind: utils.Rolling(kind, 100), 1),
    ):
        peer = {"river": feeding(wrap(metrics.R2), True)}
        race(work, feeding(wrap(streamr2.river.R2), True), peer, goal, len(ROWS))
