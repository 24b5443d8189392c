import math
import pickle

import numpy as np
import pytest
from streams import DAY, HOUR, stream, timeline_of

import streamr2 as sr

TIMES, Y, P = stream(np.random.default_rng(1), "normal", 120, "plain", 15)
END = 15 * DAY
LAST = TIMES >= END - HOUR


def check(y=Y, p=P, weight=None, **options):
    return sr.check(timeline_of(TIMES, y, p, weight), **{"end": END} | options)


def verdicts(y, p, weight):
    a, b = timeline_of(TIMES, y, p, weight), timeline_of(TIMES, y, (p + y) / 2, weight)
    result = sr.check(a, end=END)
    return (
        result.status,
        result.cause,
        sr.compare(a, b).winner,
        result.detectable_rise,
        *sr.interval(a.series("6h")),
    )


@pytest.mark.parametrize(
    ("scale", "offset", "weight"), [(1e-100, 0, 1e-50), (1e100, 0, 1e50), (1, 1e9, 0.1)]
)
def test_verdicts_do_not_depend_on_unit_offset_or_the_scale_of_weights(scale, offset, weight):
    p = P + 2 * LAST
    got = verdicts(Y * scale + offset, p * scale + offset, np.full(len(Y), weight))
    assert got[3:] == pytest.approx(verdicts(Y, p, None)[3:], rel=1e-6)
    assert got[:3] == ("degraded", "offset", "b")


def test_each_cause_is_named():
    noise = np.random.default_rng(0).normal(size=len(Y))
    assert str(check(p=P + 4 * LAST)).endswith("mostly offset (+4.0)")
    assert check(p=np.where(LAST, 2 * P, P)).cause == "gain"
    assert check(y=Y + 2 * noise * LAST).cause == "noise"
    assert check().cause is None
    assert "would have shown" in str(check())


def test_targets_that_merely_vary_less_are_ok_and_it_says_so():
    p = np.where(LAST, P / 10, P)
    result = check(y=p + Y - P, p=p)
    assert (result.status, result.window.r2 < 0.3) == ("ok", True)
    assert "the targets vary less" in str(result)
    assert not check().targets_vary_less


@pytest.mark.parametrize("wild", [300, 1e14])
@pytest.mark.parametrize("window", ["1h", "6h", "1d"])
def test_one_wild_label_in_the_baseline_does_not_blind_it(wild, window):
    y = Y.copy()
    y[np.searchsorted(TIMES, 5 * DAY - HOUR)] = wild
    assert (
        check(y, P + 1.5 * (TIMES >= 14 * DAY) * (LAST | (window != "1h")), window=window).status
        == "degraded"
    )


def test_a_wild_label_in_a_short_baseline_is_no_false_ok():
    y = Y + 1e6 * (np.arange(len(Y)) == np.searchsorted(TIMES, END - DAY - HOUR))
    assert check(y, P + 9 * LAST, baseline="2d").status == "degraded"


def test_habitual_spikes_raise_few_alarms():
    spikes = np.where(np.random.default_rng(0).random(len(Y)) < 0.002, 50, 1)
    timeline = timeline_of(TIMES, P + (Y - P) * spikes, P)
    statuses = [sr.check(timeline, end=END - hour * HOUR).status for hour in range(100)]
    assert statuses.count("degraded") <= 3


def test_a_window_is_held_against_its_own_time_of_day():
    result = check(p=P + 3 * (TIMES % DAY >= DAY - HOUR))
    assert (result.status, round(result.baseline.bias)) == ("ok", 3)


def test_a_pinned_baseline_leaves_out_a_long_incident():
    p = P + 1.5 * (TIMES >= 4 * DAY)
    assert [check(p=p, baseline=baseline).status for baseline in ("7d", (0, 4 * DAY))] == [
        "ok",
        "degraded",
    ]


def test_perfect_models_and_constant_targets():
    assert check(p=Y).status == "ok"
    assert check(p=Y + LAST).cause == "offset"
    assert check(p=np.where(LAST, Y, P)).status == "ok"
    assert check(y=0 * Y, p=Y - P + 3 * LAST).cause == "offset"
    assert math.isnan(sr.interval(timeline_of(TIMES, Y, Y).series("1d")).low)
    assert math.isnan(sr.interval(timeline_of(TIMES, 0 * Y, P).series("1d")).low)


def test_gaps_are_never_a_false_ok():
    same_hour = TIMES % DAY >= DAY - HOUR
    for result in (
        check(weight=~LAST),
        check(weight=LAST | ~same_hour),
        sr.check(sr.Timeline()),
    ):
        assert str(result).startswith("not enough data")
    assert check(p=P + 2 * LAST, weight=TIMES // DAY % 2 == 0).status == "degraded"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "7h"}, "neither divides a day"),
        ({"window": "7m"}, "whole number of 5m buckets"),
        ({"baseline": (0, END)}, "must not include the window"),
        ({"window": "2d"}, "must span 10 windows"),
        ({"alpha": 1e-6}, "0.001 or more"),
    ],
)
def test_what_cannot_be_checked_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check(**options)


def test_an_interval_is_a_pair_that_prints_as_a_sentence():
    days = list(timeline_of(TIMES, Y, P).series("1d").values())
    low, high = result = sr.interval([sr.Accumulator(), *days], "rmse", 0.9)
    assert (low**2, high**2) == pytest.approx(sr.interval(days, "mse", 0.9))
    assert (
        str(pickle.loads(pickle.dumps(result)))
        == f"RMSE is between {low:.4g} and {high:.4g}, with 90% confidence"
    )
    assert str(sr.interval(days[:9])).startswith("no interval")


def test_compare_needs_the_same_rows_and_a_day():
    a = timeline_of(TIMES, Y, P)
    assert sr.compare(a, timeline_of(TIMES[::-1], Y[::-1], P[::-1])).winner is None
    assert str(sr.compare(a, timeline_of(TIMES, Y, P + 1))).startswith("a is better")
    early = TIMES < 23 * HOUR
    assert str(sr.compare(*(timeline_of(TIMES, Y, p, early) for p in (Y, P)))).startswith(
        "no winner yet"
    )
    assert sr.compare(sr.Timeline(), sr.Timeline()).winner is None
    for other in (timeline_of(TIMES, Y, P, ~LAST), timeline_of(TIMES, Y + LAST, P)):
        with pytest.raises(ValueError, match="same rows, but at 1970-01-15 23:"):
            sr.compare(a, other)


def test_a_changed_interval_keeps_its_metric_and_level():
    changed = sr.interval(timeline_of(TIMES, Y, P).series("1d"), "mse", 0.9)._replace(low=0)
    assert str(changed) == f"MSE is between 0 and {changed.high:.4g}, with 90% confidence"
