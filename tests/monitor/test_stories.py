"""What the verdict is as things happen in production. Hours count from a Monday's midnight."""

import numpy as np
import pytest
from production import HOUR, MONDAY, RMSE, Regime, Service

import streamr2 as sr
from streamr2.monitor.store.copy import copy_monitor

STREAMED, NIGHTLY, WEEKDAYS = Regime(), Regime("nightly", seed=1), Regime("weekdays", seed=2)
MIXED, SLOW, BATCH = Regime("mixed", seed=3), Regime("slow", seed=4), Regime("batch", seed=5)
BACKFILLED = Regime("nightly", backfill=True, seed=6)
SAMPLED, DAILY = Regime(rate=400, labelled=0.01, seed=7), Regime("nightly", 1 / 24, 1, 70, seed=8)


class Story(Service):
    def look(self, hours):
        self.run(self.monitor, self.clock, hours)
        self.report = self.monitor.report()
        return self.report.health["eta", None]

    def statuses(self, first, last, every=1):
        return [self.look(hours).status for hours in np.arange(first, last + 0.01, every)]

    def spoil(self, rows, y=None, p=None):
        """Labels follow their trips' ends."""
        self.y, self.p = (
            np.where(rows, old if new is None else new, old)
            for old, new in ((self.y, y), (self.p, p))
        )
        self.schedule_labels()

    def drop(self, rows):
        self.logged[rows] = self.labelled[rows] = np.inf

    def began(self, health):
        return (health.since.timestamp() - MONDAY) / HOUR


@pytest.fixture(scope="module")
def histories():
    return {}


@pytest.fixture
def story(address, clock, histories, tmp_path_factory):
    """Starts one, from a history that is played once for each regime."""
    opened = []

    def start(regime):
        made = Story(regime)
        if regime not in histories:
            histories[regime] = tmp_path_factory.mktemp("history") / "monitor.db"
            clock.now = MONDAY if regime.backfill else made.start
            with sr.Monitor(histories[regime], "1h", keep_rows="2d") as monitor:
                made.run(monitor, clock, 0, 24 * regime.history if regime.backfill else 1)
        clock.now = MONDAY
        copy_monitor(histories[regime], address)
        made.now, made.clock, made.monitor = MONDAY, clock, sr.Monitor(address, nan_policy="omit")
        opened.append(made.monitor)
        return made

    yield start
    for monitor in opened:
        monitor.close()


def regimes(*chosen):
    return pytest.mark.parametrize("regime", chosen, ids=lambda r: f"{r.labels} {r.seed}")


@regimes(STREAMED, WEEKDAYS, BACKFILLED, MIXED, SLOW, BATCH, SAMPLED, DAILY)
def test_nothing_happens(story, regime):
    statuses = story(regime).statuses(1, 24 * 9, every=5)
    assert statuses.count("ok") >= 0.95 * len(statuses), statuses


@regimes(STREAMED, NIGHTLY)
def test_one_label_is_an_hour_too_long(story, regime):
    s = story(regime)
    s.spoil(np.arange(len(s.y)) == np.argmax(s.between(3) & ~s.lost), y=s.y + 60)
    assert set(s.statuses(4, 30, 2)) == {"ok"}


@pytest.mark.parametrize("start", [3.5, 10, 20.7])
@regimes(MIXED, SLOW)
def test_gross_errors_count_as_soon_as_they_are_known(story, regime, start):
    s = story(regime)
    s.spoil(s.between(start), p=60 * s.p)
    health = s.look(start + 2)
    assert (health.status, s.began(health)) == ("degraded", pytest.approx(start, abs=3))


@pytest.mark.parametrize(("share", "start"), [(0.05, 9), (0.13, 1)])
def test_some_trips_become_very_late_and_so_do_their_labels(story, share, start):
    s = story(STREAMED)
    s.spoil(s.between(start) & (s.chance < share), y=s.y + 360)
    assert set(s.statuses(start + 8, start + 72, 4)) == {"degraded"}


@pytest.mark.parametrize("shift", [2 * RMSE, 40])
def test_only_the_slow_labels_go_wrong(story, shift):
    s = story(SLOW)
    s.spoil(s.between(10) & (s.slow < 0.3), p=s.p - shift)
    assert s.look(10 + 7 * 24).status == "ok"
    assert set(s.statuses(10 + 9 * 24, 10 + 12 * 24, 12)) == {"degraded"}
    assert s.began(s.look(10 + 12 * 24)) == pytest.approx(10, abs=3)


def test_a_mild_fault_shows_though_many_labels_are_slow(story):
    s = story(SLOW)
    s.spoil(s.between(10), p=s.p + RMSE)
    assert s.look(22).status == "degraded"


@pytest.mark.parametrize("start", [3, 13])
@regimes(BATCH, NIGHTLY, BACKFILLED)
def test_four_bad_hours_in_a_nightly_load_stay_until_the_next(story, regime, start):
    s = story(regime)
    s.spoil(s.between(start, start + 4), p=s.p + 2 * RMSE)
    assert s.statuses(27, 54, 9) == ["degraded"] * 3 + ["ok"]


def test_a_bad_saturday_is_labelled_on_monday(story):
    s = story(WEEKDAYS)
    s.spoil(s.between(5 * 24, 6 * 24), p=s.p + RMSE)
    health = s.look(7 * 24 + 8)
    assert (health.status, s.began(health)) == ("degraded", pytest.approx(5 * 24, abs=3))
    assert health.window.n > 6000  # the whole delivery


@regimes(STREAMED, NIGHTLY, Regime(history=5, seed=9))
def test_a_lasting_fault_is_never_ok_until_it_is_accepted(story, regime):
    s = story(regime)
    s.spoil(s.between(10), p=s.y - 10**0.5 * s.error)
    s.spoil(s.between(24 * 33), p=s.p + 20)
    for day in range(2, 31):
        health = s.look(24 * day + 5)
        assert (health.status in ("degraded", "drifted"), s.began(health)) == (
            True,
            pytest.approx(10, abs=3),
        ), day
    assert health.status == "drifted"
    s.monitor.accept("eta")
    assert s.statuses(24 * 30 + 6, 24 * 32 + 6, 24) == ["ok"] * 3
    assert s.look(24 * 34 + 5).status == "degraded"


def test_the_reference_outlives_its_cells(story, address):
    s = story(STREAMED)
    sr.Monitor(address, keep_states="8d").close()
    s.spoil(s.between(24), p=s.y - 3 * s.error)
    assert s.look(24 * 14).status == "drifted"


def test_predictions_sink_slowly(story):
    s = story(STREAMED)
    s.spoil(s.between(0), p=s.p * (1 - 0.01 * (s.time - MONDAY) / (24 * HOUR)))
    assert "ok" not in s.statuses(24 * 12, 24 * 45, 36)


@pytest.mark.parametrize("hours", [5.5, 24 * 6])
def test_a_gross_fault_is_mended(story, hours):
    s = story(STREAMED)
    s.spoil(s.between(10, 10 + hours), p=5 * s.p)
    assert [s.look(10 + hours + after).status for after in (0, 26)] == ["degraded", "ok"]


@pytest.mark.parametrize("start", [1.4, 11.8, 22])
@pytest.mark.parametrize("what", ["predictions", "labels"])
def test_a_stall_shows_and_stays(story, what, start):
    s = story(STREAMED)
    s.labelled[s.labelled >= MONDAY + start * HOUR] = np.inf
    if what == "predictions":
        s.drop(s.between(start))
    for after in (4, 30, 24 * 8, 24 * 20):
        health = s.look(start + after)
        assert (health.status, s.began(health)) == (f"{what} stalled", pytest.approx(start, abs=3))


def test_a_stall_outlasts_the_history_until_the_model_is_retired(story):
    s = story(STREAMED)
    for days in (70, 300):
        s.clock.now = MONDAY + days * 24 * HOUR
        assert s.monitor.report().health["eta", None].status == "predictions stalled"
    s.monitor.retire("eta")
    assert s.monitor.report().health == {}
    s.clock.now += 1
    s.monitor.predict("again", 1, "eta")
    assert s.monitor.report().health["eta", None].status == "not enough data"


def test_most_replicas_stop_logging_and_that_is_accepted(story):
    s = story(STREAMED)
    s.drop(s.between(9) & (s.chance > 0.08))
    assert set(s.statuses(13, 24 * 9, 7)) == {"predictions stalled"}
    s.monitor.accept("eta")
    assert s.look(24 * 10).status == "ok"


@regimes(NIGHTLY, BATCH)
@pytest.mark.parametrize("late", [-3, 3, np.inf])
def test_an_export_is_early_late_or_missing(story, regime, late):
    s = story(regime)
    for times in (s.logged, s.labelled):
        delivery = times == MONDAY + 26 * HOUR + 600
        times[delivery] = np.maximum(times[delivery] + late * HOUR, s.time[delivery])
    statuses = s.statuses(22, 40)
    if late == np.inf:
        assert set(statuses[-8:]) == {
            "predictions stalled" if regime == BATCH else "labels stalled"
        }
    else:
        assert set(statuses) == {"ok"}


def test_a_daily_forecast_stops_or_goes_wrong(story):
    s = story(DAILY)
    s.spoil(s.between(24, 24 * 4), p=3 * s.p)
    s.drop(s.between(24 * 20))
    assert [s.look(24 * day).status for day in (4, 19, 23)] == [
        "degraded",
        "ok",
        "predictions stalled",
    ]


@pytest.mark.parametrize(
    "cause", ["missing predictions", "missing labels", "labels equal predictions"]
)
def test_bad_data_shows_and_stays(story, cause):
    s = story(STREAMED)
    rows = s.between(2.5) & (s.chance < 0.9)
    if cause == "missing predictions":
        s.p[rows] = np.nan
    else:
        s.y[rows] = np.nan if cause == "missing labels" else s.p[rows]
    for hours in (6.5, 24 * 20):
        health = s.look(hours)
        assert (health.status, health.cause, s.began(health)) == (
            "bad data",
            cause,
            pytest.approx(2.5, abs=3),
        )


@regimes(STREAMED, NIGHTLY)
@pytest.mark.parametrize("sign", [-1, 1])
def test_one_small_city_goes_wrong(story, regime, sign):
    s = story(regime)
    s.spoil(s.between(3) & (s.segment["city"] == "nuuk"), p=s.p + sign * 2 * RMSE)
    for hours in (27, 51, 75):
        health = s.look(hours)
        assert (health.status, health.cause, health.segments) == (
            "degraded",
            "offset",
            ("city=nuuk",),
        )
    assert [s.report.health["eta", f"city={city}"].status for city in ("nuuk", "oslo")] == [
        "degraded",
        "ok",
    ]


def test_one_citys_labels_stop(story):
    s = story(STREAMED)
    s.labelled[s.between(9) & (s.segment["city"] == "lima")] = np.inf
    assert (s.look(16).status, s.look(16).segments) == ("labels stalled", ("city=lima",))


@pytest.mark.parametrize(("share", "hours"), [(1, 2), (0.5, 2), (0.1, 8)])
def test_a_worse_version_ships(story, share, hours):
    s = story(STREAMED)
    rows = s.between(10) & (s.chance < share)
    s.segment["version"][rows] = 2
    s.spoil(rows, p=s.y - 2.5 * s.error)
    for after in (hours, 24 * 12):
        health = s.look(10 + after)
        assert (health.status, health.segments[:1]) == ("degraded", ("version=2",))
    assert s.began(health) == pytest.approx(10, abs=3)


def a_holiday(s):
    s.drop(s.between(24, 48) & (s.chance > 0.35))


def a_spike_in_the_hardest_city(s):
    s.segment["city"][rows := s.between(30, 40) & (s.chance < 0.8)] = "rome"
    s.spoil(rows, y=np.maximum(1, s.p + 1.3 * 4 * s.rng.standard_t(4, len(rows)) / 2**0.5))


def a_new_city(s):
    s.segment["city"][rows := s.between(24) & (s.chance < 0.4)] = "baku"
    s.spoil(rows, y=np.maximum(1, s.p + 1.3 * 4 * s.rng.standard_t(4, len(rows)) / 2**0.5))


def the_easy_cities_close(s):
    s.drop(s.between(24) & np.isin(s.segment["city"], ["lima", "oslo"]))


def a_restart(s):
    s.drop(s.between(33, 33.6))


def a_deployment(s):
    s.segment["version"][s.between(33)] = 2


def a_better_model(s):
    s.spoil(s.between(33), p=s.y - s.error / 2)


@regimes(STREAMED, NIGHTLY)
@pytest.mark.parametrize(
    "event",
    [
        a_holiday,
        a_spike_in_the_hardest_city,
        a_new_city,
        the_easy_cities_close,
        a_restart,
        a_deployment,
        a_better_model,
    ],
)
def test_ordinary_life_raises_no_alarm(story, regime, event):
    s = story(regime)
    event(s)
    for hours in range(25, 24 * 7, 6):
        whole = s.look(hours)
        assert {health.status for health in s.report.health.values()} <= {
            "ok",
            "not enough data",
        }, (hours, str(whole))
    assert s.look(24 * 7).status == "ok"


def test_a_given_window_works_on_sixty_days(story):
    s = story(Regime(rate=20, history=60, seed=10))
    s.spoil(s.between(0), p=s.p + RMSE)
    assert s.monitor.report("7d").health["eta", None].status == "ok"
    s.look(24 * 7)
    health = s.monitor.report("7d").health["eta", None]
    assert (health.status, health.window.n) == ("degraded", pytest.approx(7 * 24 * 20, rel=0.1))
