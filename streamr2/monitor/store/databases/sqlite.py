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
from streamr2.monitor.store.databases.connections import SharedConnection
from streamr2.monitor.store.databases.database import Database, Row, T, Transaction
from streamr2.monitor.store.schema import Table

APPLICATION_ID = int.from_bytes(b"SR2m")
MOST_PARAMETERS = 999  # before SQLite 3.32
LOG_BYTES = 4 << 20  # a larger write-ahead log is copied into the file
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


class SQLiteTransaction(Transaction):
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self.connection, self._name = connection, name

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return self.connection.execute(sql.replace("streamr2.", ""), parameters).fetchall()

    def _with_keys(self, start: str, table: Table, keys: Sequence[Any]) -> list[Row]:
        rows = []
        for first in range(0, len(keys), MOST_PARAMETERS):
            some = keys[first : first + MOST_PARAMETERS]
            sql = f"{start} from {table.name} where {table.key} in ({','.join('?' * len(some))})"
            rows += self.connection.execute(sql, some).fetchall()
        return rows

    def fetch(self, table: Table, keys: Sequence[Any], columns: str = "*") -> list[Row]:
        return self._with_keys(f"select {columns}", table, keys)

    def delete(self, table: Table, keys: Sequence[Any]) -> None:
        self._with_keys("delete", table, keys)

    def insert(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        sql = f"replace into {table.name} values ({','.join('?' * len(table.columns))})"
        self.connection.executemany(sql, zip(*columns, strict=True))

    update = insert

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

    def create_tables(self) -> None:
        for table in schema.TABLES:
            columns = ", ".join(
                f"{name} {TYPES[kind]} not null" for name, kind in table.columns.items()
            )
            clustered = "" if table.columns[table.key] == schema.INTEGER else "without rowid"
            self.query(f"create table {table} ({columns}, primary key ({table.key})) {clustered}")
            if table.indexed:
                self.query(f"create index by_{table.indexed} on {table} ({table.indexed})")
        self.query(f"pragma application_id = {APPLICATION_ID}")
        self.query(f"pragma user_version = {schema.VERSION}")


class SQLite(Database):
    def __init__(self, path: str, writable: bool) -> None:
        if path == ":memory:":
            raise ValueError("a monitor needs a file; for one in memory, use a Timeline")
        self.address = Path(path).absolute()
        self.name, self._writable = str(self.address), writable
        if not writable and not self.address.is_file():
            raise FileNotFoundError(f"{path}: no such file")
        self._log = f"{os.path.realpath(path)}-wal"
        self._second_synced: int | None = None
        self._writer = SharedConnection(partial(_connect, self.address, "mode=rwc"))
        self._reader = SharedConnection(
            partial(_connect, self.address, "mode=rwc" if writable else "mode=ro")
        )

    def now(self, ask: bool = True) -> float:
        return time.time()

    def _run(self, shared: SharedConnection, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return shared.run(work, *arguments)
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]
            raise OSError(
                f"{self.name}: {CAUSES.get(code, error)}; this call changed nothing"
            ) from error

    def _transaction(
        self, begin: str, work: Callable[[Transaction], T]
    ) -> Callable[[sqlite3.Connection], T]:
        def whole(connection: sqlite3.Connection) -> T:
            connection.execute(begin)
            result = work(SQLiteTransaction(connection, self.name))
            connection.commit()
            return result

        return whole

    def _write(self, work: Callable[[Transaction], T]) -> T:
        whole = self._transaction("begin immediate", work)
        return self._run(self._writer, lambda connection: _synced(connection, whole))

    def append(self, events: list[Row]) -> None:
        # A wait for the disk takes ten single calls' time or more, so one in each second waits.
        size, second, *_ = events[0]
        if len(events) == size == 1 and second == self._second_synced:
            self._run(self._writer, sqlite3.Connection.execute, APPEND, events[0])
        else:
            self._write(lambda transaction: [transaction.query(APPEND, *row) for row in events])
            self._second_synced = second

    def read(self, work: Callable[[Transaction], T]) -> T:
        if self._writable:
            return self._run(self._reader, self._transaction("begin", work))
        # A reader that created the log would own it, and another user could then not write.
        # Without a log no writer is there, so the file is read as it lies, unless one comes.
        while not os.path.exists(self._log):
            before = _signature(self.address)
            unlocked = SharedConnection(partial(_connect, self.address, "immutable=1"))
            try:
                result = self._run(unlocked, self._transaction("begin", work))
                if _signature(self.address) == before:
                    return result
            except (OSError, ValueError):
                if _signature(self.address) == before:
                    raise
            finally:
                unlocked.close()
        try:
            return self._run(self._reader, self._transaction("begin", work))
        finally:
            with self._reader.lock:  # so that the last writer can clear its log away
                self._reader.disconnect()

    def change(self, work: Callable[[Transaction], T], wait: bool = True) -> T:
        result = self._write(work)
        with suppress(OSError):  # the log keeps it all, and the next write will name the cause
            if os.path.getsize(self._log) > LOG_BYTES:
                self._run(self._writer, self._checkpoint)
        return result

    def _checkpoint(self, connection: sqlite3.Connection) -> None:
        """Under the write lock: before SQLite 3.51.3, a write during a checkpoint can be lost."""
        connection.execute("begin immediate")
        with closing(_connect(self.address, "mode=rw")) as other:
            other.execute("pragma wal_checkpoint(passive)")
        connection.rollback()

    def prepare(self) -> None:
        self._run(self._writer, _use_log)  # a backup by VACUUM INTO comes without that setting

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?{options}"
    connection = sqlite3.connect(
        uri, database.TIMEOUT, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        # With a log this survives a crashed process, and a power cut leaves the file whole.
        connection.execute("pragma synchronous = normal")
        connection.execute("pragma wal_autocheckpoint = 0")
        connection.execute("pragma temp_store = memory")
        connection.execute("pragma cache_size = -16000")
        connection.execute(f"pragma journal_size_limit = {LOG_BYTES}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _synced(connection: sqlite3.Connection, work: Callable[[sqlite3.Connection], T]) -> T:
    """Its commit, and every earlier one, is on the disk when it returns."""
    connection.execute("pragma synchronous = full")
    result = work(connection)
    connection.execute("pragma synchronous = normal")
    return result


def _use_log(connection: sqlite3.Connection) -> None:
    deadline = time.monotonic() + database.TIMEOUT
    while True:
        try:
            connection.execute("pragma journal_mode = wal")
            return
        except sqlite3.OperationalError as error:  # this pragma does not wait for a lock
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _signature(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
