import pickle

import numpy as np
import pytest
from streams import DAY, HOUR, LAWS, segmented, stream, timeline_of

import streamr2 as sr
from streamr2.statistics.incidents import incidents

TIMES, Y, P = stream(np.random.default_rng(1), "normal", 120, "plain", 15)
END = 15 * DAY
LAST = TIMES >= END - HOUR
SEGMENT = np.random.default_rng(2).choice(
    ["a", "b", "c", "tiny"], len(Y), p=[0.6, 0.25, 0.145, 0.005]
)


def check(y=Y, p=P, weight=None, **options):
    return sr.check(timeline_of(TIMES, y, p, weight), **{"end": END} | options)


def check_segments(p, y=Y, segment=SEGMENT):
    whole, parts = segmented(TIMES, y, p, segment)
    return sr.check(whole, end=END, segments=parts)


def last(hours):
    return END - hours * HOUR <= TIMES


def regular(seconds, count, bucket, spoil=lambda i: 0, seed=0):
    """One row every so many seconds."""
    timeline, places = sr.Timeline(bucket), np.arange(count)
    p, noise = np.random.default_rng(seed).normal(size=(2, count))
    timeline.update_many(places * seconds, 3 * p + noise, 3 * p + spoil(places))
    return sr.check(timeline, end=count * seconds)


@pytest.mark.parametrize(
    ("scale", "offset", "weight"), [(1e-100, 0, 1e-50), (1e100, 0, 1e50), (1, 1e9, 0.1)]
)
def test_verdicts_do_not_depend_on_unit_offset_or_the_scale_of_weights(scale, offset, weight):
    p = P + 2 * last(3)
    got, want = check(Y * scale + offset, p * scale + offset, np.full(len(Y), weight)), check(p=p)
    assert (got.status, got.cause, got.since) == ("degraded", "offset", want.since)
    assert got.detectable_rise == pytest.approx(want.detectable_rise, rel=1e-5)
    blamed = check_segments(
        (P + 2 * last(12) * (SEGMENT == "c")) * scale + offset, Y * scale + offset
    )
    assert blamed.segments == ("c",)


def test_each_cause_is_named():
    noise = np.random.default_rng(0).normal(size=len(Y))
    assert str(check(p=P + 4 * LAST)).endswith("mostly offset (+4.0), since 1970-01-15 23:00 UTC")
    assert check(p=np.where(LAST, 2 * P, P)).cause == "gain"
    assert check(y=Y + 2 * noise * LAST).cause == "noise"
    assert (check().cause, check().since, check().segments) == (None, None, ())
    assert "would have shown" in str(check())


@pytest.mark.parametrize("hours", [2, 9, 30, 60])
@pytest.mark.parametrize("shift", [-0.8, 30])
def test_it_says_when_an_incident_began(hours, shift):
    assert check(p=P + shift * last(hours)).since.timestamp() == pytest.approx(
        END - hours * HOUR, abs=HOUR, rel=0
    )


def test_an_incident_that_is_over_keeps_its_start_and_its_rows():
    result = check(p=P + 3 * (last(21) & ~last(20)))
    assert (result.since.timestamp(), round(result.window.bias)) == (END - 21 * HOUR, 3)


def test_an_alarm_ends_a_day_after_its_cause():
    assert [check(p=P + 1e14 * (last(h + 5) & ~last(h))).status for h in (23, 24)] == [
        "degraded",
        "ok",
    ]


def test_targets_that_merely_vary_less_are_ok_and_it_says_so():
    for window, hours in ((None, 24), ("1h", 1)):
        p = np.where(last(hours), P / 10, P)
        result = check(y=p + Y - P, p=p, window=window)
        assert (result.status, result.window.r2 < 0.3) == ("ok", True)
        assert "the targets vary less" in str(result)
    assert not check().targets_vary_less


@pytest.mark.parametrize("wild", [30, 300, 1e14])
@pytest.mark.parametrize(("window", "hours"), [(None, 3), ("1h", 1), ("6h", 6), ("1d", 24)])
def test_one_wild_label_in_the_baseline_does_not_blind_it(wild, window, hours):
    y = Y.copy()
    y[np.searchsorted(TIMES, 5 * DAY - HOUR)] = wild
    result = check(y, P + 1.5 * last(hours), window=window)
    assert (result.status, result.cause) == ("degraded", "offset")
    assert check(y, window=window).detectable_rise == pytest.approx(
        check(window=window).detectable_rise, rel=0.1
    )


@pytest.mark.parametrize("wild", [1000, 1e6])
def test_a_wild_label_in_a_short_baseline_is_no_false_ok(wild):
    y = Y + wild * (np.arange(len(Y)) == np.searchsorted(TIMES, END - 2 * DAY - HOUR))
    assert check(y, P + 3 * LAST, baseline="2d").status == "degraded"
    assert check(y, baseline="2d").status == "ok"


@pytest.mark.parametrize("side", ["y", "p"])
@pytest.mark.parametrize("window", [None, "1h"])
def test_one_wild_value_in_the_window_neither_sets_it_off_nor_hides_a_fault(side, window):
    def with_wild(size, shift=0):
        wild = size * (np.arange(len(Y)) == len(Y) - 5)
        return check(
            Y + wild * (side == "y"), P + shift * last(3) + wild * (side == "p"), window=window
        ).status

    assert [with_wild(size) for size in (15, -60, 1e4)] == ["ok", "ok", "degraded"]
    assert [with_wild(size, shift=1.2) for size in (60, -60)] == ["degraded"] * 2


def test_one_wild_label_seldom_sets_off_an_hourly_forecast():
    statuses = [
        regular(HOUR, 40 * 24, "1h", lambda i: 40 * (i == 40 * 24 - 3), seed).status
        for seed in range(40)
    ]
    assert statuses.count("degraded") <= 1


def test_habitual_spikes_raise_few_alarms():
    spikes = np.where(np.random.default_rng(0).random(len(Y)) < 0.002, 50, 1)
    timeline = timeline_of(TIMES, P + (Y - P) * spikes, P)
    statuses = [sr.check(timeline, end=END - hour * HOUR).status for hour in range(100)]
    assert statuses.count("degraded") <= 3


def test_a_window_is_held_against_its_own_time_of_day():
    result = check(p=P + 3 * (TIMES % DAY >= DAY - HOUR), window="1h")
    assert (result.status, round(result.baseline.bias)) == ("ok", 3)


@pytest.mark.parametrize(
    ("seconds", "count", "bucket", "bad"),
    [
        (DAY, 90, "1d", 3),
        (DAY, 90, "5m", 3),
        (DAY, 30, "1h", 5),
        (7 * DAY, 60, "1d", 3),
        (6 * HOUR, 200, "5m", 6),
        (HOUR, 48, "1h", 4),
        (HOUR, 600, "7m", 6),
        (60, 2 * 1440, "1m", 60),
        (1, 2 * DAY, "5s", 1800),
    ],
)
def test_it_serves_any_rate_and_bucket_from_two_days_up(seconds, count, bucket, bad):
    assert [regular(seconds, count, bucket, seed=seed).status for seed in range(5)] == ["ok"] * 5
    result = regular(seconds, count, bucket, lambda i: 30 * (i >= count - bad))
    assert (result.status, result.cause) == ("degraded", "offset")
    assert abs(result.since.timestamp() - (count - bad) * seconds) <= max(HOUR, seconds)


def test_errors_that_are_mostly_zero_raise_few_alarms():
    rng, times = np.random.default_rng(0), np.arange(60 * 24) * HOUR
    sunny = np.maximum(0, np.sin(times / DAY * 2 * np.pi))
    for errors in (rng.poisson(0.1, len(times)), sunny * rng.normal(size=len(times))):
        timeline = timeline_of(times, errors, 0 * errors)
        statuses = [sr.check(timeline, end=end).status for end in times[30 * 24 :: 5]]
        assert statuses.count("ok") >= 0.97 * len(statuses)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("rate", [2, 120])
def test_the_detectable_rise_does_show(law, rate):
    rng, caught = np.random.default_rng(0), []
    for _ in range(20):
        times, y, p = stream(rng, law, rate, "daily", 15)
        rise = sr.check(timeline_of(times, y, p), end=END).detectable_rise
        larger = p + (y - p) * np.where(times >= END - DAY, np.sqrt(1 + rise), 1)
        caught.append(sr.check(timeline_of(times, larger, p), end=END).status == "degraded")
    assert np.mean(caught) >= 0.75


def test_a_pinned_baseline_leaves_out_a_long_incident():
    p = P + 1.5 * (TIMES >= 4 * DAY)
    baselines = ("7d", (0, 4 * DAY), (-1e10, 4 * DAY))
    assert [check(p=p, baseline=b).status for b in baselines] == ["ok", "degraded", "degraded"]
    assert check(p=P + 2 * LAST, baseline=(0, END - HOUR)).status == "degraded"


def test_min_rise_alpha_and_any_window_have_their_say():
    p = P + 0.55 * last(24)
    assert [check(p=p, min_rise=rise).status for rise in (0.1, 0.5)] == ["degraded", "ok"]
    rises = [check(alpha=alpha).detectable_rise for alpha in (0.05, 0.001, 1e-6)]
    assert rises == sorted(set(rises))
    for window, hours in (("15m", 0.25), ("90m", 1.5), ("7h", 7), ("2d", 48)):
        result = check(p=P + 3 * last(hours), window=window)
        assert (result.status, result.window.n) == ("degraded", last(hours).sum())
        assert check(window=window).status == "ok"


def test_perfect_models_and_constant_targets():
    assert check(p=Y).status == "ok"
    assert check(p=Y + LAST).cause == "offset"
    assert check(p=np.where(LAST, Y, P)).status == "ok"
    assert check(y=0 * Y, p=Y - P + 3 * LAST).cause == "offset"


def test_gaps_are_never_a_false_ok():
    for result in (
        check(weight=~last(24)),
        check(weight=~LAST, window="1h"),
        check(weight=last(40)),
        check(baseline=(-9 * DAY, 0)),
        sr.check(sr.Timeline()),
    ):
        assert str(result).startswith("not enough data")
    assert check(p=P + 2 * LAST, weight=TIMES // DAY % 2 == 0).status == "degraded"
    assert check(p=P + 3 * LAST, weight=last(60) | (TIMES < HOUR)).status == "degraded"


@pytest.mark.parametrize(
    ("end", "shown"),
    [(END + 365 * DAY, "1971-01-16"), (END + DAY, "1970-01-17"), (0, "1970-01-01")],
)
def test_a_window_that_misses_the_rows_says_where_they_end(end, shown):
    assert str(check(end=end)) == (
        "not enough data: the timeline's rows end at 1970-01-16 00:00 UTC, but the window ends at "
        f"{shown} 00:00 UTC; to judge the newest rows, pass the time at which they end as `end`"
    )
    assert check(end=END).status == "ok"


def test_old_rows_are_found_behind_newer_ones_that_were_skipped():
    timeline = sr.Timeline("10s", nan_policy="omit")
    assert str(sr.check(timeline)) == "not enough data: the timeline has no rows"
    timeline.update(DAY, 1, None)
    assert str(sr.check(timeline)).endswith("the timeline has no rows, apart from 1 skipped")
    timeline.update(25, 1, 2)
    assert "rows end at 1970-01-01 00:00:30 UTC" in str(sr.check(timeline))


def test_a_short_history_is_told_about_end_only_if_rows_lie_ahead():
    young, early = str(check(weight=last(40))), str(check(end=DAY))
    assert ("two days of history" in young, "`end`" in young) == (True, False)
    assert ("two days of history" in early, "`end`" in early) == (True, True)


def test_a_monitor_gives_no_advice_on_end(tmp_path):
    with sr.Monitor(tmp_path / "monitor.db") as monitor:
        monitor.predict("row", 1)
        health = monitor.report().health["default", None]
    assert str(health).startswith("not enough data: the window has 0 rows")
    assert "`end`" not in str(health)


def test_a_check_that_was_pickled_without_a_note_loads():
    released = tuple.__new__(sr.Check, check(end=0)[:8])  # 0.2.0 had eight fields
    loaded = pickle.loads(pickle.dumps(released))
    assert (loaded.status, loaded.segments, loaded.note) == ("not enough data", (), "")


def test_segments_are_named_worst_first_though_the_whole_is_ok():
    p = P + 5 * (SEGMENT == "tiny") * last(20)
    assert check(p=p, min_rise=0.2).status == "ok"
    result = check_segments(p)
    assert (result.status, result.segments, result.cause) == ("degraded", ("tiny",), "offset")
    assert result.since.timestamp() == pytest.approx(END - 20 * HOUR, abs=3 * HOUR, rel=0)
    assert str(result).startswith("degraded in tiny: mostly offset, since 1970-01-15")
    assert (
        check_segments(P + last(20) * (3 * (SEGMENT == "c") - 9 * (SEGMENT == "b"))).segments[0]
        == "b"
    )


def test_no_segment_is_blamed_for_what_all_share_or_for_the_others_improving():
    shared = check_segments(P + 2 * last(20))
    assert (shared.status, shared.segments) == ("degraded", ())
    assert check_segments(np.where(last(30) & (SEGMENT != "b"), (P + Y) / 2, P)).status == "ok"
    assert check_segments(P, segment=np.where(last(9), "new", SEGMENT)).status == "ok"


def test_consecutive_hours_agree_with_single_checks():
    bad = [(5 * 24 + 9, 1), (9 * 24, 30), (14 * 24 + 20, 4)]
    hour = TIMES // HOUR
    timeline = timeline_of(TIMES, Y, P + 3 * sum((hour >= a) & (hour < a + n) for a, n in bad))
    found = incidents(timeline, range(15 * 288))
    assert [(one.buckets.start // 12, len(one.buckets) // 12, one.cause) for one in found] == [
        (*one, "offset") for one in bad
    ]
    assert all(sr.check(timeline, end=(a + n) * HOUR).cause == "offset" for a, n in bad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "7m"}, "whole number of 5m buckets"),
        ({"baseline": (0, END)}, "must not include the window"),
        ({"window": "2d", "baseline": "14d"}, "must span 10 windows"),
        ({"alpha": 0.6}, "between"),
        ({"min_rise": -1}, "0 or more"),
        ({"segments": {"a": sr.Timeline("1h")}}, "segment 'a' has buckets of"),
    ],
)
def test_what_cannot_be_checked_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check(**options)
