import pickle
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamr2 as sr
from streamr2.evaluation.engines import frames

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
    monkeypatch.setattr(frames, "STREAM_ROWS", 50)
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


def test_a_refusal_has_fields_that_survive_pickling(make):
    table = pa.table({"k": [1.0, 1.5], "y": [1, None], "p": [1, 2]})
    with pytest.raises(sr.InputError) as refusal:
        sr.score_table(make(table), "y", "p")
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.column, error.row, str(error)) == ("y", 1, f"column 'y', row 1 {error.cause}")
    with pytest.raises(sr.InputError, match=r"column 'k', row 1 is 1\.5"):
        sr.score_table(make(table), "p", "p", by=["p", "k"])


def test_a_refusal_leaves_a_duckdb_connection_usable():
    connection = duckdb.connect()
    relation = connection.sql("select i y, if(i = 5, null, i) p from range(3000000) t(i)")
    with pytest.raises(ValueError, match="row 5") as kept:
        sr.score_table(relation, "y", "p")
    assert (connection.sql("select 1").fetchall(), kept.value.row) == ([(1,)], 5)


def test_whole_decimals_are_keys(make):
    table = pa.table({"k": [Decimal("7.00"), None, Decimal("7.00")], "y": [1, 2, 3]})
    assert {k: g.n for k, g in sr.score_table(make(table), "y", "y", by="k").items()} == {
        7: 2,
        None: 1,
    }


def test_unused_columns_may_share_a_name():
    table = pa.table([[2, 4], [3, 4], [0, 0], [0, 0]], names=["y", "p", "x", "x"])
    for source in (table, table.to_batches()[0], table.to_reader(), table.to_pandas()):
        assert sr.score_table(source, "y", "p").sse == 1


@pytest.mark.parametrize("name", ["*", "^y$", 'a "b".c'])
def test_a_name_is_never_a_pattern(make, name):
    assert sr.score_table(make(pa.table({name: [2, 4], "y": [3, 4]})), "y", name).sse == 1


def test_expressions_and_queries_are_named():
    with pytest.raises(TypeError, match="one name for each column, not a Expr"):
        sr.score_table(pl.DataFrame({"y": [1]}), "y", "y", by=pl.col("y"))
    for column, cause in [
        (pl.col("y"), "holds no values"),
        (duckdb.sql("select 1"), "no fixed order"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sr.score(column, [1])


def test_an_old_polars_is_named(monkeypatch):
    monkeypatch.delattr(pl.LazyFrame, "collect_batches")
    with pytest.raises(TypeError, match=r"Polars 1\.34 or later"):
        sr.score_table(pl.LazyFrame({"y": [1]}), "y", "y")
