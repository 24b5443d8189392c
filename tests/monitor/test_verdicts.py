"""A few stories through real databases, and what only a real monitor can show."""

import numpy as np
import pytest
from production import DAY, HOUR, MONDAY, RMSE, Regime
from stories import Recorded, Story, Sums, hour_of

import streamr2 as sr


@pytest.fixture
def story(address, clock):
    opened = []

    def start(regime, days=12, bucket="1h", **settings):
        s = Story(regime, days)
        clock.now = MONDAY if regime.backfill else s.start
        opened.append(sr.Monitor(address, bucket, **{"keep_rows": "2d"} | settings))
        s.sums = Recorded(s, opened[-1], clock)
        return s

    yield start
    for monitor in opened:
        monitor.close()


def summary(health):
    return health.status, health.cause, health.since, health.segments, health.window.n


@pytest.mark.parametrize(
    "regime", [Regime("mixed", 20, history=5), Regime("nightly", 20, history=9, backfill=True)]
)
def test_the_sums_of_the_other_stories_are_those_of_a_real_monitor(story, regime):
    s = story(regime, 3)
    s.spoil(s.between(3) & (s.segment["city"] == "rome"), p=s.p + 3 * RMSE)
    s.p[s.chance < 0.02], s.y[s.chance > 0.98] = np.nan, np.nan
    s.logged[abs(s.chance - 0.5) < 0.02] = np.inf
    assert s.look(52).segments == ("city=rome",)
    plain = Sums(s)
    plain.advance(MONDAY + 52 * HOUR - 1)
    real = s.sums.history()
    for name, track in {None: real.whole, **real.segments}.items():
        own = plain.history().segments.get(name, plain.history().whole)
        for kind, fields in {
            "by_time": ["n", "n_skipped", "predicted", "predictions_came", "labels_came", "sse"],
            "by_arrival": ["n", "missing_labels", "mean_true", "sum_abs_residual"],
            "unpaired": ["n", "mean_pred"],
        }.items():
            for field in fields:
                want = np.sort(getattr(track, kind), order="place")[field]
                assert getattr(own, kind)[field] == pytest.approx(want, rel=1e-9), (kind, field)
    assert summary(plain.healths()[None]) == summary(s.healths[None])


def test_incidents_outlast_their_rollback_acceptance_and_retirement(story):
    s = story(Regime(rate=30, history=6), 8)
    s.spoil(s.between(10, 16), p=3 * s.p)
    s.spoil(s.between(40) & (s.segment["city"] == "rome"), p=s.p + 3 * RMSE)
    s.drop(s.between(130) & (s.segment["city"] == "oslo"))

    def incidents(since="28d"):
        found = s.sums.monitor.incidents("eta", since)
        return [
            (one.status, one.segments, hour_of(one.start), one.end and round(hour_of(one.end)))
            for one in found
        ]

    assert s.look(23).status == "ok"
    first = ("degraded", (), 10, 16)
    assert s.look(70).segments == ("city=rome",)
    assert incidents() == [first, ("degraded", ("city=rome",), pytest.approx(40, abs=1), None)]
    s.sums.accept({"city": "rome"})
    second = ("degraded", ("city=rome",), pytest.approx(40, abs=1), 70)
    assert s.look(160).status == "predictions stalled"
    s.sums.retire("city=oslo")
    third = ("predictions stalled", ("city=oslo",), pytest.approx(130, abs=1), 160)
    assert (s.look(170).status, "city=oslo" in s.healths) == ("ok", False)
    assert (incidents(), incidents("2d")) == ([first, second, third], [third])
    s.sums.retire()
    assert incidents() == [first, second, third]


def test_the_reference_outlives_its_cells(story):
    s = story(Regime(rate=20, history=10), 15, keep_states="8d")
    s.spoil(s.between(24), p=s.y - 3 * s.error)
    assert s.look(24 * 14).status == "drifted"


def test_a_stall_outlasts_the_history_until_the_model_is_retired(story, clock):
    s = story(Regime(rate=20, history=4), 1)
    s.look(0)
    for days in (70, 300, 500):
        clock.now = MONDAY + days * DAY
        assert s.sums.healths()[None].status == "predictions stalled"
    s.sums.retire()
    assert s.sums.healths() == {}
    clock.now += 1
    s.sums.monitor.predict("again", 1, "eta")
    assert s.sums.healths()[None].status == "not enough data"


def test_a_given_window_works_on_sixty_days(story):
    s = story(Regime(rate=20, history=60, backfill=True), 8)
    s.spoil(s.between(0), p=s.p + RMSE)
    s.look(0)
    assert s.sums.monitor.report("7d").health["eta", None].status == "ok"
    s.look(24 * 7)
    health = s.sums.monitor.report("7d").health["eta", None]
    assert (health.status, health.window.n) == ("degraded", pytest.approx(7 * 24 * 20, rel=0.1))


@pytest.mark.parametrize("bucket", ["5m", "6h", "1d"])
def test_any_bucket_shows_a_fault_and_a_stall(path, clock, bucket):
    s = Story(Regime(rate=5, history=30), 12)
    s.spoil(s.between(0, 24 * 5), p=s.p + 4 * RMSE)
    s.drop(s.between(24 * 5))
    clock.now = s.start
    with sr.Monitor(path, bucket) as monitor:
        s.sums = Recorded(s, monitor, clock, step=6)
        statuses = [s.look(24 * day).status for day in (0, 3, 10)]
    assert statuses == ["ok", "degraded", "predictions stalled"]


def test_a_steady_share_of_lone_labels_is_no_loss(story):
    s = story(Regime(rate=10, history=6), 1)
    s.logged[s.chance < 0.1] = np.inf
    assert s.look(0).status == "ok"
    report = s.sums.monitor.report()
    assert (report.counts.expired_labels > 50, report.recent_loss) == (True, None)


def test_the_zone_is_stored_and_checked(address):
    def stored(**settings):
        with sr.Monitor(address, **settings) as monitor:
            return monitor._read(lambda ledger: ledger.settings.tz)

    assert [stored(), stored(tz="Europe/Berlin"), stored()] == ["UTC", *["Europe/Berlin"] * 2]
    for make in (sr.Monitor, sr.Buffer):
        with pytest.raises(ValueError, match="unknown time zone 'Berlin'"):
            make(address, tz="Berlin")


@pytest.mark.parametrize("call", ["accept", "retire"])
def test_a_decision_on_an_unknown_segment_is_refused(monitor, call):
    monitor.predict(1, 2, segment={"city": "oslo", "app": "ios"})
    with pytest.raises(ValueError, match=r"no segment 'oslo'; it has .*'city=oslo'"):
        getattr(monitor, call)(segment="oslo")
    with pytest.raises(ValueError, match="names none"):
        getattr(monitor, call)(segment="")
    with pytest.raises(ValueError, match="give one dimension"):
        getattr(monitor, call)(segment={"city": "oslo", "app": "ios"})
