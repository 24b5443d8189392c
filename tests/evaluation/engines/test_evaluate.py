"""Every source gives the oracle's numbers, on data that cancels, goes missing and is masked."""

import json
import pickle
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import dask.dataframe
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from hostile_log import LOG, OPTIONS, assert_scored

import streamr2 as sr


def saved(path, write):
    write(path, index=False)
    return path


SOURCES = {
    "pandas": lambda path: LOG,
    "Polars": lambda path: pl.from_pandas(LOG),
    "lazy Polars": lambda path: pl.from_pandas(LOG).lazy(),
    "Arrow": lambda path: pa.table(LOG),
    "Arrow stream": lambda path: pa.table(LOG).to_reader(50),
    "Arrow dataset": lambda path: pyarrow.dataset.dataset(saved(path, LOG.to_parquet)),
    "DuckDB": lambda path: duckdb.from_df(LOG),
    "Dask": lambda path: dask.dataframe.from_pandas(LOG, 5),
    "Parquet": lambda path: saved(path, LOG.to_parquet),
    "CSV": lambda path: [str(saved(path, LOG.to_csv))],
}
SMALL = pd.DataFrame(
    {"y": [1.0, 2, 4, 8], "p": [2.0, 2, 5, 6], "k": list("aabb"), "t": [0, 86_400 * 40] * 2}
)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_equals_the_oracle(source, tmp_path):
    assert_scored(sr.evaluate(SOURCES[source](tmp_path / "log"), **OPTIONS, metrics="r2,mse,wape"))


def test_parts_merge_save_and_roll_up():
    parts = [
        sr.evaluate(part, **OPTIONS, metrics="r2,mse,wape,p50") for part in (LOG[:99], LOG[99:])
    ]
    before = parts[0].to_dict()
    card = sr.from_dict(json.loads(json.dumps(sum(parts).to_dict())))
    assert_scored(pickle.loads(pickle.dumps(card)))
    assert parts[0].to_dict() == before
    for keys, options in ((["kind"], {"by": "kind", "every": None}), (["period"], {"by": None})):
        direct = sr.evaluate(LOG, **OPTIONS | options, metrics="r2,mse,wape,p50").to_columns()
        rolled = card.rollup(keys).to_columns()
        pd.testing.assert_frame_equal(pd.DataFrame(rolled), pd.DataFrame(direct), rtol=1e-12)
    with pytest.raises(ValueError, match="no key 'city'"):
        card.rollup(["city"])
    with pytest.raises(ValueError, match="tz"):
        card + sr.evaluate(LOG, **OPTIONS | {"tz": "UTC"}, metrics="r2,mse,wape,p50")


def test_average_is_the_mean_over_the_cells_that_have_a_value():
    table = pd.concat([SMALL, SMALL[:1].assign(k="c")])
    assert sr.evaluate(table, "y", "p", by="k").average("r2") == {"p": (-1 + 0.375) / 2}


@pytest.mark.parametrize(
    ("every", "start"),
    [("1d", (3, 31)), ("1w", (3, 25)), ("1mo", (3, 1)), ("1q", (1, 1)), ("1y", (1, 1))],
)
def test_calendar_periods_go_by_the_zones_clock(every, start):
    time, zone = datetime(2024, 3, 31, 21, 30, tzinfo=UTC), ZoneInfo("Europe/Paris")
    card = sr.evaluate(SMALL.assign(t=time), "y", "p", time="t", every=every, tz=zone)
    timeline = sr.Timeline()
    timeline.update(time, 1, 2)
    want = [datetime(2024, *start, tzinfo=zone)]
    assert card.to_columns()["period"] == list(timeline.series(every, zone)) == want


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_a_duration_is_a_key(convert):
    card = sr.evaluate(convert(SMALL.assign(k=pd.to_timedelta([10, 2] * 2, "h"))), "y", "p", by="k")
    assert sr.from_dict(card.to_dict()).to_columns()["k"] == [timedelta(hours=h) for h in (2, 10)]


def test_a_pandas_period_is_a_time_and_a_key():
    table = SMALL.assign(t=pd.Period("2024-02"))
    found = sr.evaluate(table, "y", "p", by="t", time="t", every="1d").to_columns()
    assert (found["t"], found["period"]) == (["2024-02"], [datetime(2024, 2, 1, tzinfo=UTC)])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_no_key_overwrites_a_column(frame):
    table = SMALL.assign(model="m", n=7, model_key=1)
    card = sr.evaluate(table, "y", "p", by=["model", "n", "model_key"], time="t", every="1mo")
    found = card.to_columns()
    assert list(found)[:6] == ["model", "model_key_key", "n_key", "model_key", "period", "n"]
    assert len(frame(found)) == 2


def test_a_groups_tuple_keys_get_a_column_each():
    grouped = sr.score_table(SMALL, "y", "p", by=["k", "t"])
    assert grouped.to_columns()["key_1"] == list(SMALL.t)
    assert grouped.to_columns(["kind", "time"])["kind"] == list(SMALL.k)
    with pytest.raises(ValueError, match="must differ"):
        grouped.to_columns(["kind", "n"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"y_pred": ["p", "q"]}, "column 'q', row 2 is NaN"),
        ({"time": "q", "every": "1d"}, "column 'q', row 2 is NaN"),
        ({"every": "1d"}, "needs `time`"),
        ({"time": "t", "every": "2mo"}, "1mo"),
        ({"tz": "Mars"}, "unknown time zone"),
        ({"metrics": ["p101"]}, "unknown metric"),
        ({"metrics": ["skill"]}, "needs a baseline"),
    ],
)
def test_a_refusal_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        sr.evaluate(SMALL.assign(q=[1, 2, np.nan, 4]), "y", **{"y_pred": "p"} | options)


def test_users_text_stays_text_in_a_notebook():
    table = SMALL.assign(k="<b>$x$").rename(columns={"p": "<i>"})
    card = sr.evaluate(table, "y", "<i>", by="k", metrics="mape")
    fit = sr.LeastSquares(["<b>"])
    fit.update_many(SMALL[["p"]].to_numpy(), SMALL.y)
    for shown in (card, sr.score_table(table, "y", "<i>", by="k"), fit.fit()):
        assert "&lt;b&gt;" in shown._repr_html_()
        assert not any(text in shown._repr_html_() for text in ("<b>", "<i>", "$x$"))
    assert "<b>$x$     4        0  0.375" in str(card)
    assert (len(card.plot().axes), len(sr.from_dict(card.to_dict()).plot().axes)) == (4, 2)


def test_the_command_line_runs_the_same_job(cli):
    LOG.to_csv("log.csv", index=False)
    flags = "--pred q --weight w --by store --by kind --time t --every 1mo --tz Asia/Kolkata"
    flags += " --baseline naive --metrics r2,mse,wape"
    cli.score("log.csv", *flags.split(), "--save", "state.json")
    assert_scored(sr.load("state.json").total())
    record = cli.records("log.csv", *flags.split())[0]
    assert (record["store"], record["period"]) == ("far", "2024-01-01T00:00:00+05:30")


@pytest.mark.parametrize("source", ["CSV", "Parquet", "Arrow", "Polars", "pandas", "Period"])
def test_a_date_stays_in_its_month_in_any_zone(source, tmp_path):
    table = SMALL.assign(t=pd.Period("2024-02") if source == "Period" else date(2024, 2, 1))
    convert = {
        "CSV": lambda table: saved(tmp_path / "log", table.to_csv),
        "Parquet": lambda table: saved(tmp_path / "log", table.to_parquet),
        "Arrow": pa.table,
        "Polars": pl.from_pandas,
    }.get(source, pd.DataFrame)
    card = sr.evaluate(convert(table), "y", "p", time="t", every="1mo", tz="America/New_York")
    assert card.to_columns()["period"] == [datetime(2024, 2, 1, 5, tzinfo=UTC)]


def test_a_date_written_as_a_number_is_not_taken_for_1970():
    with pytest.raises(ValueError, match="column 't', row 0 is 20240105"):
        sr.evaluate(SMALL.assign(t=20240105), "y", "p", time="t", every="1mo")


def test_a_rollup_merges_with_its_like_and_no_rows_still_give_a_row():
    rolled = sr.evaluate(SMALL, "y", "p", time="t", every="1d").rollup([])
    empty = sr.evaluate(SMALL[:0], "y", "p", by="k").rollup([])
    assert (list(empty.to_columns()["n"]), list((rolled + empty).to_columns()["n"])) == ([0], [4])


def test_an_hour_that_the_clock_repeats_is_told_apart():
    table = SMALL.assign(t=pd.date_range("2024-10-27", periods=4, freq="30min", tz="UTC"))
    shown = str(sr.evaluate(table, "y", "p", time="t", every="1h", tz="Europe/Paris"))
    assert all(f"02:00{offset}" in shown for offset in ("+0200", "+0100"))
