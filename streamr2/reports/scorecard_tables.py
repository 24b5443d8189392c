"""A scorecard's tables, fitted to a terminal."""

from rich.console import Console

from streamr2.evaluation.sums import Sums
from streamr2.reports.scorecard_text import Section, sections, sentences
from streamr2.reports.scorecard_verdicts import Degradations
from streamr2.reports.terminal import Column, plain_console, print_table

ROOM_FOR_A_NAME = 24  # spare numbers are left out before a name is folded to less than this


def print_tables(sums: Sums, n_features: int | None, degradations: Degradations) -> None:
    console = plain_console()
    *breakdowns, overall = sections(sums, n_features, degradations)
    spare = [] if sums.options.metrics else ["mae", "bias", "pearson_r2", "rmse"]
    for section, model in zip(breakdowns, filter(sums.cells.get, sums.cells), strict=False):
        is_cut = len(section.numbers["n"]) <= len(sums.cells[model])
        console.print(section.title + " (--format csv has them all)" * is_cut, style="bold")
        _print_section(console, section, spare)
        console.print()
    _print_section(console, overall, spare)
    for sentence in sentences(sums, degradations):
        console.print(f"\n{sentence}")


def _print_section(console: Console, section: Section, spare: list[str]) -> None:
    """If room is short, the `spare` numbers are left out, or else all but the first three."""
    names = [
        Column.of_periods(texts) if key == "period" else Column.of_names(texts, ROOM_FOR_A_NAME)
        for key, texts in section.names.items()
    ]
    numbers = {key: Column.of_numbers(texts) for key, texts in section.numbers.items()}
    last_first = [key for key in list(numbers)[:2:-1] if key != "skill"]
    spare = spare or sorted(last_first, key=lambda key: key != "interval")
    print_table(console, [*names, *numbers.values()], [numbers[key] for key in spare], "csv")
