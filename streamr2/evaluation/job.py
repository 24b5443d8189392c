"""What to score in a table, and the scoring of its pieces."""

from collections.abc import Iterable
from datetime import date
from numbers import Number
from types import NoneType
from typing import Any, NamedTuple

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.container import absorb
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.summing import summarise_groups
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import as_column
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import Codes, combine, number_keys
from streamr2.inputs.scalars import NanPolicy, omits

NAME_TYPES = (str, bytes, Number, date, tuple, NoneType)  # pandas takes all of these


class Job(NamedTuple):
    """What to score. Engines send it to their workers."""

    y_true: str
    y_pred: str
    weight: str | None
    by: str | list[str] | None
    nan_policy: NanPolicy

    def names(self, available: Iterable[Any]) -> list[str]:
        """The columns to read, each once."""
        keys = self.by if isinstance(self.by, list) else [self.by]
        wanted = [self.y_true, self.y_pred, self.weight, *keys]
        for name in wanted:
            if not isinstance(name, NAME_TYPES):
                raise TypeError(
                    f"score_table takes one name for each column, not a {type(name).__name__}; "
                    "add it to the table as a column, or give score() the columns themselves"
                )
        names, available = [n for n in dict.fromkeys(wanted) if n is not None], list(available)
        for name in names:
            if available.count(name) != 1:
                fault = "several columns" if name in available else "no column"
                raise ValueError(
                    f"the table has {fault} {name!r}; its columns are {available!r:.300}"
                )
        return names

    def empty(self) -> Any:
        return (Accumulator if self.by is None else Grouped)(nan_policy=self.nan_policy)

    def score(self, pieces: Iterable[Any]) -> Any:
        """Each piece gives its columns by name."""
        state, first = self.empty(), 0
        for piece in pieces:
            rows = (
                piece[self.y_true],
                piece[self.y_pred],
                None if self.weight is None else piece[self.weight],
            )
            keys, codes = self._numbered(piece, first)
            try:
                if codes is None:
                    state.update_many(*rows)
                else:
                    batch = Batch(*rows, omits(self.nan_policy))
                    absorb(state, keys, summarise_groups(batch, codes, len(keys)))
            except InputError as error:
                names = {"y_true": self.y_true, "y_pred": self.y_pred, "weight": self.weight}
                raise _in_table(error, names[error.column], first) from None
            first += len(rows[0])
        return state

    def _numbered(self, piece: Any, first: int) -> tuple[list[Any], Codes | None]:
        if self.by is None:
            return [], None
        parts = []
        for name in self.by if isinstance(self.by, list) else [self.by]:
            try:
                parts.append(number_keys(as_column(piece[name], "keys")))
            except InputError as error:
                raise _in_table(error, name, first) from None
        return combine(parts) if isinstance(self.by, list) else parts[0]


def _in_table(error: InputError, column: object, first: int) -> InputError:
    row = None if error.row is None else first + error.row
    return InputError(column, row, error.cause, in_table=True)
