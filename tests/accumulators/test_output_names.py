import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamr2 as sr

TRUE = {"a": [2.0, 4, 5, 9], "b": [20.0, 40, 50, 90], "c": [1.0, 0, 1, 0]}
PRED = {"a": [3.0, 4, 4, 8], "b": [20.0, 40, 50, 90], "c": [0.0, 1, 0, 1]}
R2 = pytest.approx([23 / 26, 1, -3])
every_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def ordered(columns, order, suffix=""):
    return {name + suffix: columns[name] for name in order}


def scored(*calls):
    outputs = sr.MultiOutput()
    for true, pred in calls:
        outputs.update_many(true, pred)
    return outputs


@every_frame
@pytest.mark.parametrize("suffix", ["", "_hat"])
def test_later_calls_follow_the_names(frame, suffix):
    orders = [("abc", "abc"), ("bca", "abc"), ("abc", "cab"), ("cba", "bac")]
    calls = [(frame(ordered(TRUE, t)), frame(ordered(PRED, p, suffix))) for t, p in orders]
    assert scored(*calls).average(mode="raw_values") == R2
    reloaded = pickle.loads(pickle.dumps(scored(calls[0])))
    reloaded.update_many(*calls[3])
    assert reloaded.average(mode="raw_values") == R2


@every_frame
def test_one_call_and_merges_follow_the_names(frame):
    first = scored((frame(TRUE), frame(ordered(PRED, "cab"))))
    second = scored((frame(ordered(TRUE, "bca")), frame(PRED)))
    for total in (first, first + second, sr.MultiOutput() + first + second):
        assert total.average(mode="raw_values") == R2
    shards = sr.Shards()
    shards.add("part", first)
    shards.add("part", second)  # the same rows
    assert len(shards) == 1


def test_named_rows_follow_the_names():
    true, pred, outputs = pd.DataFrame(TRUE), pd.DataFrame(ordered(PRED, "cab")), sr.MultiOutput()
    for i, named_tuple in enumerate(pred.itertuples(index=False)):
        outputs.update(true.iloc[i], named_tuple if i % 2 else pred.iloc[i])
    outputs.update_many(true, list(pred.itertuples(index=False)))
    assert outputs.average(mode="raw_values") == R2


def test_a_new_order_beside_a_bare_array_is_refused():
    bare = np.column_stack(list(PRED.values()))
    outputs = scored((pd.DataFrame(TRUE), bare), (pd.DataFrame(TRUE), bare))
    with pytest.raises(ValueError, match="y_true has its columns in another order"):
        outputs.update_many(pd.DataFrame(ordered(TRUE, "cab")), bare)
    assert (outputs[0].n, outputs.average(mode="raw_values")) == (8, R2)


def test_an_array_of_three_dimensions_is_named():
    with pytest.raises(ValueError, match=r"shape \(4, 1, 2\)"):
        sr.MultiOutput().update_many(np.ones((4, 1, 2)), np.ones((4, 1, 2)))
    with pytest.raises(ValueError, match=r"shape \(4, 1, 2\)"):
        sr.LeastSquares(["a", "b"]).update_many(np.ones((4, 1, 2)), np.ones(4))


@pytest.mark.parametrize(
    "labels",
    [
        [0.1, 0.5, 0.9],
        [7, 8, 9],
        pd.date_range("2024", periods=3),
        pd.MultiIndex.from_product([["x"], list("abc")]),
    ],
)
def test_any_labels_are_names(labels):
    true, pred = (pd.DataFrame(columns).set_axis(labels, axis=1) for columns in (TRUE, PRED))
    outputs = pickle.loads(pickle.dumps(scored((true, pred.iloc[:, ::-1]))))
    for i in range(4):
        outputs.update(true.iloc[i, ::-1], pred.iloc[i])
    assert outputs.average(mode="raw_values") == R2


def test_a_stream_of_named_rows_follows_the_names():
    true, pred = pd.DataFrame(TRUE), pd.DataFrame(ordered(PRED, "cab"))
    assert (
        scored((true.itertuples(index=False), pred.itertuples(index=False))).average(
            mode="raw_values"
        )
        == R2
    )


def test_default_labels_do_not_vouch_for_an_order():
    bare = pd.DataFrame(np.column_stack(list(PRED.values())))
    with pytest.raises(ValueError, match="another order"):
        scored((pd.DataFrame(TRUE), bare), (pd.DataFrame(ordered(TRUE, "cab")), bare))


def test_states_that_pair_differently_do_not_merge():
    pred = pd.DataFrame(ordered(PRED, "abc", "_hat"))
    with pytest.raises(ValueError, match="one pairs"):
        scored((pd.DataFrame(TRUE), pred)) + scored((pd.DataFrame(ordered(TRUE, "cab")), pred))
