import math
import re
from fractions import Fraction

import hostile
import numpy as np
import pytest
import river.metrics
import sklearn.metrics
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import Exact, P, Y, assert_close, assert_exact

import streamr2 as sr

small = st.lists(st.tuples(st.integers(-99, 99), st.integers(-99, 99)), min_size=3, max_size=30)


def close(value):
    return pytest.approx(value, rel=1e-13, abs=0)


@given(hostile.rows)
def test_r2_is_at_most_explained_variance_is_at_most_pearson_r2(rows):
    acc = sr.score(*hostile.columns(rows))
    assume(not math.isnan(acc.r2))
    assert acc.r2 <= acc.explained_variance <= 1
    if acc.m2_pred:
        assert acc.explained_variance <= acc.pearson_r2 <= 1
        assert abs(acc.pearson_r) <= 1


@given(hostile.rows)
def test_losses_are_the_gaps_between_the_metrics(rows):
    exact, why = Exact(rows), sr.score(*hostile.columns(rows)).diagnose()
    if exact.r2 is None:
        assert all(map(math.isnan, (why.offset_loss, why.gain_loss, why.noise_loss, why.gain)))
        return
    best, scale = exact.pearson_r2 or 0, max(1, 1 - exact.r2)
    assert min(why.offset_loss, why.gain_loss, why.noise_loss) >= 0
    assert_close("offset_loss", why.offset_loss, exact.explained_variance - exact.r2, scale)
    assert_close("gain_loss", why.gain_loss, best - exact.explained_variance)
    assert_close("noise_loss", why.noise_loss, 1 - best)


@given(small)
def test_gain_and_offset_lift_r2_to_pearson_r2(rows):
    y, p = np.array(rows).T
    acc = sr.score(y, p)
    assume(not math.isnan(acc.pearson_r2))
    why = acc.diagnose()
    assert sr.score(y, why.gain * p + why.offset).r2 == pytest.approx(acc.pearson_r2, abs=1e-13)


@given(small, st.sampled_from([-3, 2, 1024]), st.sampled_from([1, -50, 10**15]))
def test_pearson_r2_is_symmetric_and_blind_to_offset_and_gain(rows, gain, offset):
    y, p = np.array(rows).T
    want = Exact(rows).pearson_r2
    assert_close("swapped", sr.score(p, y).pearson_r2, want)
    assert_close("rescaled", sr.score(y, gain * p + offset).pearson_r2, want)


def test_r2_is_neither_symmetric_nor_blind():
    assert sr.score(Y, P).r2 == close(121 / 131)
    assert sr.score(P, Y).r2 == close(133 / 148)
    assert sr.score(Y, np.add(P, 2)).r2 == close(81 / 131)
    assert sr.score(Y, np.multiply(P, 2)).r2 == close(-411 / 131)


@given(hostile.rows, st.sampled_from([0.125, 2.0**20]))
def test_scaling_the_weights_changes_no_metric(rows, factor):
    scaled = sr.score(*hostile.columns([(y, p, w * factor) for y, p, w in rows]))
    assert_close("r2", scaled.r2, Exact(rows).r2)
    assert_close("mae", scaled.mae, Exact(rows).mae, Exact(rows).mae)


@given(hostile.rows)
def test_no_constant_beats_the_mean(rows):
    y, _, w = hostile.columns(rows)
    acc = sr.score(y, np.full(len(y), float(Exact(rows).mean_true)), w)
    assume(not math.isnan(acc.r2))
    assert acc.r2 <= 0 == acc.explained_variance
    assert math.isnan(acc.pearson_r)
    why = acc.diagnose()
    assert (why.gain, why.gain_loss, why.noise_loss) == (0, 0, 1)


def test_a_perfect_model_scores_exactly_one():
    y = np.random.default_rng(0).normal(size=999)
    acc = sr.score(y, y)
    assert acc.r2 == acc.explained_variance == acc.pearson_r == acc.pearson_r2 == 1
    assert (str(acc.bias), acc.mse) == ("0.0", 0)


def test_worked_example():
    y, p = np.array([25, 29, 40, 32, 38]), np.array([23, 29.5, 42, 31, 39.5])
    acc, tenfold = sr.score(y, p), sr.score(10 * y, 10 * p)
    assert (acc.sse, acc.mse, tenfold.mse) == close((11.5, 2.3, 230))
    assert tenfold.r2 == close(acc.r2)
    assert (acc.mean_true, acc.mean_pred, acc.bias) == close((32.8, 33, 0.2))
    assert (acc.sum_residual, acc.sum_abs_residual, acc.cross) == close((-1, 7, 191.5))


def test_agrees_with_scikit_learn_and_river_on_ordinary_data():
    rng = np.random.default_rng(1)
    y, w = rng.normal(50, 10, 500), rng.uniform(0.5, 2, 500)
    p = y + rng.normal(1, 4, 500)
    acc = sr.score(y, p, w)
    for name, function, metric in [
        ("r2", sklearn.metrics.r2_score, river.metrics.R2()),
        ("mse", sklearn.metrics.mean_squared_error, river.metrics.MSE()),
        ("rmse", sklearn.metrics.root_mean_squared_error, river.metrics.RMSE()),
        ("mae", sklearn.metrics.mean_absolute_error, river.metrics.MAE()),
    ]:
        for row in zip(y, p, w, strict=True):
            metric.update(*row)
        assert getattr(acc, name) == close(function(y, p, sample_weight=w))
        assert getattr(acc, name) == close(metric.get())
    theirs = sklearn.metrics.explained_variance_score(y, p, sample_weight=w)
    assert acc.explained_variance == close(theirs)


def test_summary_keys_are_attribute_names():
    acc = sr.score(Y, P)
    assert all(getattr(acc, name) == value for name, value in acc.summary().items())
    assert acc.summary(n_features=2)["adjusted_r2"] == acc.adjusted_r2(2)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="n_features"):
        sr.score(Y, P).adjusted_r2(-1)
    with pytest.raises(ValueError, match="must be an integer"):
        sr.score(Y, P).adjusted_r2(1.5)
    with pytest.raises(ValueError, match="baseline"):
        sr.score(Y, P).r2_against(math.inf)
    with pytest.raises(ValueError, match="nan_policy"):
        sr.Accumulator(nan_policy="skip")


@pytest.mark.parametrize(
    ("p", "words"),
    [
        (np.add(Y, 3), "It loses 0.824 to offset: predictions are 3 too high on average."),
        (np.multiply(Y, 2) + 10, "Predicting 0.5 × prediction − 5 would lift R² to 1."),
        (np.negative(Y), "predictions move against the actual values"),
        ([7] * 6, "Predicting the constant 6.5 would lift R² to 0."),
        (Y, "R² is 1: the predictions match"),
        (np.add(Y, 1e-3), "R² is 0.999999908."),
    ],
)
def test_diagnosis_reads_as_sentences(p, words):
    assert words in str(sr.score(Y, p).diagnose())


@pytest.mark.parametrize("offset", [0, 1e6, 1.7e9])
def test_the_printed_remedy_has_enough_digits_to_work(offset):
    y, p = np.add(Y, offset), np.add(P, offset)
    words = re.search(r"(\S+) × prediction (. \S+)", str(sr.score(y, p).diagnose()))
    gain, shift = (float(word.replace("−", "-").replace(" ", "")) for word in words.groups())
    assert sr.score(y, gain * p + shift).r2 == pytest.approx(9075 / 9694, abs=1e-5)


def test_rmse_outlives_an_mse_that_underflows():
    rows = [(1e-100, 1.000000000000001e-100, 1e-50), (2e-100, 2e-100, 1e50)]
    assert sr.score(*hostile.columns(rows)).rmse == close(Exact(rows).rmse)


def test_rounding_that_leans_one_way_keeps_13_digits(each_kernel):
    i = np.arange(4096)
    y = np.where(i % 683 == 341, 1.11, np.where(i % 2, 0.026, 0.846))
    rows = [(value, 2.35 * value, 0.88) for value in y.tolist()]
    assert_exact(sr.score(*hostile.columns(rows)), rows)


def test_nothing_is_defined_without_rows():
    acc = sr.Accumulator()
    assert [k for k, v in acc.summary(0).items() if v == v] == ["n", "n_skipped", "weight"]
    assert "undefined" in str(acc.diagnose())
    assert math.isnan(acc.mean_true)
    assert sr.merge([]).to_dict() == acc.to_dict()


class TestInputsThatOtherToolsGetWrong:
    y, p = np.array(Y, dtype=float), np.array(P, dtype=float)

    def test_large_offset(self):
        assert sr.score(self.y + 1.7e9, self.p + 1.7e9).r2 == close(121 / 131)

    def test_small_units(self):
        assert sr.score(self.y / 2048, self.y[::-1] / 2048).r2 == close(-385 / 131)

    def test_constant_target_that_rounds(self):
        assert math.isnan(sr.score([0.1, 0.1, 0.1], [0.2, 0.1, 0.4]).r2)

    def test_empty_shards_first(self):
        parts = [sr.Accumulator(), sr.score([], []), sr.score(Y[:3], P[:3]), sr.score(Y[3:], P[3:])]
        assert sr.merge(parts).r2 == close(121 / 131)

    def test_weights_that_sum_to_one(self):
        w = [1, 1, 2, 2, 1, 1]
        assert sr.score(Y, P, np.divide(w, 8)).r2 == close(Exact(zip(Y, P, w, strict=True)).r2)

    def test_padding_first(self):
        acc = sr.score([math.nan, *Y], [0, *P], [0] + [1] * 6)
        assert (acc.r2, acc.n) == close((121 / 131, 6))

    def test_integers_do_not_wrap(self):
        y, p = 1000 * np.array([[10, 60, 120, 250], [30, 40, 150, 200]], dtype=np.int32)
        assert sr.score(y, p).mse == 1.05e9

    def test_column_against_vector(self):
        assert sr.score(self.y, self.p[:, None]).pearson_r2 == close(9075 / 9694)

    def test_refused_row(self):
        acc = sr.score(Y, P)
        with pytest.raises(ValueError, match='y_pred is NaN or missing; pass nan_policy="omit"'):
            acc.update(40, None)
        assert acc.r2 == close(121 / 131)

    def test_no_degrees_of_freedom(self):
        assert sr.score(Y, P).adjusted_r2(2) == close(343 / 393)
        assert math.isnan(sr.score(Y, P).adjusted_r2(5))

    def test_r2_is_not_pearson_r2(self):
        acc = sr.score(Y, 2 * self.y + 10)
        got = acc.r2, acc.pearson_r2, acc.diagnose().gain, acc.diagnose().offset
        assert got == close((Fraction(-3267, 131), 1, 0.5, -5))

    def test_read_merge_read(self):
        acc = sr.score(Y[:3], P[:3])
        assert acc.r2 == close(4 / 7)
        acc += sr.score(Y[3:], P[3:])
        assert acc.r2 == close(121 / 131)
