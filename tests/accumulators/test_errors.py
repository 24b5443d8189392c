import math

import hostile
import hydroeval
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, assert_close
from sklearn import metrics

import streamr2 as sr

RNG = np.random.default_rng(0)
Y = RNG.lognormal(3, 1, 600_000)
P = Y * RNG.lognormal(0.05, 0.4, len(Y))
W = RNG.random(len(Y))


def errors_of(y, p, weight=None):
    errors = sr.Errors()
    errors.update_many(y, p, weight)
    return errors


@given(hostile.rows, st.sampled_from([0, 0.1, 0.5, 0.9, 1]))
def test_more_metrics_from_the_usual_sums_equal_the_oracle(rows, q):
    state, exact = sr.score(*hostile.columns(rows)), Exact(rows)
    assert_close("pinball", state.pinball(q), exact.pinball(q), exact.mae)
    if not exact.n:
        return
    assert_close("concordance", state.concordance, exact.concordance)
    # A mean that is small beside the values has fewer digits, and so has what is divided by it.
    if exact.mean_true**2 * exact.weight > exact.m2_true:
        for name in ("kge", "relative_bias", "cv_rmse"):
            assert_close(
                name,
                getattr(state, name),
                getattr(exact, name),
                max(1, abs(exact.cv_rmse), abs(getattr(exact, name) or 0)),
            )


def test_they_agree_with_hydroeval_and_scikit_learn():
    state, errors, weighted = sr.score(Y, P), errors_of(Y, P, W), {"sample_weight": W}
    pairs = [
        (state.kge, hydroeval.kge(P, Y)[0, 0]),
        (state.r2, hydroeval.nse(P, Y)),
        (-100 * state.relative_bias, hydroeval.pbias(P, Y)),
        (errors_of(Y, P).wape, hydroeval.mare(P, Y)),
        (state.pinball(0.9), metrics.mean_pinball_loss(Y, P, alpha=0.9)),
        (errors.mape, metrics.mean_absolute_percentage_error(Y, P, **weighted)),
        (errors.rmsle, metrics.root_mean_squared_log_error(Y, P, **weighted)),
        (errors.max_error, metrics.max_error(Y, P)),
    ]
    assert [ours for ours, _ in pairs] == pytest.approx([theirs for _, theirs in pairs], 1e-11)


sizes = st.floats(0, 1e140) | st.builds(
    "{}e{}".format, st.integers(1, 999), st.integers(-324, 130) | st.integers(-5, 3)
).map(float)


@given(st.lists(st.tuples(sizes, st.integers(1, 4)), min_size=1), st.floats(0, 1))
def test_a_quantile_is_within_a_hundredth_of_the_value_at_its_rank(rows, q):
    values, weights = zip(*rows, strict=True)
    ranked = np.sort(np.repeat(values, weights))
    want = ranked[max(0, math.ceil(round(q * len(ranked), 9)) - 1)]
    assert want <= errors_of(values, [0] * len(rows), weights).quantile(q) <= 1.01 * want


@given(st.integers(1, 999), st.integers(-324, 130) | st.integers(-25, 25))
def test_within_is_exact_at_three_digits(digits, power):
    t = float(f"{digits}e{power}")
    values = [0, np.nextafter(t, 0), t, np.nextafter(t, 1e300), 1e140]
    assert errors_of(values, [0] * 5).within(t) == 0.6


def test_quantiles_of_many_weighted_rows():
    errors, sizes = errors_of(Y, P, W), abs(Y - P)
    for q in (0.001, 0.5, 0.999):
        want = np.quantile(sizes, q, weights=W, method="inverted_cdf")
        assert want <= errors.quantile(q) <= 1.01 * want
    assert errors.within(2.5) == pytest.approx(np.average(sizes <= 2.5, weights=W), 1e-13)


def test_a_rank_is_not_moved_by_rounding():
    assert errors_of(range(1, 101), [0] * 100).quantile(0.07) == 7


def test_memory_follows_the_bins_and_not_the_rows():
    assert len(errors_of(Y, P).to_dict()["bins"]["bin"]) < 7000
    assert len(errors_of([1, 1e100], [0, 0]).to_dict()["bins"]["bin"]) == 2


def test_a_refused_row_late_in_a_large_batch_adds_nothing():
    errors = sr.Errors()
    with pytest.raises(sr.InputError, match=r"y_pred\[600000\]"):
        errors.update_many(np.append(Y, 1), np.append(P, np.inf))
    assert errors.n == 0


def test_undefined_is_nan_and_says_why():
    errors = errors_of([0, 2], [0, -1])
    assert math.isnan(errors.mape)
    assert math.isnan(errors.rmsle)
    assert (errors.smape, errors.wape) == (1, 1.5)
    assert "use wape" in repr(errors)
    empty = sr.Errors()
    assert np.isnan([empty.smape, empty.quantile(0.5), empty.within(1), empty.max_error]).all()
    assert errors_of([1e-320], [1]).mape == math.inf


@pytest.mark.parametrize("bad", [-0.1, math.nan, "0.5", None])
def test_bad_arguments_are_named(bad):
    for method in (sr.Errors().quantile, sr.Errors().within, sr.Accumulator().pinball):
        with pytest.raises(ValueError, match="must be a number"):
            method(bad)
