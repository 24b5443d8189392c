import multiprocessing
import os
import pickle
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import postgres
import pytest
from oracle import assert_exact

import streamr2 as sr
from streamr2.monitor.store.databases import database
from streamr2.monitor.store.ledger import Ledger

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
ROWS = (1e9 + np.random.default_rng(0).normal(size=(3000, 2))).tolist()
START = time.time() - 7200
FORK = multiprocessing.get_context("fork")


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


def test_four_forked_writers_killed_at_random_and_replayed_give_the_batch_result(monitor):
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


def run(*targets):
    processes = [FORK.Process(target=target) for target in targets]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_a_prediction_and_its_label_that_race_always_meet(monitor):
    together = FORK.Barrier(2)

    def each_row(call, side):
        for i, row in enumerate(ROWS[:1500]):
            together.wait(30)
            call(i, row[side])

    assert run(lambda: each_row(monitor.predict, 1), lambda: each_row(monitor.label, 0)) == [0, 0]
    assert_exact(monitor.timeline().total(), ROWS[:1500])


def test_a_settler_killed_in_mid_step_loses_nothing(monitor):
    y, p = np.transpose(ROWS)

    def die_before_committing():
        save = Ledger.save
        Ledger.save = lambda ledger: (save(ledger), os.kill(os.getpid(), signal.SIGKILL))
        monitor.label_many(range(3000), y)

    monitor.predict_many(range(3000), p)
    assert run(die_before_committing) == [-signal.SIGKILL]
    assert_exact(monitor.timeline().total(), ROWS)
    monitor.label_many(range(3000), y)
    assert_exact(monitor.timeline().total(), ROWS)


def test_threads_and_pickled_copies_lose_nothing(monitor):
    with pickle.loads(pickle.dumps(monitor)) as twin, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [monitor, twin] * 2, range(4)))
    assert_exact(monitor.timeline().total(), ROWS)


LARGEST_FILE = 2 << 20


def fill_the_disk(address):
    with sr.Monitor(address) as monitor:
        monitor.predict(0, 1)
        monitor.label(0, 3)
        with pytest.raises(OSError, match=r"full|too large"):
            monitor.predict_many(range(10, 400_000), np.zeros(399_990))
        assert (monitor.timeline().total().sse, monitor.coverage("1h")) == (4, 1)


def test_a_full_disk_under_a_file_is_named_and_loses_nothing(path):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))
        fill_the_disk(path)

    assert run(limited) == [0]


@pytest.mark.usefixtures("server")
def test_a_full_disk_under_a_server_is_named_and_loses_nothing():
    with postgres.Server() as own:
        own.crash()
        own.start(LARGEST_FILE)
        fill_the_disk(own.url)


def test_a_damaged_cell_is_named_and_stops_nothing_else(monitor, sql, caplog):
    for model in ("a", "b"):
        monitor.predict_many(range(1000), np.ones(1000), model)
    ((total,),) = sql("select min(id) from streamr2.models")
    ((first,),) = sql("select min(place) from streamr2.cells where place >= ?", total << 39)
    (other,) = sql("select record from streamr2.cells order by place desc limit 1")[0]
    sql(
        "update streamr2.cells set record = ? where place = ?", other, first
    )  # whole, but not its own
    monitor.label_many(range(1000), np.zeros(1000))
    assert sql("select count(*) from streamr2.events") == [(0,)]
    assert "the cell of 'a'" in caplog.text
    assert monitor.timeline("b").total().sse == 1000
    with pytest.raises(OSError, match="damaged: the cell of 'a'"):
        monitor.timeline("a")


def test_upkeep_that_fails_is_reported(monitor, sql, caplog):
    sql("insert into streamr2.events values (1, 1, 0, '', ?, ?)", b"", b"")
    sql("update streamr2.events set seq = 0")
    monitor.predict_many(range(1000), np.ones(1000))
    assert "upkeep failed" in caplog.text


def test_a_buffer_writes_by_itself_and_checks_in_the_caller(monitor):
    with monitor.buffered() as log:
        with pytest.raises(ValueError, match="not a real number"):
            log.predict(0, "five")
        for seed in range(4):
            write(log, seed)
        deadline = time.monotonic() + 5
        while monitor.timeline().n < len(ROWS) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert_exact(monitor.timeline(segment=1).total(), ROWS[1::3])


def test_a_buffer_survives_a_fork_and_flushes_at_exit(monitor, address):
    log = monitor.buffered()
    write(log, 0)
    assert run(lambda: write(log, 1), lambda: write(log, 2)) == [0, 0]
    write(log, 3)
    code = "import sys, streamr2; streamr2.Monitor(sys.argv[1]).buffered().predict(0, 5, 'late')"
    subprocess.run([sys.executable, "-c", code, address], check=True)
    log.flush()
    assert_exact(monitor.timeline().total(), ROWS)
    assert monitor.timeline("late").n == 1


def test_a_buffer_writes_what_exit_handlers_log(path):
    code = """if True:
        import atexit, sys, threading
        def in_a_thread():
            thread = threading.Thread(target=log.predict, args=(1, 1))
            thread.start()
            thread.join()
        atexit.register(lambda: log.predict(0, 1))  # runs after the library's own
        import streamr2
        log = streamr2.Monitor(sys.argv[1]).buffered()
        if sys.version_info < (3, 12):  # which refuses a thread here
            atexit.register(in_a_thread)
        else:
            in_a_thread()
        atexit.register(log.label_many, [0, 1], [2, 2])
    """
    subprocess.run([sys.executable, "-c", code, path], check=True)
    with sr.Monitor(path) as monitor:
        assert monitor.timeline().n == 2


def test_a_closed_monitors_buffer_refuses(path):
    with sr.Monitor(path) as monitor:
        log = monitor.buffered()
    for call in (lambda: log.label(0, 1), monitor.buffered):
        with pytest.raises(ValueError, match="monitor is closed"):
            call()


def test_a_buffer_rides_out_an_outage_and_raises_when_full(address, request, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.2)
    with sr.Monitor(address) as monitor:
        log = monitor.buffered(capacity=4500)
        write(log, 0)
        log.flush()
        if address.startswith("postgresql:"):
            server = request.getfixturevalue("server")
            server.crash()
            mend = server.start
        else:
            other = sqlite3.connect(address)
            other.execute("begin immediate")
            mend = other.close
        try:
            for seed in (1, 2, 3):
                write(log, seed)
            with pytest.raises(OSError, match=r"locked|safe to repeat"):
                log.flush()
            with pytest.raises(BufferError, match="4,500 rows and is full"):
                log.predict("one more", 1)
        finally:
            mend()
    with sr.Monitor(address) as monitor:
        assert_exact(monitor.timeline().total(), ROWS)
        assert monitor.coverage("3h") == 1
