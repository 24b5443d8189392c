"""The refusal of one value."""

from typing import Any


class InputError(ValueError):
    """A value that cannot be scored: its `column`, its `row` from 0, and the `cause`.

    `row` is None for a lone value. `part` is the output or partition that it stood in, if any.
    """

    def __init__(
        self,
        column: Any,
        row: int | None,
        cause: str,
        part: str | None = None,
        in_table: bool = False,  # the column is a table's, not an argument
    ) -> None:
        super().__init__(column, row, cause, part, in_table)
        self.column, self.row, self.cause, self.part = column, row, cause, part
        self._in_table = in_table

    def __str__(self) -> str:
        if self._in_table:
            place = f"column {self.column!r}" + ("" if self.row is None else f", row {self.row}")
        else:
            place = self.column if self.row is None else f"{self.column}[{self.row}]"
        return f"{f'{self.part}: ' if self.part else ''}{place} {self.cause}"


def in_part(error: ValueError, part: str) -> ValueError:
    """The same refusal, placed in one output or partition."""
    if isinstance(error, InputError):
        return InputError(error.column, error.row, error.cause, part, error._in_table)
    return ValueError(f"{part}: {error}")
