"""Opens a monitor's database: lays out a blank one, and upgrades an old one."""

import sqlite3
import tempfile
import weakref
from contextlib import closing
from functools import partial
from pathlib import Path

from streamr2.inputs.durations import duration_text
from streamr2.inputs.times import DAY
from streamr2.monitor.store import schema
from streamr2.monitor.store.databases import Address, database_at
from streamr2.monitor.store.databases.database import Database, Transaction
from streamr2.monitor.store.databases.sqlite import SQLiteTransaction
from streamr2.monitor.store.ledger import read_settings
from streamr2.monitor.store.migrations import version1
from streamr2.monitor.store.schema import Settings

DEFAULTS = {"width": 300, "keep_rows": 7 * DAY, "keep_states": 400 * DAY, "wait": 90 * DAY}


def open_to_write(address: Address, asked: dict[str, int]) -> Database:
    """`asked` are the settings that the caller gave; the others stay as they are."""
    database = database_at(address, writable=True)

    def is_ready(transaction: Transaction) -> bool:
        version = _version(transaction, database)
        if version is None:
            return False
        widths = transaction.query(f"select width from {schema.SETTINGS}")
        if widths and asked.get("width", widths[0][0]) != widths[0][0]:
            have, want = map(duration_text, (widths[0][0], asked["width"]))
            raise ValueError(f"{database.name} has {have} buckets, not {want}")
        return (
            version == schema.VERSION
            and asked.items() <= read_settings(transaction)._asdict().items()
        )

    def make_ready(transaction: Transaction) -> None:
        if is_ready(transaction):  # another process has been first
            return
        fresh = Settings(schema.VERSION, **DEFAULTS | asked, age=now, last_write=now)
        if (version := transaction.version()) is None:
            transaction.create_tables()
            transaction.insert(schema.SETTINGS, list(zip(fresh)))
        elif version == 1:
            version1.upgrade(transaction, fresh)
        transaction.update(schema.SETTINGS, list(zip(read_settings(transaction)._replace(**asked))))

    try:
        ready, now = database.read(is_ready), int(database.now())
        database.prepare()
        if not ready:
            database.change(make_ready)
    except BaseException:
        database.close()
        raise
    return database


def open_to_read(address: Address) -> Database:
    """It changes nothing: a version 1 file is read through an upgraded copy."""
    database = database_at(address, writable=False)
    try:
        version = database.read(partial(_version, database=database))
        if version is None:
            raise ValueError(f"{database.name} is empty, not a monitor's database")
        if version == schema.VERSION:
            return database
        folder = tempfile.TemporaryDirectory(prefix="streamr2-")
        database.read(partial(_back_up, path=Path(folder.name, "copy.db")))
    except BaseException:
        database.close()
        raise
    database.close()
    copy = open_to_write(Path(folder.name, "copy.db"), {})
    copy.name = database.name
    weakref.finalize(copy, folder.cleanup)
    return copy


def _version(transaction: Transaction, database: Database) -> int | None:
    version = transaction.version()
    if version is not None and not 1 <= version <= schema.VERSION:
        raise ValueError(
            f"{database.name} has schema version {version}, and this release reads up to "
            f"version {schema.VERSION}; upgrade streamr2"
        )
    return version


def _back_up(transaction: Transaction, path: Path) -> None:
    assert isinstance(transaction, SQLiteTransaction)
    with closing(sqlite3.connect(path)) as copy:
        transaction.connection.backup(copy)
