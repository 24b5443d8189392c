"""What the verdict is as things happen in production. Each story is played on five seeds.

Hours count from a Monday's midnight, at which the service's history ends.
"""

from dataclasses import replace

import numpy as np
import pytest
from production import DAY, HOUR, MONDAY, RMSE, Regime
from stories import SEEDS, Story, hour_of

STREAMED, NIGHTLY, WEEKDAYS = Regime(), Regime("nightly"), Regime("weekdays")
MIXED, SLOW, BATCH = Regime("mixed"), Regime("slow"), Regime("batch")
BACKFILLED = Regime("nightly", backfill=True)
SAMPLED, DAILY = Regime(rate=400, labelled=0.01), Regime("nightly", 1 / 24, 1, 70)


@pytest.fixture(params=SEEDS)
def story(request):
    return lambda regime, *others, **named: Story(
        replace(regime, seed=request.param), *others, **named
    )


def regimes(*chosen):
    def name(regime):
        return f"{regime.labels} {regime.rate:.2g} {regime.history}{' loaded' * regime.backfill}"

    return pytest.mark.parametrize("regime", chosen, ids=name)


def since(health, hours):
    return hour_of(health.since) == pytest.approx(hours, abs=3)


def noise(s):
    """Errors like those of the hardest city."""
    return 1.3 * 4 * s.rng.standard_t(4, len(s.y)) / 2**0.5


# Ordinary life


@regimes(STREAMED, WEEKDAYS, BACKFILLED, MIXED, SLOW, BATCH, SAMPLED, DAILY)
def test_nothing_happens(story, regime):
    statuses = story(regime, 10).statuses(1, 24 * 9, every=11)
    assert statuses.count("ok") >= 0.95 * len(statuses), statuses


@regimes(STREAMED, NIGHTLY)
def test_one_label_is_an_hour_too_long(story, regime):
    s = story(regime, 2)
    s.spoil(np.arange(len(s.y)) == np.argmax(s.between(3) & ~s.lost), y=s.y + 60)
    assert set(s.statuses(6, 30, 4)) == {"ok"}


def a_holiday(s):
    s.drop(s.between(24, 48) & (s.chance > 0.35))


def a_spike_in_the_hardest_city(s):
    s.segment["city"][rows := s.between(30, 40) & (s.chance < 0.8)] = "rome"
    s.spoil(rows, y=np.maximum(1, s.p + noise(s)))


def a_new_city(s):
    s.segment["city"][rows := s.between(24) & (s.chance < 0.4)] = "baku"
    s.spoil(rows, y=np.maximum(1, s.p + noise(s)))


def a_large_new_customer(s):
    s.segment["city"][rows := s.between(24) & (s.chance < 0.2)] = "baku"
    # Until its first labels come, a far larger one cannot be told from rescaled predictions.
    times = 10 if s.regime.labels == "streamed" else 5
    s.y[rows], s.p[rows] = times * s.y[rows], times * s.p[rows]


def a_restart(s):
    s.drop(s.between(33, 33.6))


def a_deployment(s):
    s.segment["version"][s.between(33)] = 2


def a_good_canary_that_is_withdrawn(s):
    s.segment["version"][s.between(-72, 48) & (s.chance < 0.1)] = 2


def a_better_model_in_one_city(s):
    s.spoil(s.between(10) & (s.segment["city"] == "oslo"), p=s.y - s.error / 2)


def a_better_model(s):
    s.spoil(s.between(33), p=s.y - s.error / 2)


@regimes(STREAMED, NIGHTLY)
@pytest.mark.parametrize(
    "event",
    [
        a_holiday,
        a_spike_in_the_hardest_city,
        a_new_city,
        a_large_new_customer,
        a_restart,
        a_deployment,
        a_good_canary_that_is_withdrawn,
        a_better_model,
        a_better_model_in_one_city,
    ],
)
def test_ordinary_life_raises_no_alarm(story, regime, event):
    s = story(regime, 8)
    event(s)
    for hours in (27, 36, 42, 48, 54, 75, 24 * 7):
        whole = s.look(hours)
        statuses = {health.status for health in s.healths.values()}
        assert statuses <= {"ok", "not enough data"}, (hours, str(whole))
    assert whole.status == "ok"


def test_cities_close_and_are_retired(story):
    s = story(STREAMED, 15)
    s.drop(s.between(24) & np.isin(s.segment["city"], ["lima", "oslo"]))
    health = s.look(48)
    assert (health.status, set(health.segments)) == (
        "predictions stalled",
        {"city=lima", "city=oslo"},
    )
    for segment in health.segments:
        s.sums.retire(segment)
    assert set(s.statuses(49, 24 * 14, 41)) == {"ok"}
    assert "city=oslo" not in s.healths


@pytest.mark.parametrize("weekly", [0.1, 0.2])
def test_sales_grow_and_the_percentage_error_stays(story, weekly):
    s = story(Regime(rate=30, history=0), 120)
    s.y, s.p = (values * (1 + weekly) ** (s.days / 7) for values in (s.y, s.p))
    assert set(s.statuses(24 * 9, 24 * 119, 24 * 11)) == {"ok"}
    assert len(s.sums.incidents()) <= 1


def local_hours(s, change):
    """The clocks go forward at 01:00 UTC on 28 March 2027, which is day 76."""
    return (s.time / HOUR + 1 + change * (s.days >= 76 + 1 / 24)) % 24


@pytest.mark.parametrize(("tz", "change"), [("UTC", 1), ("UTC", -1), ("Europe/Berlin", 1)])
def test_a_shop_keeps_its_hours_when_the_clocks_change(story, tz, change):
    s = story(Regime(rate=30, history=-45), 85, tz)
    s.drop(abs(local_hours(s, change) - 14) > 6)
    looks = [24 * day + hour for day in (76, 83) for hour in (7.1, 8.1, 9.1, 19.1, 20.1, 21.1, 26)]
    assert {s.look(hours).status for hours in looks} == {"ok"}


def test_two_hard_rush_hours_follow_the_clocks(story):
    s = story(Regime(history=-45), 85, "Europe/Berlin")
    s.y = np.where(np.isin(local_hours(s, 1) // 1, [8, 17]), s.p + 4 * s.error, s.y)
    assert {s.look(24 * day + hour).status for day in (76, 78, 83) for hour in (8, 17)} == {"ok"}


@pytest.mark.parametrize("rate", [1, 20])
def test_solar_output_goes_from_winter_to_summer(story, rate):
    s = story(Regime(rate=20, labelled=1, history=0), 170)
    s.segment = {}
    if rate == 1:
        s.drop(np.diff(s.time // HOUR, prepend=0) == 0)
    season = -np.cos(2 * np.pi * (s.days + 20) / 365)
    sun = np.maximum(0, 0.45 * season - np.cos(2 * np.pi * s.days)) * (1.3 + 0.3 * season)
    clouds = s.rng.uniform(0.5, 1, 171)[s.days.astype(int)]
    s.p = 100 * sun * clouds
    s.y = s.p * (1 + 0.15 * s.rng.normal(size=len(s.p)))
    statuses = s.statuses(24 * 12, 24 * 169, 24 * 8 + 5)
    assert statuses.count("ok") >= 0.95 * len(statuses), statuses


def test_house_prices_are_labelled_months_later(story):
    s = story(Regime(rate=2.5, labelled=1, history=0), 240)
    s.segment = {}
    s.p = s.rng.lognormal(12.5, 0.5, len(s.p))
    s.y = s.p * s.rng.lognormal(0, 0.12, len(s.p))
    s.labelled = s.time + s.rng.uniform(30, 85, len(s.p)) * DAY
    assert set(s.statuses(24 * 10, 24 * 60, 24 * 10)) <= {"ok", "not enough data"}
    statuses = s.statuses(24 * 90, 24 * 239, 24 * 7 + 5)
    assert statuses.count("ok") >= 0.95 * len(statuses), statuses


def test_the_label_job_also_sends_orders_that_were_never_scored(story):
    s = story(STREAMED, 15)
    s.logged[s.chance < 0.1] = np.inf
    s.logged[s.between(24 * 12) & (s.chance < 0.45)] = np.inf
    assert set(s.statuses(1, 24 * 12, 41)) == {"ok"}
    health = s.look(24 * 13)
    assert (health.status, health.cause) == ("bad data", "labels without predictions")


def test_each_monday_a_new_version_takes_all_traffic(story):
    s = story(STREAMED, 22)
    s.segment["version"] = (s.days - 0.4) // 7
    assert set(s.statuses(5, 24 * 21, 31)) == {"ok"}


# Errors


@pytest.mark.parametrize("start", [3.5, 10, 20.7])
@regimes(MIXED, SLOW)
def test_gross_errors_count_as_soon_as_they_are_known(story, regime, start):
    s = story(regime, 2)
    s.spoil(s.between(start), p=60 * s.p)
    health = s.look(start + 2)
    assert (health.status, since(health, start)) == ("degraded", True)


@pytest.mark.parametrize(("share", "start"), [(0.05, 9), (0.13, 1)])
def test_some_trips_become_very_late_and_so_do_their_labels(story, share, start):
    s = story(STREAMED, 4)
    s.spoil(s.between(start) & (s.chance < share), y=s.y + 360)
    assert set(s.statuses(start + 10, start + 72, 8)) == {"degraded"}


@pytest.mark.parametrize("shift", [2 * RMSE, 40])
def test_only_the_slow_labels_go_wrong(story, shift):
    s = story(SLOW, 13)
    s.spoil(s.between(10) & (s.slow < 0.3), p=s.p - shift)
    assert s.look(10 + 7 * 24).status == "ok"
    assert set(s.statuses(10 + 9 * 24, 10 + 12 * 24, 12)) == {"degraded"}
    assert since(s.healths[None], 10)


def test_a_mild_fault_shows_though_many_labels_are_slow(story):
    s = story(SLOW, 2)
    s.spoil(s.between(10), p=s.p + RMSE)
    assert s.look(22).status == "degraded"


@pytest.mark.parametrize("start", [3, 13])
@regimes(BATCH, NIGHTLY, BACKFILLED)
def test_four_bad_hours_in_a_nightly_load_stay_until_the_next(story, regime, start):
    s = story(regime, 3)
    s.spoil(s.between(start, start + 4), p=s.p + 2 * RMSE)
    assert s.statuses(27, 54, 9) == ["degraded"] * 3 + ["ok"]


def test_a_bad_saturday_is_labelled_on_monday(story):
    s = story(WEEKDAYS, 8)
    s.spoil(s.between(5 * 24, 6 * 24), p=s.p + RMSE)
    health = s.look(7 * 24 + 8)
    assert (health.status, since(health, 5 * 24)) == ("degraded", True)
    assert health.window.n > 6000  # the whole delivery


@regimes(STREAMED, NIGHTLY, Regime(history=5))
def test_a_lasting_fault_is_never_ok_until_it_is_accepted(story, regime):
    s = story(regime)
    s.spoil(s.between(10), p=s.y - 10**0.5 * s.error)
    s.spoil(s.between(24 * 33), p=s.p + 20)
    for day in range(2, 31, 4):
        health = s.look(24 * day + 5)
        assert (health.status in ("degraded", "drifted"), since(health, 10)) == (True, True), day
    assert health.status == "drifted"
    s.sums.accept()
    assert s.statuses(24 * 30 + 6, 24 * 32 + 6, 24) == ["ok"] * 3
    assert s.look(24 * 34 + 5).status == "degraded"


def test_a_fault_stays_after_it_has_filled_all_the_hours_that_are_judged(story):
    s = story(Regime(rate=20), 150)
    s.spoil(s.between(10), p=s.y - 2 * s.error)
    assert set(s.statuses(24 * 40, 24 * 149, 24 * 12)) <= {"degraded", "drifted"}


def test_predictions_sink_slowly(story):
    s = story(STREAMED, 46)
    s.spoil(s.between(0), p=s.p * (1 - 0.01 * s.days))
    assert "ok" not in s.statuses(24 * 12, 24 * 45, 72)


@pytest.mark.parametrize("hours", [5.5, 24 * 6])
@pytest.mark.parametrize("version", [1, 2])
def test_a_bad_deployment_is_rolled_back(story, hours, version):
    s = story(STREAMED, 9)
    s.spoil(rows := s.between(10, 10 + hours), p=5 * s.p)
    s.segment["version"][rows] = version
    assert [s.look(10 + hours + after).status for after in (0, 7, 26)] == ["degraded", "ok", "ok"]
    (incident,) = [one for one in s.sums.incidents() if hour_of(one.end) > 10]
    assert (incident.status, incident.segments) == ("degraded", ("version=2",) * (version == 2))
    assert (hour_of(incident.start), hour_of(incident.end)) == pytest.approx(
        (10, 10 + hours), abs=2
    )


@pytest.mark.parametrize("after", [3, 6])
def test_accepting_a_fault_that_is_over_hides_no_later_one(story, after):
    s = story(STREAMED, 5)
    s.spoil(s.between(10, 58), p=5 * s.p)
    s.spoil(s.between(82), p=2 * s.p)
    s.look(58 + after)
    s.sums.accept()
    assert [s.look(hours).status for hours in (58.1 + after, 81, 85)] == ["ok", "ok", "degraded"]


@regimes(STREAMED, NIGHTLY)
@pytest.mark.parametrize("sign", [-1, 1])
def test_one_small_city_goes_wrong(story, regime, sign):
    s = story(regime, 4)
    s.spoil(s.between(3) & (s.segment["city"] == "nuuk"), p=s.p + sign * 2 * RMSE)
    for hours in (27, 51, 75):
        health = s.look(hours)
        assert health[:2] == ("degraded", "offset")
        assert health.segments == ("city=nuuk",)
    assert [s.healths[f"city={city}"].status for city in ("nuuk", "oslo")] == ["degraded", "ok"]


@pytest.mark.parametrize("city", ["nuuk", "oslo"])
def test_accepting_one_city_leaves_the_others_as_they_are(story, city):
    s = story(STREAMED, 12)
    s.spoil(s.between(3) & (s.segment["city"] == city), p=s.p + 2 * RMSE)
    s.spoil(s.between(24 * 5, 24 * 6) & (s.segment["city"] == "kyiv"), p=s.p + 2 * RMSE)
    s.spoil(s.between(24 * 9) & (s.segment["city"] == city), p=s.p + 4 * RMSE)
    s.look(24 * 4)
    s.sums.accept("city=rome")
    assert s.look(24 * 4 + 0.1).segments == (f"city={city}",)
    s.sums.accept(f"city={city}")
    assert set(s.statuses(24 * 4 + 1, 24 * 5, 11)) == {"ok"}
    assert s.look(24 * 6).segments == ("city=kyiv",)
    assert s.look(24 * 8).status == "ok"
    assert s.look(24 * 10).segments == (f"city={city}",)


@pytest.mark.parametrize(("share", "hours"), [(1, 2), (0.5, 2), (0.1, 8)])
def test_a_worse_version_ships(story, share, hours):
    s = story(STREAMED, 13)
    rows = s.between(10) & (s.chance < share)
    s.segment["version"][rows] = 2
    s.spoil(rows, p=s.y - 2.5 * s.error)
    for after in (hours, 24 * 12):
        health = s.look(10 + after)
        assert (health.status, health.segments[:1]) == ("degraded", ("version=2",))
    assert since(health, 10)


def test_a_small_canary_is_a_third_worse(story):
    s = story(STREAMED, 9)
    s.segment["version"][rows := s.between(10, 24 * 7) & (s.chance < 0.05)] = 2
    s.spoil(rows, p=s.y - 1.35 * s.error)
    for hours in (10 + 72, 24 * 6):
        health = s.look(hours)
        assert (health.status, health.segments) == ("degraded", ("version=2",))
    assert s.look(24 * 7 + 16).status == "ok"


def test_a_bad_canary_is_one_incident(story):
    s = story(STREAMED, 6)
    s.segment["version"][rows := s.between(12, 96) & (s.chance < 0.05)] = 2
    s.spoil(rows, p=s.y - 1.7 * s.error)
    assert s.look(120).status == "ok"
    (incident,) = [one for one in s.sums.incidents() if hour_of(one.end) > 0]
    assert (incident.segments, hour_of(incident.end)) == (("version=2",), pytest.approx(96, abs=3))


def test_two_cities_are_accepted_in_turn_and_a_third_is_then_blamed(story):
    s = story(STREAMED, 13)
    for city, day, shift in (("oslo", 0, 2), ("lima", 2, -2), ("rome", 11, 3)):
        s.spoil(s.between(24 * day) & (s.segment["city"] == city), p=s.p + shift * RMSE)
    for day, city in ((5, "oslo"), (7, "lima")):
        assert f"city={city}" in s.look(24 * day).segments
        s.sums.accept(f"city={city}")
    assert set(s.statuses(24 * 7 + 1, 24 * 11, 31)) == {"ok"}
    assert s.look(24 * 12).segments == ("city=rome",)


def test_a_short_fault_whose_labels_come_a_month_later_is_no_drift(story):
    s = story(Regime(rate=20, history=50), 33)
    s.spoil(s.between(0, 60), p=s.p + 2 * RMSE)
    s.labelled += 30 * DAY
    health = s.look(24 * 32)
    assert (health.status, since(health, 0)) == ("degraded", True)


def test_a_daily_forecast_stops_or_goes_wrong(story):
    s = story(DAILY)
    s.spoil(s.between(24, 24 * 4), p=3 * s.p)
    s.drop(s.between(24 * 20))
    statuses = [s.look(24 * day).status for day in (4, 19, 23)]
    assert statuses == ["degraded", "ok", "predictions stalled"]


# Volume


@pytest.mark.parametrize("start", [1.4, 11.8, 22])
@pytest.mark.parametrize("what", ["predictions", "labels"])
def test_a_stall_shows_and_stays(story, what, start):
    s = story(STREAMED, 22)
    s.labelled[s.labelled >= MONDAY + start * HOUR] = np.inf
    if what == "predictions":
        s.drop(s.between(start))
    for after in (4, 30, 24 * 8, 24 * 20):
        health = s.look(start + after)
        assert (health.status, since(health, start), health.segments) == (
            f"{what} stalled",
            True,
            (),
        )


def test_most_replicas_stop_logging_and_that_is_accepted(story):
    s = story(STREAMED, 11)
    s.drop(s.between(9) & (s.chance > 0.08))
    assert set(s.statuses(13, 24 * 9, 29)) == {"predictions stalled"}
    s.sums.accept()
    assert s.look(24 * 10).status == "ok"


@regimes(NIGHTLY, BATCH)
@pytest.mark.parametrize("late", [-3, 3, np.inf])
def test_an_export_is_early_late_or_missing(story, regime, late):
    s = story(regime, 3)
    for times in (s.logged, s.labelled):
        delivery = times == MONDAY + 26 * HOUR + 600
        times[delivery] = np.maximum(times[delivery] + late * HOUR, s.time[delivery])
    if late == np.inf:
        stalled = "predictions stalled" if regime == BATCH else "labels stalled"
        assert s.statuses(33, 57, 8) == [stalled] * 3 + ["ok"]
    else:
        assert set(s.statuses(23, 44, 3)) == {"ok"}


def test_one_citys_labels_stop(story):
    s = story(STREAMED, 2)
    s.labelled[s.between(9) & (s.segment["city"] == "lima")] = np.inf
    health = s.look(16)
    assert (health.status, health.segments) == ("labels stalled", ("city=lima",))


@pytest.mark.parametrize("rate", [20, 100])
def test_one_region_stops_predicting(story, rate):
    s = story(Regime(rate=rate), 31)
    s.drop(s.between(9) & (s.segment["city"] == "rome"))
    for hours in (33, 24 * 30):
        health = s.look(hours)
        assert (health.status, health.segments) == ("predictions stalled", ("city=rome",))


def test_one_region_stays_down_after_an_outage_of_all(story):
    s = story(STREAMED, 3)
    s.drop(s.between(9, 20) | (s.between(9) & (s.segment["city"] == "lima")))
    assert (s.look(19).status, s.healths[None].segments) == ("predictions stalled", ())
    assert (s.look(33).status, s.healths[None].segments) == ("predictions stalled", ("city=lima",))


# Values


def test_a_model_has_only_ever_predicted_nan(story):
    s = story(Regime(history=0), 10)
    s.p[:] = np.nan
    assert {s.look(hours)[:2] for hours in (12, 24 * 9)} == {("bad data", "missing predictions")}


@pytest.mark.parametrize(
    "cause", ["missing predictions", "missing labels", "labels equal predictions"]
)
def test_bad_data_shows_and_stays(story, cause):
    s = story(STREAMED, 21)
    rows = s.between(2.5) & (s.chance < 0.9)
    if cause == "missing predictions":
        s.p[rows] = np.nan
    else:
        s.y[rows] = np.nan if cause == "missing labels" else s.p[rows]
    for hours in (6.5, 24 * 20):
        health = s.look(hours)
        assert (health.status, health.cause, since(health, 2.5)) == ("bad data", cause, True)
        assert health.segments == ()


@pytest.mark.parametrize("rate", [10, 100])
def test_most_labels_are_zero_and_then_all_are(story, rate):
    s = story(Regime(rate=rate), 110)
    s.y = np.where((s.chance < 0.15) & ~s.between(24 * 5), s.y / 0.15, 0)
    assert set(s.statuses(1, 24 * 5, 17)) == {"ok"}
    for day in (6, 109):
        assert s.look(24 * day)[:2] == ("bad data", "constant labels")


@pytest.mark.parametrize(
    "cause", ["predictions rescaled", "constant predictions", "repeated predictions"]
)
def test_predictions_go_wrong_and_labels_take_a_month(story, cause):
    s = story(Regime(rate=20, history=50), 12)
    s.labelled += 30 * DAY
    hours, rows = (s.time - s.start).astype(int) // HOUR, s.between(10)
    forecast = s.rng.uniform(15, 50, hours.max() + 1)
    s.p = forecast[hours] + s.rng.normal(0, 2 * (cause != "repeated predictions"), len(hours))
    s.y = s.p + s.error
    first = hours[rows][0]
    s.p[rows] = {
        "predictions rescaled": s.p[rows] / 1000,
        "constant predictions": 30,
        "repeated predictions": forecast[first - 24 + (hours[rows] - first) % 24],
    }[cause]
    assert s.look(9).status == "ok"
    for hours in (34, 24 * 11):
        assert s.look(hours)[:2] == ("bad data", cause)
