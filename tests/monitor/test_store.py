"""What the store keeps beside the timelines, and how its size grows."""

import itertools
import os
import threading
import time
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from monitor_sums import predictions_by_hour

import streamr2 as sr
from streamr2.inputs.times import EARLIEST
from streamr2.monitor.store import catalogue, schema
from streamr2.monitor.store.catalogue import LABELS, Kind, Series
from streamr2.monitor.store.databases import sqlite
from streamr2.monitor.store.history import read_history
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.queries import worst_rows
from streamr2.monitor.store.schema import Ruling

HOUR, DAY = 3600, 86_400
MODELS, CITIES = "abcde", ["oslo", "OSLO", "50%_!"]


def settle(monitor):
    monitor._writer.tend(10**6, monitor._now())


@pytest.fixture(params=range(3))
def churned(request, monitor, clock):
    """Five models with gaps, times and segments of their own, and many corrections."""
    rng, predictions, labels = np.random.default_rng(request.param), {}, {}
    for model in MODELS:  # so that the monitor meets them in this order
        monitor.predict("first", None, model)
    for step in range(60):
        ids, values = (
            rng.choice(40, 15, replace=False).tolist(),
            (1e6 + rng.normal(size=15)).tolist(),
        )
        if rng.random() < 0.2:
            monitor.label_many(ids, values)
            labels.update(zip(ids, values, strict=True))
        else:
            model, odd = str(rng.choice(list(MODELS))), rng.random(15) < 0.2 * request.param
            cities = [CITIES[(i + o) % 3] for i, o in zip(ids, odd, strict=True)]
            times = [clock.now - HOUR * ((i + o) % 2) for i, o in zip(ids, odd[::-1], strict=True)]
            monitor.predict_many(ids, values, model, {"city": cities}, times)
            for i, *facts in zip(ids, values, cities, times, strict=True):
                predictions[model, i] = facts
        if step % 7 == 0:  # the last few events stay unsettled
            settle(monitor)
    return predictions, labels


def test_any_two_models_are_compared_on_the_ids_that_they_share(monitor, churned, clock):
    predictions, labels = churned
    for (a, b), city, since in itertools.product(
        itertools.combinations(MODELS, 2), [None, *CITIES], [None, clock.now]
    ):
        shared = [
            i
            for i in labels
            if (a, i) in predictions and (b, i) in predictions
            if city in (None, predictions[a, i][1]) and predictions[a, i][2] >= (since or 0)
        ]
        if not shared:
            with pytest.raises(ValueError, match="no labelled id in common"):
                monitor.compare(b, a, since, city and {"city": city})
            continue
        found = monitor.compare(b, a, since, city and {"city": city})
        sse = [sum(Fraction(labels[i] - predictions[m, i][0]) ** 2 for i in shared) for m in (b, a)]
        want = len(shared), *(total / len(shared) for total in sse)
        assert (found.n, found.mse_a, found.mse_b) == pytest.approx(want, rel=1e-13)


def test_every_prediction_counts_in_its_hour_whether_labelled_or_not(monitor, churned):
    for city in (None, "oslo"):
        found = monitor._read(partial(predictions_by_hour, model="b", name=city and f"city={city}"))
        assert len(found[0]) == 2
        for start, count, mean, variance in zip(*found, strict=True):
            values = [
                Fraction(p)
                for (model, _), (p, own_city, time) in churned[0].items()
                if model == "b" and city in (None, own_city) and time == start
            ]
            exact = sum(values) / len(values)
            want = len(values), exact, sum((p - exact) ** 2 for p in values) / len(values)
            assert (count, mean, variance) == pytest.approx(want, rel=1e-13)


def test_the_worst_rows_follow_their_corrections(monitor, churned, clock):
    predictions, labels = churned
    for city, first in itertools.product([None, *CITIES], [EARLIEST, clock.now]):
        sizes = [
            (abs(labels[i] - p), b"%d" % i)
            for (model, i), (p, own_city, time) in predictions.items()
            if model == "c" and i in labels and city in (None, own_city) and time >= first
        ]
        segment = (f"city={city}",) if city else ()
        found = monitor._read(lambda ledger: worst_rows(ledger, "c", segment, first, 4))  # noqa: B023
        assert [row[:2] for row in found] == sorted(sizes, reverse=True)[:4]


def test_labels_are_counted_as_they_arrive(monitor, clock):
    monitor.label_many([1, 2, 3], [5, 6, 7])
    settle(monitor)
    clock.now += HOUR
    monitor.predict(1, 4, segment="north")
    labels = monitor._read(lambda ledger: ledger.records(LABELS))
    assert labels[["labels_came", "missing_predictions"]].tolist() == [(3, 2)]
    north = monitor._read(
        lambda ledger: ledger.records(Series(Kind.ARRIVALS, "default", ("north",)))
    )
    assert (schema.start_of(north["place"]).tolist(), north["mean_true"].tolist()) == (
        [clock.now],
        [5],
    )


def test_decisions_are_kept_for_each_segment(monitor, clock):
    def decide(transaction):
        ledger = Ledger.up_to_date(transaction)
        for segment, ruling in itertools.product([("n",), ("s",)], Ruling):
            ledger.catalogue.decide("default", segment, ruling, int(clock.now), int(clock.now))
        ledger.save()

    def decided(segment):
        found = monitor._read(lambda ledger: ledger.catalogue)
        return {r for r in Ruling if found.decided("default", r, segment) != EARLIEST}

    monitor.predict(0, 1)
    monitor._database.change(decide)
    monitor.predict(1, 1, segment="n")  # which revives that segment alone
    settle(monitor)
    assert list(map(decided, [(), ("n",), ("s",)])) == [
        set(),
        set(Ruling) - {Ruling.RETIRED},
        set(Ruling),
    ]


def live(monitor, clock, days):
    for _ in range(2 * days):
        clock.now += DAY / 2
        for call in (monitor.predict, monitor.label):
            clock.now += HOUR
            call(f"day {clock.now // (DAY / 2)}", 1.0)


def test_dead_series_are_removed_and_their_ids_serve_again(address, clock, sql, monkeypatch):
    monkeypatch.setattr(catalogue, "SERIES_IDS", 1000)
    with sr.Monitor(address, keep_rows="1d", keep_states="3d") as monitor:
        for first in (0, 200, 400):
            users = range(first, first + 200)
            monitor.predict_many(users, np.ones(200), segment={"user": list(users)})
            monitor.label_many(users[1:], np.ones(199))
            assert monitor.timeline(segment={"user": first + 5}).n == 1
            assert len(monitor.segments()) == 200
            live(monitor, clock, 6)
            assert monitor.segments() == []
        assert sql("select count(*) from streamr2.series")[0][0] < 6
        assert sql("select count(*) from streamr2.scored")[0][0] < 6
        monitor.label(400, 1)  # its row has outlived its series
        settle(monitor)
        assert (monitor.segments(), monitor.report().waiting_labels) == ([], 0)


@pytest.mark.parametrize(("backfilled", "shared"), [("bc", 5), ("a", 0)])
def test_a_comparison_is_forgotten_with_its_own_models(address, clock, backfilled, shared):
    """Loading old history puts off a model's forgetting."""
    with sr.Monitor(address, keep_rows="6d", keep_states="3d") as monitor:
        for model in "abc":
            monitor.predict_many(range(5), np.ones(5), model, "north")
        monitor.label_many(range(5), np.zeros(5))
        live(monitor, clock, 2)
        for model in backfilled:
            monitor.predict(f"old {model}", 1, model, time=clock.now - 9 * DAY)
        for days, count in ((4, shared), (6, 0)):
            live(monitor, clock, days)
            assert monitor.timeline("b", "north").n == count
            if count:
                assert monitor.compare("b", "c", segment="north").n == count
            else:
                with pytest.raises(ValueError, match="no labelled id in common"):
                    monitor.compare("b", "c")
        query = "select count(*) from streamr2.overlaps"
        assert monitor._database.read(lambda transaction: transaction.query(query)) == [(0,)]


def test_a_call_loads_only_the_series_that_it_needs(monitor, clock, monkeypatch):
    monitor.predict_many(range(500), np.ones(500), segment={"user": list(range(500))})
    clock.now += 200 * DAY
    named, loaded = Series.named, []
    monkeypatch.setattr(
        Series, "named", lambda names: loaded.extend(found := named(names)) or found
    )
    monitor.predict("new", 1, segment={"user": 7})
    monitor.timeline(), monitor.timeline(segment={"user": 7}), monitor.report()
    assert {series.segment for series in loaded} == {(), ("user=7",)}


def test_the_first_weeks_outlive_the_other_sums(address, clock):
    born = clock.now
    with sr.Monitor(address, keep_rows="1d", keep_states="3d") as monitor:
        live(monitor, clock, 9)
        history = monitor._read(lambda ledger: read_history(ledger, "default", 0, int(clock.now)))
    assert schema.start_of(history.whole.earliest["place"]).min() < born + DAY
    assert schema.start_of(history.whole.by_time["place"]).min() > born + 5 * DAY


@pytest.mark.parametrize("ids_in_a_bucket", [5, 1000])
def test_ten_times_the_models_take_about_ten_times_the_space(tmp_path, clock, ids_in_a_bucket):
    def size(models):
        rng, path = np.random.default_rng(0), tmp_path / f"{models}.db"
        times = clock.now - 300 * (np.arange(1000) // ids_in_a_bucket)
        with sr.Monitor(path) as monitor:
            for model in range(models):
                monitor.predict_many(range(1000), rng.normal(size=1000), f"m{model}", time=times)
            monitor.label_many(range(1000), rng.normal(size=1000))
            assert monitor.compare("m1", "m3").n == 1000
        return os.path.getsize(path)

    assert size(40) < 14 * size(4)


def test_readers_that_follow_one_another_do_not_keep_the_log_growing(path):
    def keep_reading(monitor):
        while not done.is_set():
            monitor._read(lambda _: time.sleep(0.1))

    done, sizes = threading.Event(), []
    with sr.Monitor(path) as monitor, sr.Monitor(path) as other:
        (reader := threading.Thread(target=keep_reading, args=(other,))).start()
        try:
            for i in range(12_000):
                monitor.predict(i, 1.0)
                sizes.append(os.path.getsize(f"{path}-wal"))
        finally:
            done.set()
            reader.join()
    assert max(sizes) < 4 * sqlite.LOG_BYTES
