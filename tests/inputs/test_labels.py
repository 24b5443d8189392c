"""Columns pair up by position, unless their labels say that this would mix the rows up."""

from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, P, Y, assert_close, assert_exact

import streamr2 as sr
from streamr2.plot import plot

ROWS = list(zip(Y, P, strict=True))
LABELS, ORDER = pd.Index(list("abcdef")), [1, 0, 2, 5, 3, 4]
HOURS = pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Paris")
PAIRS = pd.MultiIndex.from_product([["x", "y"], [1, 2, 3]], names=["shop", "day"])
GAPPED_PAIRS = pd.MultiIndex.from_arrays([["x", None, "y"] * 2, [1, 1, np.nan, 2, 2, 2]])
stops = partial(pytest.raises, ValueError, match="same labels in another order")

# Each pair holds the same labels in the same order.
SAME_LABELS = {
    "text": (LABELS, LABELS.astype(object)),
    "integers from 1": (pd.RangeIndex(1, 7), pd.Index(range(1, 7), dtype="uint8")),
    "a countdown": (pd.RangeIndex(5, -1, -1), pd.Index([5, 4, 3, 2, 1, 0])),
    "integers and floats": (pd.RangeIndex(1, 7), pd.Index(np.arange(1.0, 7))),
    "duplicates": (pd.Index(list("abbaac")),) * 2,
    "NaN": (pd.Index([np.nan, 1, 2, np.nan, 4, 5]), pd.Index([None, 1, 2, None, 4, 5], "Int64")),
    "mixed types": (pd.Index([1, "1", None, 2.5, (1, 2), "b"]),) * 2,
    "lists": (pd.Index(pd.Series([[i] for i in range(6)])),) * 2,
    "time zones": (HOURS, HOURS.tz_convert("Asia/Tokyo")),
    "time units": (HOURS.as_unit("s"), HOURS.as_unit("ns")),
    "periods": (pd.period_range("2024", periods=6, freq="M"),) * 2,
    "intervals": (pd.interval_range(0, 6),) * 2,
    "categories": (pd.CategoricalIndex(LABELS), pd.CategoricalIndex(LABELS, LABELS[::-1])),
    "levels": (PAIRS, PAIRS.set_names([None, None])),
    "levels with gaps": (GAPPED_PAIRS,) * 2,
    "swapped levels": (PAIRS, PAIRS.swaplevel()),
    "levels and tuples": (PAIRS, PAIRS.to_flat_index()),
}
BY_POSITION = {
    "a default index": (pd.RangeIndex(6), pd.Index(ORDER)),
    "a default index of plain integers": (pd.Index([0, 1, 2, 3, 4, 5]), pd.Index(ORDER)),
    "other labels": (LABELS, pd.Index(list("fedcbz"))),
    "other numbers of each label": (pd.Index(list("aaabbb")), pd.Index(list("bbaaaa"))),
    "a lag": (HOURS, HOURS.shift(1)),
    "times with and without a zone": (HOURS, HOURS.tz_convert(None)[ORDER]),
    "times beyond the other's unit": (
        pd.Index(np.arange(6).astype("M8[ns]")),
        pd.Index((np.arange(6) * 10**10).astype("M8[s]")),
    ),
    "numbers and their text": (pd.RangeIndex(1, 7), pd.Index(list("654321"))),
    "other pairs of the same levels": (
        pd.MultiIndex.from_arrays([LABELS, range(6)]),
        pd.MultiIndex.from_arrays([LABELS, ORDER]),
    ),
    "other numbers of levels": (PAIRS, LABELS),
}


@pytest.mark.parametrize("name", SAME_LABELS)
def test_the_same_labels_pair_in_one_order_and_stop_in_another(name):
    ours, theirs = SAME_LABELS[name]
    y, p = pd.Series(Y, ours), pd.Series(P, theirs)
    assert_exact(sr.score(y, p), ROWS)
    for columns in ((y, p.iloc[ORDER]), (p.iloc[ORDER].to_frame(), y.to_frame())):
        with stops():
            sr.score(*columns)


@pytest.mark.parametrize("name", BY_POSITION)
def test_labels_that_offer_no_other_pairing_go_by_position(name):
    for ours, theirs in (BY_POSITION[name], BY_POSITION[name][::-1]):
        assert_exact(sr.score(pd.Series(Y, ours), pd.Series(P, theirs)), ROWS)


@given(st.lists(st.lists(st.sampled_from([1, 2, None]), min_size=3, max_size=3), min_size=2))
def test_a_call_stops_just_when_some_two_columns_are_reordered(indexes):
    *features, y = (pd.Series([1, 2, 4], pd.Index(labels, float)) for labels in indexes)
    sums = sr.LeastSquares(range(len(features)))
    if any(a != b and sorted(a, key=str) == sorted(b, key=str) for a in indexes for b in indexes):
        with stops():
            sums.update_many(dict(enumerate(features)), y)
    else:
        sums.update_many(dict(enumerate(features)), y)
        assert sums.n == 3


def test_both_ways_out_work_and_a_stop_changes_nothing():
    y, p, acc = pd.Series(Y, LABELS), pd.Series(P, LABELS).iloc[ORDER], sr.Accumulator()
    with pytest.raises(ValueError, match=r"y_true and y_pred .* reindex\(\).* to_numpy\(\)"):
        acc.update_many(y, p)
    acc.update_many(y, p.reindex(y.index))
    assert_exact(acc, ROWS)
    assert_exact(sr.score(y, p.to_numpy()), zip(Y, [P[i] for i in ORDER], strict=True))


def test_an_index_as_a_column_is_labelled_by_itself():
    y, timeline = pd.Series(Y, HOURS), sr.Timeline()
    with stops():
        timeline.update_many(HOURS[ORDER], y, P)
    timeline.update_many(y.index, y, P)
    assert_exact(timeline.total(), ROWS)


def test_categories_that_each_ascend_can_still_be_in_another_order():
    y, p = (pd.Series(Y, pd.CategoricalIndex(labels, labels)) for labels in (LABELS, LABELS[ORDER]))
    with stops():
        sr.score(y, p)


def test_empty_columns_have_no_order():
    assert sr.score(pd.Series([], LABELS[:0], float), pd.Series([], HOURS[:0], float)).n == 0


def recorded(call):
    def record(*columns):
        with sr.Monitor("monitor.db") as monitor:
            call(monitor, *columns)

    return record


# Each takes any columns of small, rising, whole numbers.
CALLS = {
    "score": (3, sr.score),
    "Accumulator": (3, lambda *c: sr.Accumulator().update_many(*c)),
    "Errors": (3, lambda *c: sr.Errors().update_many(*c)),
    "Rolling": (3, lambda *c: sr.Rolling(3).update_many(*c)),
    "Decaying": (3, lambda *c: sr.Decaying(3).update_many(*c)),
    "Decaying by time": (4, lambda t, *c: sr.Decaying("1h").update_many(*c, time=t)),
    "Grouped": (4, lambda *c: sr.Grouped().update_many(*c)),
    "Timeline": (4, lambda *c: sr.Timeline().update_many(*c)),
    "MultiOutput": (3, lambda *c: sr.MultiOutput().update_many(*c)),
    "LeastSquares": (3, lambda *c: sr.LeastSquares(["x"]).update_many(*c)),
    "LeastSquares by name": (
        4,
        lambda a, b, *c: sr.LeastSquares(["a", "b"]).update_many({"a": a, "b": b}, *c),
    ),
    "curve": (5, lambda t, by, *c: sr.curve(*c, window="1h", time=t, by=by)),
    "plot": (6, lambda y, a, b, w, by, t: plot(y, {"a": a, "b": b}, w, by=by, time=t)),
    "label_many": (2, recorded(sr.Monitor.label_many)),
    "predict_many": (4, recorded(lambda m, ids, p, s, t: m.predict_many(ids, p, "m", s, t))),
    "predict_many by dimension": (
        4,
        recorded(lambda m, ids, p, a, b: m.predict_many(ids, p, segment={"a": a, "b": b})),
    ),
}
HOLDERS = {
    "pandas": (pd.Series, pd.Series),
    "xarray": (lambda values, labels: xr.DataArray(values, {"row": labels}),) * 2,
    "both": (pd.Series, lambda values, labels: xr.DataArray(values, {"row": labels})),
}


@pytest.mark.parametrize("holders", HOLDERS)
@pytest.mark.parametrize("name", CALLS)
def test_every_pair_of_columns_in_every_call_is_checked(name, holders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (count, call), (first, second) = CALLS[name], HOLDERS[holders]
    call(*[first(Y, LABELS)] * (count - 1), second(Y, LABELS))
    for i in range(count):
        for j in range(i):
            # The rest have labels of their own, so that no column can stand for all.
            columns = [pd.Series(Y, LABELS + str(k)) for k in range(count)]
            columns[i], columns[j] = first(Y, LABELS), second(Y, LABELS[ORDER])
            with stops():
                call(*columns)


def test_a_coordinate_is_never_a_default():
    y, p = (xr.DataArray(values, {"row": range(6)}) for values in (Y, P))
    with stops():
        sr.score(y, p[ORDER])
    assert_exact(sr.score(y, p[ORDER].reindex(row=y.row)), ROWS)
    assert_exact(sr.score(y[ORDER], p[ORDER].drop_vars("row")), ROWS)
    assert_exact(sr.score(y[ORDER], pd.Series(p[ORDER].to_numpy())), ROWS)


# Square, with the same labels on both axes, so that only the dimensions' names tell them apart.
TRUE = xr.DataArray([[2, 20, 1], [4, 50, 0], [9, 70, 5]], {"day": [1, 2, 3], "site": [1, 2, 3]})
PRED = TRUE.copy(data=[[3, 25, 0], [4, 40, 1], [8, 70, 3]])


def assert_outputs(outputs):
    assert len(outputs) == 3
    for output, y, p in zip(outputs, TRUE.values.T.tolist(), PRED.values.T.tolist(), strict=True):
        assert_exact(output, zip(y, p, strict=True))


def test_arrays_that_were_flattened_along_other_dimensions_stop():
    y = TRUE.stack(row=["day", "site"])
    for p in (PRED.stack(row=["site", "day"]), PRED.T.to_series()):
        with stops():
            sr.score(y, p)
    rows = zip(TRUE.values.ravel().tolist(), PRED.values.ravel().tolist(), strict=True)
    assert_exact(sr.score(y, PRED.to_series()), rows)


@pytest.mark.parametrize(
    "columns",
    [
        (TRUE, PRED.T),
        (TRUE[:2], PRED[:2].T),
        (TRUE.drop_vars(["day", "site"]), PRED.drop_vars(["day", "site"]).T),
        (TRUE.to_pandas(), PRED.T),
        (TRUE, PRED, TRUE[0]),
    ],
)
def test_outputs_with_transposed_dimensions_stop(columns):
    with pytest.raises(ValueError, match=r"is the rows of .* but the columns of .* transpose"):
        sr.MultiOutput().update_many(*columns)


@pytest.mark.parametrize("held", [lambda array: array, xr.DataArray.to_pandas])
def test_outputs_follow_their_coordinate_and_stop_for_reordered_rows(held):
    batched, by_row, turned = sr.MultiOutput(), sr.MultiOutput(), PRED[:, [2, 0, 1]]
    with stops():
        batched.update_many(TRUE, held(PRED[::-1]))
    batched.update_many(TRUE[:1], held(turned[:1]))
    batched.update_many(held(TRUE[1:, ::-1]), turned[1:])
    by_row.update(TRUE[0], held(turned[0]))
    by_row.update(held(TRUE[1:2]), turned[1:2])
    by_row.update_many([TRUE[2]], [held(turned[2])])
    assert_outputs(batched)
    assert_outputs(by_row)


def test_outputs_whose_labels_cannot_be_names_stop_in_another_order():
    true, pred = (array.to_pandas().set_axis(list("aab"), axis=1) for array in (TRUE, PRED))
    outputs = sr.MultiOutput()
    with pytest.raises(ValueError, match="same column labels in another order"):
        outputs.update_many(true, pred.iloc[:, ::-1])
    with stops():
        outputs.update(true.iloc[:1], pred.iloc[0, ::-1])
    with stops():
        outputs.update(TRUE[0].to_pandas().to_frame("y"), PRED[0, ::-1].to_pandas().to_frame("y"))
    outputs.update_many(true, pred)
    assert_outputs(outputs)


@pytest.mark.parametrize("dimension", ["feature", "columns"])
def test_features_follow_their_coordinate_and_stop_for_reordered_rows(dimension):
    X = xr.DataArray(np.c_[ORDER, P, Y], {"row": LABELS, dimension: ["junk", "p", "unused"]})
    y, sums = xr.DataArray(Y, {"row": LABELS}), sr.LeastSquares(["p", "junk"])
    for reordered in (X[ORDER], X[ORDER].to_pandas(), X[ORDER].to_dataset(dimension)):
        with stops():
            sums.update_many(reordered, y)
    with pytest.raises(ValueError, match="X has no column 'junk'"):
        sums.update_many(X[:, 1:], y)
    with pytest.raises(ValueError, match="X has several columns 'p'"):
        sums.update_many(X[:, [0, 1, 1]], y)
    with pytest.raises(ValueError, match="'row' is the rows of y but the columns of X"):
        sums.update_many(xr.DataArray(np.eye(2), dims=[dimension, "row"]), y[:2])
    sums.update(X[0], y[0])
    sums.update(X[1:2], y[1])
    sums.update_many(X[2:], y[2:])
    assert_close("r2", sums.fit(["p"]).r2, Exact(ROWS).pearson_r2)


def test_a_coordinate_does_not_name_the_columns_of_a_table():
    with pytest.raises((TypeError, ValueError), match=r"as a table|has no column 1"):
        sr.score_table(TRUE, 1, 2)


def in_parts(series, *cuts):
    parts = [series.iloc[a:b] for a, b in zip((0, *cuts), (*cuts, None), strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=series.iloc[:0])


def accumulated(*columns):
    acc = sr.Accumulator()
    acc.update_many(*columns)
    return acc


@pytest.mark.parametrize("call", [sr.score, accumulated])
def test_dask_series_are_held_to_their_labels(call):
    y, p = pd.Series(Y, HOURS), pd.Series(P, HOURS)
    lazy = in_parts(y, 3)
    for reordered in (
        p.iloc[ORDER],
        in_parts(p.iloc[ORDER], 2, 4),
        lazy.map_partitions(lambda part: part.iloc[::-1]),
    ):
        with stops():
            call(lazy, reordered)
    for paired in (p, in_parts(p, 2, 4), da.from_array(P)):
        assert_exact(call(lazy, paired), ROWS)
    # This is how Dask's readers number the rows of two files.
    y.index, p.index = [0, 1, 2, 3, 0, 1], [0, 1, 0, 1, 2, 3]
    assert_exact(call(in_parts(y, 4), in_parts(p, 2)), ROWS)
