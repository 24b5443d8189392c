"""A monitor's verdicts and rows in words, for the terminal and the web pages alike."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from streamr2.inputs.text import label, listed, number
from streamr2.inputs.zones import as_zone
from streamr2.monitor.verdicts.findings import ALARMS, STATUSES
from streamr2.monitor.verdicts.health import Health, Incident, is_ringing
from streamr2.monitor.verdicts.report import Report

ADVICE = {
    "predictions stalled": "Check the service and its logging.",
    "bad data": "Look at the pipeline that makes these values, and do not trust the metrics yet.",
    "degraded": "Find what changed at that time: a deployment, a feature or the world.",
    "labels stalled": "Check the label job. Until it is back, nobody knows how good the model is.",
    "drifted": "Retrain the model, or accept the new level.",
}


def urgency(health: Health) -> tuple[bool, int]:
    """Sort by this to have the worst first, and muted alarms after the others."""
    is_calm = health.status not in ALARMS
    return not is_ringing(health), len(ALARMS) if is_calm else STATUSES.index(health.status)


def verdict(found: Health | Incident) -> str:
    return f"{found.status}: {found.cause}" if found.cause else found.status


def moment(time: datetime, tz: str = "UTC") -> str:
    local = time.astimezone(as_zone(tz))
    return f"{local:%Y-%m-%d %H:%M} {local.tzname()}"


def length(span: timedelta) -> str:
    hours = span / timedelta(hours=1)
    count, unit = (round(hours / 24), "day") if hours >= 48 else (max(1, round(hours)), "hour")
    return f"{count} {unit}{'s' * (count > 1)}"


def losses(report: Report) -> Iterator[str]:
    if any(report.counts):
        when = f", last at {moment(report.recent_loss)}" if report.recent_loss else ""
        yield "Refused as too late: {:,} predictions. Expired unmatched: {:,} labels{}.".format(
            *report.counts, when
        )
    if report.damaged:
        yield f"Damaged cells, which are left out: {report.damaged:,}."


def incident_table(incidents: Sequence[Incident], tz: str = "UTC") -> dict[str, list[str]]:
    """Give columns of text, by their headings."""
    return {
        "model": [label(one.model) for one in incidents],
        "verdict": list(map(verdict, incidents)),
        "segments": [listed(one.segments, 3) or "all" for one in incidents],
        "began": [moment(one.start, tz) for one in incidents],
        "lasted": [length(one.end - one.start) if one.end else "goes on" for one in incidents],
    }


def row_table(columns: dict[str, Any], tz: str = "UTC") -> dict[str, list[str]]:
    """Give the columns of `rows` or `lookup` as text, by their headings."""
    times = (time.replace(tzinfo=as_zone("UTC")) for time in columns["time"].tolist())
    numbers = {"actual": "y_true", "predicted": "y_pred", "error": "error"}
    return {
        **{name: list(map(label, columns[name])) for name in ("model", "id") if name in columns},
        "time": [moment(time, tz) for time in times],
        "segment": [label(segment or "-") for segment in columns["segment"]],
        **{title: [number(n, v) for v in columns[n].tolist()] for title, n in numbers.items()},
    }
