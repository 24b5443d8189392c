"""The monitor against bare SQL on both databases, counting upkeep and one read at the end."""

import itertools
import multiprocessing
import os
import sqlite3
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import psycopg
from prometheus_client import CollectorRegistry, generate_latest

import streamr2 as sr
from benchmarks.timing import best_times, duration, figure, race, report, sample
from streamr2.monitor.store.databases.postgresql import PostgreSQL
from streamr2.prometheus import Collector
from streamr2.reports.web.server import Site
from tests import postgres

CALLS, BATCH, HOUR, DAY = 2000, 100_000, 3600, 86_400
FORK, NUMBERS = multiprocessing.get_context("fork"), itertools.count()
LOG = "create table log (id text primary key, time float8, y_pred float8, y_true float8)"


def ids(count):
    return [f"order-{next(NUMBERS):09}" for _ in range(count)]


class Bare:
    """The peer: one keyed table of raw rows."""

    def __init__(self, address):
        self.is_server = address.startswith("postgresql:")
        self.name, self.address = "PostgreSQL" if self.is_server else "SQLite", address
        if self.is_server:
            self.connection = psycopg.connect(address, autocommit=True)
        else:
            self.connection = sqlite3.connect(f"{address}-bare", isolation_level=None)
            self.connection.executescript("pragma journal_mode = wal; pragma synchronous = full")

    def sql(self, text):
        return text.replace("?", "%s") if self.is_server else text

    def fresh_monitor(self, **settings):
        self.connection.execute("drop table if exists log")
        self.connection.execute(LOG)
        if self.is_server:
            self.connection.execute("drop schema if exists streamr2 cascade")
        self.place = self.address if self.is_server else f"{self.address}-{next(NUMBERS)}"
        return sr.Monitor(self.place, **settings)


@contextmanager
def at(now):
    with (
        mock.patch("time.time", return_value=now),
        mock.patch.object(PostgreSQL, "now", return_value=now),
    ):
        yield


def singly(monitor, names):
    for one in names:
        monitor.predict(one, 1.5)
    for one in names:
        monitor.label(one, 2.5)


def single_calls(bare):
    insert, update = map(
        bare.sql,
        ("insert into log values (?, ?, ?, null)", "update log set y_true = ? where id = ?"),
    )

    def inserts(names):
        for one in names:
            bare.connection.execute(insert, (one, time.time(), 1.5))

    def theirs():
        inserts(names := ids(CALLS))
        for one in names:
            bare.connection.execute(update, (2.5, one))

    with bare.fresh_monitor() as monitor:
        peer = {f"{bare.name} insert and update": theirs}
        work, goal = f"`predict` and `label`, {bare.name}", 0.7
        race(work, lambda: (singly(monitor, ids(CALLS)), monitor.timeline()), peer, goal, CALLS)
        with monitor.buffered(10**7) as log:
            names = ids(CALLS)
            peer = {f"{bare.name} insert": lambda: inserts(ids(CALLS))}
            race(
                f"a `buffered` call, {bare.name}",
                lambda: [log.predict(one, 1.5) for one in names],
                peer,
                30,
                CALLS,
            )

        def together(count):
            shares = [ids(8 * CALLS // count) for _ in range(count)]
            workers = [FORK.Process(target=singly, args=(monitor, names)) for names in shares]
            [worker.start() for worker in workers], [worker.join() for worker in workers]

        race(
            f"eight writers, {bare.name}",
            lambda: together(8),
            {"one writer": lambda: together(1)},
            1,
            8 * CALLS,
        )


def batches(bare):
    y, p = sample(BATCH)

    def theirs():
        names, now = ids(BATCH), time.time()
        with bare.connection.transaction(), bare.connection.cursor() as cursor:
            with cursor.copy("copy log (id, time, y_pred) from stdin") as copy:
                for row in zip(names, itertools.repeat(now), p.tolist()):
                    copy.write_row(row)
            cursor.execute("create temp table labels (id text, y float8) on commit drop")
            with cursor.copy("copy labels from stdin") as copy:
                for row in zip(names, y.tolist(), strict=True):
                    copy.write_row(row)
            cursor.execute("update log set y_true = y from labels where log.id = labels.id")

    with bare.fresh_monitor() as monitor:

        def ours():
            monitor.predict_many(names := ids(BATCH), p)
            monitor.label_many(names, y)
            monitor.timeline()

        race(
            "batches of 100,000, PostgreSQL",
            ours,
            {"`COPY` and `UPDATE ... FROM`": theirs},
            0.5,
            BATCH,
        )
        monitor.predict_many(names := ids(BATCH), p)
        loader, waits = FORK.Process(target=monitor.label_many, args=(names, y)), []
        loader.start()
        while loader.is_alive():
            start = time.perf_counter()
            monitor.predict(ids(1)[0], 1.0)
            waits.append(time.perf_counter() - start)
        figure("the slowest `predict` during 100,000 labels", duration(max(waits)), "50 ms")


def corrections(bare):
    with bare.fresh_monitor() as monitor:
        y, p = sample(3 * BATCH)
        monitor.predict_many(names := ids(len(y)), p), monitor.label_many(names, y)
        start = time.perf_counter()
        for one in names[::150]:
            monitor.label(one, 1.0)
        monitor.timeline()
        rate = len(names[::150]) / (time.perf_counter() - start)
        figure(f"corrections among 300,000 rows, {bare.name}", f"{rate:,.0f} a second", "1,000")


def load(monitor, days, per_hour, hours_at_once, on_each_load=lambda *_: None):
    rng, present, count = np.random.default_rng(0), time.time(), per_hour * hours_at_once
    for first in range(0, 24 * days, hours_at_once):
        now, names = (
            present - (24 * days - hours_at_once - first) * HOUR,
            first * per_hour + np.arange(count),
        )
        (y, error), times = (
            rng.normal(size=(2, count)),
            now - np.linspace(hours_at_once * HOUR - 1, 0, count),
        )
        with at(now):
            monitor.predict_many(names, y + error, segment=names % 100, time=times)
            monitor.label_many(names, y)
        on_each_load(names, times, y + error, y)


def reading(bare):
    def copy_rows(*columns):
        rows = zip(*(column.tolist() for column in columns), strict=True)
        if bare.is_server:
            with bare.connection.cursor().copy("copy log from stdin") as copy:
                [copy.write_row(row) for row in rows]
        else:
            with bare.connection:
                bare.connection.execute("begin")
                bare.connection.executemany("insert into log values (?, ?, ?, ?)", rows)

    grouped = """select cast(time / 300 as integer), count(*), sum(y_true), sum(y_true * y_true),
        sum((y_true - y_pred) * (y_true - y_pred)) from log group by 1"""
    with bare.fresh_monitor(keep_rows="1h") as monitor:
        load(monitor, 30, 13_889, 24, copy_rows)
        peer = {"`GROUP BY`": lambda: bare.connection.execute(grouped).fetchall()}
        race(f"a month's timeline of 10M rows, {bare.name}", monitor.timeline, peer, 20)


def page(site, path, query=""):
    request = {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": "GET"}
    (body,) = site(request, lambda status, _: status.startswith("200") or sys.exit(status))
    return body


def worst_rows(bare):
    with bare.fresh_monitor() as monitor:
        load(monitor, 5, 8400, 1)
        for segment in (None, "7"):
            work = partial(monitor.rows, segment=segment, since="7d")
            seconds = best_times({"": work})[""]
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            name = f"`rows` of {'one segment' if segment else 'a model'} among a million"
            figure(f"{name}, {bare.name}", f"{duration(seconds)}, {peak / 1e6:.0f} MB", "1 s")


def reporting(bare):
    for days in (56, 90, 400):
        with bare.fresh_monitor(bucket="1h", keep_rows="1h") as monitor:
            load(monitor, days, 200, 24)
            site = Site(bare.place, None, show_rows=False)
            works = {"a report": monitor.report, "the first page": partial(page, site, "/")}
            for span in ("7d", "90d"):
                query = f"name=default&since={span}"
                works[f"a model's page over {span}"] = partial(page, site, "/model", query)
            for work, seconds in best_times(works).items():
                goal = ("1 s" * (days <= 56)) if work == "a report" else ("2 s" * (days <= 90))
                figure(f"{work}, 100 segments, {days} days, {bare.name}", duration(seconds), goal)
    registry = CollectorRegistry()
    registry.register(Collector(bare.place))
    with ThreadPoolExecutor(10) as pool:
        works = {
            count: lambda count=count: list(pool.map(generate_latest, [registry] * count))
            for count in (1, 10)
        }
        times = best_times(works)
    report(f"ten scrapes at once, {bare.name}", times[10], "two scrapes", 2 * times[1], 1)


def grown(bare, models=4, segments=20, days=3):
    """Give the seconds to write, the seconds to read and the bytes of a monitor of that size."""
    rng, present, count = np.random.default_rng(0), time.time(), 1440
    with bare.fresh_monitor() as monitor:
        start = time.perf_counter()
        for day in range(days):
            names, now = day * count + np.arange(count), present - (days - 1 - day) * DAY
            times, segment = now - np.linspace(DAY - 1, 0, count), names % segments
            with at(now):
                for model in range(models):
                    monitor.predict_many(names, rng.normal(size=count), f"m{model}", segment, times)
                monitor.label_many(names, rng.normal(size=count))
        written = time.perf_counter()
        monitor.report(), monitor.timeline("m0"), monitor.compare("m0", "m1")
        read = time.perf_counter()
    if not bare.is_server:
        return written - start, read - written, os.path.getsize(bare.place)
    bare.connection.execute("vacuum full")
    sizes = """select sum(pg_total_relation_size(oid)) from pg_class
        where relkind = 'r' and relnamespace = 'streamr2'::regnamespace"""
    return written - start, read - written, int(bare.connection.execute(sizes).fetchone()[0])


def growth(bare):
    small = np.min([grown(bare) for _ in range(3)], axis=0)
    for name, size in (("models", 40), ("segments", 200), ("days", 30)):
        ratios = np.min([grown(bare, **{name: size}) for _ in range(2)], axis=0) / small
        work = f"ten times the {name}, {bare.name}: writing, reading, space"
        figure(work, ", ".join(f"{ratio:.1f}×" for ratio in ratios), "14×")


def run(parts=(single_calls, batches, corrections, reading, worst_rows, reporting, growth)) -> None:
    with tempfile.TemporaryDirectory() as folder, postgres.Server() as server:
        for part in parts:
            for bare in (Bare(f"{folder}/monitor"), Bare(server.url))[part is batches :]:
                part(bare)
