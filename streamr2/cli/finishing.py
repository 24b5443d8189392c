"""Draws and prints a scorecard, and says whether it passes."""

import math
import warnings
from itertools import pairwise
from pathlib import Path

import typer

from streamr2.cli.usage import Format, check_usage
from streamr2.evaluation.sums import Sums
from streamr2.evaluation.verdicts import Degradations
from streamr2.inputs.text import printable

MOST_UNPREDICTED = 0.05  # a model must not pass --fail-under by declining the hard rows


def check_figure(plot: Path | None) -> None:
    check_usage(
        (plot and plot.suffix.lower() not in (".png", ".svg"), "--plot must end in .png or .svg"),
        (plot and not plot.parent.is_dir(), "--plot names a folder that does not exist"),
    )


def twin_groups(sums: Sums) -> list[str]:
    for parts in zip(*next(iter(sums.cells.values())), strict=True):
        groups = {part for part in parts if type(part) is str}
        if len({group.casefold() for group in groups}) < len(groups):
            ordered = sorted(groups, key=lambda group: (group.casefold(), group))
            a, b = next(
                pair for pair in pairwise(ordered) if pair[0].casefold() == pair[1].casefold()
            )
            return [f"the groups {a!r} and {b!r} differ only in letter case, and are scored apart"]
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
        from streamr2.evaluation.figure import draw

        with warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
            draw(sums, degradations).savefig(plot)
    if format == Format.table:
        from streamr2.cli.report import print_tables

        print_tables(sums, n_features, degradations)
    else:
        from streamr2.cli.records import pages, print_csv, print_json

        (print_json if format == Format.json else print_csv)(pages(sums, n_features))
    if fail_under is not None:
        failures = []
        for (model, total), lacking in zip(sums.totals().items(), sums.unpredicted, strict=True):
            if not total.r2 >= fail_under:
                verdict = (
                    "is undefined"
                    if math.isnan(total.r2)
                    else f"of {total.r2:.6g} is below {fail_under:g}"
                )
                failures.append(f"{model}: R² {verdict}")
            elif lacking > MOST_UNPREDICTED * (total.n + lacking):
                failures.append(
                    f"{model}: {lacking:,} of the {total.n + lacking:,} rows with an actual value "
                    "lack a prediction"
                )
        for failure in failures:
            typer.echo(printable(f"streamr2: {failure}"), err=True)
        raise typer.Exit(1 if failures else 0)
