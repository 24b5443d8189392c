import math
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import streamr2 as sr

NAMES = ["a", "b", "c"]


def sums(x, y, weight=None, names=None, **options):
    state = sr.LeastSquares(names or range(np.shape(x)[1]), **options)
    state.update_many(x, y, weight)
    return state


def sample(seed, n=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(3, 1, (n, 3))
    return x, x @ rng.normal(size=3) + rng.normal(size=n), rng.uniform(0.2, 5, n)


@given(st.integers(0, 999), st.booleans(), st.sampled_from([6, 40, 3000]))
def test_the_fit_equals_statsmodels(seed, intercept, n):
    x, y, w = sample(seed, n)
    fit = sums(x, y, w, intercept=intercept).fit([2, 0])
    theirs = sm.WLS(y, sm.add_constant(x[:, [2, 0]]) if intercept else x[:, [2, 0]], w).fit()
    ours = [fit.intercept] * intercept + [
        *fit.coefficients.values(),
        fit.r2,
        fit.adjusted_r2,
        fit.bic,
    ]
    assert ours == pytest.approx(
        [*theirs.params, theirs.rsquared, theirs.rsquared_adj, theirs.bic], rel=1e-10, abs=1e-12
    )


@given(
    st.lists(st.lists(st.integers(-3, 3), min_size=4, max_size=4), min_size=2, max_size=9),
    st.permutations(range(3)),
)
def test_adding_a_feature_never_lowers_r2(rows, order):
    rows = np.array(rows)
    state = sums(rows[:, :3], rows[:, 3])
    scores = [state.fit(order[:count]).r2 for count in range(4)]
    assert not (np.diff(scores) < -1e-14).any()
    assert scores[0] == 0 or np.ptp(rows[:, 3]) == 0


@given(st.integers(0, 999))
def test_its_r2_is_both_r2_and_pearson_r2_of_the_fitted_values(seed):
    x, y, w = sample(seed)
    fit = sums(x, y, w).fit()
    acc = sr.score(y, x @ list(fit.coefficients.values()) + fit.intercept, w)
    assert (acc.r2, acc.pearson_r2, acc.adjusted_r2(3)) == pytest.approx(
        (fit.r2, fit.r2, fit.adjusted_r2), abs=1e-13
    )


def test_duplicate_and_constant_features_are_named_and_cost_no_freedom():
    x, y, _ = sample(0)
    seconds = 1.7e9 + 100 * x[:, 0]
    wide = np.column_stack([seconds, np.full(40, 0.1), x[:, 1], seconds / 3600, 2 * x[:, 1] - 1])
    fit = sums(wide, y, names=["t", "constant", "b", "hours", "twice"]).fit()
    plain = sums(wide[:, [0, 2]], y).fit()
    assert fit.redundant == ("constant", "hours", "twice")
    assert (fit.r2, fit.adjusted_r2, fit.bic) == pytest.approx(
        (plain.r2, plain.adjusted_r2, plain.bic), rel=1e-13
    )
    assert "  hours" in str(fit).splitlines()[5]
    assert str(fit).count("redundant") == 3


@pytest.mark.parametrize(
    ("scale", "offset"), [(2.0**-300, 0), (2.0**300, 0), (1, 1.7e9), (1, 1e15)]
)
def test_neither_unit_nor_offset_makes_a_feature_redundant(scale, offset):
    x, y, _ = sample(1)
    x = np.round(8 * x)
    fit = sums(x * [scale, 1, scale] + [offset, 0, offset], y).fit()
    assert (fit.redundant, fit.r2) == ((), pytest.approx(sums(x, y).fit().r2, abs=1e-14))


def test_nists_wampler1_and_noint1():
    x = np.arange(21.0)[:, None] ** np.arange(1, 6)
    fit = sr.merge(sums(x[i::3], 1 + x[i::3].sum(axis=1)) for i in range(3)).fit()
    assert [fit.intercept, *fit.coefficients.values()] == pytest.approx([1] * 6, rel=1e-8)
    fit = sums(np.arange(60, 71)[:, None], np.arange(130, 141), intercept=False).fit()
    assert (fit.coefficients[0], fit.r2) == pytest.approx(
        (2.07438016528926, 0.999365492298663), rel=1e-14
    )


def test_too_few_rows_leave_no_freedom():
    fit = sums([[1, 2, 3], [2, 0, 1]], [1, 5]).fit()
    assert (fit.r2, fit.redundant) == (1, (1, 2))
    assert all(map(math.isnan, (fit.adjusted_r2, fit.bic, sr.LeastSquares(NAMES).fit().r2)))


def test_rows_and_frames_go_by_name():
    x, y, _ = sample(2, 1100)
    want = pytest.approx(sums(x, y, names=NAMES).fit().coefficients, rel=1e-12)
    columns = {"extra": y, "c": x[:, 2], "a": x[:, 0], "b": x[:, 1]}
    for make in (dict, pd.DataFrame, pl.DataFrame, pa.table):
        assert sums(make(columns), y, names=NAMES).fit().coefficients == want
    by_row = sr.LeastSquares(NAMES)
    for i, row in enumerate(pd.DataFrame(columns).to_dict("records")):
        by_row.update(
            [
                row,
                x[i],
                tuple(x[i]),
                pd.Series(row),
                pd.DataFrame([row]),
                namedtuple("Row", row)(**row),
            ][i % 6],
            y[i],
        )
    assert by_row.fit().coefficients == want


def test_a_large_batch_equals_lstsq():
    x, y, _ = sample(3, 600_000)
    fit = sums(x, y).fit()
    assert [fit.intercept, *fit.coefficients.values()] == pytest.approx(
        np.linalg.lstsq(sm.add_constant(x), y, rcond=None)[0], abs=1e-12
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.update([1, 2], 1), "2 values for 3 features"),
        (lambda s: s.update({"a": 1, "b": 2}, 1), "feature 'c' is NaN or missing"),
        (lambda s: s.update_many(pd.DataFrame({"a": [1]}), [1]), "no column 'b'"),
        (lambda s: s.update_many(np.ones((2, 2)), [1, 1]), "2 columns for 3 features"),
        (lambda s: s.fit(["z"]), "no feature 'z'"),
        (lambda s: s.fit(["a", "a"]), "named twice"),
        (lambda s: s + sr.LeastSquares(NAMES[::-1]), "features is"),
        (lambda s: s + sr.LeastSquares(NAMES, intercept=False), "intercept is True in one"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(sr.LeastSquares(NAMES))


@pytest.mark.parametrize(
    "rows",
    [
        lambda frame: list(frame.itertuples(index=False)),
        lambda frame: frame.itertuples(),
        lambda frame: [row for _, row in frame.iterrows()],
        lambda frame: frame.to_dict("records"),
    ],
)
def test_a_batch_of_named_rows_goes_by_the_names(rows):
    frame, sums = pd.DataFrame({"b": [5, 1, 4, 2], "a": [1, 2, 3, 6]}), sr.LeastSquares(["a", "b"])
    sums.update_many(rows(frame), 2 * frame.a)
    assert sums.fit().coefficients == pytest.approx({"a": 2, "b": 0}, abs=1e-12)


def test_a_row_with_other_names_and_a_policy_as_intercept_are_refused():
    with pytest.raises(ValueError, match="names none of the features"):
        sr.LeastSquares(["a", "b"]).update(pd.Series({"B": 1, "A": 2}), 1)
    with pytest.raises(TypeError, match="True or False"):
        sr.LeastSquares(["a"], "omit")


def test_a_gap_in_a_categorical_column_is_missing():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": pd.Categorical([1, None, 4])})
    with pytest.raises(ValueError, match=r"feature 'b'\[1\] is NaN or missing"):
        sr.LeastSquares(["a", "b"]).update_many(frame, [1, 2, 3])


def test_huge_values_with_tiny_weights_load_again():
    sums = sr.LeastSquares(["a"])
    sums.update_many([[1e160], [2e160], [4e160]], [1, 2, 4], [1e-50] * 3)
    assert sr.from_dict(sums.to_dict()).fit().r2 == pytest.approx(1)
