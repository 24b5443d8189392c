"""What the monitor asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from streamr2.monitor.store.schema import EVENTS, Table

T = TypeVar("T")
Row = tuple[Any, ...]
TIMEOUT = 30  # seconds that a call waits for a lock
APPEND = f"insert into {EVENTS} ({', '.join(list(EVENTS.columns)[1:])}) values (?, ?, ?, ?, ?)"


class Transaction(ABC):
    """SQL has ? for its parameters, and names tables as `streamr2.name`."""

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def fetch(self, table: Table, keys: Sequence[Any], columns: str = "*") -> list[Row]:
        """The rows that have these keys, in any order."""

    @abstractmethod
    def insert(self, table: Table, columns: Sequence[Sequence[Any]]) -> None: ...

    @abstractmethod
    def update(self, table: Table, columns: Sequence[Sequence[Any]]) -> None:
        """Replace the rows that have these keys."""

    @abstractmethod
    def delete(self, table: Table, keys: Sequence[Any]) -> None: ...

    @abstractmethod
    def version(self) -> int | None:
        """The schema's; None where there is nothing yet. Another program's data raises."""

    @abstractmethod
    def create_tables(self) -> None: ...


class Database(ABC):
    """Its failures raise OSError, and change nothing. No message holds a password."""

    name: str  # to show
    address: Any  # to open it again

    @abstractmethod
    def now(self, ask: bool = True) -> float:
        """Epoch seconds, by the clock that all writers share. Unless `ask`, it never waits."""

    @abstractmethod
    def append(self, events: list[Row]) -> None:
        """Store rows of events, all or none."""

    @abstractmethod
    def read(self, work: Callable[[Transaction], T]) -> T:
        """On one snapshot, and without holding up a writer."""

    @abstractmethod
    def change(self, work: Callable[[Transaction], T], wait: bool = True) -> T | None:
        """One at a time, all or nothing. Unless `wait`, it may give None if another is at work."""

    def prepare(self) -> None:  # noqa: B027 (most need nothing)
        """Get ready for writing, once it is known to be blank or a monitor's."""

    @abstractmethod
    def close(self) -> None: ...
