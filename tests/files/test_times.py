"""Times that are spread over columns, name a span, lie far away or have no zone."""

from datetime import datetime, time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

HOURLY = ["--time", "t", "--every", "1h"]


def stamped(cli, *stamps):
    return cli.write("log", "t;y;p\n" + "".join(f"{stamp};1;2\n" for stamp in stamps))


def periods(cli, *arguments):
    return [record["period"] and record["period"][:16] for record in cli.records(*arguments)]


@pytest.mark.parametrize(
    ("stamp", "start"),
    [
        ("13.03.2024 01:00 - 13.03.2024 02:00", "2024-03-13T01:00"),
        ("13.03.2024 01:00 - 13.03.2024 02:00 (CET)", "2024-03-13T00:00"),
        ("2024-03-13 01:00 - 02:00", "2024-03-13T01:00"),
        ("2024-03-13T01:00Z/2024-03-13T02:00Z", "2024-03-13T01:00"),
        ("07.03.2024 - 13.03.2024", "2024-03-07T00:00"),
        ("2024-03-11/2024-03-17", "2024-03-11T00:00"),
        ("2024-03-13 01:00-02:00", "2024-03-13T03:00"),  # alone, this is an offset
        ("2024-03-13 - 13:05", "2024-03-13T13:00"),  # a date and its time
        ("2024-03-13 20:00-21:00", "2024-03-13T20:00"),
        ("2024Q1", "2024-01-01T00:00"),
        ("2024-Q4", "2024-10-01T00:00"),
        ("Q2 2024", "2024-04-01T00:00"),
        ("3 Sept 2024", "2024-09-03T00:00"),
        ("0999-02-01T13:05:00Z", "0999-02-01T13:00"),
        ("0999-02-01 13:05:00.123456789", "0999-02-01T13:00"),
        ("2024-02-01 13:59:59.999999999", "2024-02-01T13:00"),
        ("9999-12-30 23:00", "9999-12-30T23:00"),
    ],
)
def test_a_stamp_counts_as_its_start(cli, stamp, start):
    assert periods(cli, stamped(cli, stamp), *HOURLY) == [start]


def test_hours_that_follow_one_another_are_spans_and_not_offsets(cli):
    stamped(cli, *(f"2024-03-13 {hour:02}:00-{(hour + 1) % 24:02}:00" for hour in range(24)))
    assert periods(cli, "log", *HOURLY) == [f"2024-03-13T{hour:02}:00" for hour in range(24)]


@pytest.mark.parametrize("stamp", ["13.03.2024 01:00 - 13.03.2024 02:00 (CET/CEST)", "2024Q5"])
def test_a_span_with_an_end_that_cannot_be_read_is_refused(cli, stamp):
    assert "is not a time" in cli.refusal(stamped(cli, stamp), *HOURLY)


@pytest.mark.parametrize("day", ["2024-03-13", "13.03.2024", "20240313", "2024-03-13 00:00:00"])
@pytest.mark.parametrize("hour", ["13", "13.0", "13:05", "1 PM", "13:00 - 24:00", "13:00-14:00"])
def test_a_date_in_one_column_and_the_hour_in_another(cli, day, hour):
    cli.write("log", f"date,hour,y,p\n{day},{hour},1,2\n{day},,1,2\n")
    options = ["--time", "date", "--time", "hour", "--every", "1h"]
    assert periods(cli, "log", *options) == ["2024-03-13T13:00", None]


@pytest.mark.parametrize("hour", [7, 7.0, time(7, 30)])
@pytest.mark.parametrize("day", [datetime(2024, 3, 13), datetime(2024, 3, 13).date(), 20240313])
def test_a_date_and_an_hour_in_parquet(cli, day, hour):
    pq.write_table(pa.table({"t": [day], "hour": [hour], "y": [1], "p": [2]}), "log")
    assert periods(cli, "log", *HOURLY, "--time", "hour") == ["2024-03-13T07:00"]


def test_the_hour_24_is_refused_and_a_number_after_a_month_is_its_day(cli):
    options = ["log", *HOURLY, "--time", "more"]
    cli.write("log", "t,more,y,p\n2024-03-13,24,1,2\n")
    assert "hour 24" in cli.refusal(*options)
    cli.write("log", "t,more,y,p\n2024-03,2,1,2\n")
    assert periods(cli, *options) == ["2024-03-02T00:00"]


@pytest.mark.parametrize(("form", "day"), [("%Y-W%W", 4), ("%G-W%V", 4), ("%Y-W%U", 10)])
def test_a_week_counts_as_its_first_day(cli, form, day):
    found = periods(cli, stamped(cli, "2024-W10"), *HOURLY, "--time-format", form)
    assert found == [f"2024-03-{day:02}T00:00"]


def test_any_number_of_columns_can_be_read_by_a_format(cli):
    cli.write("log", "t,month,day,y,p\n2024,3,7,1,2\n")
    options = ["--time", "month", "--time", "day", "--time-format", "%Y %m %d"]
    assert periods(cli, "log", *HOURLY, *options) == ["2024-03-07T00:00"]


@pytest.mark.parametrize("save", ["to_csv", "to_json", "to_parquet", "to_excel"])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_the_unnamed_index_of_pandas(cli, save):
    index = pd.to_datetime(["2024-03-13 01:00", "2024-03-13 05:00"])
    getattr(pd.DataFrame({"y": 1, "p": 2}, index), save)("log.xlsx")
    found = periods(cli, "log.xlsx", "--time", "", "--every", "1h")
    assert found == ["2024-03-13T01:00", "2024-03-13T05:00"]


def test_an_int96_stamp_keeps_its_year(cli):
    table = pa.table({"t": [datetime(9999, 12, 30), datetime(999, 1, 2)], "y": [1, 1], "p": [2, 2]})
    pq.write_table(table, "log", use_deprecated_int96_timestamps=True, store_schema=False)
    assert periods(cli, "log", *HOURLY) == ["0999-01-02T00:00", "9999-12-30T00:00"]


@pytest.mark.parametrize(("form", "cause"), [("%H:%M - %H:%M", "a code twice"), ("%Q", "bad")])
def test_a_format_that_cannot_work_is_named(cli, form, cause):
    assert cause in cli.refusal(stamped(cli, "01:00 - 02:00"), *HOURLY, "--time-format", form)


TOKYO = ["--time", "t", "--every", "1d", "--tz", "Asia/Tokyo"]


@pytest.mark.parametrize(
    ("stamps", "form"),
    [
        (["2024-03-01T22:00"], None),
        (["1 Mar 2024 10:00 PM"], None),
        (["202403012200"], None),
        (["2024/061 22h"], "%Y/%j %Hh"),
        (["2024-03-01 22:00 - 2024-03-01 23:00"], None),
    ],
)
def test_a_time_without_a_zone_needs_to_be_explained(cli, stamps, form):
    options = [stamped(cli, *stamps), *TOKYO, *(["--time-format", form] if form else [])]
    assert "--naive-times" in cli.refusal(*options)
    assert periods(cli, *options, "--naive-times", "local") == ["2024-03-01T00:00"]
    assert periods(cli, *options, "--naive-times", "utc") == ["2024-03-02T00:00"]


def test_a_time_with_a_zone_keeps_it_among_times_without(cli):
    stamped(cli, *["2024-03-05T22:00Z"] * 300, "2024-03-01T22:00")
    assert "--naive-times" in cli.refusal("log", *TOKYO)
    found = periods(cli, "log", *TOKYO, "--naive-times", "local")
    assert found == ["2024-03-01T00:00", "2024-03-06T00:00"]


@pytest.mark.parametrize("stamp", ["2024-03-02", "2 Mar 2024", "20240302", "1709330400"])
def test_dates_and_epoch_times_have_one_reading(cli, stamp):
    assert periods(cli, stamped(cli, stamp, ""), *TOKYO) == ["2024-03-02T00:00", None]
