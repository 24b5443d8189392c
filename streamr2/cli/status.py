"""A monitor's report, as a table or JSON."""

import math
from collections.abc import Iterator

from rich.console import Console

from streamr2.cli import records
from streamr2.cli.report import plain_console
from streamr2.cli.tables import Column, print_table
from streamr2.inputs.text import TITLES, label, number, printable
from streamr2.monitor.verdicts.findings import ALARMS
from streamr2.monitor.verdicts.report import Report

SHOWN = ("n", "r2", "rmse", "mae", "bias")


def print_status_json(report: Report) -> None:
    whole = report.counts._asdict() | {
        "waiting_labels": report.waiting_labels,
        "recent_loss": report.recent_loss,
    }
    rows = (
        {"model": model, "segment": segment, "status": health.status, "cause": health.cause}
        | {"since": health.since, "segments": health.segments}
        | {"window_end": health.end, "coverage": health.coverage}
        | {"detectable_rise": health.check.detectable_rise}
        | health.window.summary()
        | whole
        for (model, segment), health in report.health.items()
    )
    records.print_json({name: [value] for name, value in row.items()} for row in rows)


def print_status(report: Report) -> None:
    console = plain_console()
    alarms: list[str] = []
    calm: list[str] = []
    for (model, segment), health in report.health.items():
        if segment is None:
            (alarms if health.status in ALARMS else calm).append(f"{printable(model)}: {health}.")
    if report.waiting_labels:
        calm.append(f"Labels that wait for a prediction: {report.waiting_labels:,}.")
    (alarms if report.recent_loss or report.damaged else calm).extend(_losses(report))
    for sentence in alarms:
        console.print(sentence, "\n", style="bold", sep="")
    if report.health:
        _print_healths(console, report)
    else:
        console.print("No recent predictions.")
    for sentence in calm:
        console.print(f"\n{sentence}")


def _losses(report: Report) -> Iterator[str]:
    if any(report.counts):
        when = f", last at {label(report.recent_loss, '1m')} UTC" if report.recent_loss else ""
        yield "Refused as too late: {:,} predictions. Expired unmatched: {:,} labels{}.".format(
            *report.counts, when
        )
    if report.damaged:
        yield f"Damaged cells, which are left out: {report.damaged:,}."


def _print_healths(console: Console, report: Report) -> None:
    rows = [["model, segment", "verdict", TITLES["n"], "labelled", *(TITLES[m] for m in SHOWN[1:])]]
    for (model, segment), health in report.health.items():
        name = printable(model) if segment is None else f"  {printable(segment)}"
        verdict = f"{health.status}: {health.cause}" if health.cause else health.status
        coverage = "-" if math.isnan(health.coverage) else f"{health.coverage:.0%}"
        count, *metrics = (number(metric, getattr(health.window, metric)) for metric in SHOWN)
        rows.append([name, verdict, count, coverage, *metrics])
    names, verdicts, *numbers = zip(*rows, strict=True)
    columns = [Column.of_names(names), Column.of_words(verdicts), *map(Column.of_numbers, numbers)]
    spare = [TITLES[metric] for metric in ("mae", "bias", "rmse")]
    by_heading = {column.texts[0]: column for column in columns}
    print_table(console, columns, [by_heading[title] for title in spare], "json", gap=1)
