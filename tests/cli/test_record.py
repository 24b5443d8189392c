import re

import pytest

import streamr2 as sr
from streamr2.files import by_id

PREDICTIONS = ["predictions", "--id", "id", "--pred", "eta", "--segment", "city"]


def test_predictions_and_labels_pair_up_however_often_they_are_loaded(cli):
    cli.write("predictions", "id,eta,city\n1,10,Oslo\n2,20,Oslo\n3,30,Bern\n")
    cli.write("labels", "id;took\n1;11,5\n2;18,5\n9;4,0\n")
    assert "0 paired, 3 waiting, 0 refused" in cli("record", "eta.db", *PREDICTIONS).stdout
    for _ in range(2):
        result = cli("record", "eta.db", "labels", "--id", "id", "--true", "took")
        assert "2 paired, 1 waiting, 0 refused" in result.stdout
        assert "2 paired, 1 waiting" in cli("record", "eta.db", *PREDICTIONS).stdout
    with sr.Monitor("eta.db") as monitor:
        total = monitor.timeline("eta").total()
    assert (total.n, total.mae) == (2, 1.5)


def test_a_bad_file_makes_no_monitor(cli):
    cli.write("predictions", "id,eta,city\n,10,Oslo\n")
    result = cli("record", "eta.db", *PREDICTIONS)
    assert result.exit_code == 2
    assert "row 1 is empty" in result.stderr
    assert not (cli.folder / "eta.db").exists()


BOTH = ["log", "--id", "id", "--pred", "eta", "--true", "took", "--segment", "city", "--time", "t"]
HEADER = "id,eta,took,city,t\n"


@pytest.mark.parametrize("partition_rows", [2, 1000])
@pytest.mark.parametrize(
    ("again", "column"),
    [
        ("7,12,11,Oslo,2024-03-01", "eta"),
        ("7,,12,,2024-03-01", "took"),
        ("7,10,11,,2024-03-01", "city"),
        ("7,10,11,Oslo,2024-03-02", "t"),
    ],
)
def test_an_id_that_comes_twice_with_other_values_stores_nothing(
    cli, monkeypatch, again, column, partition_rows
):
    monkeypatch.setattr(by_id, "PARTITION_ROWS", partition_rows)
    monkeypatch.setattr(by_id, "BATCH_ROWS", 1)
    cli.write("log/a.csv", HEADER + "7,10,11,Oslo,2024-03-01\n8,20,22,Oslo,2024-03-01\n")
    cli.write("log/b.csv", HEADER + again)
    result = cli("record", "eta.db", *BOTH)
    assert result.exit_code == 2
    assert re.search(f"the id '7' comes twice, .* as '{column}'; pass --last-wins", result.stderr)
    assert not (cli.folder / "eta.db").exists()


def test_rows_that_repeat_or_complete_one_another_count_once(cli):
    rows = ["7,10,,Oslo,2024-03-01", "7,10,,Oslo,2024-03-01", "7,,11,,2024-03-02"]
    cli.write("log", HEADER + "\n".join(rows))
    assert cli("record", "eta.db", *BOTH).stdout == (
        "3 rows: 1 paired, 0 waiting, 0 refused, 2 with an id that comes again; "
        "0 replaced a stored value\n"
    )


def test_the_counts_say_how_many_rows_replaced_a_value(cli):
    def record(*rows):
        cli.write("log", HEADER + "".join(f"{row},Oslo,2024-03-01\n" for row in rows))
        return cli("record", "eta.db", *BOTH, "--last-wins").stdout

    assert re.search("2 paired.*; 1 replaced", record("7,10,11", "8,20,22", "7,12,11"))
    assert "; 0 replaced" in record("7,12,11", "8,20,22")
    assert "; 1 replaced" in record("7,12,11", "8,20,23", "9,1,")
    with sr.Monitor("eta.db") as monitor:
        total = monitor.timeline("eta").total()
    assert (total.n, total.mae) == (2, 2)
