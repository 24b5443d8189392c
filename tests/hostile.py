"""Generators of rows that break careless arithmetic."""

import numpy as np
from hypothesis import strategies as st

SHAPES = {
    "noise": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "trend": lambda rng, n: np.arange(n) / 3,
    "two levels": lambda rng, n: rng.choice([0.1, 0.7], n),
    "step": lambda rng, n: np.where(np.arange(n) < n // 2, 0.0, 1e6) + rng.random(n),
    "outlier first": lambda rng, n: np.where(np.arange(n) == 0, 1e14, rng.normal(size=n)),
    "outliers": lambda rng, n: np.where(rng.random(n) < 0.1, -1e14, rng.normal(size=n)),
    "one differs": lambda rng, n: np.where(np.arange(n) == rng.integers(n + 1), 1.3, 0.3),
}
MODELS = {
    "good": lambda y, other: y + 1e-3 * other,
    "nearly perfect": lambda y, other: y + 1e-12 * other,
    "perfect": lambda y, other: y,
    "fair": lambda y, other: y + other,
    "miscalibrated": lambda y, other: 7 - 3 * y,
    "unrelated": lambda y, other: other,
    "far off": lambda y, other: y + other + 1e12,
}
WEIGHTS = {
    "none": lambda rng, n: np.ones(n),
    "mild": lambda rng, n: rng.random(n) + 0.01,
    "padded": lambda rng, n: rng.choice([0.0, 0.1], n),
    "wild": lambda rng, n: 10 ** rng.uniform(-50, 50, n),
    "two extremes": lambda rng, n: rng.choice([1e-50, 1e50], n, p=[0.8, 0.2]),
    "rising": lambda rng, n: np.geomspace(1e-50, 1e50, n),
    "tiny": lambda rng, n: np.full(n, 1e-50),
}


def pick(table):
    return st.sampled_from(list(table)).map(table.get)


@st.composite
def shaped_rows(draw, min_size=0, max_size=80):
    n = draw(st.integers(min_size, max_size))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    y = draw(pick(SHAPES))(rng, n)
    p = draw(pick(MODELS))(y, draw(pick(SHAPES))(rng, n))
    offset = draw(st.sampled_from([0, 1.7e9, 1e15, -1e15]))
    scale = draw(st.sampled_from([1, 1e-100, 1e-7, 1e100]))
    columns = ((y + offset) * scale, (p + offset) * scale, draw(pick(WEIGHTS))(rng, n))
    return list(zip(*(column.tolist() for column in columns), strict=True))


values = st.floats(1e-60, 1e60) | st.floats(-1e60, -1e-60) | st.sampled_from([0.0, 0.1, 1.0])
weights = st.floats(1e-50, 1e50) | st.sampled_from([0.0, 1.0])
any_row = st.tuples(values, values, weights)
rows = shaped_rows() | st.lists(any_row, max_size=12)


def columns(rows):
    """The arguments of update_many, without weights where they are all 1."""
    y, p, w = np.array(rows, dtype=float).reshape(-1, 3).T.copy()
    return y, p, None if (w == 1).all() else w


def shards(draw, rows):
    """The rows shuffled and cut into pieces, some of them empty."""
    order = np.random.default_rng(draw(st.integers(0, 99))).permutation(len(rows))
    cuts = sorted(draw(st.lists(st.integers(0, len(rows)), max_size=6)))
    return [[rows[i] for i in piece] for piece in np.split(order, cuts)]
