import math
import shutil
import tempfile
import time
import uuid
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from oracle import P, Y, assert_exact

import streamr2 as sr

HOUR, DAY = 3600, 86_400
ids, values = st.sampled_from([1, "1", "b"]), st.sampled_from([0.1, 2.0, 1e14])


class Machine(RuleBasedStateMachine):
    """Hourly buckets, with rows kept for 3 hours and states for 8, against dicts."""

    def __init__(self):
        super().__init__()
        self.now, self.folder = 1000 * HOUR, tempfile.mkdtemp()
        self.patch = mock.patch.object(time, "time", side_effect=lambda: self.now)
        self.patch.start()
        self.predictions, self.labels, self.kept_from, self.closed = {}, {}, {}, {}
        self.refused = self.expired = 0
        self.monitor = sr.Monitor(Path(self.folder, "m"), "1h", keep_rows="3h", keep_states="8h")

    def teardown(self):
        self.monitor.close()
        self.patch.stop()
        shutil.rmtree(self.folder)

    @rule(
        row_id=ids,
        y_pred=values,
        model=st.sampled_from("mn"),
        segment=st.sampled_from([None, "s"]),
        age=st.none() | st.integers(0, 12),
        batch=st.booleans(),
    )
    def predict(self, row_id, y_pred, model, segment, age, batch):
        stamp = None if age is None else self.now - age * HOUR
        if batch:
            self.monitor.predict_many([row_id], [y_pred], model, [segment], stamp and [stamp])
        else:
            self.monitor.predict(row_id, y_pred, model, segment, stamp)
        old = self.predictions.get((row_id, model))
        bucket = old[0] if old and stamp is None else (stamp or self.now) // HOUR
        if bucket in self.closed:
            self.refused += 1
        else:
            self.predictions[row_id, model] = bucket, segment, y_pred
            self.kept_from.setdefault(bucket, max(self.now, (bucket + 1) * HOUR))

    @rule(row_id=ids, y_true=values)
    def label(self, row_id, y_true):
        self.monitor.label(row_id, y_true)
        self.labels[row_id] = y_true, self.labels.get(row_id, (0, self.now))[1]

    def pairs(self, wanted):
        return [
            (model, segment, self.labels[row_id][0], y_pred)
            for (row_id, model), (bucket, segment, y_pred) in self.predictions.items()
            if row_id in self.labels and wanted(bucket)
        ]

    @rule(hours=st.integers(1, 5))
    def wait(self, hours):
        self.now += hours * HOUR
        self.monitor._tend(10**6, self.now)  # as a busy service would
        due = {b for b, start in self.kept_from.items() if start < self.now - 3 * HOUR}
        for bucket in due:
            self.closed[bucket] = self.pairs(bucket.__eq__)
            del self.kept_from[bucket]
        had = {row_id for row_id, _ in self.predictions}
        self.predictions = {k: v for k, v in self.predictions.items() if v[0] not in due}
        for row_id in set(self.labels) - {row_id for row_id, _ in self.predictions}:
            if row_id in had or self.labels[row_id][1] < self.now - 3 * HOUR:
                self.expired += row_id not in had
                del self.labels[row_id]
        self.closed = {b: rows for b, rows in self.closed.items() if b >= self.now // HOUR - 8}

    @rule()
    def reopen(self):
        self.monitor.close()
        self.monitor = sr.Monitor(Path(self.folder, "m"))

    @invariant()
    def agrees(self):
        rows = self.pairs(lambda _: True) + [row for rows in self.closed.values() for row in rows]
        assert_exact(self.monitor.timeline("m").total(), [r[2:] for r in rows if r[0] == "m"])
        assert_exact(
            self.monitor.timeline("n", "s").total(), [r[2:] for r in rows if r[:2] == ("n", "s")]
        )
        assert self.monitor.counts() == (self.refused, self.expired)


def test_any_sequence_of_events_matches_the_rows():
    run_state_machine_as_test(Machine, settings=settings(stateful_step_count=30))


def test_rows_count_at_their_prediction_time_with_coverage(monitor, clock):
    monitor.label_many(np.arange(3), Y[:3])
    monitor.predict_many(range(8), [*P, 1, 1], segment=pd.Series([7, 8] * 4))
    clock.now += 2 * HOUR
    monitor.predict(0, P[0], segment=7)  # a replay keeps its first stamp
    monitor.label_many(pd.Series([3.0, 4.0, 5.0]), Y[3:])
    end = clock.now - HOUR
    assert monitor.timeline().window("1h", end).r2 == pytest.approx(121 / 131, rel=1e-14)
    assert (monitor.coverage("1h", end), monitor.timeline(segment=7).total().n) == (0.75, 3)
    assert math.isnan(monitor.coverage("1h"))


def test_old_history_loads_in_any_order_and_then_closes(monitor, clock):
    stamps = clock.now - DAY * np.array([9, 300, 30, 8, 900, 100])
    for _ in range(2):
        monitor.predict_many(range(6), P, time=stamps)
        clock.now += HOUR
        monitor.label_many(range(6), Y)
    assert monitor.timeline().total().n == 6
    clock.now += 8 * DAY
    monitor.label("never predicted", 1)
    monitor.predict(0, 99, time=stamps[0])
    assert (monitor.timeline().total().n, monitor.counts().refused) == (5, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(9, 1, time=time.time() + 9 * DAY), "9.0 days in the future"),
        (lambda m: m.predict_many([8, 9], [1, 1], time=[0, 1.7e12]), "milliseconds"),
        (lambda m: m.predict_many([8, 9], [1, None]), r"y_pred\[1\] is NaN or missing"),
        (lambda m: m.predict_many([8, None], [1, 1]), r"row_ids\[1\] is None"),
        (lambda m: m.predict_many([8, 9], [1]), "unequal lengths"),
        (lambda m: m.predict(9, "1"), "not a real number"),
        (lambda m: m.predict(9, 1, model=None), "must be a name"),
        (lambda m: m.predict_many([8, 9], [1, 1], model=["a", "b"]), "must be a name"),
        (lambda m: m.predict_many([8, 9], [1, 1], segment=("a", "b")), "one segment or a column"),
        (lambda m: m.timeline(None), "must be a name"),
        (lambda m: sr.Monitor(":memory:"), "needs a file"),
        (lambda m: m.label(0, math.inf), "must be finite"),
        (lambda m: m.label(2**70, 1), "64-bit"),
    ],
)
def test_a_refused_event_changes_nothing(monitor, call, message):
    monitor.predict(0, 1)
    monitor.label_many([0, 8, 9], [2, 2, 2])
    with pytest.raises(ValueError, match=message):
        call(monitor)
    assert (monitor.timeline().total().sse, monitor.coverage("1h")) == (1, 1)


def test_a_batch_goes_on_past_a_refused_row_and_keeps_its_last_correction(monitor, clock):
    old = clock.now
    monitor.predict_many(range(3000), np.zeros(3000))
    clock.now += 8 * DAY
    monitor.predict("closes the old bucket", 1)
    monitor.predict_many(
        ["a", 0, "b", "a"], [1, 1, 1, 3], time=[clock.now, old, clock.now, clock.now]
    )
    monitor.label_many(["a", 2999, "b", "b"], [5, 5, 9, 4])
    assert_exact(monitor.timeline().total(), [(5, 3), (4, 1)])
    assert monitor.counts() == (1, 1)


def test_labels_that_come_while_their_rows_are_being_cleared_are_counted(monitor, clock):
    monitor.predict_many(range(5000), np.ones(5000))
    clock.now += 7 * DAY + 400
    monitor.predict("next", 1)
    monitor.label_many(range(4600, 5000), np.ones(400))
    assert (monitor.timeline().total().n, monitor.counts().expired_labels) == (0, 400)


def test_omit_counts_missing_values(path):
    with sr.Monitor(path, nan_policy="omit") as monitor:
        name = uuid.uuid4()
        monitor.predict_many([name, 2], [1, None])
        monitor.label_many([str(name), 2], [math.nan, 1])
        assert monitor.timeline().n_skipped == 2


def test_a_missing_value_erases_nothing_but_can_be_filled_in(path):
    with sr.Monitor(path, nan_policy="omit") as monitor:
        monitor.predict_many([1, 2, 1], [1, None, None])
        monitor.label_many([1, 2, 1], [3, None, None])
        assert (monitor.timeline().n, monitor.timeline().n_skipped) == (1, 1)
        monitor.predict(2, 5)
        monitor.label(2, 7)
        assert (monitor.timeline().n, monitor.timeline().total().mse) == (2, 4)


def test_the_file_stops_growing(path, clock):
    sizes = []
    for day in range(12):
        with sr.Monitor(path, "1h", keep_rows="1d", keep_states="2d") as monitor:
            for hour in range(24):
                clock.now += HOUR
                names = 10**6 + 100 * (24 * day + hour) + np.arange(100)
                monitor.predict_many(names[10:], np.ones(90), segment=names[10:] % 5)
                monitor.label_many(names[:90], np.ones(90))
        sizes.append(path.stat().st_size)
    assert sizes[-1] <= 1.05 * sizes[4]
