"""The commands and their options. Heavy imports wait until needed, so that --help is quick."""

import math
import warnings
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamr2 import __version__
from streamr2.accumulators.shards import Shards
from streamr2.cli.merging import check_destination, load_shards
from streamr2.cli.monitor_commands import accept, copy, record, retire, serve, status
from streamr2.cli.records import pages, print_csv, print_json
from streamr2.cli.usage import (
    Decimal,
    Encoding,
    FailUnder,
    Features,
    Files,
    Format,
    FormatOption,
    Missing,
    NoHeader,
    NoRepeats,
    Order,
    Quote,
    Save,
    Separator,
    Sheet,
    Time,
    TimeFormat,
    check_usage,
    clear_errors,
    column,
    file_request,
    print_notes,
)
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Columns, Scorecard
from streamr2.evaluation.verdicts import Degradations
from streamr2.inputs.durations import duration_seconds, duration_text
from streamr2.inputs.text import printable
from streamr2.saving.files import save as save_state

MOST_UNPREDICTED = 0.05  # a model must not pass --fail-under by declining the hard rows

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
    context: typer.Context,
    files: Files,
    true: Annotated[str, column("The actual values.")],
    pred: Annotated[list[str], column("A model's predictions. Repeat it to compare models.")],
    weight: Annotated[str | None, column("Row weights; 0 masks a row.")] = None,
    by: Annotated[str | None, column("Score each group.")] = None,
    time: Time = None,
    every: Annotated[
        str | None, Option(metavar="1d", help="Score each UTC period, such as 5m, 1h or 7d.")
    ] = None,
    n_features: Features = None,
    actuals: Annotated[
        str | None, Option(metavar="FILE", help="Where --true is, if not in the log.")
    ] = None,
    on: Annotated[str | None, column("The id by which --actuals is matched.")] = None,
    missing: Missing = None,
    sep: Separator = None,
    decimal: Decimal = None,
    quote: Quote = None,
    date_order: Order = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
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
        from streamr2.cli.scoring import score_files, twin_groups

        ending, models = plot and plot.suffix.lower(), list(dict.fromkeys(pred))
        check_usage(
            (every and not time, "--every needs --time"),
            (time and not every and not plot, "--time needs --every, such as --every 1d"),
            (plot and ending not in (".png", ".svg"), "--plot must end in .png or .svg"),
            (plot and not plot.parent.is_dir(), "--plot names a folder that does not exist"),
            (shard is not None and not save, "--shard needs --save"),
            (save and "-" in files and not shard, "standard input has no name; pass --shard"),
            ((actuals is None) != (on is None), "--actuals and --on go together"),
        )
        request = file_request(
            context, models if actuals else [true, *models], weight, [] if by is None else [by]
        )
        check_destination(save)
        every = every and duration_text(duration_seconds(every, "--every"))
        columns = Columns(true, models, weight, by, time, every, list(request.missing))
        card, shards, sample = Scorecard(columns), Shards(), Sample(len(models))
        join, apart = (actuals, on) if actuals and on else None, bool(save and not shard)
        notes: list[str] = []
        with closing(
            score_files(files, columns, request, join, apart, sample if plot else None, notes)
        ) as parts:
            for name, part in parts:
                card += part
                if apart:
                    shards.add(name, part)
        print_notes(notes + twin_groups(card))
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


for command in (record, status, serve, accept, retire, copy):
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
        failures = []
        for (model, total), lacking in zip(card.totals().items(), card.unpredicted, strict=True):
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
