"""Connections that are safe across threads and forks, with errors that name their cause."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamr2.integrations.monitor import schema

TIMEOUT = 30  # seconds that a call waits for another process's write
CAUSES = {
    "BUSY": "another process has kept it locked",
    "CANTOPEN": "it cannot be opened; check the folder and its permissions",
    "CORRUPT": "the file is damaged",
    "FULL": "the disk is full",
    "IOERR": "the disk failed, or is full",
    "NOTADB": "the file is damaged, or is not a monitor's database",
    "READONLY": "it cannot be written; check the permissions of the file and its folder",
}


class Link:
    """One lazily opened connection. `with link as connection` holds it for this thread."""

    def __init__(self, path: Path, mode: str) -> None:
        self.path, self.mode, self.closed = path, mode, False
        self.lock = threading.RLock()  # a signal handler may close the monitor in mid-call
        self._connection: sqlite3.Connection | None = None
        with _registry_lock:
            _links.add(self)

    def __enter__(self) -> sqlite3.Connection:
        self.lock.acquire()
        try:
            return self._connection or self._connect()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._connection and self._connection.in_transaction:
                self._connection.rollback()
        finally:
            self.lock.release()
        if isinstance(error, sqlite3.Error):
            code = getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]
            raise OSError(
                f"{self.path}: {CAUSES.get(code, error)}; this call changed nothing"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        if self.closed:
            raise ValueError("this monitor is closed")
        self._connection = connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode={self.mode}",
            TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        # With WAL this survives a crashed process, and a power cut leaves the file whole.
        connection.execute("pragma synchronous = normal")
        connection.execute("pragma temp_store = memory")
        connection.execute("pragma journal_size_limit = 16777216")
        return connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing when writing; one snapshot when reading."""
        with self as connection:
            connection.execute("begin" if self.mode == "ro" else "begin immediate")
            yield connection
            connection.commit()

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.disconnect()

    __del__ = disconnect


# SQLite's locks go wrong if a connection crosses a fork, so all close first and reopen on use.
_links: weakref.WeakSet[Link] = weakref.WeakSet()
_registry_lock = threading.Lock()
_held: list[Link] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    _held[:] = _links
    for link in _held:
        link.lock.acquire()
        link.disconnect()


def _after_fork() -> None:
    while _held:
        _held.pop().lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )


def is_ours(connection: sqlite3.Connection, path: Path) -> bool:
    """False for a blank file. Anything else that this release cannot use raises."""
    owner, version, tables = connection.execute(
        "select *, (select count(*) from sqlite_master) "
        "from pragma_application_id, pragma_user_version"
    ).fetchone()
    if (owner, tables) == (0, 0):
        return False
    if owner != schema.APPLICATION_ID:
        raise ValueError(f"{path} is another program's database")
    if version != schema.VERSION:
        raise ValueError(
            f"{path} has schema version {version}, and this release reads "
            f"version {schema.VERSION}; upgrade streamr2"
        )
    if not connection.execute("select 1 from settings").fetchall():
        raise OSError(f"{path}: the file is damaged, and has lost its settings")
    return True


def create(link: Link, settings: tuple[int, ...]) -> None:
    """Lay out a blank file. Several processes may try at once."""
    with link as connection:
        if is_ours(connection, link.path):
            return
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                connection.execute("pragma journal_mode = wal")
                break
            except sqlite3.OperationalError as error:  # this pragma does not wait for a lock
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
    with link.transaction() as connection:
        if not is_ours(connection, link.path):
            for statement in schema.STATEMENTS:
                connection.execute(statement)
            connection.execute("insert into settings values (?, ?, ?, 0, 0)", settings)
            connection.execute(f"pragma application_id = {schema.APPLICATION_ID}")
            connection.execute(f"pragma user_version = {schema.VERSION}")
