import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

import streamr2 as sr


def outputs(y, p, weight=None, **options):
    state = sr.MultiOutput(**options)
    state.update_many(y, p, weight)
    return state


def sample(n, k):
    rng = np.random.default_rng(k)
    y = rng.normal(size=(n, k)) * np.arange(1, k + 1)
    return y, y + rng.normal(size=(n, k)), rng.random(n)


@pytest.mark.parametrize("shape", [(20, 1), (200_000, 3), (1500, 500)])
@pytest.mark.parametrize("mode", ["uniform_average", "variance_weighted", "raw_values"])
def test_agrees_with_scikit_learn(shape, mode, each_kernel):
    y, p, w = sample(*shape)
    want = r2_score(y, p, sample_weight=w, multioutput=mode)
    assert outputs(y, p, w).average("r2", mode) == pytest.approx(want, abs=1e-12)


@pytest.mark.parametrize(
    "holder",
    [
        np.ndarray.tolist,
        list,
        np.asfortranarray,
        np.ma.array,
        pd.DataFrame,
        pl.DataFrame,
        lambda y: pa.table(list(y.T), names=list("abc")),
        lambda y: y.astype(">f8"),
        lambda y: pytest.importorskip("torch").tensor(y, requires_grad=True),
    ],
)
def test_every_holder_gives_the_same_result(holder):
    y, p, _ = sample(9, 3)
    assert outputs(holder(y), p).average("mae") == pytest.approx(mean_absolute_error(y, p))


def test_rows_may_be_vectors_or_one_row_matrices():
    y, p, _ = sample(9, 3)
    state = sr.MultiOutput()
    for i in range(9):
        state.update(pd.Series(y[i]), p[i : i + 1])
    assert [output.r2 for output in state] == pytest.approx(
        r2_score(y, p, multioutput="raw_values")
    )
    assert state.to_columns()["output"] == [0, 1, 2]


def test_a_missing_value_is_skipped_in_its_own_output_only():
    y, p, _ = sample(9, 3)
    y[4, 1] = np.nan
    state = outputs(y, p, nan_policy="omit")
    state.update([None, 1, 1], [1, 1, 1])
    assert [(o.n, o.n_skipped) for o in state] == [(9, 1), (9, 1), (10, 0)]
    with pytest.raises(ValueError, match=r"output 1: y_true\[4\] is NaN"):
        outputs(y, p)


def test_a_constant_output_has_no_r2_and_no_variance_weight():
    state = outputs([[1, 5], [3, 5]], [[1, 5], [2, 6]])
    assert math.isnan(state.average("r2"))
    assert state.average("r2", "variance_weighted") == 0.5
    assert math.isnan(sr.MultiOutput().average("r2", "variance_weighted"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.update([1, 2, 3], [1, 2, 3]), "earlier rows had 2"),
        (lambda m: m.update([1, 2], [1]), "y_pred has 1"),
        (lambda m: m.update(1, 1), "must be a vector"),
        (lambda m: m.update_many([[1, 2], [1]], [[1, 2], [1, 2]]), "unequal lengths"),
        (lambda m: m.update_many(np.ones((2, 2, 2)), np.ones((2, 2, 2))), r"shape \(n, k\)"),
        (lambda m: m + outputs([[1]], [[1]]), "2 outputs with 1"),
        (lambda m: m.average("r3"), "unknown metric"),
        (lambda m: m.average("r2", "mean"), "uniform_average"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(outputs([[1, 2]], [[1, 2]]))


@pytest.mark.parametrize(
    ("batch", "complaint"),
    [
        (1, "shape"),
        (np.empty((3, 0)), "has 0 outputs"),
        (["1", "2"], r"y_true\[0\] is '1' \(text\)"),
        ([[1, 2], [3, "4"]], r"output 1: y_true\[1\] is '4'"),
        ([[1, 2], [3]], "unequal lengths"),
    ],
)
def test_a_batch_that_is_no_matrix_of_numbers_is_refused_in_words(batch, complaint):
    with pytest.raises(ValueError, match=complaint):
        sr.MultiOutput().update_many(batch, batch)


@pytest.mark.parametrize(
    "other", [[1, 2, 3], [1.0, 2.0, 3.0], np.float32([1, 2, 3]), [True, False, True]]
)
@pytest.mark.parametrize("kind", ["category", "Int64", "Float32", "int64[pyarrow]"])
def test_a_gap_in_a_small_frame_stays_a_gap(kind, other):
    frame = pd.DataFrame({"a": pd.Series([1, None, 3], dtype=object).astype(kind), "b": other})
    outputs = sr.MultiOutput(nan_policy="omit")
    outputs.update_many(frame, frame)
    assert (outputs[0].n, outputs[0].mean_true) == (2, 2)
