"""What is dropped, and when."""

import pytest

import streamr2 as sr

HOUR, DAY = 3600, 86_400


def pair_daily(monitor, clock, days, model="default"):
    start = clock.now
    for day in days:
        clock.now = start + day * DAY
        monitor.predict(f"at {clock.now}", 1, model)
        monitor.label(f"at {clock.now}", 2)


def test_a_row_stays_until_its_latest_bucket_has_ended(address, clock):
    clock.now = clock.now // (28 * DAY) * 28 * DAY + 100
    with sr.Monitor(address, "28d") as monitor:
        monitor.predict("a", 1, "first", time=clock.now)
        monitor.predict("a", 1, "second", time=clock.now - 200)
        monitor.label("a", 2)
        pair_daily(monitor, clock, range(1, 14), "other")
        monitor.predict("b", 1, "first", time=clock.now)
        assert monitor.counts() == (0, 0)


@pytest.mark.parametrize("apart", [0, HOUR])
def test_a_late_replay_of_a_moved_prediction_is_refused(monitor, clock, apart):
    stamps = [clock.now - 2 * HOUR, clock.now - HOUR]
    monitor.label("settled by itself", 2)
    for _ in range(2):
        for stamp in stamps:
            monitor.predict("a", 1, time=stamp)
            clock.now += apart
            monitor.label("a", 2)
        pair_daily(monitor, clock, range(1, 12), "other")
    assert (monitor.timeline().n, monitor.counts().refused) == (1, 2)


def test_only_the_history_that_was_forgotten_is_refused(address, clock):
    born = clock.now
    with sr.Monitor(address, "1d", keep_rows="1d", keep_states="5d") as monitor:
        pair_daily(monitor, clock, range(12))
    with sr.Monitor(address, keep_states="400d") as monitor:
        before = monitor.timeline().n
        monitor.predict_many([1, 2, 3], [1, 1, 1], time=[born - 50 * DAY, born - DAY, born])
        monitor.label_many([1, 2, 3], [2, 2, 2])
        pair_daily(monitor, clock, range(1, 5))
        assert (monitor.timeline().n - before, monitor.counts().refused) == (2 + 4, 1)
    with sr.Monitor(address, keep_states="5d") as monitor:
        pair_daily(monitor, clock, range(1, 9))
        assert monitor.timeline().n <= 7


@pytest.mark.parametrize("born", [1000, 1_800_000_000])
def test_states_are_forgotten_in_step_despite_gaps(address, clock, born):
    present, clock.now = clock.now, born
    with sr.Monitor(address, "1d", keep_rows="2d", keep_states="10d") as monitor:
        clock.now = present
        pair_daily(monitor, clock, [day for day in range(60) if day % 7 < 5])
        assert 10 <= monitor.timeline().n <= 12


def test_a_wrong_clock_forgets_no_states_even_after_an_earlier_one(address, clock):
    with sr.Monitor(address, "1d", keep_rows="2d", keep_states="10d") as monitor:
        pair_daily(monitor, clock, [4000, 0], "other")
        pair_daily(monitor, clock, range(15))
        pair_daily(monitor, clock, [4000, 4001], "other")
        assert monitor.timeline().n >= 9
