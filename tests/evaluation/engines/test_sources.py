"""The law of sources: one table gives one scorecard from all of them, down to its keys' types."""

import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import duckdb
import hostile
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_exact
from pyarrow import feather

import streamr2 as sr
from streamr2.evaluation.scorecard import sums_of

SAMPLES = Path(__file__).parents[2] / "saving" / "samples"
NOON = datetime(2024, 3, 1, 12)
# For each type: its values in the table, and the keys that they must become.
KEYS = {
    "integers": (pa.array([3, -1, 2**53 - 1]), None),
    "integers with a gap": (pa.array([3, 4, None], pa.int16()), None),
    "whole floats": (pa.array([3.0, 4.0, None]), [3, 4, None]),
    "decimals": (pa.array([Decimal(3), Decimal(40)], pa.decimal128(9, 2)), [3, 40]),
    "booleans": (pa.array([True, False, None]), None),
    "text": (pa.array(["3", "007", "", " a", "a", "\u00e9", "e\u0301", "NA", None]), None),
    "categories": (pa.array(["b", "a", None]).dictionary_encode(), None),
    "dates": (pa.array([date(2024, 3, 1), date(1999, 1, 2), None]), None),
    "times": (pa.array([NOON, NOON + timedelta(microseconds=1), None]), None),
    "instants": (pa.array([NOON.replace(tzinfo=UTC), None]), None),
}


def saved(write, table, path):
    write(table, path)
    return path


SOURCES = {
    "Arrow": lambda table, path: table,
    "Arrow stream": lambda table, path: table.to_reader(max_chunksize=3),
    "Arrow dataset": lambda table, path: pa.dataset.dataset(saved(pq.write_table, table, path)),
    "pandas": lambda table, path: table.to_pandas(),
    "pandas on Arrow": lambda table, path: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda table, path: pl.from_arrow(table),
    "lazy Polars": lambda table, path: pl.from_arrow(table).lazy(),
    "Parquet": lambda table, path: saved(pq.write_table, table, path),
    "Feather": lambda table, path: saved(feather.write_feather, table, path),
    "DuckDB": lambda table, path: duckdb.from_arrow(table),
    "Dask": lambda table, path: dd.from_pandas(table.to_pandas(), npartitions=3),
}
every_source = pytest.mark.parametrize("source", SOURCES)


@pytest.fixture(autouse=True)
def dask_keeps_its_objects():
    """Otherwise Dask itself turns dates and decimals into text, before they reach us."""
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "synchronous"}):
        yield


@every_source
@pytest.mark.parametrize("kind", KEYS)
@settings(max_examples=4)
@given(rows=hostile.rows, days=st.integers(1, 3))
def test_one_table_gives_one_scorecard(tmp_path, source, kind, rows, days):
    values, keys = KEYS[kind][0], KEYS[kind][1] or KEYS[kind][0].to_pylist()
    rows = [*rows, *[(1.0, 2.0, 1.0)] * len(keys)]  # so that every key has a row
    places = np.arange(len(rows)) % len(keys)
    starts = [datetime(2024, 3, 1 + i % days, tzinfo=UTC) for i in range(len(rows))]
    columns = dict(zip("ypw", np.array(rows, float).T, strict=True))
    table = pa.table(columns | {"k": values.take(places), "t": starts})
    card = sr.evaluate(
        SOURCES[source](table, tmp_path / "log"), "y", "p", "w", "k", time="t", every="1d"
    )
    cells = {}
    for row, place, start in zip(rows, places, starts, strict=True):
        if row[2]:
            cells.setdefault((keys[place], start), []).append(row)
    found = sums_of(card).cells["p"]
    assert {(cell, type(cell[0])) for cell in found} == {(cell, type(cell[0])) for cell in cells}
    for cell, its_rows in cells.items():
        assert_exact(found[cell], its_rows)


@pytest.mark.parametrize("source", ["Arrow", "pandas", "Parquet", "Feather", "DuckDB", "Dask"])
def test_a_uuid_is_a_key_as_its_text(tmp_path, source):
    key = uuid.UUID(int=7 << 100)
    table = pa.table({"k": pa.array([key.bytes], pa.uuid()), "y": [1], "p": [2]})
    card = sr.evaluate(SOURCES[source](table, tmp_path / "log"), "y", "p", by="k")
    assert card.to_columns()["k"] == [str(key)]


@every_source
def test_a_time_without_a_zone_needs_to_be_explained(tmp_path, source):
    table = pa.table({"t": [datetime(2024, 3, 1, 22)], "y": [1], "p": [2]})

    def day(**options):
        log = SOURCES[source](table, tmp_path / "log")
        card = sr.evaluate(log, "y", "p", time="t", every="1d", **options)
        return card.to_columns()["period"][0].day

    with pytest.raises(ValueError, match=r"column 't' has times without a zone.*naive_times="):
        day(tz="Asia/Tokyo")
    assert [day(tz="Asia/Tokyo", naive_times=meaning) for meaning in ("local", "utc")] == [1, 2]
    assert [day(), day(tz="Etc/UTC")] == [1, 1]


def test_each_python_time_goes_by_its_own_zone():
    times = pd.Series(
        [datetime(2024, 3, 5, 22, tzinfo=UTC), datetime(2024, 3, 1, 22)], dtype=object
    )
    log, options = pd.DataFrame({"t": times, "y": 1, "p": 2}), {"every": "1d", "tz": "Asia/Tokyo"}
    card = sr.evaluate(log, "y", "p", time="t", naive_times="local", **options)
    assert [start.day for start in card.to_columns()["period"]] == [1, 6]
    with pytest.raises(ValueError, match="naive_times is 'tokyo'"):
        sr.evaluate(log, "y", "p", time="t", naive_times="tokyo", **options)


@pytest.mark.parametrize(
    "keys",
    [
        [3, 4, 50],
        [True, False, True],
        [date(2024, 3, day) for day in (1, 2, 3)],
        [NOON + timedelta(hours=hours) for hours in (0, 1, 2)],
        [timedelta(hours=hours) for hours in (2, 25, 49)],
    ],
)
def test_keys_from_text_join_the_typed_keys_that_they_spell(tmp_path, keys):
    log = pd.DataFrame({"k": keys, "y": [2, 4, 5], "p": [3, 4, 4]})
    log[:2].to_csv(tmp_path / "a.csv")
    log[1:].to_parquet(tmp_path / "b.parquet")
    options = {"y_true": "y", "y_pred": "p", "by": "k", "metrics": "mae,mape", "baseline": "y"}
    text, typed = sr.evaluate(tmp_path / "a.csv", **options), sr.evaluate(log[1:], **options)
    want = sr.evaluate(pd.concat([log[:2], log[1:]]), **options).to_columns()
    before = text.to_dict()
    for card in (text + typed, typed + text, sr.evaluate(tmp_path, **options)):
        pd.testing.assert_frame_equal(pd.DataFrame(card.to_columns()), pd.DataFrame(want))
    assert text.to_dict() == before


def test_text_that_only_resembles_a_number_stays_text():
    text, typed = (
        sr.evaluate(pd.DataFrame({"k": keys, "y": 1, "p": 2}), "y", "p", by="k")
        for keys in (["007", "7", "a"], [7])
    )
    found = (text + typed).to_columns()
    assert dict(zip(found["k"], found["n"], strict=True)) == {"007": 1, 7: 2, "a": 1}


def test_a_state_that_was_saved_with_text_keys_merges_with_a_new_one(cli):
    """The sample holds the rows below, from Parquet, as the shard "old"."""
    pd.DataFrame({"shop": [3, 3, 4], "y": [2, 4, 5], "p": [3, 4, 4]}).to_parquet("log")
    old = str(SAMPLES / "v1_shards_with_text_keys.json")
    for shard, rows in (("old", [2, 1]), ("new", [4, 2])):
        cli.score("log", "--by", "shop", "--save", "state.json", "--shard", shard)
        lines = cli("merge", old, "state.json", "--format", "csv").stdout.splitlines()[1:]
        assert [line.split(",")[1:3] for line in lines] == [
            ["3", str(rows[0])],
            ["4", str(rows[1])],
        ]
