"""Opens a monitor's database: lays out a blank one, and upgrades an old one."""

import sqlite3
import tempfile
import weakref
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from streamr2.inputs.durations import Duration, duration_seconds, duration_text, keeps_time_of_day
from streamr2.inputs.times import DAY
from streamr2.inputs.zones import zone_name
from streamr2.monitor.store import schema
from streamr2.monitor.store.databases import Address, database_at
from streamr2.monitor.store.databases.database import Database, Transaction, copy_tables
from streamr2.monitor.store.databases.sqlite import SQLiteTransaction
from streamr2.monitor.store.ledger import read_settings
from streamr2.monitor.store.migrations import version1, version2
from streamr2.monitor.store.schema import Settings

Asked = dict[str, Any]  # fields of `Settings`
DEFAULTS: Asked = {"width": 300, "keep_rows": 7 * DAY, "keep_states": 400 * DAY, "wait": 90 * DAY}


def asked_settings(tz: str | None = None, **given: Duration | None) -> Asked:
    """Check the settings that a caller has given. Those that are None stay as they are stored."""
    asked: Asked = {name: duration_seconds(d, name) for name, d in given.items() if d is not None}
    if tz is not None:
        asked["tz"] = zone_name(tz)
    if "bucket" in asked:
        asked["width"] = asked.pop("bucket")
    if not keeps_time_of_day(asked.get("width", DAY)):
        raise ValueError(f"bucket is {given['bucket']!r}; it must divide a day, or be whole days")
    return asked


def make_ready(database: Database, asked: Asked) -> None:
    """Bring a database to the present schema, and to the settings that were asked for."""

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

    def lay_out(transaction: Transaction) -> None:
        if is_ready(transaction):  # another process has been first
            return
        fresh = Settings(schema.VERSION, **DEFAULTS | asked, age=now, last_write=now)
        if (version := transaction.version()) is None:
            transaction.create_tables(schema.TABLES)
            transaction.insert(schema.SETTINGS, list(zip(fresh)))
        elif version == 1:
            version1.upgrade(transaction, fresh._replace(upgraded=now))
        elif version == 2:
            version2.upgrade(transaction, now)
        transaction.update(schema.SETTINGS, list(zip(read_settings(transaction)._replace(**asked))))

    ready, now = database.read(is_ready), int(database.now())
    database.prepare()
    if not ready:
        database.change(lay_out)


def open_to_read(address: Address) -> Database:
    """It changes nothing: a database of an earlier schema is read through an upgraded copy."""
    database = database_at(address, writable=False)
    try:
        version = database.read(partial(_version, database=database))
        if version is None:
            raise ValueError(f"{database.name} is empty, not a monitor's database")
        if version == schema.VERSION:
            return database
        folder = tempfile.TemporaryDirectory(prefix="streamr2-")
        copy = database_at(Path(folder.name, "copy.db"), writable=True)
        weakref.finalize(copy, folder.cleanup)
        database.read(partial(_copy_as_it_is, copy=copy))
        make_ready(copy, {})
    except BaseException:
        database.close()
        raise
    database.close()
    copy.name = database.name
    return copy


def _version(transaction: Transaction, database: Database) -> int | None:
    version = transaction.version()
    if version is not None and not 1 <= version <= schema.VERSION:
        raise ValueError(
            f"{database.name} has schema version {version}, and this release reads up to "
            f"version {schema.VERSION}; upgrade streamr2"
        )
    return version


def _copy_as_it_is(source: Transaction, copy: Database) -> None:
    def fill(target: Transaction) -> None:
        target.create_tables(version2.TABLES, version=2)
        copy_tables(source, target, version2.TABLES)

    if isinstance(source, SQLiteTransaction):
        with closing(sqlite3.connect(copy.address)) as target:
            source.connection.backup(target)
    else:  # version 2 is the only earlier one on PostgreSQL
        copy.change(fill)
