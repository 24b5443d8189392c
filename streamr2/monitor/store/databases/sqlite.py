"""A monitor in one SQLite file, which the processes of one host share."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from streamr2.monitor.store import schema
from streamr2.monitor.store.databases import database
from streamr2.monitor.store.databases.connections import PAUSE, Pool
from streamr2.monitor.store.databases.database import Database, Row, Transaction
from streamr2.monitor.store.schema import Table

APPLICATION_ID = int.from_bytes(b"SR2m")
MOST_PARAMETERS = 999  # before SQLite 3.32
LOG_BYTES = 4 << 20  # a larger write-ahead log is copied into the file
BUSY_SECONDS = 0.01  # that SQLite waits for a lock; the pool then tries again
SHORTEST_READ, LONGEST_READ = 0.05, 2  # seconds, for which writers may wait to start the log anew
TYPES = {schema.INTEGER: "integer", schema.TEXT: "text", schema.BYTES: "blob"}
CAUSES = {
    "BUSY": "another process has kept it locked",
    "CANTOPEN": "it cannot be opened; check the folder and its permissions",
    "CORRUPT": "the file is damaged",
    "FULL": "the disk is full",
    "IOERR": "the disk failed, or is full",
    "NOTADB": "the file is damaged, or is not a monitor's database",
    "READONLY": "it cannot be written; check the permissions of the file and its folder",
}
APPEND = database.APPEND.replace("streamr2.", "")


class Connection(sqlite3.Connection):
    deadline: float | None = None  # the pool keeps to it, since SQLite itself never waits long

    def close(self) -> None:
        # Closing alone would keep the write lock for as long as an interrupted cursor lives.
        try:  # noqa: SIM105 (at exit, this module's names may be gone)
            self.rollback()
        except self.Error:
            pass
        super().close()

    abort = close

    def abandon(self) -> None:
        super().close()  # a child does not inherit locks, so it cannot release its parent's


class SQLiteTransaction(Transaction):
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self.connection, self._name = connection, name

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return self.connection.execute(sql.replace("streamr2.", ""), parameters).fetchall()

    def _with_keys(self, start: str, table: Table, keys: Sequence[Any], by: str = "") -> list[Row]:
        rows = []
        for first in range(0, len(keys), MOST_PARAMETERS):
            some = keys[first : first + MOST_PARAMETERS]
            marks = ",".join("?" * len(some))
            sql = f"{start} from {table.name} where {by or table.key} in ({marks})"
            rows += self.connection.execute(sql, some).fetchall()
        return rows

    def fetch(
        self, table: Table, keys: Sequence[Any], columns: str = "*", by: str = ""
    ) -> list[Row]:
        return self._with_keys(f"select {columns}", table, keys, by)

    def delete(self, table: Table, keys: Sequence[Any]) -> None:
        self._with_keys("delete", table, keys)

    def insert(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        sql = f"replace into {table.name} values ({','.join('?' * len(table.columns))})"
        self.connection.executemany(sql, zip(*columns, strict=True))

    update, withdraw = insert, fetch  # since inserting replaces

    def version(self) -> int | None:
        ((owner, version, tables),) = self.query(
            "select *, (select count(*) from sqlite_master) "
            "from pragma_application_id, pragma_user_version"
        )
        if (owner, tables) == (0, 0):
            return None
        if owner != APPLICATION_ID:
            raise ValueError(f"{self._name} is another program's database")
        return int(version)

    def create_tables(self, tables: list[Table], version: int = schema.VERSION) -> None:
        for table in tables:
            columns = ", ".join(
                f"{name} {TYPES[kind]} not null" for name, kind in table.columns.items()
            )
            clustered = "" if table.columns[table.key] == schema.INTEGER else "without rowid"
            self.query(f"create table {table} ({columns}, primary key ({table.key})) {clustered}")
            for column in table.indexed:
                self.query(f"create index {table.name}_by_{column} on {table} ({column})")
        self.query(f"pragma application_id = {APPLICATION_ID}")
        self.query(f"pragma user_version = {version}")


class SQLite(Database):
    def __init__(self, path: str, writable: bool) -> None:
        if path == ":memory:":
            raise ValueError("a monitor needs a file; for one in memory, use a Timeline")
        self.address = Path(path).absolute()
        self.name, self._writable = str(self.address), writable
        if not writable and not self.address.is_file():
            raise FileNotFoundError(f"{path}: no such file")
        self._log = f"{os.path.realpath(path)}-wal"
        self._pool = self._new_pool("mode=rwc" if writable else "mode=ro")
        self._large_log = 2 * LOG_BYTES  # past this size, a checkpoint waits for readers

    def _new_pool(self, options: str) -> Pool:
        connect = partial(_connect, self.address, options)
        name = os.path.realpath(self.address)
        return Pool(name, lambda _: connect(), sqlite3.Error, _is_busy, survives_fork=False)

    def now(self, ask: bool = True) -> float:
        return time.time()

    def _run[T](
        self, pool: Pool, work: Callable[..., T], *arguments: Any, writes: bool = False
    ) -> T:
        try:
            return pool.run(work, *arguments, takes_write_lock=writes)
        except sqlite3.Error as error:
            raise OSError(
                f"{self.name}: {CAUSES.get(_code(error), error)}; this call changed nothing"
            ) from error

    def _transaction[T](
        self, begin: str, work: Callable[[Transaction], T]
    ) -> Callable[[Connection], T]:
        def whole(connection: Connection) -> T:
            connection.execute(begin)
            result = work(SQLiteTransaction(connection, self.name))
            connection.commit()
            return result

        return whole

    def _write[T](self, work: Callable[[Transaction], T]) -> T:
        return self._run(self._pool, self._transaction("begin immediate", work), writes=True)

    def append(self, events: list[Row]) -> None:
        if len(events) == 1:
            self._run(self._pool, Connection.execute, APPEND, events[0], writes=True)
        else:
            self._write(lambda transaction: [transaction.query(APPEND, *row) for row in events])

    def read[T](self, work: Callable[[Transaction], T]) -> T:
        # A reader that created the log would own it, and another user could then not write.
        # Without a log no writer is there, so the file is read as it lies, unless one comes.
        while not (self._writable or os.path.exists(self._log)):
            before = _signature(self.address)
            try:
                with closing(self._new_pool("immutable=1")) as unlocked:
                    result = self._run(unlocked, self._transaction("begin", work))
                if _signature(self.address) == before:
                    return result
            except OSError, ValueError:
                if _signature(self.address) == before:
                    raise
        try:
            return self._run(self._pool, self._transaction("begin", work))
        finally:
            if not self._writable:  # so that the last writer can clear its log away
                self._pool.disconnect_idle()

    def change[T](self, work: Callable[[Transaction], T], wait: bool = True) -> T:
        result = self._write(work)
        with suppress(OSError):  # the log keeps it all, and the next write will name the cause
            if os.path.getsize(self._log) > LOG_BYTES:
                self._write(lambda _: self._checkpoint())
        return result

    def _checkpoint(self) -> None:
        """Copy the log into the file, after which the next write starts the log anew.

        It runs under the write lock: before SQLite 3.51.3, a write during a checkpoint can be lost.
        Readers that follow one another would always hold it up. So each time that the log has grown
        by its usual size, writers wait for them, twice as long as the last time.
        """
        size, patience = os.path.getsize(self._log), 0.0
        if size > self._large_log:
            patience = min(SHORTEST_READ * 2 ** min(size // LOG_BYTES, 10), LONGEST_READ)
        if size > self._large_log or size < 2 * LOG_BYTES:
            self._large_log = max(size, LOG_BYTES) + LOG_BYTES
        deadline = time.monotonic() + patience
        with closing(_connect(self.address, "mode=rw")) as other:

            def copies_all() -> bool:
                _, pages, copied = other.execute("pragma wal_checkpoint(passive)").fetchone()
                return bool(copied == pages)

            if copies_all():
                return
            while time.monotonic() < deadline:
                if copies_all():
                    return time.sleep(patience)  # for those who have begun to read meanwhile
                time.sleep(PAUSE)

    def prepare(self) -> None:
        # A backup by VACUUM INTO comes without its log.
        # The size of a page holds only for a new file; it fits the row of an id with 60 models.
        settings = "pragma page_size = 8192; pragma journal_mode = wal"
        self._run(self._pool, Connection.executescript, settings, writes=True)

    def close(self) -> None:
        self._pool.close()


def _connect(path: Path, options: str) -> Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?{options}",
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
        uri=True,
    )
    try:
        connection.execute("pragma synchronous = full")
        connection.execute("pragma fullfsync = on")  # on macOS, fsync stops at the drive's cache
        connection.execute("pragma wal_autocheckpoint = 0")
        connection.execute("pragma temp_store = memory")
        connection.execute("pragma cache_size = -16000")
        connection.execute(f"pragma journal_size_limit = {LOG_BYTES}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _code(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]


def _is_busy(error: sqlite3.Error, was_open: bool) -> bool:
    return _code(error) == "BUSY"


def _signature(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
