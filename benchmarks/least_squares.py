"""LeastSquares against batch fits, and against river row by row."""

import tracemalloc

import numpy as np
import river.linear_model
import sklearn.linear_model
import statsmodels.api as sm

import streamr2 as sr
from benchmarks.timing import figure, race


def fed(x, y):
    sums = sr.LeastSquares(range(x.shape[1]))
    sums.update_many(x, y)
    return sums


def run() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000_000, 20))
    y, with_ones = x.sum(axis=1) + rng.normal(size=len(x)), sm.add_constant(x)
    work = "`LeastSquares`, 1M rows × 20 features, and `fit`"
    race(
        work,
        lambda: fed(x, y).fit(),
        {"statsmodels": lambda: sm.OLS(y, with_ones).fit().rsquared_adj},
        3,
    )
    model = sklearn.linear_model.LinearRegression()
    race(work, lambda: fed(x, y).fit(), {"scikit-learn": lambda: model.fit(x, y).score(x, y)}, 2)
    for features in (3, 20):
        rows = [(dict(enumerate(row[:features])), row[-1]) for row in x[:2048].tolist()]
        sums, learner = sr.LeastSquares(range(features)), river.linear_model.LinearRegression()
        ours, theirs = (
            lambda f=f, rows=rows: [f(*row) for row in rows]
            for f in (sums.update, learner.learn_one)
        )
        race(f"`update`, {features} features", ours, {"river `learn_one`": theirs}, 1, len(rows))
    race("`fit` after 1M rows", fed(x, y).fit, {"after 100": fed(x[:100], y[:100]).fit}, None)
    peaks = []
    for rows in (200_000, 1_000_000):
        tracemalloc.start()
        fed(x[:rows], y[:rows])
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    figure("extra memory, 200,000 and 1M rows", "{:.1f}, {:.1f} MB".format(*peaks), "flat")
