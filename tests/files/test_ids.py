"""Rows are matched by their ids, whatever the files' formats."""

import uuid
from datetime import date

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamr2 as sr
from streamr2.files import by_id

LOG = pd.DataFrame(
    {
        "shop": [1, 1, 11, 11],
        "day": [date(2024, 3, 1), date(2024, 3, 2)] * 2,
        "y": [2, 4, 5, 9],
        "p": [3, 4, 4, 8],
    }
)
R2 = pytest.approx(23 / 26, rel=1e-14)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(by_id, "PARTITION_ROWS", 2)
    monkeypatch.setattr(by_id, "BATCH_ROWS", 3)


def test_actual_values_in_a_second_file(cli):
    cli.write("log", "id,k,p\n1,a,2\n2,a,5\n3,a,13\n9,a,4\n,a,4\n")
    cli.write("actuals", "y;id\n7;3\n1;1\n3;2\n8;\n")
    (record,) = cli.records("log", "--actuals", "actuals", "--on", "id", "--by", "k")
    assert (record["n"], record["n_skipped"], record["bias"]) == (3, 2, 3)
    cli.write("actuals", "y;id\n1;2\n1;2\n")
    assert "'2' more than once" in cli.refusal("log", "--actuals", "actuals", "--on", "id")


@pytest.mark.parametrize("role", ["--pred", "--baseline", "--weight"])
def test_both_files_may_use_one_name(cli, role):
    cli.write("log", "day,load,p\n1,3,3\n2,4,4\n3,4,4\n4,8,8\n")
    cli.write("actuals", "day,load\n4,9\n3,5\n2,4\n1,2\n")
    joined = ["--actuals", "actuals", "--on", "day", "--format", "csv", "--metrics", "mae"]
    lines = cli("score", "log", "--true", "load", "--pred", "p", role, "load", *joined).stdout
    maes = {float(line.split(",")[4]) for line in lines.splitlines()[1:]}
    assert maes == {15 / 19 if role == "--weight" else 3 / 4}


def test_the_actual_values_are_not_taken_for_a_log(cli):
    cli.write("logs/forecast.csv", "day,load\n1,3\n")
    cli.write("logs/actual.csv", "day,load\n1,2\n")
    options = "--true load --pred load --on day --actuals logs/actual.csv"
    result = cli("score", "logs", *options.split())
    assert (result.exit_code, "against itself" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "save",
    [
        lambda log: log.to_csv("actuals"),
        lambda log: log.to_parquet("actuals"),
        lambda log: log.astype({"shop": float, "day": "M8[ns]"}).to_parquet("actuals"),
        lambda log: log.to_excel("actuals", engine="openpyxl"),
    ],
)
def test_rows_pair_up_by_several_columns(cli, save):
    LOG.drop(columns="y").to_csv("log")
    save(LOG.drop(columns="p")[::-1])
    assert cli.records("log", "--actuals", "actuals", "--on", "shop", "--on", "day")[0]["r2"] == R2
    assert "repeat --on" in cli.refusal("log", "--actuals", "actuals", "--on", "shop")


@pytest.mark.parametrize(
    "spellings",
    [
        ("7.0", "7"),
        ("2024-03-01T10:00:00.000000", "2024-03-01 10:00"),
        ("2024-03-01T10:00:30.000Z", "2024-03-01 10:00:30+00:00"),
        ("2024-03-01T00:00:00.000", "2024-03-01"),
    ],
)
def test_two_spellings_of_an_id_match(cli, spellings):
    cli.write("log", f"id,p\n{spellings[0]},3\n")
    for id, rows in ((spellings[1], 1), ("2024-03-01 10:00:01", 0)):
        cli.write("actuals", f"id,y\n{id},2\n")
        assert cli.records("log", "--actuals", "actuals", "--on", "id")[0]["n"] == rows
    assert "no id of the log" in cli.score("log", "--actuals", "actuals", "--on", "id").stderr


IDS = [uuid.UUID(int=number << 100) for number in range(4)]
UUID_TABLE = pa.table(
    {"id": pa.array([one.bytes for one in IDS], pa.uuid()), "y": LOG.y, "p": LOG.p}
)


@pytest.mark.parametrize(
    "save",
    [
        lambda: duckdb.from_arrow(UUID_TABLE).to_parquet("log"),
        lambda: pq.write_table(UUID_TABLE, "log"),
        lambda: LOG.assign(id=IDS).to_parquet("log"),
    ],
    ids=["DuckDB", "Arrow", "pandas"],
)
def test_a_uuid_in_parquet_is_the_uuid(cli, save):
    save()
    with sr.Monitor("eta.db") as monitor:
        monitor.predict_many(IDS, LOG.p)
        assert "4 paired" in cli("record", "eta.db", "log", "--id", "id", "--true", "y").stdout
        assert monitor.timeline().total().r2 == R2
    assert [record["group"] for record in cli.records("log", "--by", "id")] == list(map(str, IDS))
