import math
import time
import uuid

import hostile
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from oracle import P, Y, assert_exact

import streamr2 as sr
from streamr2.monitor.store import history, schema

HOUR, DAY = 3600, 86_400
KEEP_ROWS, WAIT = 3 * HOUR, 6 * HOUR
ids, values = st.sampled_from([1, "1", "b", "c"]), st.sampled_from([0.1, 2.0, 1e14, math.nan])


def settle(monitor):
    """As a busy service would."""
    for _ in range(2):
        monitor._writer.tend(10**6, monitor._now())


class Machine(RuleBasedStateMachine):
    """Hourly buckets, against a model that keeps every row in dicts."""

    def __init__(self, address, clock, sql):
        super().__init__()
        self.address, self.clock = address, clock
        self.monitor = sr.Monitor(
            address, "1h", keep_rows="3h", wait="6h", keep_states="1000d", nan_policy="omit"
        )
        for table in schema.TABLES[1:]:
            sql(f"delete from {table}")
        sql("update streamr2.settings set refused = 0, expired_labels = 0, waiting_labels = 0")
        self.predictions, self.labels, self.kept_from, self.closed, self.gone = (
            {},
            {},
            {},
            set(),
            [],
        )
        self.refused = self.expired = 0
        self.left = []  # when each bucket was left by a prediction, or named in vain

    def teardown(self):
        self.monitor.close()

    def change(self, table, key, value):
        if repr(table.get(key)) != repr(value):
            table[key] = value
            self.kept_from[key[0]] = self.clock.now

    @rule(
        row_id=ids,
        y_pred=values,
        model=st.sampled_from("mn"),
        segment=st.sampled_from([None, {"a": 1}, {"a": 1, "b": 2}]),
        age=st.none() | st.integers(1, 12),
        batch=st.booleans(),
    )
    def predict(self, row_id, y_pred, model, segment, age, batch):
        stamp = None if age is None else self.clock.now - age * HOUR
        if batch:
            self.monitor.predict_many([row_id], [y_pred], model, segment, stamp and [stamp])
        else:
            self.monitor.predict(row_id, y_pred, model, segment, stamp)
        old = self.predictions.get((str(row_id), model))
        bucket = old[0] if old and stamp is None else (stamp or self.clock.now) // HOUR
        if not old and stamp and (model, bucket) in self.closed:
            self.refused += 1
            return
        if old and bucket != old[0]:
            self.left.append((self.clock.now, (model, bucket if math.isnan(y_pred) else old[0])))
        if not (old and math.isnan(y_pred)):
            self.change(self.predictions, (str(row_id), model), (bucket, segment, y_pred))

    @rule(row_id=ids, y_true=values)
    def label(self, row_id, y_true):
        self.monitor.label(row_id, y_true)
        if not ((str(row_id),) in self.labels and math.isnan(y_true)):
            self.change(self.labels, (str(row_id),), y_true)

    def pairs(self, wanted):
        return [
            (row_id, model, segment, self.labels[row_id,], y_pred)
            for (row_id, model), (_, segment, y_pred) in self.predictions.items()
            if (row_id,) in self.labels and wanted(row_id)
        ]

    @rule(hours=st.integers(1, 5))
    def wait(self, hours):
        settle(self.monitor)
        for _ in range(hours):  # age counts from writes, and a longer gap not at once
            self.clock.now += HOUR
            self.monitor.predict(f"tick {self.clock.now}", 1, "clock")
        settle(self.monitor)
        self.closed |= {place for since, place in self.left if self.clock.now - since > KEEP_ROWS}
        for row_id, since in list(self.kept_from.items()):
            own = {key: value for key, value in self.predictions.items() if key[0] == row_id}
            awaited = own and math.isnan(self.labels.get((row_id,), math.nan))
            if self.clock.now - since > (WAIT if awaited else KEEP_ROWS):
                self.gone += [
                    (f"{row_id} {since}", *pair[1:]) for pair in self.pairs(row_id.__eq__)
                ]
                self.expired += not own
                self.closed |= {(model, value[0]) for (_, model), value in own.items()}
                self.predictions = {k: v for k, v in self.predictions.items() if k not in own}
                self.labels.pop((row_id,), None)
                del self.kept_from[row_id]

    @rule()
    def reopen(self):
        self.monitor.close()
        self.monitor = sr.Monitor(self.address, nan_policy="omit")

    @invariant()
    def agrees(self):
        pairs = self.pairs(lambda _: True) + self.gone
        rows = [pair for pair in pairs if not math.isnan(pair[3] + pair[4])]
        total = self.monitor.timeline("m").total()
        assert_exact(total, [row[3:] for row in rows if row[1] == "m"])
        assert total.n + total.n_skipped == sum(pair[1] == "m" for pair in pairs)
        assert_exact(
            self.monitor.timeline("n", {"a": 1}).total(),
            [row[3:] for row in rows if row[1] == "n" and row[2]],
        )
        assert self.monitor.counts() == (self.refused, self.expired)
        shared = {row[0] for row in rows if row[1] == "m"} & {
            row[0] for row in rows if row[1] == "n"
        }
        if shared:
            result = self.monitor.compare("n", "m")
            errors = [(row[3] - row[4]) ** 2 for row in rows if row[1] == "m" and row[0] in shared]
            assert (result.n, result.mse_b) == (
                len(shared),
                pytest.approx(np.mean(errors), rel=1e-13),
            )


def test_any_sequence_of_events_matches_the_rows(address, clock, sql):
    clock.now += HOUR - 1  # the end of a bucket, from which its rows are kept
    quick = settings(stateful_step_count=25, max_examples=settings().max_examples // 2)
    run_state_machine_as_test(lambda: Machine(address, clock, sql), settings=quick)


@given(rows=hostile.rows)
def test_corrected_rows_equal_the_oracle(monitor, rows):
    rows = [row[:2] for row in rows if max(map(abs, row[:2])) < 1e120]
    (y, p), names = np.reshape(rows, (-1, 2)).T, [uuid.uuid4() for _ in rows]
    model = str(uuid.uuid4())
    monitor.predict_many(names, np.full(len(rows), 1e100), model, np.arange(len(rows)) % 2)
    monitor.label_many(names, y[::-1])
    settle(monitor)
    monitor.predict_many(names, p, model, np.arange(len(rows)) % 3)
    monitor.label_many(names, y)
    assert_exact(monitor.timeline(model).total(), rows)
    settle(monitor)
    assert_exact(monitor.timeline(model, 1).total(), rows[1::3])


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


def pass_days(monitor, clock, days):
    for gap in [DAY - HOUR, HOUR] * days:  # a long gap counts an hour later
        clock.now += gap
        monitor.predict(f"tick {clock.now}", 1, "clock")


def test_segments_have_dimensions(monitor):
    cities = pl.Series(["oslo", "oslo", "rome", "rome", None, "oslo"])
    monitor.predict_many(
        range(6), P, "eta", {"city": cities, "vehicle": ["bike", "car"] * 3, "v": 2}
    )
    monitor.predict(6, 1, "eta", "north")
    monitor.predict(0, 1, "other", {"vehicle": "bike"})
    monitor.label_many(range(7), [*Y, 1])
    assert monitor.models() == ["eta", "other"]
    assert monitor.segments("eta") == [
        "city=oslo",
        "city=rome",
        "north",
        "v=2",
        "vehicle=bike",
        "vehicle=car",
    ]
    wanted = [
        None,
        {"city": "oslo"},
        "city=oslo",
        {"vehicle": "car", "city": "oslo"},
        "north",
        {"v": 3},
    ]
    assert [monitor.timeline("eta", segment).n for segment in wanted] == [7, 3, 3, 2, 1, 0]
    assert monitor.report().health["eta", "vehicle=car"].window.n == 3


@pytest.mark.parametrize(
    "odd", ["\0", "a\nb", "'; drop table cells; --", "%s ?", "\ud800", "é" * 5000]
)
def test_any_text_is_an_id_a_model_and_a_segment(monitor, odd):
    monitor.predict(odd, 1, odd, odd)
    monitor.predict_many([f"{odd}2"], [1], odd, [odd])
    monitor.label_many([odd, f"{odd}2"], [3, 5])
    settle(monitor)
    assert (monitor.models(), monitor.segments(odd), monitor.timeline(odd, odd).total().sse) == (
        [odd],
        [odd],
        20,
    )


def test_an_integer_and_its_text_are_one_id(monitor):
    monitor.predict_many(np.array([1, -2, 3]), [1, 1, 1])
    monitor.label_many(["1", "-2", "03"], [2, 2, 2])
    assert (monitor.timeline().n, monitor.report().waiting_labels) == (2, 1)


def test_a_label_may_be_ninety_days_late(address, clock):
    with sr.Monitor(address, keep_rows="1d") as monitor:
        monitor.predict_many([1, 2], [1, 1])
        pass_days(monitor, clock, 89)
        monitor.label(1, 3)
        pass_days(monitor, clock, 3)
        monitor.label(2, 3)
        pass_days(monitor, clock, 3)
        assert (monitor.timeline().total().sse, monitor.counts()) == (4, (0, 1))


@pytest.mark.parametrize("leap", [14 * HOUR, 2 * DAY, 30 * DAY, 4000 * DAY, -4000 * DAY])
def test_a_wrong_clock_deletes_nothing(address, clock, leap):
    with sr.Monitor(address, keep_rows="2h", wait="3h", keep_states="4h") as monitor:
        monitor.predict_many(range(6), P)
        monitor.label_many(range(3), Y[:3])
        right = clock.now
        for second in range(0, 120, 5):  # two hosts, one of them wrong
            clock.now = right + second + leap * (second % 10 == 0)
            monitor.predict(f"meanwhile {second}", 1)
            settle(monitor)
        clock.now = right + 120
        monitor.predict_many(range(6), P, time=right)
        monitor.label_many(range(6), Y)
        assert_exact(monitor.timeline().total(), zip(Y, P, strict=True))
        assert monitor.counts() == (0, 0)


def test_old_history_loads_in_any_order_and_then_closes(monitor, clock):
    stamps = clock.now - DAY * np.array([9, 300, 30, 8, 900, 100])
    for _ in range(2):
        monitor.predict_many(range(6), P, time=stamps)
        clock.now += HOUR
        monitor.label_many(range(6), Y)
    assert monitor.timeline().n == 6
    pass_days(monitor, clock, 8)
    monitor.predict_many(range(6), P, time=stamps)  # a replay that can no longer be recognised
    monitor.predict_many(range(6), P, "another", time=stamps)
    monitor.label_many(range(6), Y)
    assert (monitor.timeline().n, monitor.timeline("another").n, monitor.counts()) == (5, 6, (6, 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(9, 1, time=time.time() + 9 * DAY), "9.0 days in the future"),
        (lambda m: m.predict_many([8, 9], [1, 1], time=[0, 1.7e12]), "milliseconds"),
        (lambda m: m.predict_many([8, 9], [1, "x"]), r"y_pred\[1\] is 'x'"),
        (lambda m: m.predict_many([8, None], [1, 1]), r"row_ids\[1\] is None"),
        (lambda m: m.predict_many([8, 9], [1]), "unequal lengths"),
        (lambda m: m.predict(9, "1"), "not a real number"),
        (lambda m: m.predict(9, 1, model=None), "must be a name"),
        (lambda m: m.predict_many([8, 9], [1, 1], model=["a", "b"]), "must be a name"),
        (lambda m: m.predict_many([8, 9], [1, 1], segment=("a", "b")), "one segment or a column"),
        (lambda m: m.predict(9, 1, segment={"a=b": 1}), "name without ="),
        (lambda m: m.predict_many([8, 9], [1, 1], segment={"a": [1]}), "unequal lengths"),
        (lambda m: m.accept("typo"), "no model 'typo'"),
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


def test_omit_counts_missing_values(address):
    with sr.Monitor(address, nan_policy="omit") as monitor:
        name = uuid.uuid4()
        monitor.predict_many([name, 2], [1, None])
        monitor.label_many([str(name), 2], [math.nan, 1])
        assert monitor.timeline().n_skipped == 2


def test_a_missing_value_erases_nothing_but_can_be_filled_in(address):
    with sr.Monitor(address, nan_policy="omit") as monitor:
        monitor.predict_many([1, 2, 1], [1, None, None])
        monitor.label_many([1, 2, 1], [3, None, None])
        assert (monitor.timeline().n, monitor.timeline().n_skipped) == (1, 1)
        monitor.predict(2, 5)
        monitor.label(2, 7)
        assert (monitor.timeline().n, monitor.timeline().total().mse) == (2, 4)


def test_storage_stops_growing(address, clock, sql, monkeypatch):
    monkeypatch.setattr(history, "FIRST_DAYS", 2)  # whose hours are kept for good
    sizes = []
    for day in range(10):
        with sr.Monitor(address, "1h", keep_rows="1d", wait="2d", keep_states="3d") as monitor:
            for hour in range(24):
                clock.now += HOUR
                names = 10**6 + 100 * (24 * day + hour) + np.arange(100)
                monitor.predict_many(names[10:], np.ones(90), segment=names[10:] % 5)
                monitor.label_many(names[:90], np.ones(90))
        tables = ("events", "kept_rows", "cells", "closed", "scored", "series")
        sizes.append(sum(sql(f"select count(*) from streamr2.{table}")[0][0] for table in tables))
    assert sizes[-1] <= 1.01 * sizes[4]
