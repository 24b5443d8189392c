import numpy as np
import pytest
import statsmodels.api as sm

import streamr2 as sr


def sums_of(X, y, intercept=True, weight=None, pieces=1):
    parts = [sr.LeastSquares(range(X.shape[1]), intercept) for _ in range(pieces)]
    for i, part in enumerate(parts):
        part.update_many(X[i::pieces], y[i::pieces], None if weight is None else weight[i::pieces])
    return sr.merge(parts)


@pytest.mark.parametrize("kind", ["ones", "sevens", "dummies", "shares", "none"])
@pytest.mark.parametrize("weighted", [False, True])
def test_features_that_span_a_constant_are_scored_as_statsmodels_does(kind, weighted):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=200), rng.random(200) if weighted else None
    constant = {
        "ones": np.ones(200),
        "sevens": np.full(200, 0.7),
        "dummies": np.eye(3)[rng.integers(3, size=200)],
        "shares": rng.dirichlet([1, 1, 1], 200),
        "none": np.eye(3)[rng.integers(3, size=200)][:, :2],
    }[kind]
    X, y = np.column_stack([x, constant]), 50 + x + rng.normal(size=200)
    sums = sums_of(X, y, False, weight)
    for columns in (list(range(X.shape[1])), [0]):
        got, want = (
            sums.fit(columns),
            sm.WLS(y, X[:, columns], 1.0 if weight is None else weight).fit(),
        )
        assert (got.r2, got.adjusted_r2, got.bic) == pytest.approx(
            (want.rsquared, want.rsquared_adj, want.bic), rel=1e-10
        )
        assert list(got.coefficients.values()) == pytest.approx(want.params)


@pytest.mark.parametrize("wild", [1e12, 1e13, 1e14, 1e15])
@pytest.mark.parametrize(("rows", "place", "pieces"), [(300, 0, 1), (300, 150, 7), (5000, 4999, 1)])
def test_one_wild_row_makes_no_feature_redundant(wild, rows, place, pieces):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = X[:, 0] - X[:, 1] + 0.14 * rng.normal(size=rows)
    X[place, :2], y[place] = wild, 0
    X[:, 2] = 0.1 * X[:, 0]
    fit = sums_of(X, y, pieces=pieces).fit()
    assert (fit.redundant, fit.r2) == ((2,), pytest.approx(0.99, abs=0.003))


def test_rounding_that_follows_the_target_is_still_redundant():
    level = np.random.default_rng(0).integers(1, 4, 100_000).astype(float)
    X = np.column_stack([level, 0.1 * level, level / 3])
    assert sums_of(X, level**2, pieces=50).fit().redundant == (1, 2)


@pytest.mark.parametrize(("slopes", "noise"), [([1, 1, -2], 0.1), ([0.3, -0.3, 0], 1)])
def test_features_that_share_a_wild_row_are_judged_together(slopes, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X @ slopes + noise * rng.normal(size=300)
    X[7], y[7] = 1e14, 0
    # The wild row only forces the slopes to add up to 0.
    want = sm.OLS(np.delete(y, 7), sm.add_constant(np.delete(X[:, :2] - X[:, 2:], 7, 0))).fit()
    fit = sums_of(X, y).fit()
    assert (fit.redundant, fit.r2) == ((), pytest.approx(want.rsquared, abs=0.002))
