"""Every type's `update`, from every kind of number, against river."""

import collections
import math
from datetime import datetime, timedelta
from functools import partial
from itertools import starmap
from operator import itemgetter

import numpy as np
import torch
from river import linear_model, metrics, optim, utils

import streamr2 as sr
from benchmarks.timing import grid, ratio, sample

COUNT, WIDTH = 777, 5
KINDS = {
    "float": (float, list),
    "int": (int, list),
    "NumPy float64": (np.float64, np.array),
    "NumPy float32": (np.float32, np.array),
    "torch": (torch.tensor, torch.stack),
    "weights": (float, list),
    "2% NaN": (float, list),
}


def calls(function, rows):
    return lambda: collections.deque(starmap(function, rows), 0)


def races(kind: str) -> dict[str, float]:
    number, vector = KINDS[kind]
    values = np.stack(sample(COUNT * WIDTH)).reshape(2, COUNT, WIDTH)
    if kind == "2% NaN":
        values[0, ::50] = np.nan
    ys, ps = ([vector([number(v) for v in row]) for row in m] for m in values.tolist())
    y, p = ([row[0] for row in rows] for rows in (ys, ps))
    weights = [np.linspace(1, 2, COUNT).tolist()] if kind == "weights" else []
    keys = [f"city {i % 23}" for i in range(COUNT)]
    times = [datetime(2024, 1, 1) + timedelta(seconds=i) for i in range(COUNT)]

    def rows(*columns):
        return list(zip(*columns, *weights, strict=True))

    def fresh(make, *columns, place=0):
        """river has no NaN policy, so its user tests the actual value at `place`."""
        table = rows(*columns)
        actual = (lambda row: row[0][0]) if columns[0] is ys else itemgetter(place)

        def work():
            update = make()
            if kind != "2% NaN":
                return calls(update, table)()
            for row in table:
                if not math.isnan(actual(row)):
                    update(*row)

        return work

    def by_key():
        groups = collections.defaultdict(metrics.R2)
        return lambda key, y, p, w=1.0: groups[key].update(y, p, w)

    def by_time():
        window = utils.TimeRolling(metrics.R2, timedelta(minutes=5))
        return lambda time, *row: window.update(*row, t=time)

    def by_output():
        outputs = [metrics.R2() for _ in range(WIDTH)]
        return lambda ys, ps, w=1.0: [m.update(y, p, w) for m, y, p in zip(outputs, ys, ps)]  # noqa: B905

    def learner():
        learn = linear_model.LinearRegression(optim.SGD(1e-5)).learn_one
        return lambda x, *rest: learn(dict(enumerate(map(float, x))), *map(float, rest))

    contests = [
        (sr.Accumulator, (y, p), 0, lambda: metrics.R2().update),
        (partial(sr.Rolling, 100), (y, p), 0, lambda: utils.Rolling(metrics.R2, 100).update),
        (partial(sr.Decaying, 500), (y, p), 0, lambda: metrics.R2().update),
        (sr.Grouped, (keys, y, p), 1, by_key),
        (sr.Timeline, (times, y, p), 1, by_time),
        (sr.MultiOutput, (ys, ps), 0, by_output),
        (partial(sr.LeastSquares, range(WIDTH)), (ps, y), 1, learner),
    ]
    ratios = {}
    for make, columns, place, peer in contests:
        state = make(nan_policy="omit")
        ours, theirs = calls(state.update, rows(*columns)), fresh(peer, *columns, place=place)
        ratios[f"`{type(state).__name__}`"] = ratio(ours, [theirs])
    return ratios


def run() -> None:
    grid("one row of", {kind: races(kind) for kind in KINDS})
