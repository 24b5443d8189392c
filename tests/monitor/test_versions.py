"""Files of released schemas open whole; and `copy`."""

import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import psycopg
import pytest
from monitor_sums import predictions_by_hour
from oracle import assert_exact
from typer.testing import CliRunner

import streamr2 as sr
from streamr2.cli.commands import app
from streamr2.monitor.reader import MonitorReader
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.migrations import version1, version2
from streamr2.monitor.store.queries import worst_rows

HERE = Path(__file__).parent
DAY = 86_400
# Made by 0.1.0 with open and closed buckets, corrections, an unfolded log, and the ids 7 and "7".
BUSY = json.loads((HERE / "v1_busy.json").read_text())


def assert_whole(monitor):
    for model, segment, rows, skipped in BUSY["timelines"]:
        total = monitor.timeline(model, segment).total()
        assert_exact(total, rows)
        assert total.n_skipped == skipped
    assert list(monitor.counts()) == BUSY["counts"]
    assert monitor.coverage("30d", BUSY["now"] + DAY) == BUSY["coverage"]


@pytest.fixture
def busy(tmp_path, clock):
    clock.now = BUSY["now"]
    return shutil.copy(HERE / "v1_busy.db", tmp_path / "busy.db")


def test_the_small_sample_opens_whole(path, clock):
    shutil.copy(HERE / "v1.db", path)
    with sr.Monitor(path) as monitor:
        monitor.label(5, 12)
        assert monitor.timeline("eta").total().r2 == pytest.approx(121 / 131, rel=1e-14)
        assert monitor.timeline("eta", "north").total().n == 3


def test_an_upgraded_monitor_goes_on_where_it_was(busy, address):
    assert CliRunner().invoke(app, ["copy", str(busy), address]).exit_code == 0
    for place in (busy, address):
        with sr.Monitor(place) as monitor:
            assert_whole(monitor)
            before = monitor.timeline("a").total()
            monitor.predict("early label", 1, "a")
            monitor.label("waiting", 5)
            monitor.predict("replay", 1, "a", time=BUSY["closed_time"])
            after = monitor.timeline("a").total()
            assert (after.n - before.n, after.sse - before.sse) == (2, pytest.approx(4 + 16))
            assert monitor.counts().refused == BUSY["counts"][0] + 1


@pytest.mark.parametrize("damage", ["crc = crc + 1", "record = 'short'"])
def test_a_damaged_cell_is_carried_over_as_damaged(busy, damage):
    with closing(sqlite3.connect(busy)) as connection, connection:
        connection.execute(f"""update cells set {damage} where (series, bucket) = (
            select series, bucket from cells join buckets using (bucket) where closed
            and series in (select id from series where model = 'a') limit 1)""")
    with sr.Monitor(busy) as monitor:
        rows = next(t[2] for t in BUSY["timelines"] if t[:2] == ["b", None])
        assert_exact(monitor.timeline("b").total(), rows)
        with pytest.raises(OSError, match="damaged: the cell of 'a'"):
            monitor.timeline("a")


def test_a_reader_leaves_an_old_file_as_it_is(busy):
    before = busy.read_bytes()
    with closing(MonitorReader(open_to_read(busy))) as reader:
        assert_whole(reader)
    assert CliRunner().invoke(app, ["status", str(busy)]).stdout.count("north") == 2
    assert (busy.read_bytes(), os.listdir(busy.parent)) == (before, [busy.name])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_upgrade_survives_being_killed(busy):
    def die_half_way():
        version1._add_closed = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        sr.Monitor(busy)

    process = multiprocessing.get_context("fork").Process(target=die_half_way)
    process.start()
    process.join()
    with sr.Monitor(busy) as monitor:
        assert_whole(monitor)
    assert process.exitcode == -signal.SIGKILL


# Made by 0.2.0 with three models on shared ids, forgotten history, an accepted and a retired model,
# labels that never came, and an event that still waits. v2.sql is the same monitor on PostgreSQL.
V2 = json.loads((HERE / "v2.json").read_text())
BUCKET = 6 * 3600


@pytest.fixture
def version_2(address, clock):
    clock.now = V2["now"]
    if not address.startswith("postgresql:"):
        return str(shutil.copy(HERE / "v2.db", address))
    with psycopg.connect(address) as connection:
        connection.execute((HERE / "v2.sql").read_text())
    return address


def pairs_of(model, labels, city=None):
    return {
        row_id: (labels[row_id], p)
        for row_id, own_model, own_city, _, p in V2["predictions"]
        if own_model == model and city in (None, own_city) and row_id in labels and p is not None
    }


def assert_whole_version_2(monitor, labels=V2["labels"]):
    for city in (None, "oslo"):
        segment = city and {"city": city}
        for model in "abc":
            rows = list(pairs_of(model, labels, city).values())
            assert_exact(monitor.timeline(model, segment).total(), rows)
        for a, b in ("ab", "ca", "bc"):
            rows = [pairs_of(model, labels, city) for model in (a, b)]
            shared, found = rows[0].keys() & rows[1].keys(), monitor.compare(a, b, segment=segment)
            mses = [
                sum(Fraction(own[i][0] - own[i][1]) ** 2 for i in shared) / len(shared)
                for own in rows
            ]
            assert (found.n, found.mse_a, found.mse_b) == pytest.approx(
                (len(shared), *mses), rel=1e-13
            )
    assert list(monitor.counts()) == V2["counts"]


def test_version_2_opens_whole_and_goes_on(version_2):
    with closing(MonitorReader(open_to_read(version_2))) as reader:
        assert_whole_version_2(reader)
    with sr.Monitor(version_2) as monitor:
        assert_whole_version_2(monitor)
        statuses = [[*key, health.status] for key, health in monitor.report().health.items()]
        assert statuses == V2["statuses"]
        # One is a correction, and two are late.
        later = {"13-1-0": 50.5, "12-0-3": 101.0, "unsettled": 96.0}
        monitor.label_many(list(later), list(later.values()))
        monitor._writer.tend(0, V2["now"])
        assert_whole_version_2(monitor, V2["labels"] | later)
        assert monitor._read(lambda ledger: worst_rows(ledger, "a", (), 0, 1))[0].id == b"13-1-0"


def test_the_predictions_that_version_2_kept_all_count(version_2):
    with sr.Monitor(version_2) as monitor:
        found = monitor._read(lambda ledger: predictions_by_hour(ledger, "a"))
        assert monitor._read(lambda ledger: ledger.settings.upgraded) == V2["now"]
    short = 0
    for start, count, mean, variance in zip(*found, strict=True):
        rows = [r for r in V2["predictions"] if r[1] == "a" and 0 <= r[3] - start < BUCKET]
        if rows[0][0].startswith("6-"):  # some of them expired without a label
            rows, short = [row for row in rows if row[0] in V2["labels"]], short + 1
        values = [row[4] for row in rows]
        want = len(values), np.mean(values), np.var(values)
        assert (count, mean, variance) == pytest.approx(want, rel=1e-12)
    assert short == 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_upgrade_of_version_2_survives_being_killed(version_2):
    def die_half_way():
        version2._upgrade_rows = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        sr.Monitor(version_2)

    process = multiprocessing.get_context("fork").Process(target=die_half_way)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    with sr.Monitor(version_2) as monitor:
        assert_whole_version_2(monitor)


@pytest.mark.parametrize("address", ["url"], indirect=True)
def test_a_reader_keeps_its_rights_through_an_upgrade(version_2, server):
    with psycopg.connect(version_2, autocommit=True) as admin:
        admin.execute('create role "Old-Reader" login')
        admin.execute('grant usage on schema streamr2 to "Old-Reader"')
        admin.execute('grant select on all tables in schema streamr2 to "Old-Reader"')
    for _ in range(2):
        with closing(MonitorReader(open_to_read(server.url_of("Old-Reader")))) as reader:
            assert_whole_version_2(reader)
        sr.Monitor(version_2).close()


def test_a_copy_goes_there_and_back_but_never_over_another(busy, url, path):
    def copy(source, target):
        return CliRunner().invoke(app, ["copy", str(source), str(target)])

    copy(busy, url)
    with sr.Monitor(url) as monitor:
        monitor.predict("settled", 1, "c")
        monitor.label("settled", 2)  # this one is not
    assert [copy(url, path).exit_code for _ in range(2)] == [0, 2]
    assert "already holds a monitor" in copy(busy, url).stderr
    with sr.Monitor(path) as monitor:
        assert monitor.timeline("c").n == 1
        assert_exact(
            monitor.timeline("b").total(),
            next(t[2] for t in BUSY["timelines"] if t[:2] == ["b", None]),
        )
