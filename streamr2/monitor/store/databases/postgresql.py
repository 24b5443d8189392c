"""A monitor in the schema `streamr2` of a PostgreSQL database, which many hosts share.

Nothing outlives a transaction (no prepared statement, setting or lock), so a pooler may be used.
"""

import math
import os
import re
import socket
import struct
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl

import psycopg
from psycopg import adapt, conninfo, postgres, pq

from streamr2.kernel.threads import spans
from streamr2.monitor.store import schema
from streamr2.monitor.store.databases import database
from streamr2.monitor.store.databases.connections import Pool
from streamr2.monitor.store.databases.database import Database, Row, Transaction
from streamr2.monitor.store.schema import Table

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
BRIEF_WAIT = 0.1  # seconds that optional upkeep waits for a locked table
# Tables whose rows turn over are vacuumed early.
STORAGE = {
    "events": "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000",
    "kept_rows": "autovacuum_vacuum_scale_factor = 0.05",
    "cells": "autovacuum_vacuum_scale_factor = 0.05",
}
LOST_CONNECTION = ("08", "57P")  # the classes of SQLSTATE for that, and for a shutdown
APPEND = database.APPEND.replace("?", "%b")
APPEND_ONE = database.APPEND.replace("?", "{}")
LENGTH, SIZED_INTEGER = struct.Struct(">i").pack, struct.Struct(">iq").pack
COPY_ROWS = 1000
COPY_START, COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def _binary(values: Sequence[Any], kind: str) -> list[Iterable[bytes]]:
    """Give pieces that, taken in turn, are the values in PostgreSQL's binary form.

    psycopg's own conversion takes ten times as long.
    """
    if kind == schema.INTEGER:
        return [map(partial(SIZED_INTEGER, 8), values)]
    values = [value.encode() for value in values] if kind == schema.TEXT else values
    return [map(LENGTH, map(len, values)), values]


def _in_turn(pieces: Iterable[Iterable[bytes]]) -> bytes:
    return b"".join(chain.from_iterable(zip(*pieces, strict=True)))


class _Array(bytes):
    @classmethod
    def of(cls, values: Sequence[Any], kind: str) -> _Array:
        header = struct.pack(">5i", 1, 0, postgres.types[kind].oid, len(values), 1)
        return cls(header + _in_turn(_binary(values, kind)))


class _ArrayDumper(adapt.Dumper):
    format = pq.Format.BINARY  # it has no type of its own, and takes the one that the query names

    def dump(self, array: _Array) -> bytes:
        return array


class PostgreSQLTransaction(Transaction):
    def __init__(self, connection: psycopg.Connection[Row], name: str, writes: bool) -> None:
        self._connection, self._name, self._writes = connection, name, writes

    def query(self, sql: str, *parameters: object) -> list[Row]:
        cursor = self._connection.execute(sql.replace("?", "%s").encode(), parameters, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def _with_keys(
        self, start: str, table: Table, keys: Sequence[Any], by: str = "", end: str = ""
    ) -> list[Row]:
        kind = table.columns[by or table.key]
        sql = f"{start} from {table} where {by or table.key} = any(?::{kind}[]) {end}"
        return self.query(sql, _Array.of(keys, kind)) if keys else []

    def fetch(
        self, table: Table, keys: Sequence[Any], columns: str = "*", by: str = ""
    ) -> list[Row]:
        return self._with_keys(f"select {columns}", table, keys, by)

    def withdraw(self, table: Table, keys: Sequence[Any]) -> list[Row]:
        if not self._writes:
            return self.fetch(table, keys)
        return self._with_keys("delete", table, keys, end="returning *")

    def delete(self, table: Table, keys: Sequence[Any]) -> None:
        self._with_keys("delete", table, keys)

    def insert(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        if columns and len(columns[0]):
            statement = f"copy {table} from stdin (format binary)".encode()
            with self._connection.cursor() as cursor, cursor.copy(statement) as copy:
                copy.write(COPY_START)
                # In pieces, so that the server stores one while the next is being made.
                for start, stop in spans(0, len(columns[0]), COPY_ROWS):
                    widths = [struct.pack(">h", len(columns))] * (stop - start)
                    piece = (column[start:stop] for column in columns)
                    fields = chain.from_iterable(
                        map(_binary, piece, table.columns.values(), strict=True)
                    )
                    copy.write(_in_turn([widths, *fields]))
                copy.write(COPY_END)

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

    def create_tables(self, tables: list[Table], version: int = schema.VERSION) -> None:
        if not self.query("select 1 from pg_namespace where nspname = 'streamr2'"):
            self.query("create schema streamr2")  # where an administrator has not
        for table in tables:
            columns = ", ".join(f"{name} {kind} not null" for name, kind in table.columns.items())
            storage = f"with ({STORAGE[table.name]})" if table.name in STORAGE else ""
            self.query(f"create table {table} ({columns}, primary key ({table.key})) {storage}")
            for column in table.indexed:
                self.query(f"create index on {table} ({column})")
        if schema.EVENTS in tables:
            self.query(
                f"alter table {schema.EVENTS} alter seq add generated by default as identity, "
                "alter ids set storage external, alter numbers set storage external"
            )
        else:
            self._share_like(schema.CELLS, tables)
        # Compressing a run would take longer than writing it.
        self.query(
            f"alter table {schema.SCORED} "
            "alter ids set storage external, alter numbers set storage external"
        )

    def _share_like(self, model: Table, tables: list[Table]) -> None:
        """After an upgrade, those who could use the old tables must be able to use the new."""
        grants = self.query(
            "select privilege_type, "
            "case grantee when 0 then 'public' else grantee::regrole::text end "
            "from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) "
            f"where oid = '{model}'::regclass"
        )
        for privilege, role in grants:  # the server has quoted the role's name
            listed = ", ".join(map(str, tables))
            self._connection.execute(f"grant {privilege} on {listed} to {role}".encode())


class Connection(psycopg.Connection[Row]):
    """It gives up on a server that has frozen, which no timeout of the server or of TCP would."""

    deadline: float | None = None
    in_transaction = True  # it may be, as an interrupted statement goes on in the server

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        deadline, self.deadline = self.deadline or time.monotonic() + database.TIMEOUT, None
        return super().wait(_until(deadline, gen), *arguments, **options)

    def abort(self) -> None:
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=socket.dup(self.fileno())) as link,
        ):
            link.shutdown(socket.SHUT_RDWR)

    def abandon(self) -> None:
        # Closing says goodbye to the server, so first point this process's descriptor elsewhere.
        with suppress(psycopg.Error), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self.fileno(), inheritable=False)
        self.close()


def _until[T](deadline: float, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """psycopg resumes an operation when its socket is ready, and at intervals when it is not."""
    try:
        awaited = next(steps)
        while (ready := (yield awaited)) or time.monotonic() < deadline:
            awaited = steps.send(ready)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise psycopg.OperationalError(f"the server has not answered in {database.TIMEOUT} seconds")


class PostgreSQL(Database):
    def __init__(self, url: str) -> None:
        self.address = url
        options = _options(url)
        user, port = (options.get(name) for name in ("user", "port"))
        place = f"{f'{user}@' if user else ''}{options.get('host', '')}{f':{port}' if port else ''}"
        self.name = f"postgresql://{place}/{options.get('dbname', '')}"
        # Under the encoding SQL_ASCII, psycopg would give text as bytes.
        connect = partial(_connect, PATIENCE | options | {"client_encoding": "utf8"})
        self._pool = Pool(self.name, connect, psycopg.Error, _has_restarted, survives_fork=True)
        self._clock: tuple[float, float, float] | None = None  # the server's, and two of this host
        self._commit_level = "on"

    def now(self, ask: bool = True) -> float:
        if self._clock:
            server, steady, wall = self._clock
            passed = time.monotonic() - steady
            # The two clocks here part when one is set, or when the host has slept.
            if not ask or (passed <= CLOCK_TRUSTED and abs(time.time() - wall - passed) <= 1):
                return server + passed
        elif not ask:  # the server has never been reached
            return time.time()
        ((server, level),) = self._run(_time_and_commit_level)
        # A server may be set to acknowledge a commit before it is on the disk. Other levels stay.
        self._commit_level = level if level in ("local", "remote_write", "remote_apply") else "on"
        self._clock = server, time.monotonic(), time.time()
        return float(server)

    def _run[T](self, work: Callable[..., T], *arguments: Any, takes_lock: bool = False) -> T:
        try:
            return self._pool.run(work, *arguments, takes_write_lock=takes_lock)
        except psycopg.Error as error:
            cause = " ".join(str(error.diag.message_primary or error).split())
            is_lost = _is_lost(error)
            outcome = "it is safe to repeat this call" if is_lost else "this call changed nothing"
            raise OSError(f"{self.name}: {cause}; {outcome}") from None

    def _durably(self, lock_seconds: float | None = None) -> str:
        return f"set local synchronous_commit = {self._commit_level}; {_lock_timeout(lock_seconds)}"

    def append(self, events: list[Row]) -> None:
        self._run(_append, self._durably(), events)

    def read[T](self, work: Callable[[Transaction], T]) -> T:
        def snapshot(connection: Connection) -> T:
            begin = "begin isolation level repeatable read read only"
            connection.execute(f"{begin}; {LOCAL_SETTINGS}; {_lock_timeout()}".encode())
            result = work(PostgreSQLTransaction(connection, self.name, writes=False))
            connection.execute("commit")
            return result

        return self._run(snapshot)

    def change[T](self, work: Callable[[Transaction], T], wait: bool = True) -> T | None:
        def exclusively(connection: Connection) -> T | None:
            # The last timeout frees the lock of a process that has frozen.
            connection.execute(
                f"begin isolation level read committed; {LOCAL_SETTINGS}; "
                f"{self._durably(None if wait else BRIEF_WAIT)}; "
                f"set local idle_in_transaction_session_timeout = '5min'".encode()
            )
            transaction = PostgreSQLTransaction(connection, self.name, writes=True)
            lock = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
            ((locked,),) = transaction.query(f"select {lock}({LOCK})::text")
            result = None if locked == "false" else work(transaction)
            connection.execute("commit")
            return result

        return self._run(exclusively, takes_lock=True)

    def close(self) -> None:
        self._pool.close()


def _lock_timeout(seconds: float | None = None) -> str:
    """The server gives up just before the client, so that no statement is left waiting there."""
    return f"set local lock_timeout = {1000 * (seconds or 0.98 * database.TIMEOUT):.0f}"


def _is_lost(error: psycopg.Error) -> bool:
    return error.sqlstate is None or error.sqlstate.startswith(LOST_CONNECTION)


def _has_restarted(error: psycopg.Error, was_open: bool) -> bool:
    return was_open and _is_lost(error)


def _options(url: str) -> dict[str, Any]:
    """libpq's complaints quote the URL, and a stray @ or / puts some of a password in the host."""
    start, query = re.fullmatch(r"(?s)(.*?)(?:\?(\w+=.*))?", url).groups("")  # type: ignore[union-attr]
    credentials, _, place = start.partition("://")[2].rpartition("@")
    # An @ among the options may end a password that has a ? in it, or be taken for such an end.
    has_stray_at = "@" in credentials or (
        "@" in query and ("/" not in place or re.search("@[^&]*/", query))
    )
    if not has_stray_at and "/" not in credentials and "=" not in place:
        with suppress(psycopg.Error):
            options = conninfo.conninfo_to_dict(url)
            if re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
                return options
        known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
        for name, _ in parse_qsl(query) if "@" not in query else ():
            if name not in known:
                raise ValueError(
                    f"the PostgreSQL URL has the option {name!r:.40}, which PostgreSQL does not "
                    "know; leave it out. A monitor is always in the schema streamr2, and needs no "
                    "option for PgBouncer"
                )
            if name == "password":  # what follows may be the rest of it
                break
    raise ValueError(
        "the PostgreSQL URL is malformed; percent-encode any @, / or % in its password, "
        "give its port as a number, and put its options after a ?"
    )


def _connect(options: dict[str, Any], deadline: float) -> Connection:
    seconds = min(float(options["connect_timeout"]) or math.inf, deadline - time.monotonic())
    options = options | {"connect_timeout": max(1, int(seconds))}
    connection = Connection.connect(**options, autocommit=True, prepare_threshold=None)
    connection.adapters.register_dumper(_Array, _ArrayDumper)
    return connection


def _time_and_commit_level(connection: Connection) -> list[Row]:
    return connection.execute(
        "select extract(epoch from clock_timestamp())::float8, "
        "current_setting('synchronous_commit')"
    ).fetchall()


def _append(connection: Connection, settings: str, events: list[Row]) -> None:
    size, written, names, ids, numbers = events[0]
    if len(events) == size == 1:
        # Only statements without parameters can share one round trip, and so one transaction.
        # Users' text is written in hexadecimal, so that it needs no quoting.
        text, *binary = (
            f"decode('{value.hex()}', 'hex')" for value in (names.encode(), ids, numbers)
        )
        insert = APPEND_ONE.format(1, int(written), f"convert_from({text}, 'utf8')", *binary)
        connection.execute(f"{settings}; {insert}".encode())
        return
    connection.execute(f"begin; {settings}".encode())
    for event in events:
        connection.execute(APPEND, event)
    connection.execute("commit")
