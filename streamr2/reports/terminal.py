"""Fits a table to a terminal. Names may fold, but headings and numbers are never cut."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple, Self

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

WIDEST_CHARACTER = 2  # as in Chinese


class Column(NamedTuple):
    """The first text is the heading. Widths count a terminal's cells, and not characters."""

    texts: Sequence[str]
    least: int  # the width below which it is never folded
    wanted: int  # the width that it keeps for as long as a spare column can be left out
    justify: Literal["left", "right"] = "left"

    @classmethod
    def of_names(cls, texts: Sequence[str], wanted: int = 0) -> Self:
        """Its cells may fold anywhere."""
        least = min(_widest(texts), max(cell_len(texts[0]), WIDEST_CHARACTER))
        return cls(texts, least, max(least, min(wanted, _widest(texts))))

    @classmethod
    def of_words(cls, texts: Sequence[str]) -> Self:
        """Its cells may fold between words."""
        least = _widest([texts[0], *(word for text in texts for word in text.split())])
        return cls(texts, least, least)

    @classmethod
    def of_periods(cls, texts: Sequence[str]) -> Self:
        """Its cells never fold."""
        return cls(texts, _widest(texts), _widest(texts))

    @classmethod
    def of_numbers(cls, texts: Sequence[str]) -> Self:
        """Its cells never fold, and stand to the right."""
        return cls(texts, _widest(texts), _widest(texts), "right")


def plain_console() -> Console:
    """Make one that takes no text for markup."""
    return Console(markup=False, emoji=False, highlight=False)


def print_table(
    console: Console, columns: list[Column], spare: list[Column], full_format: str, gap: int = 2
) -> None:
    """Print the columns, less as many of the `spare` ones, in their order, as it takes to fit.

    If the rest still cannot fit, the lines are printed whole, and the terminal wraps them.
    Rich's own tables would cut them. `full_format` is the `--format` that has every column.
    """
    left_out = []
    for column in spare:
        if sum(kept.wanted + gap for kept in columns) - gap > console.width:
            columns = [kept for kept in columns if kept is not column]
            left_out.append(column.texts[0])
    widths = _widths(columns, console.width - gap * (len(columns) - 1))
    heading, *lines = _lines(console, columns, widths, gap)
    console.print(heading, style="bold", soft_wrap=True)
    if lines:
        console.print("\n".join(lines), soft_wrap=True)
    if left_out:
        note = f"No room for {', '.join(left_out)}; --format {full_format} has all."
        console.print(note, style="italic dim")


def _widest(texts: Sequence[str]) -> int:
    return max(map(cell_len, texts))


def _widths(columns: list[Column], room: int) -> list[int]:
    """Narrow the widest column that can still fold, until all fit the room or none can fold."""
    widths = [max(column.least, min(_widest(column.texts), room)) for column in columns]
    while sum(widths) > room:
        foldable = [i for i, column in enumerate(columns) if widths[i] > column.least]
        if not foldable:
            break
        widths[max(foldable, key=widths.__getitem__)] -= 1
    return widths


def _lines(console: Console, columns: list[Column], widths: list[int], gap: int) -> Iterator[str]:
    def folded(text: str, column: Column, width: int) -> list[str]:
        if cell_len(text) <= width:
            spaces = " " * (width - cell_len(text))
            return [spaces + text if column.justify == "right" else text + spaces]
        lines = Text(text).wrap(console, width, justify=column.justify, overflow="fold")
        return [line.plain for line in lines]

    for row in zip(*(column.texts for column in columns), strict=True):
        for parts in zip_longest(*map(folded, row, columns, widths, strict=True)):
            cells = (part or " " * width for part, width in zip(parts, widths, strict=True))
            yield (" " * gap).join(cells).rstrip()
