"""What it means to accept, to retire and to mute."""

from collections import defaultdict

from streamr2.inputs.durations import Duration, duration_seconds
from streamr2.inputs.times import DAY, EARLIEST
from streamr2.monitor.store.history import Decided, History
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.findings import ALARMS, Finding, is_current, runs_of_alarms
from streamr2.monitor.verdicts.judging import Question, Verdicts
from streamr2.monitor.verdicts.thresholds import ACCEPTED_DAYS, LONGEST_MUTE_DAYS
from streamr2.monitor.verdicts.values import ruling_of

RULINGS = {
    "predictions stalled": Ruling.TRAFFIC_ACCEPTED,
    "labels stalled": Ruling.LABELS_ACCEPTED,
    "degraded": Ruling.ERRORS_ACCEPTED,
    "drifted": Ruling.ERRORS_ACCEPTED,
}


def acceptances(history: History, now: float, segment: str | None) -> list[Decided]:
    """Give the decisions that accept the present alarms of one segment, or of the whole model.

    The segments that are to blame come first. Their new level often explains the model's, whose
    baseline can then stay as it is.
    """
    decided: list[Decided] = []
    for only_blamed in (True, False):
        verdicts = Verdicts(history._replace(decisions=history.decisions + decided), Question(now))
        labelled_until = int(verdicts.healths()[None].end.timestamp())
        by_series = defaultdict(list)
        for one in verdicts.findings:
            if one.status in ALARMS and (one.is_blamed or segment or not only_blamed):
                by_series[one.segment].append(one)
        names = [segment] if segment else [name for name in by_series if name or not only_blamed]
        for name in names:
            for run in filter(is_current, runs_of_alarms(by_series[name])):
                decided.append(_decision(run, history, int(now), labelled_until))
        if segment:
            break
    return sorted(set(decided), key=lambda one: one.time)


def retirement(segment: str | None, now: int) -> list[Decided]:
    """Its earlier traffic is no longer the usual, even if a new prediction revives it."""
    return [Decided(segment, one, now, now) for one in (Ruling.RETIRED, Ruling.TRAFFIC_ACCEPTED)]


def muting(segment: str | None, duration: Duration, now: int) -> list[Decided]:
    seconds = duration_seconds(duration, "the mute's duration", allow_zero=True)
    if seconds > LONGEST_MUTE_DAYS * DAY:
        raise ValueError(
            f"a mute lasts {LONGEST_MUTE_DAYS} days at most; accept an alarm that is here to stay"
        )
    return [Decided(segment, Ruling.MUTED, now + seconds, now)]


def _decision(run: list[Finding], history: History, now: int, labelled_until: int) -> Decided:
    finding = run[0]
    ruling = RULINGS.get(finding.status) or ruling_of(str(finding.cause))
    if all(one.end for one in run):  # the fault is over, so its alarm ends and the baseline stays
        earlier = [one.time for one in history.decisions if one[:2] == (finding.segment, ruling)]
        return Decided(finding.segment, ruling, max(earlier, default=EARLIEST), now)
    latest = labelled_until if ruling == Ruling.ERRORS_ACCEPTED else now
    # The hour in which it began may hold rows of the old level.
    began = int(finding.start.timestamp()) + history.hour
    return Decided(
        finding.segment, ruling, max(began, latest - ACCEPTED_DAYS * max(DAY, history.hour)), now
    )
