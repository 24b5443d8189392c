"""Stories with an awkward past, or few labels. Hours count from a Monday's midnight."""

import numpy as np
import pytest
from production import CITIES, DAY, HOUR, MONDAY, Regime, Service

import streamr2 as sr
from streamr2.monitor.verdicts.report import needs_attention


@pytest.fixture
def play(path, clock):
    """Gives the verdict at each of some hours. Rows are recorded every `step` hours."""
    opened = []

    def healths(s, hours, step=1, backfill=False):
        if not opened:
            clock.now = s.start
            opened.append(sr.Monitor(path, "1h", keep_rows="2d"))
            s.run(opened[0], clock, 0, np.inf if backfill else step)
        found = []
        for hour in hours:
            s.run(opened[0], clock, hour, step)
            healths.report = opened[0].report()
            found.append(healths.report.health["eta", None])
        return found

    yield healths
    opened[0].close()


def service(labels="streamed", rate=20, history=21, **others):
    made = Service(Regime(labels, rate, history=history, **others), days=30)
    del made.segment["version"]
    return made


def trips(days, rate, seed):
    """A service without a history, whose cities are all alike."""
    s, rng, hours = service(history=0), np.random.default_rng(seed), np.arange(24 * days)
    counts = rng.poisson(rate * (1 + 0.7 * np.sin((hours % 24 - 8) / 24 * 2 * np.pi)))
    count = counts.sum()
    s.time = MONDAY + HOUR * np.sort(np.repeat(hours, counts) + rng.random(count))
    s.segment = {"city": rng.choice(list(CITIES), count, p=[0.4, 0.27, 0.18, 0.1, 0.05])}
    s.p = 10 + rng.gamma(4, 5, count)
    s.y = s.p + 3 * rng.standard_t(4, count)
    s.labelled = np.where(rng.random(count) < 0.04, np.inf, s.time + 60 * np.maximum(s.y, 1))
    s.logged, s.rng = s.time, rng
    return s


def drop(s, rows):
    s.logged[rows] = s.labelled[rows] = np.inf


def statuses(healths):
    return {health.status for health in healths}


def began(health):
    return (health.since.timestamp() - MONDAY) / HOUR


@pytest.mark.parametrize(("rate", "within"), [(20, 4), (1, 30)])
def test_an_earlier_outage_does_not_hide_the_next(play, rate, within):
    s = service(rate=rate)
    drop(s, s.between(-14 * 24 + 8, -12 * 24 + 8) | s.between(9))
    assert statuses(play(s, [9 + within, 48])) == {"predictions stalled"}


@pytest.mark.parametrize(("history", "days_ago", "rate"), [(6, 3, 20), (10, 7, 20), (17, 7, 1)])
def test_a_silence_that_a_short_history_has_seen_once_is_not_ok(play, history, days_ago, rate):
    s = service(rate=rate, history=history)
    drop(s, s.between(8 - 24 * days_ago, 56 - 24 * days_ago) | s.between(9))
    assert statuses(play(s, [8])) == {"ok"}
    assert statuses(play(s, [13 if rate > 1 else 39, 48])) == {"not enough data"}


@pytest.mark.parametrize("dead", ["stream", "deliveries"])
def test_one_of_two_sources_of_labels_dies(play, dead):
    s = service("mixed", rate=40, history=14)
    s.labelled[s.between(10) & ((s.slow < 0.2) == (dead == "deliveries"))] = np.inf
    assert statuses(play(s, range(1, 10, 2))) == {"ok"}
    assert statuses(play(s, range(60, 24 * 16, 13))) == {"labels stalled"}


@pytest.mark.parametrize(("labels", "share", "within"), [("streamed", 0.3, 2), ("nightly", 0.6, 3)])
def test_a_lost_share_of_the_labels_is_a_stall_until_it_is_accepted(
    play, path, labels, share, within
):
    s = service(labels, rate=10, history=15)
    s.labelled[s.between(10) & (s.chance < share)] = np.inf
    assert statuses(play(s, [9], step=3)) == {"ok"}
    sr.Monitor(path, keep_states="9d").close()  # the usual share outlives its cells
    stalls = play(s, range(10 + 24 * within, 24 * 20, 55), step=3)
    assert statuses(stalls) == {"labels stalled"}
    assert began(stalls[0]) == pytest.approx(10, abs=6)
    with sr.Monitor(path) as monitor:
        monitor.accept("eta")
    assert statuses(play(s, [24 * 21, 24 * 29], step=3)) == {"ok"}


def test_a_dead_source_of_labels_is_missed_after_it_has_left_the_history(play):
    s = Service(Regime("mixed", rate=10, history=10), days=75)
    s.labelled[s.between(10) & (s.slow < 0.2)] = np.inf
    assert statuses(play(s, [24 * 30, 24 * 74], step=6)) == {"labels stalled"}


def test_a_city_whose_labels_stop_is_named_though_the_whole_is_short(play):
    s = service(rate=40, history=9)
    s.labelled[s.between(10) & (s.segment["city"] == "rome")] = np.inf
    (health,) = play(s, [72])
    assert (health.status, health.segments) == ("labels stalled", ("city=rome",))


def test_a_source_of_labels_comes_back(play):
    s = service(rate=40, history=9)
    s.labelled[s.between(10, 80) & (s.chance < 0.5)] = np.inf
    assert [health.status for health in play(s, [79, 86])] == ["labels stalled", "ok"]


def test_traffic_outgrows_a_fixed_number_of_labels(play):
    s = service(rate=40, history=9)
    drop(s, ~s.between(0) & (s.chance > 0.4))
    s.labelled[s.chance > 0.4] = np.inf
    assert statuses(play(s, range(5, 24 * 5, 17), step=3)) == {"ok"}


def test_a_fault_in_the_slow_labels_shows_in_the_quietest_hours_too(play):
    s = trips(40, 80, seed=3)
    slow = s.rng.random(len(s.y)) < 0.15
    s.labelled[slow] += 6 * DAY
    s.y[slow & s.between(29 * 24)] += 30
    assert statuses(play(s, np.arange(37 * 24 + 2, 37 * 24 + 9, 0.25))) == {"degraded"}


@pytest.mark.parametrize(("deliveries", "days"), [(0, 9), (2, 7)])
def test_a_label_job_dies_soon_after_a_backfill(play, deliveries, days):
    s = service("nightly")
    s.labelled[s.labelled > MONDAY + deliveries * DAY] = np.inf
    early, *late = play(s, [24 * (deliveries + 2), 24 * days, 24 * 12], backfill=True)
    assert (early.status, statuses(late)) == ("not enough data", {"labels stalled"})
    assert "predictions or labels have paused" in str(early)
    assert needs_attention(play.report)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_fault_in_all_cities_blames_none_while_labels_trickle_in(play, seed):
    s = service(rate=100, history=14, seed=seed)
    s.labelled += s.rng.exponential(2 * DAY, len(s.y))
    s.p[s.between(10)] *= 20
    for health in play(s, np.arange(12.6, 16)):
        assert (health.status, health.segments) == ("degraded", ())
        assert began(health) == pytest.approx(10, abs=3)


def test_one_odd_hour_in_a_months_delivery_is_chance(play):
    s = trips(125, 10, seed=1)
    ends = MONDAY + np.array([30, 60, 91, 121, 152]) * DAY
    s.labelled = ends[np.searchsorted(ends, s.time)] + 6.2 * HOUR
    assert statuses(play(s, [24 * 94, 24 * 110], step=12)) == {"ok"}


def test_a_daily_forecast_that_stays_wrong_is_never_ok_once_it_is_plain(play):
    s = service("nightly", 1 / 24, 50, labelled=1, seed=1)
    s.p = np.where(s.between(0), s.y - 10 * s.error, s.p)
    assert "ok" not in statuses(play(s, range(24 * 6 + 4, 24 * 20, 24), step=12))


@pytest.mark.parametrize(("bad_rows", "status"), [(1, "ok"), (2, "not enough data")])
def test_two_large_errors_in_a_daily_forecast_are_not_ok(play, bad_rows, status):
    s = service("nightly", 1 / 24, 50, labelled=1, seed=3)
    s.y[s.between(48 - 24 * bad_rows, 48)] += 20
    assert statuses(play(s, [52], step=12)) == {status}


@pytest.mark.parametrize(("reopens", "then"), [(True, "ok"), (False, "predictions stalled")])
def test_the_first_weekend_is_no_stall(play, reopens, then):
    s = service(history=7)
    hour, day = s.time % DAY // HOUR, (s.time - MONDAY) // DAY
    drop(s, (hour < 9) | (hour >= 17) | (day % 7 >= 5) | ((day >= 0) & (not reopens)))
    s.logged, s.labelled, s.time = s.logged + 7 * DAY, s.labelled + 7 * DAY, s.time + 7 * DAY
    weekend = play(s, range(5 * 24 + 16, 7 * 24 + 9, 4))
    assert statuses(weekend) == {"not enough data"}
    assert statuses(play(s, [8 * 24 + 2])) == {then}


def test_a_few_labels_a_day_in_a_city_are_no_drift(play):
    s = trips(40, 80, seed=1)
    s.labelled[s.rng.random(len(s.y)) > 0.01] = np.inf
    assert statuses(play(s, range(24 * 9, 24 * 23, 11), step=6)) == {"ok"}
