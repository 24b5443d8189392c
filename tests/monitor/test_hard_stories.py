"""Stories with an awkward past, or few labels. Hours count from a Monday's midnight."""

import numpy as np
import pytest
from production import DAY, HOUR, MONDAY, Regime
from stories import SEEDS, Story, hour_of

every_seed = pytest.mark.parametrize("seed", SEEDS)


def service(seed, labels="streamed", rate=20, history=21, days=30, **others):
    made = Story(Regime(labels, rate, history=history, seed=seed, **others), days)
    del made.segment["version"]
    return made


def share_of(status, statuses):
    return statuses.count(status) / len(statuses)


@every_seed
@pytest.mark.parametrize(("rate", "within"), [(20, 4), (1, 36)])
def test_an_earlier_outage_does_not_hide_the_next(seed, rate, within):
    s = service(seed, rate=rate)
    s.drop(s.between(-14 * 24 + 8, -12 * 24 + 8) | s.between(9))
    assert {s.look(hours).status for hours in (9 + within, 60)} == {"predictions stalled"}


@every_seed
@pytest.mark.parametrize(("history", "days_ago", "rate"), [(6, 3, 20), (10, 7, 20), (17, 7, 1)])
def test_a_silence_that_a_short_history_has_seen_once_is_not_ok(seed, history, days_ago, rate):
    s = service(seed, rate=rate, history=history)
    s.drop(s.between(8 - 24 * days_ago, 56 - 24 * days_ago) | s.between(9))
    assert s.look(8).status == "ok"
    statuses = {s.look(hours).status for hours in (13 if rate > 1 else 50, 54)}
    assert statuses <= {"not enough data", "predictions stalled"}


@every_seed
@pytest.mark.parametrize(("dead", "within"), [("stream", 1), ("deliveries", 7)])
def test_one_of_two_sources_of_labels_dies(seed, dead, within):
    s = service(seed, "mixed", rate=40, history=14, days=120)
    s.labelled[s.between(10) & ((s.slow < 0.2) == (dead == "deliveries"))] = np.inf
    assert s.look(9).status == "ok"
    statuses = s.statuses(10 + 24 * within, 24 * 16, 31) + s.statuses(24 * 30, 24 * 119, 701)
    assert set(statuses) == {"labels stalled"}


@every_seed
@pytest.mark.parametrize(("labels", "share", "within"), [("streamed", 0.3, 6), ("nightly", 0.6, 4)])
def test_a_lost_share_of_the_labels_is_a_stall_until_it_is_accepted(seed, labels, share, within):
    s = service(seed, labels, rate=10, history=15)
    s.labelled[s.between(10) & (s.chance < share)] = np.inf
    assert s.look(9).status == "ok"
    assert set(s.statuses(10 + 24 * within, 24 * 20, 55)) == {"labels stalled"}
    assert hour_of(s.healths[None].since) == pytest.approx(10, abs=24)
    s.sums.accept()
    assert {s.look(24 * day).status for day in (21, 29)} == {"ok"}


@every_seed
def test_a_city_whose_labels_stop_is_named_though_the_whole_is_short(seed):
    s = service(seed, rate=40, history=9)
    s.labelled[s.between(10) & (s.segment["city"] == "rome")] = np.inf
    for hours in (72, 24 * 9):
        health = s.look(hours)
        assert (health.status, health.segments) == ("labels stalled", ("city=rome",))


@every_seed
def test_a_source_of_labels_comes_back(seed):
    s = service(seed, rate=40, history=9)
    s.labelled[s.between(10, 80) & (s.chance < 0.5)] = np.inf
    assert [s.look(hours).status for hours in (79, 110)] == ["labels stalled", "ok"]


@every_seed
def test_traffic_outgrows_a_fixed_number_of_labels(seed):
    s = service(seed, rate=40, history=9)
    s.drop(~s.between(0) & (s.chance > 0.4))
    s.labelled[s.chance > 0.4] = np.inf
    assert set(s.statuses(5, 24 * 9, 31)) == {"ok"}


@every_seed
def test_a_fault_in_the_slow_labels_shows_in_the_quietest_hours_too(seed):
    s = service(seed, rate=80, history=29, days=9)
    s.labelled[s.slow < 0.15] += 6 * DAY
    s.y[(s.slow < 0.15) & s.between(0)] += 30
    assert set(s.statuses(8 * 24 + 2, 8 * 24 + 9, 1.25)) == {"degraded"}


@every_seed
@pytest.mark.parametrize(("deliveries", "days"), [(0, 9), (2, 10)])
def test_a_label_job_dies_soon_after_a_backfill(seed, deliveries, days):
    s = service(seed, "nightly", backfill=True)
    s.labelled[s.labelled > MONDAY + deliveries * DAY] = np.inf
    assert s.look(24 * (deliveries + 2)).status in ("not enough data", "labels stalled")
    assert {s.look(24 * day).status for day in (days, 12)} == {"labels stalled"}


@every_seed
def test_a_stream_stops_soon_after_a_backfill(seed):
    s = service(seed, rate=100, backfill=True)
    s.drop(s.between(10))
    assert [s.look(hours).status for hours in (9, 14)] == ["ok", "predictions stalled"]


@every_seed
def test_a_fault_in_all_cities_blames_none_while_labels_trickle_in(seed):
    s = service(seed, rate=100, history=14, days=1)
    s.labelled += s.rng.exponential(2 * DAY, len(s.y))
    s.p[s.between(10)] *= 20
    for hours in np.arange(12.6, 16):
        health = s.look(hours)
        assert (health.status, health.segments) == ("degraded", ())
        assert hour_of(health.since) == pytest.approx(10, abs=3)


def test_monthly_labels_seldom_raise_an_alarm():
    statuses = []
    for seed in range(20):
        s = service(seed, rate=10, history=0, days=150)
        ends = MONDAY + np.array([30, 60, 91, 121, 152]) * DAY
        s.labelled = ends[np.searchsorted(ends, s.time)] + 6.2 * HOUR
        statuses += [s.look(24 * day).status for day in (85, 110, 149)]
    assert share_of("ok", statuses) >= 0.9


def test_a_few_labels_a_day_in_a_city_are_seldom_an_alarm():
    statuses = []
    for seed in range(20):
        s = service(seed, rate=80, history=0, labelled=0.01)
        statuses += s.statuses(24 * 9, 24 * 29, 101)
    assert share_of("ok", statuses) >= 0.95


def test_a_daily_forecast_that_stays_wrong_is_seldom_ok_once_it_is_plain():
    statuses = []
    for seed in range(20):
        s = service(seed, "nightly", 1 / 24, 50, labelled=1)
        s.p = np.where(s.between(0), s.y - 10 * s.error, s.p)
        statuses += s.statuses(24 * 6 + 4, 24 * 20, 72)
    assert share_of("ok", statuses) <= 0.15  # the manual gives the measured share


@every_seed
@pytest.mark.parametrize(("reopens", "then"), [(True, "ok"), (False, "predictions stalled")])
def test_the_first_weekend_is_no_stall(seed, reopens, then):
    s = service(seed, history=0)
    hour, day = s.time % DAY // HOUR, s.days // 1
    s.drop((hour < 9) | (hour >= 17) | (day % 7 >= 5) | ((day >= 7) & (not reopens)))
    assert set(s.statuses(5 * 24 + 16, 7 * 24 + 9, 8)) == {"not enough data"}
    assert s.look(8 * 24 + 2).status == then
    if reopens:
        assert set(s.statuses(24 * 12 + 14, 24 * 15, 12)) <= {"ok", "not enough data"}
        assert set(s.statuses(24 * 19 + 14, 24 * 22, 12)) == {"ok"}


@every_seed
@pytest.mark.parametrize("labels", ["streamed", "weekdays"])
def test_quiet_weekends_raise_no_alarm_from_the_first_day(seed, labels):
    s = service(seed, labels, rate=60, history=0)
    s.drop((s.days % 7 >= 5) & (s.chance > 0.15))
    assert set(s.statuses(24, 24 * 23, 19)) <= {"ok", "not enough data"}
    assert s.healths[None].status == "ok"
