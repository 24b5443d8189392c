"""Files of released schemas open whole; and `copy`."""

import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from oracle import assert_exact
from typer.testing import CliRunner

import streamr2 as sr
from streamr2.cli.commands import app
from streamr2.monitor.monitor import MonitorReader
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.migrations import version1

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
