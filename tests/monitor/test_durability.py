import multiprocessing
import os
import pickle
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_exact

import streamr2 as sr
from streamr2.monitor import database

ROWS = (1e9 + np.random.default_rng(0).normal(size=(3000, 2))).tolist()
START = time.time() - 7200


def write(monitor, seed, done=None, count=None):
    events = [(i, is_label) for i in range(len(ROWS)) for is_label in (False, True)]
    random.Random(0).shuffle(events)
    for number, (i, is_label) in enumerate(events[seed::4][:count], 1):
        if is_label:
            monitor.label(i, ROWS[i][0])
        else:
            monitor.predict(i, ROWS[i][1], segment=i % 3, time=START + i)
        if done is not None:
            done[seed] = number


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_four_forked_writers_killed_at_random_and_replayed_give_the_batch_result(monitor, path):
    context, rng = multiprocessing.get_context("fork"), random.Random(1)
    done = context.Array("i", 4, lock=False)

    def writers():
        processes = [context.Process(target=write, args=(monitor, seed, done)) for seed in range(4)]
        for process in processes:
            process.start()
        return processes

    monitor.timeline()  # so that its connections are open at the fork
    for _ in range(3):
        for process in writers():
            time.sleep(rng.uniform(0.01, 0.06))
            process.kill()
            process.join()
        survived = monitor.timeline().total().n, monitor.coverage("3h")
        for seed in range(4):
            write(monitor, seed, count=done[seed])  # the calls that had returned
        assert repr((monitor.timeline().total().n, monitor.coverage("3h"))) == repr(survived)
    for process in writers():
        process.join()
        assert process.exitcode == 0
    assert_exact(monitor.timeline().total(), ROWS)
    assert_exact(monitor.timeline(segment=1).total(), ROWS[1::3])
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]


def test_threads_and_pickled_copies_lose_nothing(monitor):
    with pickle.loads(pickle.dumps(monitor)) as twin, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [monitor, twin] * 2, range(4)))
    assert_exact(monitor.timeline().total(), ROWS)


def test_a_full_disk_and_a_lock_are_named_and_lose_nothing(path, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.05)
    with sr.Monitor(path) as monitor, closing(sqlite3.connect(path)) as other:
        monitor.predict(0, 1)
        monitor.label(0, 3)
        other.execute("begin immediate")
        with pytest.raises(OSError, match="locked; this call changed nothing"):
            monitor.label(0, 9)
        assert monitor.timeline().total().sse == 4  # reading does not wait
        other.rollback()
        # SQLite's own limit on disk space.
        monitor._writer.run(lambda connection: connection.execute("pragma max_page_count = 40"))
        with pytest.raises(OSError, match="the disk is full"):
            monitor.predict_many(range(50_000), np.zeros(50_000))
        assert (monitor.timeline().total().sse, monitor.coverage("1h")) == (4, 1)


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
        (lambda path: run_sql(path, "pragma user_version = 2"), "version 2.*upgrade"),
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


def test_a_damaged_state_is_refused(monitor, path):
    monitor.predict(0, 1)
    run_sql(path, "update cells set record = x'ff'")
    with pytest.raises(OSError, match="damaged"):
        monitor.timeline()


def test_the_frozen_sample_opens_whole(path, clock):
    shutil.copy(Path(__file__).with_name("v1.db"), path)
    with sr.Monitor(path) as monitor:
        monitor.label(5, 12)
        assert monitor.timeline("eta").total().r2 == pytest.approx(121 / 131, rel=1e-14)
        assert monitor.timeline("eta", "north").total().n == 3
