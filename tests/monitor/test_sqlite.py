import os
import sqlite3
from contextlib import closing

import pytest

import streamr2 as sr
from streamr2.monitor.reader import MonitorReader
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.databases import database, sqlite


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("id,y\n" * 999), "not a monitor's database"),
        (lambda path: os.truncate(path, 9000), "damaged"),
        (
            lambda path: (path.unlink(), run_sql(path, "create table users (name)")),
            "another program's",
        ),
        (lambda path: run_sql(path, "pragma user_version = 4"), "version 4.*upgrade"),
        (lambda path: run_sql(path, "update settings set width = 60"), "has 1m buckets, not 5m"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(path, spoil, message):
    sr.Monitor(path).close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises((OSError, ValueError), match=message):
        sr.Monitor(path, bucket="5m")
    assert path.read_bytes() == before


def test_a_lock_is_named_and_holds_up_no_reader(path, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.05)
    with sr.Monitor(path) as monitor, closing(sqlite3.connect(path)) as other:
        monitor.predict(0, 1)
        monitor.label(0, 3)
        other.execute("begin immediate")
        with pytest.raises(OSError, match="locked; this call changed nothing"):
            monitor.label(0, 9)
        assert monitor.timeline().total().sse == 4


def test_a_reader_leaves_nothing_behind(path):
    with sr.Monitor(path) as monitor:
        monitor.predict(0, 1)
    with closing(MonitorReader(open_to_read(path))) as reader:
        assert (reader.models(), os.listdir(path.parent)) == (["default"], [path.name])
        with sr.Monitor(path) as monitor:
            monitor.label(0, 3)
            assert reader.timeline().n == 1
        assert (reader.timeline().n, os.listdir(path.parent)) == (1, [path.name])


def test_a_restored_backup_gets_its_log_again(path, tmp_path):
    sr.Monitor(path).close()
    run_sql(path, f"vacuum into '{tmp_path}/backup'")
    sr.Monitor(tmp_path / "backup").close()
    with closing(sqlite3.connect(tmp_path / "backup")) as connection:
        assert connection.execute("pragma journal_mode").fetchone() == ("wal",)


def test_the_log_stays_small_without_automatic_checkpoints(path):
    with sr.Monitor(path) as monitor:
        for i in range(12_000):
            monitor.predict(i, 1.0)
        assert os.path.getsize(f"{path}-wal") < 3 * sqlite.LOG_BYTES


def test_every_commit_waits_for_the_disk(path):
    with sr.Monitor(path) as monitor:
        connection = monitor._database._pool.slots[0].connection
        connection.executescript("""
            create temp table commits (synchronous, fullfsync);
            create temp trigger noted after insert on events begin
                insert into commits select * from pragma_synchronous, pragma_fullfsync;
            end""")
        for _ in range(3):
            monitor.predict(1, 1.0)
        monitor.label_many([1, 2], [1.0, 2.0])
        assert connection.execute("select * from commits").fetchall() == [(2, 1)] * 4
