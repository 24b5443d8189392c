"""Files that invite a wrong number, and ordinary ones that invite a refusal."""

import bz2
import csv
import gzip
import io
import json
import random
from fractions import Fraction

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from streamr2.files import actuals, sources

CLEAN = "y,p\n1,2\n3,5\n7,13\n"  # three rows with a bias of 3
PAIRS = [(1, 2), (3, 5), (7, 13)]
DAILY = ["--time", "t", "--every", "1d"]


def each(template):
    return "".join(template.format(y=y, p=p, i=i) + "\n" for i, (y, p) in enumerate(PAIRS, 1))


def stamped(*stamps):
    return "t;y;p\n" + "".join(f"{stamp};1;2\n" for stamp in stamps)


def refusal(cli, *arguments):
    result = cli("score", *arguments, "--true", "y", "--pred", "p")
    assert (result.exit_code, result.stdout) == (2, "")
    return " ".join(result.stderr.split())


NOTES = {10: '"as new', 900: '27"'}
REFUSED = {
    "a field too many": ("y,p,note\n1,2,\n1,200,1201,\n5,6,\n", "line 3 has more"),
    "two stray quotes": (
        "y\tp\tnote\n" + "".join(f"{i}\t{i}\t{NOTES.get(i, 'x')}\n" for i in range(1000)),
        "--quote",
    ),
    "a header in the middle": ("1,2\n3,4\ny,p\n5,6\n", "above the header"),
    "an array cut after a comma": ('[{"y": 1, "p": 2},', "cut off"),
    "a last row cut off": (CLEAN + "8", "line 5 has fewer"),
    "a point that may group": ("y\tp\n987\t990\n1.234\t999\n", "--decimal"),
    "row names or an empty column": ("y;p\na;1;\nb;2;\n", "a field more"),
    "bzip2": (bz2.compress(CLEAN.encode()), "bzip2"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "cp1252": ("y,p,é\n1,2,é\n".encode("cp1252"), "--encoding"),
    "no header": ("1,2\n3,4\n", "--no-header"),
    "null for an object": (each('{{"y": {y}, "p": {p}}}') * 300 + "null\n", "line 901"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_doubtful_file_stops_the_run_and_says_why(cli, monkeypatch, case):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 4000)
    content, cause = REFUSED[case]
    assert cause in refusal(cli, cli.write("log", content))


READ = {
    "rows that start with #": "id;y;p\n" + each("# {i};{y},0;{p},0"),
    "R's write.table": '"y" "p"\n' + each('"{i}" {y} {p}'),
    "R, with an empty last column": '"y","p","z"\n' + each('"{i}",{y},{p},'),
    "aligned columns": "  y     p\n" + each(" {y:>3} {p:>6}  "),
    "closing prose": CLEAN + "Source: the county's records, 2024\n",
    "Spark's quotes": "note,y,p\n" + each('"a \\"b\\", c",{y},{p}'),
    "arrays": "y,p\n" + each("[ {y}.],tensor({p}.)"),
    "lists in JSON": each('{{"y": [{y}], "p": {p}}}'),
    "per cent": "y,p\n" + each("{y}%,{p}%"),
    "rows in a quoted field": "y,p,note\n" + each('{y},{p},"a\n4,5,b\n6,7,c"'),
    "a very long line": "y,p,note\n1,2,a\n3,5," + "x" * 33_000_000 + "\n7,13,c\n",
    "a very wide header": "x" * 200_000 + ",y,p\n" + each("0,{y},{p}"),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "padded gzip": gzip.compress(CLEAN.encode()) + bytes(100),
    "an array with a BOM": "\ufeff" + json.dumps([{"y": y, "p": p} for y, p in PAIRS]),
    "JSON Lines under a comment": "# run 7\n" + each('{{"y": {y}, "p": {p}}}'),
}
FLAGGED = {
    "UTF-16": (CLEAN.encode("utf-16"), "--true y --pred p --encoding utf-16"),
    "no header": (each("{y},{p}"), "--true 1 --pred 2 --no-header"),
    "nested JSON": (each('{{"y": {y}, "out": {{"value": {p}}}}}'), "--true y --pred out.value"),
} | {case: (content, "--true y --pred p") for case, content in READ.items()}


@pytest.mark.parametrize("case", FLAGGED)
def test_an_ordinary_file_is_read(cli, case):
    content, flags = FLAGGED[case]
    result = cli("score", cli.write("log", content), *flags.split(), "--format", "json")
    assert result.exit_code == 0, result.stderr
    (record,) = json.loads(result.stdout)
    assert (record["n"], record["n_skipped"], record["bias"]) == (3, 0, 3)


def test_lines_that_are_passed_over_are_reported(cli):
    result = cli.score(cli.write("log", "Run 7\n" + CLEAN + "\nEnd of the report\n"))
    assert "passed over 2 lines" in result.stderr


def test_workbooks_and_feather(cli):
    book = openpyxl.Workbook()
    for row in [["Run 7"], [], ["y", "p"], *PAIRS]:
        book.active.append(row)
    book.save("log.xlsx")
    feather.write_feather(pd.read_csv(io.StringIO(CLEAN)), "log.feather")
    assert [cli.records(name)[0]["bias"] for name in ("log.xlsx", "log.feather")] == [3, 3]
    book.copy_worksheet(book.active).title = "again"
    book.save("log.xlsx")
    assert "--sheet" in refusal(cli, "log.xlsx")
    assert cli.records("log.xlsx", "--sheet", "again")[0]["n"] == 3


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#VALUE!"])
def test_a_failed_formula_is_no_missing_value(cli, error):
    book = openpyxl.Workbook()
    for row in [["y", "p", "note"], *PAIRS, [1, "#N/A", error], [2, error]]:
        book.active.append(row)
    book.save("log.xlsx")
    assert error in refusal(cli, "log.xlsx")
    (record,) = cli.records("log.xlsx", "--missing", error)
    assert (record["n"], record["n_skipped"]) == (3, 2)


def test_a_marker_is_read_as_its_column_is(cli):
    cli.write("log", 'y,p\n-9.999,1.5\n"-9,999",2.5\n"1,200.5",3.5\n')
    assert cli.records("log", "--missing=-9,999")[0]["n"] == 2


@pytest.mark.parametrize(
    ("stamp", "day"), [("23:30 (UTC-08:00)", "02-01"), ("01:30 (JST)", "01-30")]
)
def test_a_zone_in_brackets_counts(cli, stamp, day):
    cli.write("log", stamped(f"2024-01-31 {stamp}"))
    assert cli.records("log", *DAILY)[0]["period"].startswith(f"2024-{day}")


@pytest.mark.parametrize(
    "stamps",
    [
        ["2024-01-31 10:00 PST"],
        ["2024-01-30T10:00:00", "2024"],
        ["2024.5", "2024.75"],
        ["2024-01-31 45:05 PM"],
        ["2024-01-31T10:00:00+99:99"],
    ],
)
def test_a_doubtful_time_names_the_way_out(cli, stamps):
    assert "--time-format" in refusal(cli, cli.write("log", stamped(*stamps)), *DAILY)


def test_a_time_format(cli):
    cli.write("log", stamped("2024/032 10h"))
    (record,) = cli.records("log", *DAILY, "--time-format", "%Y/%j %Hh")
    assert record["period"].startswith("2024-02-01")


def test_parquet_types_come_from_its_arrow_schema(cli):
    seconds, milliseconds = pd.to_timedelta([2], "s").as_unit("s"), pd.to_timedelta([2500], "ms")
    month = pd.period_range("2024-02", periods=1, freq="M")
    pd.DataFrame({"y": seconds, "p": milliseconds.as_unit("ms"), "t": month}).to_parquet("log")
    (record,) = cli.records("log", *DAILY, "--by", "t")
    assert (record["bias"], record["group"], record["period"][:10]) == (
        0.5,
        "2024-02",
        "2024-02-01",
    )


def test_a_parquet_page_must_match_its_checksum(cli):
    table = pa.table({"y": [1.25] * 50, "p": [2.0] * 50})
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, "log", write_page_checksum=True, **plain)
    cli.write("log", (cli.folder / "log").read_bytes().replace(b"\xf4\x3f", b"\xf5\x3f", 1))
    assert "checksum" in refusal(cli, "log")


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_part_of_a_table_with_a_log_is_refused(cli, log):
    cli.write(f"table/{log}", "{}")
    cli.write("table/day=a/0.parquet", "")
    pq.write_table(pa.table({"y": [1], "p": [2]}), "table/day=a/0.parquet")
    assert "deleted rows" in refusal(cli, "table/day=a")


def test_a_column_is_not_scored_against_itself(cli):
    assert cli("score", cli.write("log", CLEAN), "--true", "p", "--pred", "P").exit_code == 2


@pytest.mark.parametrize(("unpredicted", "status"), [(5, 0), (6, 1)])
def test_fail_under_fails_when_predictions_are_missing(cli, unpredicted, status):
    rows = [f"{i},{i}\n" for i in range(95)] + ["1,\n"] * unpredicted + [",1\n"] * 50
    cli.write("log", "y,p\n" + "".join(rows))
    result = cli("score", "log", "--true", "y", "--pred", "p", "--fail-under", "0.9")
    assert result.exit_code == status


def test_one_accent_is_one_group_and_letter_case_gets_a_note(cli):
    cli.write("log", "k,y,p\n\u00e9,1,2\ne\u0301,1,2\nOslo,1,2\nOSLO,1,2\n")
    assert sorted(record["n"] for record in cli.records("log", "--by", "k")) == [1, 1, 2]
    assert "letter case" in cli.score("log", "--by", "k").stderr


def test_actual_values_in_a_second_file(cli, monkeypatch):
    monkeypatch.setattr(actuals, "SHARE_ROWS", 2)
    monkeypatch.setattr(actuals, "BATCH_ROWS", 3)
    cli.write("log", "id,k,p\n" + each("{i},a,{p}") + "9,a,4\n")
    cli.write("actuals", "y;id\n" + each("{y};{i}"))
    (record,) = cli.records("log", "--actuals", "actuals", "--on", "id", "--by", "k")
    assert (record["n"], record["n_skipped"], record["bias"]) == (3, 1, 3)
    cli.write("actuals", "y;id\n1;2\n1;2\n")
    assert "more than once" in refusal(cli, "log", "--actuals", "actuals", "--on", "id")


AWKWARD = ["", "a,b", "c;d", 'say "hi"', "two\nlines", "1,2\n3,4", "# x", "\\", "é\t|", " ", '"']


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_in_random_dialects(cli, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(sources, "BLOCK_BYTES", rng.choice([2000, 1 << 20]))
    separator, mark = rng.choice(",;\t|"), rng.choice(".,")
    names = rng.sample(["y", "p", "note", "other"], 4)
    quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    text = io.StringIO(newline="")
    text.write(rng.choice(["", "\ufeff", "Run 7" + end]))
    writer = csv.DictWriter(text, names, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writeheader()
    errors, skipped = [], 0
    for row in range(rng.choice([3, 400])):
        y, p = (f"{rng.uniform(-5000, 5000):.2f}" for _ in range(2))
        if row and rng.random() < 0.05:
            p, skipped = rng.choice(["", "NA", "null"]), skipped + 1
        else:
            errors.append(Fraction(p) - Fraction(y))
        unused = {"note": rng.choice(AWKWARD), "other": rng.choice(AWKWARD)}
        writer.writerow({"y": y.replace(".", mark), "p": p.replace(".", mark), **unused})
        text.write(end * (rng.random() < 0.02))
    (record,) = cli.records(cli.write("log", text.getvalue().encode()))
    assert (record["n"], record["n_skipped"]) == (len(errors), skipped)
    assert record["mse"] == pytest.approx(float(sum(e * e for e in errors) / len(errors)), 1e-12)
