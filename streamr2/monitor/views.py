"""All that is shown of one model: its verdicts, its incidents and its errors over time."""

from datetime import datetime, timedelta
from typing import NamedTuple

from streamr2.inputs.times import DAY, EPOCH
from streamr2.monitor.histories import models_in_use, read_histories
from streamr2.monitor.store.history import History, read_decisions
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.trend import Trend
from streamr2.monitor.verdicts.health import Health, Incident
from streamr2.monitor.verdicts.incidents import concerning, incidents
from streamr2.monitor.verdicts.judging import Question, Verdicts

LONGEST_SPAN = 3660 * DAY


class Case(NamedTuple):
    """What has been read of a model. Judging it takes longer, and needs no database."""

    model: str
    is_retired: bool
    omitted: int  # segments that were not read
    # The present, and then the moment of each decision. A decision changes what is usual, so the
    # time before it is judged as it was then.
    moments: list[tuple[History, Question]]


class View(NamedTuple):
    """Of a model, or of one of its segments, from the time `first` until `now`."""

    model: str
    segment: str | None
    tz: str
    first: datetime
    now: datetime
    health: Health | None  # None if it is retired, or has had no predictions lately
    segments: dict[str, Health]
    omitted: int
    incidents: list[Incident]
    trend: Trend
    accepted: datetime | None  # when something was last accepted, if that was within the span


def read_case(
    ledger: Ledger,
    model: str,
    question: Question,
    segment: str | None = None,
    most: int | None = None,
) -> Case:
    """`segment` is read whether or not it is among the `most` series that are busiest."""
    ledger.catalogue.check_known(model, segment)
    question = question._replace(since=max(question.since, int(question.now) - LONGEST_SPAN))
    decided = {one.made for one in read_decisions(ledger, model) if one.ruling != Ruling.MUTED}
    past = (time for time in sorted(decided) if question.since < time <= question.now)
    questions = [question, *(question._replace(now=time, is_past=True) for time in past)]
    read = [read_histories(ledger, [model], one, most, segment) for one in questions]
    moments = [(histories[model], one) for (histories, _), one in zip(read, questions, strict=True)]
    return Case(model, model not in models_in_use(ledger), read[0][1], moments)


def view_of(case: Case, segment: str | None = None) -> View:
    history, question = case.moments[0]
    verdicts = [Verdicts(*moment) for moment in case.moments[case.is_retired :]]
    healths = {} if case.is_retired else verdicts[0].healths()
    first, now = (EPOCH + timedelta(seconds=time) for time in (question.since, question.now))
    findings = concerning([one for moment in verdicts for one in moment.findings], segment)
    found = incidents(case.model, findings, now)
    accepted = [
        one.made
        for one in history.decisions
        if one.ruling.endswith("accepted") and one.made >= question.since
        if not segment or one.segment in (None, segment)
    ]
    return View(
        case.model,
        segment,
        history.tz,
        first,
        now,
        healths.get(segment),
        {name: health for name, health in healths.items() if name},
        case.omitted,
        [one for one in found if one.end is None or one.end > first],
        Trend.of(history, segment, question.since, question.now, found),
        EPOCH + timedelta(seconds=max(accepted)) if accepted else None,
    )
