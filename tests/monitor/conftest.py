import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import postgres
import psycopg
import pytest

import streamr2 as sr
from streamr2.monitor.store.databases.postgresql import PostgreSQL


@pytest.fixture
def clock(monkeypatch):
    """A file's clock, and in place of the server's."""
    present = SimpleNamespace(now=1_800_000_000.0)
    monkeypatch.setattr(time, "time", lambda: present.now)
    monkeypatch.setattr(PostgreSQL, "now", lambda self, ask=True: present.now)
    return present


@pytest.fixture(scope="session")
def server():
    if not postgres.program("initdb"):
        pytest.skip("PostgreSQL is not installed")
    with postgres.Server("fsync=off") as running:
        yield running


@pytest.fixture
def url(server):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("drop schema if exists streamr2 cascade")
    return server.url


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ?#%.db"


@pytest.fixture(params=["path", "url"], ids=["SQLite", "PostgreSQL"])
def address(request):
    return str(request.getfixturevalue(request.param))


@pytest.fixture
def monitor(address):
    with sr.Monitor(address) as opened:
        yield opened


@pytest.fixture
def sql(address):
    """Runs a statement behind the monitor's back."""

    def run(statement, *parameters):
        if address.startswith("postgresql:"):
            with psycopg.connect(address) as connection:
                cursor = connection.execute(statement.replace("?", "%s"), parameters)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(address)) as connection, connection:
            return connection.execute(statement.replace("streamr2.", ""), parameters).fetchall()

    return run
