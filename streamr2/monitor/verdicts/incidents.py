"""Joins findings into incidents: the spans of time in which a model or a segment was in alarm."""

from datetime import datetime, timedelta

from streamr2.monitor.store.history import FIRST_DAYS
from streamr2.monitor.verdicts.findings import ALARMS, HOLD, Finding, is_current, runs_of_alarms
from streamr2.monitor.verdicts.health import Incident


def concerning(findings: list[Finding], segment: str | None) -> list[Finding]:
    """Give a segment's findings. A model takes on its segments' alarms, but not their doubts."""
    if segment:
        return [one for one in findings if one.segment == segment]
    return [one for one in findings if not one.segment or (one.status in ALARMS and one.is_blamed)]


def incidents(model: str, findings: list[Finding], now: datetime) -> list[Incident]:
    """Give the runs of alarms oldest first, but none that only echoes a worse one."""
    found: list[Incident] = []
    for run in runs_of_alarms(one for one in findings if one.status in ALARMS):
        incident = incident_of(model, run, now)
        # The worse ones have come first, and hide this one for as long as they last.
        worse = [one for one in found if _hides(one, incident, now)]
        hidden = sum((_overlap(one, incident, now) for one in worse), timedelta())
        # The comparisons date one fault a little differently, and a drift only to the day.
        slack = timedelta(days=1) if incident.status == "drifted" else HOLD
        stands_out = _overlap(incident, incident, now) - hidden > slack
        stands_out &= all(one.status != incident.status for one in worse)
        is_the_status = incident.end is None and all(one.end for one in worse)
        if not worse or is_the_status or stands_out:
            found.append(incident)
    return sorted(found, key=lambda one: one.start)


def incident_of(model: str, run: list[Finding], now: datetime) -> Incident:
    """Sum up a run of alarms. A degradation that has lasted for weeks is called a drift."""
    end = None if is_current(run) else max(one.end or now for one in run)
    # A segment that is to blame shows the cause more sharply than the whole does.
    clearest = max(run, key=lambda one: (one.is_current, bool(one.segment)))
    known_until = max((one.known_until for one in run if one.known_until), default=run[0].start)
    has_lasted = known_until - run[0].start > timedelta(days=FIRST_DAYS)
    status = "drifted" if has_lasted else run[0].status
    return Incident(model, status, clearest.cause, blamed(run), run[0].start, end)


def blamed(run: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.segment for one in run if one.segment and one.is_blamed))


def _hides(worse: Incident, other: Incident, now: datetime) -> bool:
    """A fault in some segments explains none in others, and no stall of the whole model."""
    is_elsewhere = not set(other.segments) <= set(worse.segments)
    is_elsewhere |= not other.segments and other.status.endswith("stalled")
    return _overlap(worse, other, now) > timedelta() and not (worse.segments and is_elsewhere)


def _overlap(one: Incident, other: Incident, now: datetime) -> timedelta:
    return min(one.end or now, other.end or now) - max(one.start, other.start)
