"""Draws and prints a scorecard, and says whether it passes."""

import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import typer

from streamr2.cli.exits import VerdictFailed
from streamr2.cli.usage import Format, check_usage, print_notes
from streamr2.evaluation.sums import Sums
from streamr2.inputs.text import printable
from streamr2.reports.scorecard_verdicts import Degradations

MOST_UNPREDICTED = 0.05  # a model must not pass --fail-under by declining the hard rows


def check_figure(plot: Path | None) -> None:
    check_usage(
        (plot and plot.suffix.lower() not in (".png", ".svg"), "--plot must end in .png or .svg"),
        (plot and not plot.parent.is_dir(), "--plot names a folder that does not exist"),
    )


def save_figure(draw: Callable[[], Any], path: Path) -> None:
    """Of all that Matplotlib may warn of, only a missing font is passed on."""
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.filterwarnings("always", "no installed font")
        draw().savefig(path)
    print_notes([str(warning.message) for warning in caught])


def twin_groups(sums: Sums) -> list[str]:
    for parts in zip(*next(iter(sums.cells.values())), strict=True):
        spellings: dict[str, str] = {}
        for group in sorted({part for part in parts if type(part) is str}):
            if (first := spellings.setdefault(group.casefold(), group)) != group:
                return [
                    f"the groups {first!r} and {group!r} differ only in letter case, and are "
                    "scored apart"
                ]
    return []


def finish(
    sums: Sums,
    format: Format,
    plot: Path | None = None,
    n_features: int | None = None,
    fail_under: float | None = None,
) -> None:
    degradations = Degradations(sums)
    if plot:
        from streamr2.reports.scorecard_figure import draw

        save_figure(lambda: draw(sums, degradations), plot)
    if format == Format.table:
        from streamr2.reports.scorecard_tables import print_tables

        print_tables(sums, n_features, degradations)
    else:
        from streamr2.reports.records import pages, print_csv, print_json

        (print_json if format == Format.json else print_csv)(pages(sums, n_features))
    if fail_under is not None:
        failures = list(_failures(sums, fail_under))
        for failure in failures:
            typer.echo(printable(f"streamr2: {failure}"), err=True)
        if failures:
            raise VerdictFailed


def _failures(sums: Sums, least: float) -> Iterator[str]:
    for (model, total), lacking in zip(sums.totals().items(), sums.unpredicted, strict=True):
        known = total.n + lacking
        if math.isnan(total.r2):
            yield f"{model}: R² is undefined"
        elif not total.r2 >= least:
            yield f"{model}: R² of {total.r2:.6g} is below {least:g}"
        elif lacking > MOST_UNPREDICTED * known:
            rows = f"{lacking:,} of the {known:,} rows with an actual value"
            yield f"{model}: {rows} lack a prediction"
