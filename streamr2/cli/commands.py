"""The commands and their options. Heavy imports wait until needed, so that --help is quick."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamr2 import __version__
from streamr2.accumulators.shards import Shards
from streamr2.cli.merging import check_destination, load_shards
from streamr2.cli.monitor_commands import accept, copy, retire, serve, status
from streamr2.cli.records import pages, print_csv, print_json
from streamr2.cli.usage import (
    DateOrder,
    FailUnder,
    Features,
    Format,
    FormatOption,
    NoRepeats,
    Save,
    clear_errors,
    column,
)
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Columns, Scorecard
from streamr2.evaluation.verdicts import Degradations
from streamr2.inputs.durations import duration_seconds, duration_text
from streamr2.inputs.text import printable
from streamr2.saving.files import save as save_state

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def show_version(asked: bool) -> None:
    if asked:
        print(f"streamr2 {__version__}")
        raise typer.Exit


@app.callback()
def streamr2(
    version: Annotated[
        bool, Option("--version", callback=show_version, help="Show the version.")
    ] = False,
) -> None:
    """Score regression models from their prediction logs.

    \b
    Example:
      streamr2 score log.csv --true actual --pred forecast
    """


@app.command(cls=NoRepeats)
def score(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="CSV, TSV, Parquet or JSON Lines, gzipped or not; "
            "globs; folders; - for standard input.",
        ),
    ],
    true: Annotated[str, column("The actual values.")],
    pred: Annotated[list[str], column("A model's predictions. Repeat it to compare models.")],
    weight: Annotated[str | None, column("Row weights; 0 masks a row.")] = None,
    by: Annotated[str | None, column("Score each group.")] = None,
    time: Annotated[str | None, column("The rows' times.")] = None,
    every: Annotated[
        str | None, Option(metavar="1d", help="Score each UTC period, such as 5m, 1h or 7d.")
    ] = None,
    n_features: Features = None,
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Another marker of a missing value, such as -999."),
    ] = None,
    sep: Annotated[
        str | None, Option(metavar="C", help="The field separator, if it is not found.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="C", help="The decimal mark: . or ,")] = None,
    date_order: Annotated[
        DateOrder | None, Option(help="How to read dates such as 01/02/2024.")
    ] = None,
    format: FormatOption = Format.table,
    plot: Annotated[
        Path | None, Option(metavar="OUT.png", help="Draw a figure, as PNG or SVG.")
    ] = None,
    save: Save = None,
    shard: Annotated[
        str | None, Option(metavar="ID", help="Save all the rows as one shard of this name.")
    ] = None,
    fail_under: FailUnder = None,
) -> None:
    """Print each model's metrics, and why its R² is below 1.

    \b
    Example:
      streamr2 score log.csv --true actual --pred old --pred new \\
        --time stamp --every 1d --plot scores.png
    """
    with clear_errors():
        from streamr2.cli.scoring import score_files
        from streamr2.evaluation.files.spelling import Hints

        sep = "\t" if sep in ("\\t", "tab") else sep
        ending = plot and plot.suffix.lower()
        for wrong, rule in [
            (every and not time, "--every needs --time"),
            (time and not every and not plot, "--time needs --every, such as --every 1d"),
            (sep is not None and (len(sep) != 1 or sep in '"\r\n'), "--sep must be one character"),
            (decimal not in (None, ".", ","), "--decimal must be . or ,"),
            (plot and ending not in (".png", ".svg"), "--plot must end in .png or .svg"),
            (plot and not plot.parent.is_dir(), "--plot names a folder that does not exist"),
            (shard is not None and not save, "--shard needs --save"),
            (save and "-" in files and not shard, "standard input has no name; pass --shard"),
            ("" in (true, *pred, weight, by, time), "a column's name cannot be empty"),
        ]:
            if wrong:
                raise ValueError(rule)
        check_destination(save)
        every = every and duration_text(duration_seconds(every, "--every"))
        columns = Columns(
            true, list(dict.fromkeys(pred)), weight, by, time, every, sorted(set(missing or []))
        )
        card, shards, sample = Scorecard(columns), Shards(), Sample(len(columns.pred))
        hints = Hints(sep, decimal, date_order)
        with closing(score_files(files, columns, hints, sample if plot else None)) as parts:
            for name, part in parts:
                card += part
                if save and not shard:
                    shards.add(name, part)
        if save:
            if shard:
                shards.add(shard, card)
            save_state(shards, save)
        degradations = Degradations(card)
        if plot:
            from streamr2.evaluation.figure import draw

            with warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
                draw(card, sample, degradations).savefig(plot)
        finish(card, degradations, format, n_features, fail_under)


@app.command(cls=NoRepeats)
def merge(
    states: Annotated[
        list[str], Argument(metavar="STATE.json...", help="Files, globs or folders.")
    ],
    expect: Annotated[
        int | None, Option(min=0, metavar="N", help="Stop unless there are N shards.")
    ] = None,
    n_features: Features = None,
    format: FormatOption = Format.table,
    save: Save = None,
    fail_under: FailUnder = None,
) -> None:
    """Combine saved states, and print what `score` would on all their rows.

    A shard that comes twice counts once.

    \b
    Example:
      streamr2 merge states/*.json --expect 24
    """
    with clear_errors():
        check_destination(save)
        shards = load_shards(states)
        card = shards.total(expect)
        if save:
            save_state(shards, save)
        finish(card, Degradations(card), format, n_features, fail_under)


for command in (status, serve, accept, retire, copy):
    app.command(cls=NoRepeats)(command)


def finish(
    card: Scorecard,
    degradations: Degradations,
    format: Format,
    n_features: int | None,
    fail_under: float | None,
) -> None:
    if format == Format.table:
        from streamr2.cli.report import print_tables

        print_tables(card, n_features, degradations)
    else:
        (print_json if format == Format.json else print_csv)(pages(card, n_features))
    if fail_under is not None:
        failed = {model: acc.r2 for model, acc in card.totals().items() if not acc.r2 >= fail_under}
        for model, r2 in failed.items():
            verdict = "is undefined" if r2 != r2 else f"of {r2:.6g} is below {fail_under:g}"
            typer.echo(printable(f"streamr2: {model}: R² {verdict}"), err=True)
        raise typer.Exit(1 if failed else 0)
