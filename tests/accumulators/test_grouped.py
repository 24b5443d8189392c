import json
import pickle
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import P, Y

import streamr2 as sr
from streamr2.kernel import threads as threading

TEXT = ["b", "a", None, "b", "a", "b"]
WHOLE = [7, -(2**53), None, 7, -(2**53), 7]
DAYS = [None if key is None else date(2024, 1, ord(key) - 96) for key in TEXT]
TIMES = [day and datetime(day.year, day.month, day.day, 5) for day in DAYS]
PAIRS = [(key, 1) for key in TEXT]
FLAGS = [key and key == "b" for key in TEXT]


def grouped(keys, y=Y, p=P, weight=None):
    groups = sr.Grouped()
    groups.update_many(keys, y, p, weight)
    return groups


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        (np.array(TEXT, object), TEXT),
        (np.array(list("bacbab")), list("bacbab")),
        (np.array(WHOLE, float), WHOLE),
        (np.array([2**64 - 1, 1, 2] * 2, np.uint64), [2**64 - 1, 1, 2] * 2),
        (np.array([255, 1, 2] * 2, ">u2"), [255, 1, 2] * 2),
        (np.array([True, False] * 3), [True, False] * 3),
        (np.array(DAYS, "M8[D]"), DAYS),
        (np.array(TIMES, "M8[ns]"), TIMES),
        (np.ma.array([1, 2, 9, 1, 2, 1], mask=[0, 0, 1, 0, 0, 0]), [1, 2, None, 1, 2, 1]),
        (PAIRS, PAIRS),
        (pd.MultiIndex.from_tuples(PAIRS), PAIRS),
        (pd.Series(TEXT), TEXT),
        (pd.Series(TEXT, dtype=pd.CategoricalDtype(["z", "a", "b"])), TEXT),
        (pd.Series(WHOLE, dtype="Int64"), WHOLE),
        (pd.Series(TIMES).dt.tz_localize("UTC"), [t and t.replace(tzinfo=UTC) for t in TIMES]),
        *((pl.Series(keys), keys) for keys in (TEXT, WHOLE, DAYS, TIMES, FLAGS, [None] * 6)),
        (pl.Series(TEXT, dtype=pl.Categorical), TEXT),
        (pl.Series(TEXT, dtype=pl.Enum(["z", "a", "b"])), TEXT),
        *((pa.array(keys), keys) for keys in (TEXT, WHOLE, DAYS, TIMES, FLAGS)),
        (pa.chunked_array([TEXT[:1], TEXT[1:]]), TEXT),
        (pa.chunked_array([pa.array(t).dictionary_encode() for t in (TEXT[:1], TEXT[1:])]), TEXT),
    ],
    ids=lambda value: type(value).__name__,
)
def test_keys_of_every_holder_become_python_values_in_order_of_arrival(column, keys):
    by_row = sr.Grouped()
    for row in zip(column, Y, P, strict=True):
        by_row.update(*row)
    for groups in (grouped(column), by_row):
        assert repr(list(groups)) == repr(list(dict.fromkeys(keys)))
        for key, group in groups.items():
            assert group.mean_true == pytest.approx(
                np.mean([y for k, y in zip(keys, Y, strict=True) if k == key])
            )


def test_keys_keep_their_type_when_saved():
    keys = [1, "1", False, date(2024, 1, 1), datetime(2024, 1, 1), (None, ("a", date(1, 1, 1)))]
    groups = grouped(keys)
    assert repr(list(sr.from_dict(json.loads(json.dumps(groups.to_dict()))))) == repr(keys)
    assert repr(list(pickle.loads(pickle.dumps(groups)))) == repr(keys)


def test_the_two_half_pasts_of_a_clock_change_are_two_keys():
    first = datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    groups = grouped([first] * 2 + [first.replace(fold=1)] * 4)
    assert (groups[first].n, groups[first.replace(fold=1)].n) == (2, 4)


@pytest.mark.parametrize("bad", [0.5, b"a", frozenset(), np.datetime64(1, "ns")], ids=repr)
def test_what_is_not_a_key_is_refused(bad):
    with pytest.raises(ValueError, match=r"keys\[4\] is .*a key is a str"):
        grouped([1, 1, 1, 1, bad, 1])
    with pytest.raises(ValueError, match="a key is a str"):
        sr.Grouped().update(bad, 1, 1)
    assert bad not in sr.Grouped()


def test_a_bad_key_in_an_array_is_named_by_its_row():
    with pytest.raises(ValueError, match=r"keys\[4\] is 0.5"):
        grouped(np.array([1, 1, 1, 1, 0.5, 1]))


def test_padding_makes_no_group():
    assert list(grouped(list("aabbcc"), weight=[1, 1, 0, 0, 0, 1])) == ["a", "c"]


def test_a_group_is_a_snapshot():
    groups = grouped(TEXT)
    group = groups["b"]
    for change in (
        lambda: group.update(1, 2),
        lambda: group.update_many(Y, P),
        lambda: group.__iadd__(group),
    ):
        with pytest.raises(TypeError, match="read-only"):
            change()
    groups.update("b", 1, 2)
    assert (group.n, groups["b"].n, groups.get("z")) == (3, 4, None)


def test_columns_go_into_dataframes():
    groups = grouped(TEXT)
    want = [{"key": key} | group.summary() for key, group in groups.items()]
    assert repr(pl.DataFrame(groups.to_columns()).to_dicts()) == repr(want)
    assert pd.DataFrame(groups.to_columns())["n"].tolist() == [3, 2, 1]
    assert len(pd.DataFrame(sr.Grouped().to_columns())) == 0


@pytest.mark.parametrize("holder", [np.asarray, lambda keys: pa.array(keys).cast("string")])
@pytest.mark.parametrize("groups", [3, 20_000])
def test_a_large_batch_gives_the_same_bits_on_any_threads(holder, groups, monkeypatch):
    rng = np.random.default_rng(0)
    keys, (y, p, w) = rng.integers(groups, size=900_000) << 40, rng.random((3, 900_000))
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(threading, "thread_limit", lambda threads=threads: threads)
        results.append(grouped(holder(keys), y, p, w))
    assert pickle.dumps(results[0]) == pickle.dumps(results[1])
    for key in list(results[0])[-3:]:
        chosen = keys == int(key)
        want = sr.score(y[chosen], p[chosen], w[chosen]).summary()
        assert results[0][key].summary() == pytest.approx(want, rel=1e-12)
