"""The commands that work on a monitor."""

import signal
from contextlib import closing
from typing import Annotated

import typer
from typer import Argument, Option

import streamr2
from streamr2.cli.usage import Database, StatusFormat, Window, clear_errors

Model = Annotated[str, Argument(metavar="MODEL")]


def status(
    database: Database,
    window: Window = None,
    format: Annotated[StatusFormat, Option(help="JSON has every metric.")] = StatusFormat.table,
) -> None:
    """Print a monitor's verdicts. Exit 1 if anything needs attention."""
    with clear_errors():
        from streamr2.cli.status import print_status, print_status_json
        from streamr2.monitor.opening import open_to_read
        from streamr2.monitor.reading import MonitorReader
        from streamr2.monitor.verdicts.report import needs_attention

        with closing(MonitorReader(open_to_read(database))) as reading:
            report = reading.report(window)
        (print_status_json if format == StatusFormat.json else print_status)(report)
        raise typer.Exit(int(needs_attention(report)))


def serve(
    database: Database,
    host: Annotated[
        str, Option(help="It has no authentication, so widen this with care.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 9108,
    window: Window = None,
) -> None:
    """Export a monitor's metrics to Prometheus, read-only."""
    with clear_errors():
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


def accept(database: Database, model: Model) -> None:
    """Take a model's errors of today as its new normal."""
    with clear_errors(), _existing(database) as monitor:
        monitor.accept(model)


def retire(database: Database, model: Model) -> None:
    """Stop judging a model whose silence is meant. A new prediction revives it."""
    with clear_errors(), _existing(database) as monitor:
        monitor.retire(model)


def copy(database: Database, target: Annotated[str, Argument(metavar="EMPTY_MONITOR")]) -> None:
    """Copy a monitor, as from a file to PostgreSQL. Stop its writers first."""
    with clear_errors():
        from streamr2.monitor.copying import copy_monitor

        copy_monitor(database, target)


def _existing(database: str) -> "streamr2.Monitor":
    from streamr2.monitor.opening import open_to_read

    open_to_read(database).close()  # a mistyped name must not make a new one
    return streamr2.Monitor(database)
