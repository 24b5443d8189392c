"""The commands that work on a monitor."""

import signal
from typing import Annotated

import typer
from typer import Argument, Option

import streamr2
from streamr2.cli.exits import VerdictFailed
from streamr2.cli.file_options import Files, reads_files, with_columns
from streamr2.cli.finishing import check_figure, finish, save_figure
from streamr2.cli.usage import (
    Database,
    Every,
    Format,
    FormatOption,
    Plot,
    StatusFormat,
    Window,
    check_usage,
    column,
    print_notes,
)
from streamr2.evaluation.scorecard import sums_of
from streamr2.files.request import Request
from streamr2.inputs.extras import require
from streamr2.inputs.text import printable

PLOTTED_SPAN, MOST_PLOTTED = "7d", 6
Model = Annotated[str, Argument(metavar="MODEL")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="An ISO time, or a duration back, such as 7d.")
]
OneSegment = Annotated[
    str | None, Option(metavar="NAME", help="One segment alone, such as city=oslo.")
]


@reads_files
def record(
    request: Request,
    database: Database,
    files: Files,
    id: Annotated[str, column("The ids that pair labels with predictions.")],
    true: Annotated[str | None, column("The actual values.")] = None,
    pred: Annotated[
        list[str] | None, column("A model's predictions. Repeat it for several models.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model's name, if not its column's.")
    ] = None,
    segment: Annotated[
        list[str] | None, column("A dimension of the segment. Repeat it for several.")
    ] = None,
    last_wins: Annotated[
        bool,
        Option("--last-wins", help="If an id comes twice, let the later row correct the other."),
    ] = False,
) -> None:
    """Load predictions, labels or both into a monitor. It is safe to run twice.

    \b
    Example:
      streamr2 record eta.db orders.csv --id order --pred eta --time made --segment city
    """
    from streamr2.cli.record import Layout, record_files

    pred, segment = list(dict.fromkeys(pred or ())), segment or []
    describes = request.times or segment
    check_usage(
        (true is None and not pred, "give --true, --pred or both"),
        (model is not None and len(pred) != 1, "--model names the model of one --pred"),
        (describes and not pred, "--time and --segment describe predictions, so need --pred"),
    )
    numbers = pred if true is None else [true, *pred]
    request = with_columns(request, numbers, None, segment)._replace(ids=(id,))
    layout = Layout(true, {model or name: name for name in pred}, last_wins)
    notes: list[str] = []
    counts = record_files(database, files, request, layout, notes)
    print_notes(notes)
    typer.echo(str(counts))


def report(
    database: Database,
    model: Annotated[str | None, Option(metavar="NAME", help="One model, if not all.")] = None,
    by: Annotated[
        list[str] | None, Option(metavar="NAME", help="A dimension of the segments. Repeatable.")
    ] = None,
    every: Every = None,
    since: Since = None,
    format: FormatOption = Format.table,
    plot: Plot = None,
) -> None:
    """Print a monitor's scores by segment and period.

    \b
    Example:
      streamr2 report eta.db --by city --since 7d --plot week.png
    """
    from streamr2.monitor.reader import reading

    check_figure(plot)
    with reading(database) as monitor:
        card = monitor.scorecard(model, by, every, since)
    finish(sums_of(card), format, plot)


def status(
    database: Database,
    window: Window = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Also list the incidents since then, such as 28d.")
    ] = None,
    plot: Plot = None,
    format: Annotated[StatusFormat, Option(help="JSON has every metric.")] = StatusFormat.table,
) -> None:
    """Print a monitor's verdicts. Exit 1 if anything needs attention.

    \b
    Example:
      streamr2 status eta.db --since 28d --plot month.png
    """
    from streamr2.monitor.reader import reading, view
    from streamr2.monitor.verdicts.report import needs_attention
    from streamr2.reports.status import print_status, print_status_json
    from streamr2.reports.wording import urgency

    check_figure(plot)
    start = since or PLOTTED_SPAN
    with reading(database) as monitor:
        report = monitor.report(window)
        models = [model for model, segment in report.health if not segment]
        models.sort(key=lambda model: urgency(report.health[model, None]))
        wanted = models if since else models[:MOST_PLOTTED] if plot else []
        views = [view(monitor, model, None, start, window) for model in wanted]
    if plot and views:
        from streamr2.reports.monitor_figure import draw

        save_figure(lambda: draw(views[:MOST_PLOTTED]), plot)
    if plot and not 0 < len(models) <= MOST_PLOTTED:
        shown = f"shows the {MOST_PLOTTED} models that most need attention"
        print_notes([f"the figure {shown}" if models else "there is no model to draw"])
    incidents = sorted((one for v in views for one in v.incidents), key=lambda one: one.start)
    printer = print_status_json if format == StatusFormat.json else print_status
    printer(report, incidents if since else None)
    if needs_attention(report):
        raise VerdictFailed


def rows(
    database: Database,
    model: Annotated[str | None, Option(metavar="NAME", help="One model, if not all.")] = None,
    segment: OneSegment = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="An ISO time, or a duration back. 1d by default.")
    ] = None,
    worst: Annotated[int, Option(metavar="N", help="The most rows to print.")] = 20,
    id: Annotated[
        str | None, Option("--id", metavar="ID", help="Print this id's rows instead.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Print the rows with the largest errors, or those of one id.

    \b
    Example:
      streamr2 rows eta.db --model eta --segment city=oslo --since 6h
    """
    from streamr2.monitor.kept_rows import as_columns
    from streamr2.monitor.reader import reading, worst_kept
    from streamr2.reports.status import print_rows

    narrows = model or segment or since
    check_usage((id is not None and narrows, "--id takes no --model, --segment or --since"))
    with reading(database) as monitor:
        if id is None:
            models, start = [model] if model else monitor.models(), since or "1d"
            found, note = worst_kept(monitor, models, segment, start, worst)
            print_notes([note] if note else [])
        columns = as_columns(found, with_model=True) if id is None else monitor.lookup(id)
    print_rows(columns, format)


def serve(
    database: Database,
    host: Annotated[
        str, Option(help="It has no authentication, so widen this with care.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 9108,
    window: Window = None,
    show_rows: Annotated[
        bool, Option("--show-rows", help="Also show the worst rows, with their ids and values.")
    ] = False,
) -> None:
    """Serve a monitor's web pages, and its metrics for Prometheus, read-only.

    \b
    Example:
      streamr2 serve eta.db
    """
    require("cli", "jinja2", "prometheus_client")
    from streamr2.reports.web.server import Site, listening

    site = Site(database, window, show_rows)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a scraper may hang up
    try:
        server = listening(site, host, port)
    except OSError as error:
        raise OSError(f"cannot listen on --host {host} --port {port}: {error}") from None
    url = f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
    typer.echo(f"serving {url}/ and {url}/metrics", err=True)
    with server:
        server.serve_forever()


def mute(
    database: Database,
    model: Model,
    duration: Annotated[
        str, Option("--for", metavar="6h", help="How long the mute lasts. 0s ends it.")
    ],
    segment: OneSegment = None,
) -> None:
    """Keep a model's alarms from paging anyone for a while. Its status stays true.

    \b
    Example:
      streamr2 mute eta.db eta --for 6h
    """
    from streamr2.monitor.reader import view
    from streamr2.reports.wording import moment

    with _existing(database) as monitor:
        monitor.mute(model, duration, segment)
        health = view(monitor, model, segment, "1d").health
    until = health and health.muted_until
    state = f"is muted until {moment(until)}" if until else "is not muted"
    typer.echo(printable(f"{segment or model} {state}."))


def accept(database: Database, model: Model, segment: OneSegment = None) -> None:
    """End a model's alarms by taking what they flag as the usual from now on.

    \b
    Example:
      streamr2 accept eta.db eta --segment city=oslo
    """
    with _existing(database) as monitor:
        monitor.accept(model, segment)


def retire(database: Database, model: Model, segment: OneSegment = None) -> None:
    """Stop judging a model or a segment whose silence is meant. A new prediction revives it.

    \b
    Example:
      streamr2 retire eta.db eta --segment city=oslo
    """
    with _existing(database) as monitor:
        monitor.retire(model, segment)


def copy(database: Database, target: Annotated[str, Argument(metavar="EMPTY_MONITOR")]) -> None:
    """Copy a monitor, as from a file to PostgreSQL. Stop its writers first."""
    from streamr2.monitor.store.copy import copy_monitor

    copy_monitor(database, target)


def _existing(database: str) -> streamr2.Monitor:
    from streamr2.monitor.store.connect import open_to_read

    open_to_read(database).close()  # a mistyped name must not make a new one
    return streamr2.Monitor(database)
