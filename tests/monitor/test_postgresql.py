import pickle
import subprocess
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path

import numpy as np
import postgres
import psycopg
import pytest

import streamr2 as sr
from streamr2.monitor.reader import MonitorReader
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.databases.postgresql import LOCK


def test_the_clock_is_the_servers(url, monkeypatch):
    with sr.Monitor(url) as monitor, monitor.buffered() as log:
        right = time.time()
        monkeypatch.setattr(time, "time", lambda: 0.0)
        monitor.predict(1, 1)
        log.predict(2, 1)
        log.flush()
        monitor.label_many([1, 2], [2, 2])
        assert (monitor.timeline().window("1h", right + 600).n, monitor.coverage("1h")) == (2, 1)


def test_a_buffer_reads_the_servers_clock_again(url, monkeypatch):
    with sr.Monitor(url) as monitor, monitor.buffered() as log:
        steady = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: steady() - 7200)  # the host has slept
        for i in range(2):
            log.predict(i, 1)
            log.label(i, 2)
            log.flush()
        assert monitor.timeline().window("1h", time.time() + 600).n >= 1


def test_upkeep_that_had_to_pass_is_made_up(url):
    with sr.Monitor(url) as monitor, psycopg.connect(url) as other:
        other.execute(f"select pg_advisory_xact_lock({LOCK})")
        for first in range(0, 12_000, 1000):
            monitor.predict_many(range(first, first + 1000), np.ones(1000))
        other.commit()
        monitor.label_many(range(200), np.ones(200))
        assert other.execute("select count(*) from streamr2.events").fetchall() == [(0,)]


def test_it_reconnects_after_a_restart(url, server):
    with sr.Monitor(url) as monitor:
        monitor.predict(1, 1)
        server.crash()
        server.start()
        monitor.label(1, 3)
        assert pickle.loads(pickle.dumps(monitor)).timeline().total().sse == 4


def test_a_reader_needs_only_select(url, server):
    with sr.Monitor(url) as monitor, psycopg.connect(url, autocommit=True) as admin:
        monitor.predict(1, 1)
        monitor.label(1, 3)  # and is not settled
        admin.execute("drop role if exists reader; create role reader login")
        admin.execute("grant usage on schema streamr2 to reader")
        admin.execute("grant select on all tables in schema streamr2 to reader")
        with closing(MonitorReader(open_to_read(server.url_of("reader")))) as reader:
            assert reader.report().health["default", None].window.sse == 4


def test_nothing_outlives_a_transaction(url):
    with sr.Monitor(url) as monitor:
        for first in range(0, 20_000, 1000):
            monitor.predict_many(range(first, first + 1000), np.ones(1000))
        monitor.report()
        leftovers = """select name from pg_prepared_statements
            union select name from pg_settings where source = 'session'
            union select locktype from pg_locks where locktype = 'advisory'"""
        assert monitor._database._run(lambda c: c.execute(leftovers).fetchall()) == []


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://tester:{0}@/postgres?host={1}",
        "postgresql://tester@/postgres?host={1}&password={0}",
        "postgresql://nobody:{0}@/postgres?host={1}",
        "postgresql://tester:x@{0}@/postgres?host={1}",
        "postgresql://tester:{0}/x@/postgres?host={1}",
        "postgresql://tester:{0}%zz@/postgres?host={1}",
        "postgresql://tester:{0}@/postgres?host={1}&typo=1",
        " postgresql://tester:{0}@/postgres?host={1}",
        "'postgresql://tester:{0}@/postgres?host={1}'",
        "jdbc:postgresql:///postgres?host={1}&password={0}",
        "postgresql:/tester:{0}@/postgres?host={1}",
        "postgresql://tester@/postgres&password={0}?host={1}",
        "tester:{0}@/postgres?host={1}",
        "postgresql://tester@/postgres?host={1}&password=x&{0}=y",
        "postgresql://tester:x?{0}=y@/postgres?host={1}",
        "postgresql://tester:{0}/postgres?host={1}",
        "postgresql://?host={1}&user=u&password={0}@x",
        "postgresql://tester:x@{0}?sslmode=a@/postgres?host={1}",
        "dbname=postgres user=tester password={0}",
        "postgresql+psycopg://tester:{0}@/postgres?host={1}",
    ],
)
def test_a_password_is_never_shown(url, server, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = form.format("sec" + "ret", server.folder)
    try:
        with sr.Monitor(address) as monitor:
            shown = repr(monitor)
    except (OSError, ValueError) as error:
        shown = "".join(traceback.format_exception(error))
    assert "secret" not in shown
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["schema=public", "pgbouncer=true"])
@pytest.mark.parametrize("kind", [sr.Monitor, sr.Buffer])
def test_an_option_of_another_program_is_named(url, option, kind):
    with pytest.raises(ValueError, match=f"the option '{option.partition('=')[0]}'"):
        kind(f"{url}&{option}")


def test_a_database_that_was_made_under_the_c_locale(server):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute("create database plain encoding 'SQL_ASCII' locale 'C' template template0")
    for _ in range(2):
        with sr.Monitor(server.url.replace("/postgres?", "/plain?")) as monitor:
            monitor.predict_many(["é'", "\\"], [1, 2], "模型", {"city": "Tromsø"})
            monitor.label("é'", 3)
            monitor.retire("模型")
            assert monitor.timeline("模型", "city=Tromsø").total().sse == 4


@pytest.mark.usefixtures("server")
def test_a_call_that_has_returned_survives_a_server_that_commits_lazily():
    """The server writes its log only every ten seconds, unless a commit asks for it."""
    settings = "synchronous_commit=off", "wal_writer_delay=10s"
    with postgres.Server(*settings) as lazy, sr.Monitor(lazy.url) as monitor:
        calls = lambda: monitor.predict_many([1, 2], [1, 1]), lambda: monitor.label(1, 3)
        for call in (*calls, monitor.retire):
            call()
            lazy.crash()
            lazy.start()
        assert (monitor.timeline().total().sse, monitor.coverage("1h")) == (4, 0.5)
        assert monitor.report().health == {}


def test_the_fleet_example_counts_each_order_once(url):
    example = Path(__file__).parents[2] / "examples" / "fleet.py"
    fleet, batch = subprocess.check_output([sys.executable, example, url], text=True).splitlines()
    assert fleet.partition(":")[2] == batch.partition(":")[2]
