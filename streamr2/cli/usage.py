"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from streamr2.inputs.text import printable

MOST_NOTES = 10


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


class StatusFormat(StrEnum):
    table = "table"
    json = "json"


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


def _a_number(value: float | None) -> float | None:
    check_usage((value != value, "--fail-under must be a number"))
    return value


FailUnder = Annotated[
    float | None,
    Option(
        callback=_a_number,
        metavar="R2",
        help="Exit 1 if a model's overall R² is lower or undefined.",
    ),
]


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
