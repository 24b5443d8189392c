import zipfile
from datetime import date, datetime, time

import openpyxl
import pandas as pd
import pytest

PAIRS = [(1, 2), (3, 5), (7, 13)]  # their bias is 3


def workbook(rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save("log.xlsx")
    return book


def test_the_sheet_that_has_the_columns_is_read(cli):
    book = workbook([["Run 7"], [], ["y", "p"], *PAIRS])
    book.create_sheet("empty", 0)
    book.create_sheet("notes", 0).append(["y", "is the actual value"])
    book.save("log.xlsx")
    assert cli.records("log.xlsx")[0]["bias"] == 3
    book.copy_worksheet(book["Sheet"]).title = "again"
    book.save("log.xlsx")
    assert "--sheet with one of ['Sheet', 'again']" in cli.refusal("log.xlsx")
    assert cli.records("log.xlsx", "--sheet", "again")[0]["n"] == 3


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#VALUE!"])
def test_a_failed_formula_is_no_missing_value(cli, error):
    workbook([["y", "p", "note"], *PAIRS, [1, "#N/A", error], [2, error]])
    assert error in cli.refusal("log.xlsx")
    (record,) = cli.records("log.xlsx", "--missing", error)
    assert (record["n"], record["n_skipped"]) == (3, 2)


@pytest.mark.parametrize("corner", [{}, {"startrow": 3, "startcol": 2}])
def test_a_merged_cell_is_the_key_of_all_its_rows(cli, corner):
    log = pd.DataFrame({"k": list("aabbb"), "day": range(5), "y": 1, "p": [1, 3, 2, 2, 5]})
    log.set_index(["k", "day"]).to_excel("log.xlsx", **corner)
    found = [(r["group"], r["n"], r["bias"]) for r in cli.records("log.xlsx", "--by", "k")]
    assert found == [("a", 2, 1), ("b", 3, 2)]


def test_merged_numbers_count_once_and_a_merged_heading_is_no_row(cli):
    book = workbook([["the\nkey", "y", "p"], [], ["a", 1, 2], [], ["b", 3, 5], ["b", 7, 13]])
    for cells in ("A1:A2", "B1:B2", "C1:C2", "A3:A4", "B3:B4", "C3:C4"):
        book.active.merge_cells(cells)
    book.save("log.xlsx")
    found = cli.records("log.xlsx", "--by", "the key")
    assert [(r["group"], r["n"], r["n_skipped"]) for r in found] == [("a", 1, 0), ("b", 2, 0)]


def test_cells_of_dates_and_times(cli):
    stamps = [datetime(2024, 3, 1, 0), datetime(2024, 3, 1, 13)]
    workbook(
        [
            ["t", "day", "hour", "y", "p"],
            *([t, date(2024, 3, 1), time(t.hour), 1, 2] for t in stamps),
        ]
    )
    for columns in (["--time", "t"], ["--time", "day", "--time", "hour"]):
        for meaning, hours in (("local", ["00", "13"]), ("utc", ["09", "22"])):
            zone = ["--every", "1h", "--tz", "Asia/Tokyo", "--naive-times", meaning]
            assert [r["period"][11:13] for r in cli.records("log.xlsx", *columns, *zone)] == hours


@pytest.mark.parametrize("place", ["XFD1048576", "CZ1048576"])
def test_a_stray_cell_far_away_is_refused(cli, place):
    workbook([["y", "p"], *PAIRS], **{place: 1})
    assert "stray cell" in cli.refusal("log.xlsx")


@pytest.mark.parametrize("part", ["xl/worksheets/sheet1.xml", "xl/workbook.xml"])
def test_a_part_that_is_cut_off_is_refused(cli, part):
    workbook([["y", "p"], *PAIRS * 50])
    with zipfile.ZipFile("log.xlsx") as whole, zipfile.ZipFile("cut.xlsx", "w") as cut:
        for name in whole.namelist():
            content = whole.read(name)
            cut.writestr(name, content[: len(content) // 2] if name == part else content)
    assert "damaged" in cli.refusal("cut.xlsx")
