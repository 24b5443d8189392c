"""A monitor in the schema `streamr2` of a PostgreSQL database, which many hosts share.

Nothing outlives a transaction (no prepared statement, setting or lock), so a pooler may be used.
"""

import re
import struct
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import psycopg
from psycopg import adapt, conninfo, postgres, pq

from streamr2.monitor.store import schema
from streamr2.monitor.store.databases import database
from streamr2.monitor.store.databases.connections import SharedConnection
from streamr2.monitor.store.databases.database import Database, Row, T, Transaction
from streamr2.monitor.store.schema import Table

CONNECTIONS = 4  # at most, for the threads of one process
LOCK = int.from_bytes(b"streamr2")  # the advisory lock of whoever is changing the tables
# A server that has vanished is given up on within half a minute. The URL may say otherwise.
PATIENCE = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
CLOCK_TRUSTED = 60  # seconds between readings of the server's clock
# Every query goes by an index; a plan made while a table was small or unanalysed would not.
LOCAL_SETTINGS = "; ".join(f"set local {name} = off" for name in ("enable_seqscan", "jit"))
# Tables whose rows turn over are vacuumed early.
STORAGE = {
    "events": "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000",
    "kept_rows": "autovacuum_vacuum_scale_factor = 0.05",
    "cells": "autovacuum_vacuum_scale_factor = 0.05",
}
LOST_CONNECTION = ("08", "57P")  # the classes of SQLSTATE for that, and for a shutdown
APPEND = database.APPEND.replace("?", "%b")
LENGTH = struct.Struct(">i").pack


class _Array(bytes):
    """An array in PostgreSQL's binary form. psycopg's own takes ten times as long to make."""

    @classmethod
    def of(cls, values: Sequence[Any], kind: str) -> "_Array":
        header = struct.pack(">5i", 1, 0, postgres.types[kind].oid, len(values), 1)
        if kind == schema.INTEGER:
            items = np.empty(len(values), [("length", ">i4"), ("value", ">i8")])
            items["length"], items["value"] = 8, values
            return cls(header + items.tobytes())
        values = [value.encode() for value in values] if kind == schema.TEXT else values
        return cls(
            header
            + b"".join(chain.from_iterable(zip(map(LENGTH, map(len, values)), values, strict=True)))
        )


class _ArrayDumper(adapt.Dumper):
    format = pq.Format.BINARY  # it has no type of its own, and takes the one that the query names

    def dump(self, array: _Array) -> bytes:
        return array


class PostgreSQLTransaction(Transaction):
    def __init__(self, connection: psycopg.Connection[Row], name: str) -> None:
        self._connection, self._name = connection, name

    def query(self, sql: str, *parameters: object) -> list[Row]:
        cursor = self._connection.execute(sql.replace("?", "%s").encode(), parameters, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def _with_keys(self, start: str, table: Table, keys: Sequence[Any]) -> list[Row]:
        kind = table.columns[table.key]
        sql = f"{start} from {table} where {table.key} = any(?::{kind}[])"
        return self.query(sql, _Array.of(keys, kind)) if keys else []

    def fetch(self, table: Table, keys: Sequence[Any], columns: str = "*") -> list[Row]:
        return self._with_keys(f"select {columns}", table, keys)

    def delete(self, table: Table, keys: Sequence[Any]) -> None:
        self._with_keys("delete", table, keys)

    def insert(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        if columns and len(columns[0]):
            kinds = table.columns.values()
            arrays = ", ".join(f"unnest(?::{kind}[])" for kind in kinds)
            self.query(f"insert into {table} select {arrays}", *map(_Array.of, columns, kinds))

    def update(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        if columns:  # in half the time of an UPDATE that joins them
            self.delete(table, columns[0])
            self.insert(table, columns)

    def version(self) -> int | None:
        tables = self.query("select tablename::text from pg_tables where schemaname = 'streamr2'")
        if not tables:
            return None
        if (schema.SETTINGS.name,) not in tables:
            raise ValueError(f"{self._name} has another program's tables in the schema streamr2")
        return int(
            max(self.query(f"select version from {schema.SETTINGS}"), default=[schema.VERSION])[0]
        )

    def create_tables(self) -> None:
        if not self.query("select 1 from pg_namespace where nspname = 'streamr2'"):
            self.query("create schema streamr2")  # where an administrator has not
        for table in schema.TABLES:
            columns = ", ".join(f"{name} {kind} not null" for name, kind in table.columns.items())
            storage = f"with ({STORAGE[table.name]})" if table.name in STORAGE else ""
            self.query(f"create table {table} ({columns}, primary key ({table.key})) {storage}")
            if table.indexed:
                self.query(f"create index on {table} ({table.indexed})")
        self.query(
            f"alter table {schema.EVENTS} alter seq add generated by default as identity, "
            "alter ids set storage external, alter numbers set storage external"
        )


class PostgreSQL(Database):
    def __init__(self, url: str) -> None:
        self.address = url
        options = _options(url)
        user, port = (options.get(name) for name in ("user", "port"))
        place = f"{f'{user}@' if user else ''}{options.get('host', '')}{f':{port}' if port else ''}"
        self.name = f"postgresql://{place}/{options.get('dbname', '')}"
        self._pool = [
            SharedConnection(partial(_connect, PATIENCE | options)) for _ in range(CONNECTIONS)
        ]
        self._clock = 0.0, -np.inf, 0.0  # the server's, and this host's steady and wall clocks then

    def now(self, ask: bool = True) -> float:
        server, steady, wall = self._clock
        passed = time.monotonic() - steady
        # The two clocks here part when one is set, or when the host has slept.
        if ask and (passed > CLOCK_TRUSTED or abs(time.time() - wall - passed) > 1):
            ((server,),) = self._run(_server_time)
            self._clock, passed = (server, time.monotonic(), time.time()), 0
        return server + passed

    def _run(self, work: Callable[..., T], *arguments: Any) -> T:
        for shared in self._pool:
            if not shared.in_use:
                break
        else:
            shared = self._pool[threading.get_native_id() % CONNECTIONS]
        was_open = shared.connection is not None
        while True:
            try:
                return shared.run(work, *arguments)
            except psycopg.Error as error:
                lost = error.sqlstate is None or error.sqlstate.startswith(LOST_CONNECTION)
                if not (lost and was_open):
                    cause = " ".join(str(error.diag.message_primary or error).split())
                    outcome = (
                        "it is safe to repeat this call" if lost else "this call changed nothing"
                    )
                    raise OSError(f"{self.name}: {cause}; {outcome}") from None
            was_open = False  # the server may have restarted, and any work here can be done twice

    def append(self, events: list[Row]) -> None:
        if len(events) == 1:
            self._run(psycopg.Connection.execute, APPEND, events[0])
        else:
            self._run(_append_all, events)

    def read(self, work: Callable[[Transaction], T]) -> T:
        def snapshot(connection: psycopg.Connection[Row]) -> T:
            connection.execute(
                f"begin isolation level repeatable read read only; {LOCAL_SETTINGS}".encode()
            )
            result = work(PostgreSQLTransaction(connection, self.name))
            connection.execute("commit")
            return result

        return self._run(snapshot)

    def change(self, work: Callable[[Transaction], T], wait: bool = True) -> T | None:
        def exclusively(connection: psycopg.Connection[Row]) -> T | None:
            # The second timeout frees the lock of a process that has frozen.
            connection.execute(
                f"begin isolation level read committed; {LOCAL_SETTINGS}; "
                f"set local lock_timeout = {1000 * database.TIMEOUT:.0f}; "
                f"set local idle_in_transaction_session_timeout = '5min'".encode()
            )
            transaction = PostgreSQLTransaction(connection, self.name)
            lock = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
            ((locked,),) = transaction.query(f"select {lock}({LOCK})::text")
            result = None if locked == "false" else work(transaction)
            connection.execute("commit")
            return result

        return self._run(exclusively)

    def close(self) -> None:
        for shared in self._pool:
            shared.close()


def _options(url: str) -> dict[str, Any]:
    """libpq's complaints quote the URL, and a stray @ or / puts some of a password in the host."""
    credentials, _, place = re.sub(r"\?\w+=.*", "", url).partition("://")[2].rpartition("@")
    try:
        if "@" not in credentials and "/" not in credentials and "=" not in place:
            return conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        pass
    raise ValueError(
        "the PostgreSQL URL is malformed; percent-encode any @, / or % in its password, "
        "and put its options after a ?"
    )


def _connect(options: dict[str, Any]) -> psycopg.Connection[Row]:
    connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
    connection.adapters.register_dumper(_Array, _ArrayDumper)
    return connection


def _server_time(connection: psycopg.Connection[Row]) -> list[Row]:
    return connection.execute("select extract(epoch from clock_timestamp())::float8").fetchall()


def _append_all(connection: psycopg.Connection[Row], events: list[Row]) -> None:
    with connection.transaction():
        for event in events:
            connection.execute(APPEND, event)
