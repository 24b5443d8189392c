"""Files that invite a wrong number, and ordinary ones that invite a refusal."""

import bz2
import csv
import gzip
import io
import json
import random
import tracemalloc
from fractions import Fraction

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from streamr2.files import sources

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


ROWS_IN_QUOTES = "y,p,note\n" + each('{y},{p},"a\n4,5,b\n6,7,c"')
REPEATED_NAME = "Run 7, by the county\n\ny,p,p\n" + each("{y},0,{p}")
NOTES = {10: '"as new', 900: '27"'}
REFUSED = {
    "a field too many": ("y,p,note\n1,2,\n1,200,1201,\n5,6,\n", "line 3 has more"),
    "two stray quotes": (
        "y\tp\tnote\n" + "".join(f"{i}\t{i}\t{NOTES.get(i, 'x')}\n" for i in range(1000)),
        "--quote",
    ),
    "two stray quotes, a line apart": ('y,p,note\n1,2,"as new\n3,5,27"\n', "--quote"),
    "ditto marks": ('y,p,k\n1,2,Oslo\n3,5,"\n7,13,"\n', "--quote"),
    "rows in a quoted field": (ROWS_IN_QUOTES, "--quote"),
    "closing prose": (CLEAN + "Source: the county\n", "--skip-footer"),
    "closing prose as wide as a row": (CLEAN + "Source: the county, 2024\n", "--skip-footer"),
    "a comment as wide as a row": (CLEAN + "# resumed, epoch 2\n1,2\n", "--comment"),
    "a damaged row that starts with #": ("id,y,p\n#1,1,2\n#2,3\n", "line 3 has fewer"),
    "a repeated name": (REPEATED_NAME, "give its number instead, 2 or 3"),
    "lists of unequal lengths": ('{"y": [1, 3], "p": [2]}', "unequal lengths"),
    "an id twice in JSON": ('{"a": {"y": 1, "p": 2}, "a": {"y": 3, "p": 5}}', "'a' more than once"),
    "columns in JSON, under other names": ('{"y": {"0": 1}, "pred": {"0": 2}}', "no column 'p'"),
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
    "Spark's quotes": "note,y,p\n" + each('"a \\"b\\", c",{y},{p}'),
    "arrays": "y,p\n" + each("[ {y}.],tensor({p}.)"),
    "lists in JSON": each('{{"y": [{y}], "p": {p}}}'),
    "per cent": "y,p\n" + each("{y}%,{p}%"),
    "commas and lines in a quoted field": "y,p,note\n" + each('{y},{p},"a\n4, Main St, Oslo"'),
    "zstd as pzstd writes it": b"\x50\x2a\x4d\x18\4\0\0\0size"
    + pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "columns in JSON": pd.read_csv(io.StringIO(CLEAN)).to_json(),
    "columns in JSON, indented": pd.read_csv(io.StringIO(CLEAN)).to_json(indent=2),
    "columns in JSON, in two orders": (
        '{"y": {"a": 1, "b": 3, "c": 7}, "p": {"c": 13, "a": 2, "b": 5}}'
    ),
    "records by id": pd.read_csv(io.StringIO(CLEAN)).to_json(orient="index"),
    "an object of lists": '{"run": 7, "y": [1, 3, 7], "p": [2, 5, 13], "tags": ["a"]}\n',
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
    "a footer": (
        CLEAN + '\nSource: "the county\n\n2024,1\n,\n',
        "--true y --pred p --skip-footer 2",
    ),
    "comments as wide as a row": (
        CLEAN.replace("3,5\n", "3,5\n# resumed, epoch 2\n") + "Note,a\n",
        "--true y --pred p --comment # --comment Note",
    ),
    "rows in a quoted field": (ROWS_IN_QUOTES, "--true y --pred p --quote double"),
    "a repeated name": (REPEATED_NAME, "--true 1 --pred 3"),
    "a repeated name beside a single one": (REPEATED_NAME, "--true y --pred 3"),
    "a repeated name, and --no-header": (REPEATED_NAME, "--true 1 --pred 3 --no-header"),
    "a padded title and no names": (
        "Run 7;;\n;;\ny;p;p\n" + each("{y},0;0;{p},0"),
        "--true 1 --pred 3",
    ),
    "a title and no header": ("Run 7\n" + each("{y},{p}"), "--true 1 --pred 2 --no-header"),
    "names that are numbers": ("3,1\n" + each("{y},{p}"), "--true 3 --pred 1"),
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
    cli.write("log", "Run 7\n" + CLEAN + "# done\n\nEnd of the report\n")
    assert "passed over 3 lines" in cli.score("log", "--skip-footer", "1").stderr


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("name", ["Mall of America", "# of stores", "Source: ours", "Total"])
def test_a_line_as_wide_as_the_header_is_a_row_whatever_it_says(cli, separator, name):
    text = f"store,y,p\n101,1,2\n102,3,3\n{name},100,1\n{name},200,1\n{name},,\n"
    (record,) = cli.records(cli.write("log", text.replace(",", separator)))
    assert (record["n"], record["n_skipped"], record["mae"]) == (4, 1, 74.75)
    assert cli.score("log", "--fail-under", "0").exit_code == 1


@pytest.mark.parametrize("filler", [" ", "[", "1", "\t", "1,", "a"])
@pytest.mark.parametrize("row", ['"{}x",1,2', '2024-01-31,"NA{}x",NA', '2024-01-31,"1{}x",1'])
def test_a_long_field_takes_no_longer_than_its_length(cli, filler, row):
    """Patterns that backtrack would take hours on these."""
    cli.write("log", "t,y,p\n2024-01-31,1,2\n" + row.format(filler * 300_000) + "\n")
    assert "row 2" in cli.refusal("log", *DAILY)


@pytest.mark.parametrize("first", ["a,inf,inf", "a,1.2.3,x", "k,y,p"])
def test_without_a_header_a_bad_first_row_is_no_title(cli, first):
    cli.write("log", f"{first}\nc,5,4\n")
    result = cli("score", "log", "--no-header", "--true", "2", "--pred", "3")
    assert (result.exit_code, "row 1" in result.stderr) == (2, True)


def test_a_single_value_beside_json_lists_holds_for_every_row(cli):
    (record,) = cli.records(cli.write("log", '{"k": "a", "y": [1, 3], "p": 3}'), "--by", "k")
    assert (record["group"], record["n"], record["bias"]) == ("a", 2, 1)


def test_a_missing_value_may_be_padded(cli):
    (record,) = cli.records(cli.write("log", "k,y,p\na,1,2\nab,NA" + " " * 1200 + ",NA\n"))
    assert (record["n"], record["n_skipped"]) == (1, 1)


@pytest.mark.parametrize(
    "form", ['[{"y": 1, "p": 2, "note": "%s"}]', '{"y": 1, "p": 2}\n{"note": "%s"}\n']
)
def test_a_json_record_past_the_limit_names_it(cli, form):
    assert "over 64 MB" in cli.refusal(cli.write("log", form % ("x" * (70 << 20))))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("orient", ["columns", "index", "records"])
def test_json_is_read_across_chunks(cli, monkeypatch, orient, indent):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 37)
    log = pd.DataFrame({"y": range(200), "p": range(3, 203), "note": ["é}", None] * 100})
    (record,) = cli.records(cli.write("log", log.to_json(orient=orient, indent=indent)))
    assert (record["n"], record["mse"]) == (200, 9)


def test_a_small_packed_file_is_not_unpacked_whole(cli):
    cli.write("log", pa.compress(b"y,p\n" + b"1,2\n" * 10_000_000, "zstd", asbytes=True))
    tracemalloc.start()
    try:
        assert cli.records("log")[0]["n"] == 10_000_000
        assert tracemalloc.get_traced_memory()[1] < 100e6  # the numbers alone take 160 MB
    finally:
        tracemalloc.stop()


def test_a_url_says_what_to_pass_instead(cli):
    message = cli.refusal("s3://bucket/log.parquet?signature=secret")
    assert "download it" in message
    assert "secret" not in message


def test_feather(cli):
    feather.write_feather(pd.read_csv(io.StringIO(CLEAN)), "log.feather")
    assert cli.records("log.feather")[0]["bias"] == 3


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


def test_a_no_break_space_is_a_space(cli):
    cli.write("log", "k,y,p\nSt Paul,1,2\nSt\xa0Paul,1,2\n")
    assert [(r["group"], r["n"]) for r in cli.records("log", "--by", "k")] == [("St Paul", 2)]


def test_one_accent_is_one_group_and_letter_case_gets_a_note(cli):
    cli.write("log", "k,y,p\n\u00e9,1,2\ne\u0301,1,2\nOslo,1,2\nOSLO,1,2\n")
    assert sorted(record["n"] for record in cli.records("log", "--by", "k")) == [1, 1, 2]
    assert "letter case" in cli.score("log", "--by", "k").stderr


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
