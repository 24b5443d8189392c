"""A verdict, and its words."""

import math
from datetime import datetime
from typing import NamedTuple

from streamr2.accumulators.accumulator import Accumulator
from streamr2.inputs.text import label, listed
from streamr2.monitor.verdicts.findings import ALARMS, Fault, Status
from streamr2.saving.pickled_names import public
from streamr2.statistics.checks import Cause, Check

MEANINGS = {
    "predictions stalled": "far fewer have come than usual",
    "labels stalled": "far fewer have come than usual",
    "missing predictions": "the share of missing predictions has jumped",
    "missing labels": "the share of missing labels has jumped",
    "labels without predictions": "the share of labels that find no prediction has jumped",
    "constant labels": "the labels have almost stopped varying",
    "labels equal predictions": "the labels are far closer to the predictions than ever before",
    "constant predictions": "the predictions have almost stopped varying",
    "predictions rescaled": "the predictions are far larger or smaller than ever before",
    "repeated predictions": "the predictions repeat those of the hour or the day before",
}
DOUBT = "predictions or labels have paused, and there is too little history to say if that is usual"


@public
class Incident(NamedTuple):
    """A span of time in which a model was in alarm.

    Attributes
    ----------
    model
        The model's name.
    status, cause
        As in `Health`.
    segments
        The segments that were to blame, if any stood out.
    start, end
        When the fault began and when it was over or accepted. `end` is None while the alarm lasts.
    """

    model: str
    status: Status
    cause: Cause | Fault | None
    segments: tuple[str, ...]
    start: datetime
    end: datetime | None


@public
class Health(NamedTuple):
    """The verdict on a model, or on one of its segments. It prints as a sentence.

    Attributes
    ----------
    status, cause
        What is wrong, if anything, and in what way.
    end, coverage, window
        The time at which the judged rows end, the share of their predictions that have a label, and
        their accumulator. They are those of the last day or the last delivery of labels.
    check
        The verdict on the errors alone, which says how large a rise would have shown.
    since
        When the fault began.
    segments
        The segments that are to blame, if any stand out.
    muted_until
        When its mute ends, or None. The status is true either way.
    came_last_hour
        The predictions and the labels that came in the last whole hour.
    """

    status: Status
    cause: Cause | Fault | None
    end: datetime
    coverage: float
    window: Accumulator
    check: Check
    since: datetime | None = None
    segments: tuple[str, ...] = ()
    muted_until: datetime | None = None
    came_last_hour: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        if self.status not in ALARMS:
            coverage = f"{self.coverage:.0%} labelled"
            if math.isnan(self.coverage):
                coverage = "no predictions"
            verdict = self.check if self.check.status == self.status else f"{self.status}: {DOUBT}"
            return f"{verdict} (window ending {label(self.end, '1m')} UTC, {coverage})"
        since = f" since {label(self.since, '1m')} UTC" if self.since else ""
        where = f", in {listed(self.segments)}" if self.segments else ""
        muted = f" (muted until {label(self.muted_until, '1m')} UTC)" if self.muted_until else ""
        return f"{self.status}{since}{where}: {meaning(self)}{muted}"


def meaning(health: Health) -> str:
    """Say in a few words what an alarm has seen."""
    if health.status == "drifted":
        return f"errors stay far above the reference, mostly from {health.cause}"
    if health.status != "degraded":
        return MEANINGS[health.cause or health.status]
    usual, now = health.check.baseline, health.check.window
    overall = "overall " if health.segments else ""
    change = f"; {overall}MSE {usual.mse:.3g} to {now.mse:.3g}" if usual.n and now.n else ""
    return f"mostly {health.cause}{change}"


def is_ringing(health: Health) -> bool:
    """Say whether it is in alarm, and not muted."""
    return health.status in ALARMS and not health.muted_until
