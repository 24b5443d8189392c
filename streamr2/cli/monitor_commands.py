"""The commands that work on a monitor."""

import signal
from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

import streamr2
from streamr2.cli.exits import VerdictFailed
from streamr2.cli.file_options import Files, reads_files, with_columns
from streamr2.cli.finishing import check_figure, finish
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

Model = Annotated[str, Argument(metavar="MODEL")]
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
    since: Annotated[
        str | None, Option(metavar="TIME", help="An ISO time, or a duration back, such as 7d.")
    ] = None,
    format: FormatOption = Format.table,
    plot: Plot = None,
) -> None:
    """Print a monitor's scores by segment and period.

    \b
    Example:
      streamr2 report eta.db --by city --since 7d --plot week.png
    """
    from streamr2.monitor.monitor import reading

    check_figure(plot)
    start: object = since
    if since and not since.strip().endswith(tuple("dhms")):
        try:
            start = datetime.fromisoformat(since)
        except ValueError:
            raise ValueError(f"--since is {since!r}; give the likes of 2024-01-31 or 7d") from None
    with reading(database) as monitor:
        card = monitor.scorecard(model, by, every, start)
    finish(sums_of(card), format, plot)


def status(
    database: Database,
    window: Window = None,
    format: Annotated[StatusFormat, Option(help="JSON has every metric.")] = StatusFormat.table,
) -> None:
    """Print a monitor's verdicts. Exit 1 if anything needs attention."""
    from streamr2.cli.status import print_status, print_status_json
    from streamr2.monitor.monitor import reading
    from streamr2.monitor.verdicts.report import needs_attention

    with reading(database) as monitor:
        report = monitor.report(window)
    (print_status_json if format == StatusFormat.json else print_status)(report)
    if needs_attention(report):
        raise VerdictFailed


def serve(
    database: Database,
    host: Annotated[
        str, Option(help="It has no authentication, so widen this with care.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 9108,
    window: Window = None,
) -> None:
    """Export a monitor's metrics to Prometheus, read-only."""
    from streamr2.prometheus import Collector

    import prometheus_client  # isort: skip (after the import that names a missing extra)

    # Describing collects once, so a wrong file or window stops the start.
    registry = prometheus_client.CollectorRegistry(auto_describe=True)
    registry.register(Collector(database, window))
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a scraper may hang up
    try:
        server, thread = prometheus_client.start_http_server(port, host, registry)
    except OSError as error:
        raise OSError(f"cannot listen on --host {host} --port {port}: {error}") from None
    typer.echo(f"serving http://{host}:{server.server_port}/metrics", err=True)
    while thread.is_alive():
        thread.join(1)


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
