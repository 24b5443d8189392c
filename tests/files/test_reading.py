import gzip
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamr2 as sr
from streamr2.files import sources

Y, P = [1200.5, 4, 5.125, -7], [1100.25, 4, 4.5, -8]
CLEAN = "y,p\n1200.5,1100.25\n4,4\n5.125,4.5\n-7,-8\n"
SEMICOLONS = CLEAN.replace(",", ";")
LINES = "".join(json.dumps({"y": y, "p": p}) + "\n" for y, p in zip(Y, P, strict=True))
WANT = pytest.approx(sr.score(Y, P).summary(), rel=1e-13)

FORMS = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', SEMICOLONS.replace(".", ",")).replace(
        ";", ","
    ),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands and decimal commas": SEMICOLONS.replace(".", ",")
    .replace("1200", "1.200")
    .replace("1100", "1\xa0100"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": 'Run 7, "best" y and p\n\n,\n' + CLEAN,
    "title with an open quote": '"12 inch pipes\n' + CLEAN,
    "title with other line ends": "a title\n" + CLEAN.replace("\n", "\r\n"),
    "quotes in the header": "".join(
        line + (",a\n" if i else ',size "in"\n') for i, line in enumerate(CLEAN.split())
    ),
    "comments": "# y p\n# units: m; s\n" + CLEAN.replace("4,4\n", "4,4\n# resumed\n"),
    "header as a comment": "# " + CLEAN,
    "empty rows": "\n" + CLEAN.replace("4,4\n", "\n4,4\n,\n  \n") + "\n\n",
    "header case and spaces": CLEAN.replace("y,p", " Y , P "),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "true minus": CLEAN.replace("-", "−"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": LINES,
    "JSON Lines with old line ends": LINES.replace("\n", "\r"),
    "JSON Lines, gzipped": gzip.compress(LINES.encode()),
    "JSON array": json.dumps([{"Y": str(y), "p": p} for y, p in zip(Y, P, strict=True)], indent=1),
}


def same(record):
    return {key: record[key] for key in WANT.expected} == WANT


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_numbers(cli, form):
    assert same(cli.records(cli.write("log", FORMS[form]))[0])
    assert same(cli.records("-", input=(cli.folder / "log").read_bytes())[0])


def test_parquet_of_any_numeric_type(cli):
    pq.write_table(pa.table({"Y": [Decimal(str(y)) for y in Y], "p": pa.array(P, "float")}), "log")
    assert same(cli.records("log")[0])


def test_odd_names_stay_text(cli):
    name = cli.write('it\'s [a] "log"*.csv', CLEAN.replace("y,p", '"y [m]",");drop ""x\'"'))
    cli.write('it\'s a "log"2.csv', "decoy")
    result = cli("score", name, "--true", "y [m]", "--pred", ");drop \"x'", "--format", "json")
    assert same(json.loads(result.stdout)[0])


def test_files_globs_and_partitioned_folders_count_each_file_once(cli):
    head, *rows = CLEAN.splitlines(keepends=True)
    cli.write("logs/k=007/a.csv", head + rows[0] + rows[1])
    cli.write("logs/k=a%2Fb/b.TSV", "p\ty\n4.5\t5.125\n-8\t-7\n")
    cli.write("logs/_temporary/c.csv", CLEAN)
    cli.write("logs/_SUCCESS", "")
    cli.write("logs/k=007/empty.csv", "")
    for paths in (["logs"], ["logs/**/*.*"], ["logs/*"], ["logs", "./logs/k=007/a.csv"]):
        assert same(cli.records(*paths)[0])
    assert [r["group"] for r in cli.records("logs", "--by", "k")] == ["007", "a/b"]


@pytest.mark.parametrize("late", ["2.5", "2,5"])
def test_a_first_decimal_may_come_very_late(cli, monkeypatch, late):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 10_000)
    (record,) = cli.records(cli.write("log", "y;p\n" + "2;2\n" * 60_000 + f"2;{late}\n"))
    assert (record["n"], record["mae"]) == pytest.approx((60_001, 0.5 / 60_001))


@pytest.mark.parametrize("ends", [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\r")])
def test_line_ends_may_change_very_late(cli, ends):
    content = ("y,p\n" + "2,2\n" * 300_000).replace("\n", ends[0]) + f"2,3{ends[1]}" * 1000
    assert cli.records(cli.write("log", content))[0]["n"] == 301_000


def test_a_stray_quote_inside_a_field_loses_no_row(cli):
    cli.write("log", 'k,y,p\n12" pipe,1,2\nb,3,4\n5" pipe,5,6\nc "d" e,1,1\n')
    assert cli.records("log")[0]["n"] == 4


@pytest.mark.parametrize(
    ("content", "mean"),
    [
        ("y;p\n1.234;1.250,5\n", 16.5),
        ('y,p\n1.234,"1.250,5"\n', 16.5),
        ("y;p\n1.250;1.500\n", 0.25),
    ],
)
def test_a_point_is_read_as_its_neighbours_prove(cli, content, mean):
    assert cli.records(cli.write("log", content))[0]["bias"] == mean


def test_parquet_columns_that_differ_only_in_case(cli):
    pq.write_table(pa.table({"P": [1], "y": [2], "p": [5]}), "log")
    assert [record["bias"] for record in cli.records("log", "--pred", "P")] == [3, -1]


def test_missing_values_are_skipped_for_their_model_only(cli):
    cli.write("log", "y,p,q\n1,NA,1\n2,,2\n3,null,-999.0\n4,NaN,?\n,1,1\n6,6,inf\n")
    markers = ["--missing=-999", "--missing=?", "--missing=inf"]
    assert [(r["n"], r["n_skipped"]) for r in cli.records("log", "--pred", "q", *markers)] == [
        (1, 5),
        (2, 4),
    ]


def test_group_keys_stay_as_typed(cli):
    cli.write("log", "k,y,p\n7,1,1\n007,1,1\n7.0,1,1\nNA,1,1\n,1,1\n#1,1,1\n10,1,1\n")
    groups = [r["group"] for r in cli.records("log", "--by", "k")]
    assert groups == ["007", "7", "7.0", "10", "#1", "NA", None]


def test_weights_count_and_mask(cli):
    (record,) = cli.records(cli.write("log", "y,p,w\n1,2,3\n5,5,1\ninf,x,0\n"), "--weight", "w")
    assert (record["n"], record["n_skipped"], record["mse"]) == (2, 0, 0.75)


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-01-31T13:05:00Z",
        "2024-01-31 13:05",
        "2024-01-31T14:05:09.123+01:00",
        "2024-01-31 18:35:00 +0530",
        "2024-01-31 09:35:00 -03:30",
        "2024-01-31 13:05:00 UTC",
        "2024-01-31 14:05:00 CET",
        "2024-01-31 14:05:00 Europe/Paris",
        "2024-01-31 1:05 PM",
        "2024/1/31 13:05:00",
        "31.01.2024 13:05",
        "31/01/2024 13:05",
        "1/31/24 1:05:00 pm",
        "Jan 31, 2024 1:05 PM",
        "31-Jan-24 13:05",
        "Wed, 31 Jan 2024 13:05:00 GMT",
        "31 January 2024 13:05",
        "2024-01-31T14:05:09+01:00[Europe/Paris]",
        "2024-01-31 14:05:09.123 +0100 CET",
        "31/Jan/2024:14:05:09 +0100",
        "Wed Jan 31 2024 14:05:09 GMT+0100 (Central European Standard Time)",
        "202401311305",
        "20240131T130500Z",
        "1706706300",
        "1706706300.5",
        "1706706300000",
        "1706706300000000000",
    ],
)
def test_times_in_the_usual_spellings(cli, stamp):
    cli.write("log", f't,y,p\n"{stamp}",1,1\n,1,1\n')
    timed, untimed = cli.records("log", "--time", "t", "--every", "1m")
    assert (timed["period"], timed["n"]) == ("2024-01-31T13:05:00+00:00", 1)
    assert (untimed["period"], untimed["n"], untimed["n_skipped"]) == (None, 0, 1)


@pytest.mark.parametrize(
    "stamp",
    [
        date(2024, 1, 31),
        datetime(2024, 1, 31, 5),
        datetime(2024, 1, 31, 5, tzinfo=UTC),
        1706706300,
        20240131,
    ],
)
def test_times_in_parquet(cli, stamp):
    pq.write_table(pa.table({"t": [stamp], "y": [1], "p": [1]}), "log")
    assert cli.records("log", "--time", "t", "--every", "1d")[0]["period"].startswith("2024-01-31")


def test_the_order_of_a_date_comes_from_any_file_or_the_flag(cli):
    by_day = ["--time", "t", "--every", "1d"]
    cli.write("a", "t,y,p\n01/02/2024,1,1\n")
    cli.write("b", "t,y,p\n13/02/2024,1,1\n")
    assert "--date-order dmy or mdy" in cli.refusal("a", *by_day)
    assert cli.records("a", "b", *by_day)[0]["period"].startswith("2024-02-01")
    assert cli.records("a", *by_day, "--date-order", "mdy")[0]["period"].startswith("2024-01-02")


def test_the_decimal_flag_settles_an_ambiguous_number(cli):
    cli.write("log", 'y,p\n"1,234",0\n')
    assert (
        "'1,234' could be a decimal or have a thousands separator; pass --decimal"
        in cli.refusal("log")
    )
    assert [cli.records("log", "--decimal", mark)[0]["mae"] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "log: no such file"),
        ("", [], "log: the file is empty"),
        (
            "y,p\n1,2\n3,oops\n",
            [],
            "log: column 'p', row 2: 'oops' is not a finite number.*--missing=oops",
        ),
        ("y,p\n1,2\ny,p\n", [], "row 2: the header stands here again"),
        ("y;p\n" + "987;1\n" * 9000 + "1.234;1\n", [], "row 9001: '1.234' could be a decimal"),
        ("y;p\n1.234;2,5\n", [], "'1.234' could be a decimal"),
        (
            "t,y,p\n20240131,1,1\n20240201,1,1\n0,1,1\n",
            ["--time", "t", "--every", "1d"],
            "row 3: '0' is not a time",
        ),
        ("y,p\n1,inf\n", [], "row 1: 'inf' is not a finite"),
        ("y;p\n1.5;1\n2,5;1\n", [], "row 2: '2,5' does not fit"),
        ("y;p\n987;1\n1.234;1\n", [], "'1.234' could be a decimal"),
        ("y,p\n1,2\n1,234,5\n", [], "line 3 has more than the header's 2 fields"),
        ("y,p,q\n1,2,3\n1,2.", [], "line 3 has fewer"),
        ('y,p\n1,2\n"3,4\n5,6\n', [], "quote"),
        ("y,p,P,p\n1,2,3,4\n", [], "2 columns are named 'p'"),
        (
            "y,p,weights\n1,2,3\n",
            ["--weight", "weight"],
            "no column 'weight'; did you mean 'weights'",
        ),
        ("y:p\n1:2\n", [], "pass --sep"),
        ("y,p,w\n1,2,-1.5\n", ["--weight", "w"], "row 1: '-1.5' is negative"),
        ("y,p\n1e200,0\n", [], "log: .*overflow"),
        (CLEAN.encode("utf-16"), [], "--encoding utf-16"),
        (gzip.compress(CLEAN.encode())[:-12], [], "log: .*ended"),
        (
            gzip.compress(b"y,p\n" + b"1,2\n" * 900_000)[:-900],
            [],
            "log: .*(ended|truncated|gzip|GZIP)",
        ),
        (LINES + '{"y": 1, ', [], "log: .*JSON"),
        (b"PAR1 and no more", [], "log: "),
        ("t,y,p\nsoon,1,1\n", ["--time", "t", "--every", "1d"], "'soon' is not a time"),
        ("t,y,p\n2024-01-31 10:00 IST,1,1\n", ["--time", "t", "--every", "1d"], "is not a time"),
        ("t,y,p\n24/01/31,1,1\n", ["--time", "t", "--every", "1d"], "--date-order dmy or ymd"),
        ("t,y,p\n45322.5,1,1\n", ["--time", "t", "--every", "1d"], "spreadsheet's day numbers"),
        (CLEAN, ["--every", "1d"], "--every needs --time"),
        (CLEAN, ["--time", "y", "--every", "1 week"], "--every is '1 week'"),
        (CLEAN, ["--fail-under", "nan"], "must be a number"),
        (CLEAN, ["--plot", "out.gif"], ".png or .svg"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_status_2(cli, content, options, message):
    if content is not None:
        cli.write("log", content)
    assert re.search(message, cli.refusal("log", *options))


@pytest.mark.parametrize(
    ("first", "others"),
    [
        (
            "31.01.2024 13:05",
            ["1.2.2024 3:05", "01.02.24 13:05", "01.02.2024", "01.02.2024 1:05 PM"],
        ),
        ("2024-01-31 1:05 PM", ["2024-02-01 12:05 AM", "2024-02-01 12:05 PM", "2024-02-01 13:05"]),
        ("2024-01-31T13:05:00.5Z", ["2024-02-01T13:05:59.999999999Z", "0999-02-01T13:05:00.5Z"]),
        ("2024-01-31 13:05+01:00", ["2024-02-01 13:05-0330", "2024-02-01 13:05+05"]),
        ("31-Jan-24", ["01-Feb-69", "01-FEB-68", "01-Feb-2024"]),
    ],
)
def test_a_time_reads_the_same_whatever_stamp_comes_first(cli, first, others):
    def periods(lead):
        cli.write("log", "t,y,p,w\n" + f"{lead},1,1,0\n" + "".join(f"{t},1,1,1\n" for t in others))
        options = ["--time", "t", "--every", "1s", "--weight", "w", "--date-order", "dmy"]
        return cli.records("log", *options)

    assert periods(first) == periods("Wed 31 Jan 2024")
    assert sum(record["n"] for record in periods(first)) == len(others)


def test_a_large_file_is_learned_from_its_first_rows(cli):
    cli.write("log", "t;y;p\n" + "31.01.2024 13:05;1,5;2,5\n" * 200_000)
    (record,) = cli.records("log", "--time", "t", "--every", "1d")
    assert (record["period"][:10], record["n"], record["mse"]) == ("2024-01-31", 200_000, 1)


def test_a_digit_changed_inside_a_gzip_file_is_noticed(cli):
    packed = gzip.compress(b"y,p\n" + b"1,2\n" * 400_000 + b"77,2\n", compresslevel=0)
    assert "CRC" in cli.refusal(cli.write("log", packed.replace(b"77,2", b"71,2")))


@pytest.mark.parametrize("again", [["--true", "p"], ["--weight", "y", "--weight=p"]])
def test_an_option_that_takes_one_value_is_refused_twice(cli, again):
    result = cli.score(cli.write("log", CLEAN), *again)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{again[0]} can be given only once" in result.stderr


@pytest.mark.parametrize("marker", ["-999.9", "1e20", "9.96921e+36"])
def test_a_marker_matches_a_float32_column(cli, marker):
    y = pa.array([1, 2, float(marker)], pa.float32())
    pq.write_table(pa.table({"y": y, "p": [1, 2, 3]}), "log")
    (record,) = cli.records("log", f"--missing={marker}", "--missing=none")
    assert (record["n"], record["n_skipped"], record["mse"]) == (2, 1, 0)


def test_a_surplus_field_stops_the_run_even_if_it_is_a_marker(cli):
    assert "line 3 has more" in cli.refusal(cli.write("log", "y,p\n1,2\n3,4,NA\n5,7\n"))


def test_a_stamp_that_was_cut_short_is_refused(cli):
    cli.write("log", "y,p,t\n1,1,2024-01-31 10:05\n1,1,2024-01-31 10:0")
    assert "row 2" in cli.refusal("log", "--time", "t", "--every", "1d")


@pytest.mark.parametrize("proof", ["Tue 13/02/2024", "13. 02. 2024"])
def test_any_spelling_of_a_date_can_prove_the_order(cli, proof):
    cli.write("log", f"t,y,p\n01/02/2024,1,1\n{proof},1,1\n")
    periods = [record["period"] for record in cli.records("log", "--time", "t", "--every", "1d")]
    assert [period[:10] for period in periods] == ["2024-02-01", "2024-02-13"]
