import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import P, Y

import streamr2 as sr

SECONDS = [-0.5, 0, 59.75, 60, 1.7e9, 1.7e9 + 39.5]
NAIVE = [datetime(1970, 1, 1) + timedelta(seconds=s) for s in SECONDS]
ZONED = [t.replace(tzinfo=UTC).astimezone(ZoneInfo("Asia/Tokyo")) for t in NAIVE]


def timeline(times, bucket="1m", weight=None, **options):
    line = sr.Timeline(bucket, **options)
    line.update_many(times, np.arange(len(times)), np.ones(len(times)), weight)
    return line


def counts(series):
    return {start.isoformat(): period.n for start, period in series.items()}


@pytest.mark.parametrize(
    "times",
    [
        SECONDS,
        NAIVE,
        ZONED,
        np.floor(SECONDS).astype(np.int64),
        *(np.array(NAIVE, f"M8[{unit}]") for unit in ("ns", "us", "s", "m")),
        *(
            holder(t)
            for holder in (pd.Series, pl.Series, pa.array)
            for t in (SECONDS, NAIVE, ZONED)
        ),
        pd.Series(pa.array(ZONED), dtype=pd.ArrowDtype(pa.array(ZONED).type)),
    ],
    ids=lambda times: type(times).__name__,
)
def test_times_of_every_holder_fall_in_the_same_buckets(times):
    by_row = sr.Timeline("1m")
    for stamp in times:
        by_row.update(stamp, 1, 1)
    for line in (timeline(times), by_row):
        assert counts(line.series("1m")) == {
            "1969-12-31T23:59:00+00:00": 1,
            "1970-01-01T00:00:00+00:00": 2,
            "1970-01-01T00:01:00+00:00": 1,
            "2023-11-14T22:13:00+00:00": 2,
        }


def test_a_late_row_stays_out_of_the_window():
    line = sr.Timeline("1s")
    line.update_many(range(100, 106), Y, P)
    line.update(0, 40, 0)
    assert line.window("10s", end=106).r2 == pytest.approx(121 / 131, rel=1e-14)


def test_the_end_is_exclusive_rounded_up_and_now_by_default():
    line = timeline([59, 60, time.time() - 1, time.time() + 3600])
    assert [line.window("1m", end).mean_true for end in (1, 60, 60.001, 120)] == [0, 0, 1, 1]
    assert line.window("1m", datetime(1970, 1, 1, 0, 1, 0, 1)).mean_true == 1
    assert line.window(timedelta(minutes=5)).mean_true == 2


@pytest.mark.parametrize("tz", ["UTC", "America/New_York", "Asia/Tokyo"])
def test_stamps_far_away_disturb_nothing(tz):
    line = timeline([datetime.min, datetime(1800, 1, 1), datetime(2024, 1, 1), datetime.max], "1h")
    assert line.window("36500d", end=1.8e9).n == 1
    assert len(line.series("7d", tz)) == len(line.to_dict()["keys"]) == 4


def test_local_days_have_23_and_25_hours():
    hours = np.arange("2024-03-29T23", "2024-10-28T23", dtype="M8[h]")
    line = timeline(hours, "1h")
    days = counts(line.series("1d", "Europe/Paris"))
    assert {day: n for day, n in days.items() if n != 24} == {
        "2024-03-31T00:00:00+01:00": 23,
        "2024-10-27T00:00:00+02:00": 25,
    }
    assert len(line.series("1h", ZoneInfo("Europe/Paris"))) == len(hours)
    assert counts(line.series("1d", "America/Santiago"))["2024-09-08T01:00:00-03:00"] == 23


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.window("90m"), "not a whole number of 1h buckets"),
        (lambda t: t.series("30m"), "not a whole number of 1h buckets"),
        (lambda t: t.series("1d", "Asia/Kolkata"), "do not line up"),
        (lambda t: t.series("1d", "Mars/Olympus"), "unknown time zone"),
        (lambda t: t.window(3600), "timedelta or as text"),
        (lambda t: t.window("1M"), "timedelta or as text"),
        (lambda t: t + sr.Timeline("5m"), "bucket is '1h' in one and '5m' in the other"),
        (lambda t: t.update(1.7e12, 1, 1), "milliseconds, divide it by 1e3"),
        (lambda t: t.window("1h", end=1.7e15), "microseconds"),
        (lambda t: t.drop_before(1.7e12), "milliseconds"),
        (lambda t: t.update_many(np.array([0, 17 * 10**17]), [1, 1], [1, 1]), r"times\[1\].*nano"),
        (lambda t: t.update_many([0, None], [1, 1], [1, 1]), r"times\[1\] is NaN or missing"),
        (lambda t: t.update_many(["2024-01-01"], [1], [1]), r"times\[0\].*a time is epoch"),
        (lambda t: t.update(pd.NaT, 1, 1), "missing"),
    ],
)
def test_mistakes_are_named_and_change_nothing(call, message):
    line = timeline([1.7e9], "1h")
    before = line.to_dict()
    with pytest.raises(ValueError, match=message):
        call(line)
    assert line.to_dict() == before


def test_a_row_without_a_time_is_skipped_or_masked():
    line = timeline(pd.Series([NAIVE[1], None, None]), weight=[1, 1, 0], nan_policy="omit")
    line.update(None, 1, 1)
    line = sr.from_dict(line.to_dict())
    assert (line.total().n, line.n_skipped, len(line.series("1m"))) == (1, 2, 1)
    assert timeline([0, np.nan, 1e18], weight=[1, 0, 0]).total().n == 1


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Havana"])
@pytest.mark.parametrize("period", ["2h", "3h", "6h", "1d"])
def test_periods_never_interleave_when_the_clock_goes_back(zone, period):
    series = timeline(np.arange("2024-10-26", "2024-11-05", dtype="M8[h]"), "1h").series(
        period, zone
    )
    first = 0
    for rows in series.values():
        assert rows.mean_true == first + (rows.n - 1) / 2
        first += rows.n
    assert pd.DataFrame(series.to_columns())["key"].dt.year.eq(2024).all()


def test_a_stamp_of_zero_does_not_block_a_zone_whose_offset_has_changed():
    assert len(timeline([0, 1.7e9], "1h").series("1d", "Asia/Singapore")) == 2
