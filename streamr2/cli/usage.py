"""What the commands share: their options, and how they stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from streamr2.inputs.text import printable


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


class StatusFormat(StrEnum):
    table = "table"
    json = "json"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


def column(help: str) -> typer.models.OptionInfo:
    return Option(metavar="COL", help=help)  # type: ignore[no-any-return]


FormatOption = Annotated[Format, Option(help="JSON and CSV have every row, at full precision.")]
Features = Annotated[int | None, Option(min=0, metavar="P", help="Also give adjusted R².")]
Save = Annotated[Path | None, Option(metavar="STATE.json", help="Save the shards, for `merge`.")]
Database = Annotated[str, Argument(metavar="MONITOR", help="A file, or a postgresql:// URL.")]
Window = Annotated[
    str | None, Option(metavar="1h", help="Judge this one window, not 1, 6 and 24 hours.")
]
FailUnder = Annotated[
    float | None, Option(metavar="R2", help="Exit 1 if a model's overall R² is lower or undefined.")
]


class NoRepeats(TyperCommand):
    """Of `--by a --by b`, the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if not option.multiple and given.count(option) > 1:
                ctx.fail(f"{option.opts[0]} can be given only once")
        return super().parse_args(ctx, args)


@contextmanager
def clear_errors() -> Iterator[None]:
    """Bad input gets one line and status 2; Ctrl-C gets status 130."""
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)  # DuckDB may turn the exception into one of its own
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if not interrupts:
            typer.echo(printable(f"streamr2: {error}"), err=True)
            raise typer.Exit(2) from None
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupts:
            raise typer.Exit(130)
