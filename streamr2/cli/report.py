"""A scorecard's tables, fitted to a terminal."""

from rich.console import Console
from rich.table import Table

from streamr2.evaluation.display import Section, sections, sentences
from streamr2.evaluation.sums import Sums
from streamr2.evaluation.verdicts import Degradations


def plain_console() -> Console:
    """One that takes no text for markup."""
    return Console(markup=False, emoji=False, highlight=False)


def print_tables(sums: Sums, n_features: int | None, degradations: Degradations) -> None:
    console = plain_console()
    *breakdowns, overall = sections(sums, n_features, degradations)
    spare = [] if sums.options.metrics else ["mae", "bias", "pearson_r2", "rmse"]
    for section, model in zip(breakdowns, filter(sums.cells.get, sums.cells), strict=False):
        is_cut = len(section.numbers["n"]) <= len(sums.cells[model])
        console.print(section.title + " (--format csv has them all)" * is_cut, style="bold")
        console.print(table(section, console.width, spare), "")
    console.print(table(overall, console.width, spare))
    for sentence in sentences(sums, degradations):
        console.print(f"\n{sentence}")


def table(section: Section, width: int, spare: list[str]) -> Table:
    """Names may fold, but a number is shown whole or not at all. `spare` ones go first."""
    names, numbers, dropped = section.names, dict(section.numbers), []
    last_first = [key for key in list(numbers)[:2:-1] if key != "skill"]
    for key in spare or sorted(last_first, key=lambda key: key != "interval"):
        columns = [*names.values(), *numbers.values()]
        needed = sum(min(24, max(map(len, texts))) + 2 for texts in columns) - 2
        if needed > width:
            dropped.append(numbers.pop(key)[0])
    caption = f"No room for {', '.join(dropped)}; --format csv has all." if dropped else None
    drawn = Table(box=None, pad_edge=False, caption=caption, caption_justify="left")
    for key, texts in names.items():
        drawn.add_column(texts[0], overflow="fold", no_wrap=key == "period")
    for texts in numbers.values():
        drawn.add_column(texts[0], justify="right", overflow="fold", no_wrap=True)
    for row in list(zip(*names.values(), *numbers.values(), strict=True))[1:]:
        drawn.add_row(*row)
    return drawn
