"""A monitor's report, as a table or JSON."""

import math

from rich.table import Table

from streamr2.cli import records
from streamr2.cli.report import number, plain_console
from streamr2.inputs.text import printable
from streamr2.monitor.reading import Report


def print_status_json(report: Report) -> None:
    rows = (
        {"model": model, "segment": segment, "status": health.status, "cause": health.cause}
        | {"window_end": health.end, "coverage": health.coverage}
        | {"detectable_rise": health.check.detectable_rise}
        | health.window.summary()
        for (model, segment), health in report.health.items()
    )
    records.print_json({name: [value] for name, value in row.items()} for row in rows)


def print_status(report: Report) -> None:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("model, segment", overflow="fold")
    table.add_column("verdict", no_wrap=True)
    for heading in ("ends (UTC)", "rows", "labelled", "R²", "RMSE"):
        table.add_column(heading, justify="right", no_wrap=True)
    sentences = []
    for (model, segment), health in report.health.items():
        names = [printable(model), *([] if segment is None else [printable(segment)])]
        coverage = "-" if math.isnan(health.coverage) else f"{health.coverage:.0%}"
        verdict = f"{health.status}: {health.cause}" if health.cause else health.status
        n, r2, rmse = (number(name, getattr(health.window, name)) for name in ("n", "r2", "rmse"))
        indented = "  " * (len(names) - 1) + names[-1]
        table.add_row(indented, verdict, f"{health.end:%m-%d %H:%M}", n, coverage, r2, rmse)
        if segment is None or health.cause:
            sentences.append(f"{', '.join(names)}: {health}")
    if any(report.counts):
        sentences.append(
            "Refused as too late: {:,} predictions. Expired unmatched: {:,} labels.".format(
                *report.counts
            )
        )
    console = plain_console()
    console.print(table if report.health else "No recent predictions.")
    for sentence in sentences:
        console.print(f"\n{sentence}")
