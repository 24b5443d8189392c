"""A monitor's report, incidents and rows, for a terminal or as JSON."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC
from typing import Any

from rich.console import Console

from streamr2.inputs.text import TITLES, number, printable
from streamr2.monitor.verdicts.findings import ALARMS
from streamr2.monitor.verdicts.health import Incident
from streamr2.monitor.verdicts.report import Report
from streamr2.reports import records, wording
from streamr2.reports.terminal import Column, plain_console, print_table

SHOWN = ("n", "r2", "rmse", "mae", "bias")


def print_status_json(report: Report, incidents: Sequence[Incident] | None) -> None:
    whole = report.counts._asdict() | {
        "waiting_labels": report.waiting_labels,
        "recent_loss": report.recent_loss,
    }

    def past(model: str, segment: str | None) -> dict[str, Any]:
        own = [
            dict(zip(one._fields, records.plain(list(one)), strict=True))
            for one in incidents or ()
            if one.model == model and segment in (None, *one.segments)
        ]
        return {} if incidents is None else {"incidents": own}

    rows = (
        {"model": model, "segment": segment, "status": health.status, "cause": health.cause}
        | {"since": health.since, "segments": health.segments, "muted_until": health.muted_until}
        | {"window_end": health.end, "coverage": health.coverage}
        | {"detectable_rise": health.check.detectable_rise}
        | health.window.summary()
        | whole
        | past(model, segment)
        for (model, segment), health in report.health.items()
    )
    records.print_json({name: [value] for name, value in row.items()} for row in rows)


def print_status(report: Report, incidents: Sequence[Incident] | None) -> None:
    console = plain_console()
    alarms: list[str] = []
    calm: list[str] = []
    models = [(model, health) for (model, part), health in report.health.items() if not part]
    for model, health in sorted(models, key=lambda pair: wording.urgency(pair[1])):
        (alarms if health.status in ALARMS else calm).append(f"{printable(model)}: {health}.")
    if report.waiting_labels:
        calm.append(f"Labels that wait for a prediction: {report.waiting_labels:,}.")
    (alarms if report.recent_loss or report.damaged else calm).extend(wording.losses(report))
    for sentence in alarms:
        console.print(sentence, "\n", style="bold", sep="")
    if report.health:
        _print_healths(console, report)
    else:
        console.print("No recent predictions.")
    for sentence in calm:
        console.print(f"\n{sentence}")
    if incidents:
        console.print("\nIncidents", style="bold")
        _print_texts(console, wording.incident_table(incidents))
    elif incidents is not None:
        console.print("\nThere were no incidents in that span.")


def _print_healths(console: Console, report: Report) -> None:
    rows = [["model, segment", "verdict", TITLES["n"], "labelled", *(TITLES[m] for m in SHOWN[1:])]]
    for (model, segment), health in report.health.items():
        name = printable(model) if segment is None else f"  {printable(segment)}"
        verdict = wording.verdict(health) + " (muted)" * bool(health.muted_until)
        coverage = "-" if math.isnan(health.coverage) else f"{health.coverage:.0%}"
        count, *metrics = (number(metric, getattr(health.window, metric)) for metric in SHOWN)
        rows.append([name, verdict, count, coverage, *metrics])
    names, verdicts, *numbers = zip(*rows, strict=True)
    columns = [Column.of_names(names), Column.of_words(verdicts), *map(Column.of_numbers, numbers)]
    spare = [TITLES[metric] for metric in ("mae", "bias", "rmse")]
    by_heading = {column.texts[0]: column for column in columns}
    print_table(console, columns, [by_heading[title] for title in spare], "json", gap=1)


def print_rows(columns: dict[str, Any], format: str) -> None:
    """Print the columns of `rows` or `lookup` as a "table", as "json" or as "csv"."""
    if format == "table":
        if columns["id"]:
            _print_texts(plain_console(), wording.row_table(columns))
        else:
            print("No such rows are kept. A row that lacks a value is found only by its id.")
        return
    page = {name: part if type(part) is list else part.tolist() for name, part in columns.items()}
    page["time"] = [time.replace(tzinfo=UTC) for time in page["time"]]
    (records.print_json if format == "json" else records.print_csv)([page])


def _print_texts(console: Console, table: dict[str, list[str]]) -> None:
    kinds: dict[str, Callable[[list[str]], Column]]
    kinds = dict.fromkeys(["model", "id", "segment", "segments"], Column.of_names)
    kinds |= dict.fromkeys(["actual", "predicted", "error"], Column.of_numbers)
    columns = [kinds.get(name, Column.of_words)([name, *texts]) for name, texts in table.items()]
    print_table(console, columns, [], "json")
