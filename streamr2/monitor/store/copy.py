"""Moves a monitor from one database to another."""

from contextlib import closing

from streamr2.monitor.store import schema
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.databases import Address, database_at
from streamr2.monitor.store.databases.database import Transaction, copy_tables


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
                transaction.create_tables(schema.TABLES)
            old.read(lambda snapshot: copy_tables(snapshot, transaction, schema.TABLES))

        new.read(check_unused)
        new.prepare()
        new.change(fill)
