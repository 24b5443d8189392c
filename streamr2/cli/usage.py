"""What the commands share: their options, and how they stop."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

from streamr2.files.request import Request
from streamr2.inputs.text import printable

MOST_NOTES = 10


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


class StatusFormat(StrEnum):
    table = "table"
    json = "json"


class Quoting(StrEnum):
    double = "double"
    backslash = "backslash"
    none = "none"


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
Every = Annotated[
    str | None, Option(metavar="1d", help="Score each period: 5m, 1h, 7d... or 1w, 1mo, 1q, 1y.")
]
Plot = Annotated[Path | None, Option(metavar="OUT.png", help="Draw a figure, as PNG or SVG.")]
FailUnder = Annotated[
    float | None, Option(metavar="R2", help="Exit 1 if a model's overall R² is lower or undefined.")
]

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON, Parquet, Feather or workbooks; globs; folders; - for standard input.",
    ),
]
Time = Annotated[str | None, column("The rows' times.")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="Another marker of a missing value, such as -999."),
]
Separator = Annotated[
    str | None, Option(metavar="C", help="The field separator, if it is not found.")
]
Decimal = Annotated[str | None, Option(metavar="C", help="The decimal mark: . or ,")]
Quote = Annotated[
    Quoting | None,
    Option(help="How a quote inside quotes is written; none if quotes are only text."),
]
Order = Annotated[DateOrder | None, Option(help="How to read dates such as 01/02/2024.")]
TimeFormat = Annotated[
    str | None,
    Option(
        metavar="FORMAT", help="As for strptime, such as '%d.%m.%Y %H:%M'; %s is epoch seconds."
    ),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of text that is not UTF-8, such as cp1252.")
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The workbook's sheet, if several have the columns.")
]
NoHeader = Annotated[bool, Option("--no-header", help="The columns go by number, from 1.")]


def file_request(
    context: typer.Context, numbers: list[str], weight: str | None, keys: list[str]
) -> Request:
    """From the options above, which every command that reads logs has."""
    given = context.params
    separator = "\t" if given["sep"] in ("\\t", "tab") else given["sep"]
    check_usage(
        (
            separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'),
            "--sep must be one ASCII character",
        ),
        (given["decimal"] not in (None, ".", ","), "--decimal must be . or ,"),
        ("" in (*numbers, weight, given["time"], *keys), "a column's name cannot be empty"),
        (len(set(numbers)) < len(numbers), "--true and --pred name the same column"),
    )
    settled = {
        name: given[name]
        for name in ("time", "decimal", "quote", "date_order", "time_format", "encoding", "sheet")
    }
    missing = tuple(sorted(set(given["missing"] or ())))
    return Request(
        numbers,
        weight,
        keys=tuple(keys),
        missing=missing,
        separator=separator,
        has_header=not given["no_header"],
        **settled,
    )


def check_usage(*rules: tuple[object, str]) -> None:
    for broken, rule in rules:
        if broken:
            raise ValueError(rule)


def print_notes(notes: list[str]) -> None:
    more = [f"and {len(notes) - MOST_NOTES:,} more notes"] * (len(notes) > MOST_NOTES)
    for note in sorted(notes)[:MOST_NOTES] + more:
        typer.echo(printable(f"streamr2: note: {note}"), err=True)


class NoRepeats(TyperCommand):
    """Of `--true a --true b`, the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if not option.multiple and given.count(option) > 1:
                ctx.fail(f"{option.opts[0]} can be given only once")
        return super().parse_args(ctx, args)


class Discreet(TyperGroup):
    """The parser repeats an argument that is out of place, and a monitor's URL may be one."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):
                error.message = without_passwords(error.message)
            raise


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^/\s:@]*:)\S*(?=@)|(password=)[^\s&]*", r"\1\2***", text)


@contextmanager
def clear_errors() -> Iterator[None]:
    """Bad input gets one line and status 2; Ctrl-C gets status 130."""
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)  # a library may turn the exception into one of its own
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if not interrupts:
            typer.echo(printable(without_passwords(f"streamr2: {error}")), err=True)
            raise typer.Exit(2) from None
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupts:
            raise typer.Exit(130)
