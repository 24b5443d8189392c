"""Moves a monitor from one database to another."""

from contextlib import closing

from streamr2.monitor.store import schema
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.databases import Address, database_at
from streamr2.monitor.store.databases.database import APPEND, Transaction

PAGE_ROWS = 20_000
PAGE_EVENTS = 100  # rows of that table are large


def copy_monitor(source: Address, target: Address) -> None:
    """One snapshot of `source`, whole or not at all, into a `target` that has had no event."""
    with closing(open_to_read(source)) as old, closing(database_at(target, writable=True)) as new:

        def check_unused(transaction: Transaction) -> int | None:
            version = transaction.version()
            tables = (schema.SERIES, schema.EVENTS, schema.ROWS)
            if version and (
                version != schema.VERSION
                or any(transaction.query(f"select 1 from {t} limit 1") for t in tables)
            ):
                raise ValueError(f"{new.name} already holds a monitor; give an empty one")
            return version

        def fill(transaction: Transaction) -> None:
            if check_unused(transaction) is None:
                transaction.create_tables()
            old.read(lambda snapshot: _copy_tables(snapshot, transaction))

        new.read(check_unused)
        new.prepare()
        new.change(fill)


def _copy_tables(source: Transaction, target: Transaction) -> None:
    for table in schema.TABLES:
        target.query(f"delete from {table}")
        size = PAGE_EVENTS if table is schema.EVENTS else PAGE_ROWS
        rows = source.query(f"select * from {table} order by {table.key} limit {size}")
        while rows:
            if table is schema.EVENTS:  # numbered anew, so that later ones follow them
                for row in rows:
                    target.query(APPEND, *row[1:])
            else:
                target.insert(table, list(zip(*rows, strict=True)))
            after = f"select * from {table} where {table.key} > ? order by {table.key} limit {size}"
            rows = source.query(after, rows[-1][0])
