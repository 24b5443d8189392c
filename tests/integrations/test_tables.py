import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamr2 as sr
from streamr2.integrations import tables

SOURCES = {
    "arrow": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
    "reader": lambda table: table.to_reader(7),
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
}


@pytest.fixture(params=SOURCES)
def make(request, monkeypatch):
    monkeypatch.setattr(tables, "STREAM_ROWS", 50)
    return SOURCES[request.param]


def test_every_source_equals_the_oracle(log, make):
    log.check(lambda: make(log.table))
    log.check_refusals(lambda: make(log.table))


def test_a_refused_row_is_numbered_through_the_whole_stream(make):
    with pytest.raises(ValueError, match="column 'p', row 123 is inf"):
        sr.score_table(
            make(pa.table({"p": [0.0] * 123 + [float("inf")], "y": range(124)})), "y", "p"
        )


def test_several_columns_make_tuple_keys(make):
    table = pa.table({"a": ["x", "x", None], "b": [1, 2, 1], "y": [1, 2, 3]})
    assert list(sr.score_table(make(table), "y", "y", by=["a", "b"])) == [
        ("x", 1),
        ("x", 2),
        (None, 1),
    ]


def test_lazy_sources_compute_only_the_named_columns():
    relation = duckdb.connect().sql(
        "select i as y, i + 1 as p, error('read') as other from range(9) t(i)"
    )
    lazy = pl.LazyFrame({"y": range(9), "p": range(1, 10), "other": "x"}).cast({"other": pl.Int8})
    assert [sr.score_table(source, "y", "p").bias for source in (relation, lazy)] == [1, 1]


def test_what_is_not_a_table_is_refused():
    with pytest.raises(TypeError, match="cannot read a list as a table"):
        sr.score_table([1, 2], "y", "p")
