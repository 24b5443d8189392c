"""The commands and their options. Heavy imports wait until needed, so that --help is quick."""

from contextlib import closing
from typing import Annotated

import typer
from typer import Argument, Option

from streamr2 import __version__
from streamr2.accumulators.shards import Shards
from streamr2.cli.exits import Commands
from streamr2.cli.file_options import Files, reads_files, with_columns
from streamr2.cli.finishing import check_figure, finish, twin_groups
from streamr2.cli.merging import check_destination, load_shards
from streamr2.cli.monitor_commands import (
    accept,
    copy,
    mute,
    record,
    report,
    retire,
    rows,
    serve,
    status,
)
from streamr2.cli.usage import (
    Every,
    FailUnder,
    Features,
    Format,
    FormatOption,
    NoRepeats,
    Plot,
    Save,
    check_usage,
    column,
    print_notes,
)
from streamr2.evaluation.job import UNNAMED, Job
from streamr2.evaluation.options import Options
from streamr2.evaluation.scorecard import Scorecard, sums_of
from streamr2.files.request import Request
from streamr2.inputs.zones import NaiveTimes, period_text
from streamr2.saving.files import save as save_state

app = typer.Typer(
    cls=Commands,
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
@reads_files
def score(
    request: Request,
    files: Files,
    true: Annotated[str, column("The actual values.")],
    pred: Annotated[list[str], column("A model's predictions. Repeat it to compare models.")],
    weight: Annotated[str | None, column("Row weights; 0 masks a row.")] = None,
    by: Annotated[list[str] | None, column("Score each group. Repeat it for several keys.")] = None,
    every: Every = None,
    tz: Annotated[str, Option(metavar="ZONE", help="The clock of the periods.")] = "UTC",
    naive_times: Annotated[
        NaiveTimes | None,
        Option(help="Whether a time without a zone is in UTC, or on the clock of --tz."),
    ] = None,
    baseline: Annotated[str | None, column("Predictions to measure skill against.")] = None,
    metrics: Annotated[
        str | None, Option(metavar="NAMES", help="Which to give, such as r2,mape,p90.")
    ] = None,
    n_features: Features = None,
    actuals: Annotated[
        str | None, Option(metavar="FILE", help="Where --true is, if not in the log.")
    ] = None,
    on: Annotated[
        list[str] | None, column("The id by which --actuals is matched. Repeat it for several.")
    ] = None,
    format: FormatOption = Format.table,
    plot: Plot = None,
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
    from streamr2.evaluation.engines.paths import Actuals, score_files

    time = " + ".join(name or UNNAMED for name in request.times) or None
    check_figure(plot)
    check_usage(
        (every and not time, "--every needs --time"),
        (time and not every and not plot, "--time needs --every, such as --every 1d"),
        (tz != "UTC" and not every, "--tz needs --every"),
        (shard is not None and not save, "--shard needs --save"),
        (save and "-" in files and not shard, "standard input has no name; pass --shard"),
        ((actuals is None) != (not on), "--actuals and --on go together"),
        (not true, "a column's name cannot be empty"),
    )
    models, keys = list(dict.fromkeys(pred)), by or []
    predicted = list(dict.fromkeys(models if baseline is None else [*models, baseline]))
    request = with_columns(request, predicted if actuals else [true, *predicted], weight, keys)
    check_destination(save)
    every = every and period_text(every, "--every")
    names = None if metrics is None else [name.strip() for name in metrics.split(",")]
    missing = list(request.missing)
    options = Options(true, models, weight, keys, time, every, missing, tz, baseline, names)
    options.check()
    job, shards = Job(options, {}, "omit", naive_times=naive_times), Shards()
    sample = job.new_sample() if plot else None
    join, apart = Actuals(actuals, tuple(on)) if actuals and on else None, bool(save and not shard)
    notes: list[str] = []
    card = None
    with closing(score_files(files, job, request, notes, join, apart, sample)) as parts:
        for name, part in parts:
            if apart:
                shards.add(name, part)
            card = part if card is None else card.__iadd__(part)
    sums = sums_of(card or job.empty())
    sums.sample = sample
    print_notes(notes + twin_groups(sums))
    if save:
        if shard:
            shards.add(shard, Scorecard(sums))
        save_state(shards, save)
    finish(sums, format, plot, n_features, fail_under)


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
    check_destination(save)
    shards = load_shards(states)
    card = shards.total(expect)
    if save:
        save_state(shards, save)
    finish(sums_of(card), format, None, n_features, fail_under)


for command in (record, report, status, rows, serve, mute, accept, retire, copy):
    app.command(cls=NoRepeats)(command)
