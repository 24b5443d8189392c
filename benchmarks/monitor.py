"""The monitor against bare SQLite, and at ten million rows."""

import itertools
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from unittest import mock

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

import streamr2 as sr
from benchmarks.batches import HOLDERS, TAGS, floats
from benchmarks.timing import best_times, duration, figure, race, report
from streamr2.prometheus import Collector

CALLS, BATCH, DAY = 2000, 10_000, 86_400


def rates(folder: str) -> None:
    bare = sqlite3.connect(f"{folder}/bare.db", isolation_level=None)
    bare.executescript("""pragma journal_mode = wal; pragma synchronous = normal;
        create table log (id text primary key, time real, y_pred real, y_true real)""")
    monitor, numbers = sr.Monitor(f"{folder}/rates.db"), itertools.count()

    def ids(count):
        return [f"order-{next(numbers):09}" for _ in range(count)]

    def sqlite():
        for one in (names := ids(CALLS)):
            bare.execute("insert into log values (?, ?, ?, null)", (one, time.time(), 1.5))
        for one in names:
            bare.execute("update log set y_true = ? where id = ?", (2.5, one))

    def singly():
        for one in (names := ids(CALLS)):
            monitor.predict(one, 1.5)
        for one in names:
            monitor.label(one, 2.5)

    def batched():
        monitor.predict_many(names := ids(BATCH), np.ones(BATCH))
        monitor.label_many(names, np.ones(BATCH))

    times = best_times({"sqlite": sqlite, "singly": singly, "batched": batched})
    single = times["singly"] / CALLS
    report(
        "`predict` and `label`", single, "SQLite insert and update", times["sqlite"] / CALLS, 0.4
    )
    report("`Monitor`, batches of 10,000", times["batched"] / BATCH, "single calls", single, 10)
    for name in ("lists", "pandas", "Polars", "Arrow", "torch"):
        values, tag = HOLDERS[name](np.ones(777)), TAGS.get(name, np.asarray)

        def ours(values=values, tag=tag):
            monitor.predict_many(tag(np.array(ids(777))), values)

        def theirs(values=values, tag=tag):
            names = np.asarray(tag(np.array(ids(777)))).tolist()
            rows = zip(names, itertools.repeat(time.time()), floats(values).tolist())
            with bare:
                bare.execute("begin")
                bare.executemany("insert into log values (?, ?, ?, null)", rows)

        race(f"`predict_many`, 777 rows from {name}", ours, {"SQLite insert": theirs}, None)
    bare.close(), monitor.close()


def load(monitor, days: int, per_hour: int, on_each_day=lambda: None) -> None:
    rng, present = np.random.default_rng(0), time.time()
    for hour in range(24 * days):
        now, ids = present - (24 * days - 1 - hour) * 3600, hour * per_hour + np.arange(per_hour)
        with mock.patch("time.time", lambda now=now: now):
            y, error = rng.normal(size=(2, per_hour))
            monitor.predict_many(
                ids, y + error, segment=ids % 100, time=now - np.linspace(3599, 0, per_hour)
            )
            monitor.label_many(ids, y)
        if hour % 24 == 23:
            on_each_day()


def scraping(folder: str) -> None:
    with sr.Monitor(f"{folder}/large.db", keep_rows="14d") as monitor:
        load(monitor, 14, 30_000)
        registry = CollectorRegistry()
        registry.register(Collector(f"{folder}/large.db"))
        seconds = best_times({"": lambda: generate_latest(registry)})[""]
        figure("a scrape of 10M rows in 100 segments", duration(seconds), "1 s")
        status = [sys.executable, "-m", "streamr2", "status", f"{folder}/large.db"]
        works = {
            "`streamr2 status` on that file": lambda: subprocess.run(status, capture_output=True),
            "`timeline()` of all its segments": monitor.timeline,
        }
        for work, seconds in best_times(works).items():
            figure(work, duration(seconds), "")
        scrape, waits = threading.Thread(target=generate_latest, args=(registry,)), []
        scrape.start()
        while scrape.is_alive():
            start = time.perf_counter()
            monitor.predict(f"live-{len(waits)}", 1.0)
            waits.append(time.perf_counter() - start)
        figure(
            "the slowest `predict` during a scrape in the same process", duration(max(waits)), ""
        )


def growth(folder: str) -> None:
    sizes, path = [], f"{folder}/steady.db"
    with sr.Monitor(path, keep_rows="1d", keep_states="3d") as monitor:
        load(monitor, 12, 1000, lambda: sizes.append(os.path.getsize(path) / 1e6))
    figure(
        "file size after 4, 8 and 12 days, keeping 3",
        "{:.1f}, {:.1f}, {:.1f} MB".format(*sizes[3::4]),
        "flat",
    )


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rates(folder)
        growth(folder)
        scraping(folder)
