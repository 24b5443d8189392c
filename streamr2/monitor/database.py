"""Connections that are safe across threads and forks, with errors that name their cause."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from streamr2.monitor import schema

T = TypeVar("T")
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


class SharedConnection:
    """One lazily opened connection, which threads take turns on."""

    def __init__(self, path: Path, mode: str) -> None:
        self.path, self.mode, self.closed = path, mode, False
        self.lock = threading.RLock()  # so that a signal handler is refused, not left waiting
        self._connection: sqlite3.Connection | None = None
        self._in_use = False
        with _registry_lock:
            _links.add(self)

    def run(self, work: Callable[[sqlite3.Connection], T], transaction: bool = False) -> T:
        """A transaction is all or nothing when writing, and one snapshot when reading.

        This is no context manager, since Ctrl-C can strike between one's entry and its block.
        """
        with self.lock:
            if self._in_use:
                raise RuntimeError("the monitor was called from a signal handler in mid-call")
            try:
                self._in_use = True
                connection = self._connection or self._connect()
                if not transaction:
                    return work(connection)
                with connection:
                    connection.execute("begin" if self.mode == "ro" else "begin immediate")
                    return work(connection)
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]
                raise OSError(
                    f"{self.path}: {CAUSES.get(code, error)}; this call changed nothing"
                ) from error
            finally:
                self._in_use = False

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
_links: weakref.WeakSet[SharedConnection] = weakref.WeakSet()
_registry_lock = threading.Lock()
_held: list[SharedConnection] = []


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


def create(link: SharedConnection, settings: tuple[int, ...]) -> None:
    """Lay out a blank file. Several processes may try at once."""

    def use_wal(connection: sqlite3.Connection) -> None:
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                connection.execute("pragma journal_mode = wal")
                break
            except sqlite3.OperationalError as error:  # this pragma does not wait for a lock
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def lay_out(connection: sqlite3.Connection) -> None:
        if not is_ours(connection, link.path):
            for statement in schema.STATEMENTS:
                connection.execute(statement)
            connection.execute("insert into settings values (?, ?, ?, 0, 0)", settings)
            connection.execute(f"pragma application_id = {schema.APPLICATION_ID}")
            connection.execute(f"pragma user_version = {schema.VERSION}")

    if not link.run(lambda connection: is_ours(connection, link.path)):
        link.run(use_wal)
        link.run(lay_out, transaction=True)
