"""What the monitor asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamr2.monitor.store.schema import EVENTS, SCORED, VERSION, Table

Row = tuple[Any, ...]
TIMEOUT = 30  # seconds that a call waits for a lock, or for a server's answer
PAGE_ROWS, PAGE_RUNS = 20_000, 100  # that are copied at once; a run holds many rows
APPEND = f"insert into {EVENTS} ({', '.join(list(EVENTS.columns)[1:])}) values (?, ?, ?, ?, ?)"


class Transaction(ABC):
    """SQL has ? for its parameters, and names tables as `streamr2.name`."""

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def fetch(
        self, table: Table, keys: Sequence[Any], columns: str = "*", by: str = ""
    ) -> list[Row]:
        """Give the rows that have these keys, or these values of the indexed column `by`."""

    @abstractmethod
    def withdraw(self, table: Table, keys: Sequence[Any]) -> list[Row]:
        """Fetch rows that a writer will all `insert` again. It saves finding them a second time."""

    @abstractmethod
    def insert(self, table: Table, columns: Sequence[Sequence[Any]]) -> None: ...

    @abstractmethod
    def update(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        """Replace the rows that have these keys, and insert the others."""

    @abstractmethod
    def delete(self, table: Table, keys: Sequence[Any]) -> None: ...

    @abstractmethod
    def version(self) -> int | None:
        """The schema's; None where there is nothing yet. Another program's data raises."""

    @abstractmethod
    def create_tables(self, tables: list[Table], version: int = VERSION) -> None: ...


class Database(ABC):
    """Its failures raise OSError, and change nothing. No message holds a password."""

    name: str  # to show
    address: Any  # to open it again

    @abstractmethod
    def now(self, ask: bool = True) -> float:
        """Epoch seconds, by the clock that all writers share. Unless `ask`, it never waits."""

    @abstractmethod
    def append(self, events: list[Row]) -> None:
        """Store rows of events, all or none. They are on the disk when it returns."""

    @abstractmethod
    def read[T](self, work: Callable[[Transaction], T]) -> T:
        """On one snapshot, and without holding up a writer."""

    @abstractmethod
    def change[T](self, work: Callable[[Transaction], T], wait: bool = True) -> T | None:
        """One at a time, all or nothing. Unless `wait`, it may give None if another is at work."""

    def prepare(self) -> None:  # noqa: B027 (most need nothing)
        """Get ready for writing, once it is known to be blank or a monitor's."""

    @abstractmethod
    def close(self) -> None: ...


def pages(transaction: Transaction, table: Table, size: int) -> Iterator[list[Row]]:
    """Give a table's rows in order of their keys."""
    order = f"order by {table.key} limit {size}"
    rows = transaction.query(f"select * from {table} {order}")
    while rows:
        yield rows
        rows = transaction.query(
            f"select * from {table} where {table.key} > ? {order}", rows[-1][0]
        )


def copy_tables(source: Transaction, target: Transaction, tables: list[Table]) -> None:
    for table in tables:
        target.query(f"delete from {table}")
        for rows in pages(source, table, PAGE_RUNS if table in (EVENTS, SCORED) else PAGE_ROWS):
            if table is EVENTS:  # they are numbered anew, so that later ones follow them
                for row in rows:
                    target.query(APPEND, *row[1:])
            else:
                target.insert(table, list(zip(*rows, strict=True)))
