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
    """`window` and `coverage` are of the rows that were judged, which run up to `end`."""

    status: Status
    cause: Cause | Fault | None
    end: datetime
    coverage: float
    window: Accumulator
    check: Check
    since: datetime | None = None
    segments: tuple[str, ...] = ()  # those to blame, worst first

    def __str__(self) -> str:
        if self.status not in ALARMS:
            coverage = f"{self.coverage:.0%} labelled"
            if math.isnan(self.coverage):
                coverage = "no predictions"
            verdict = self.check if self.check.status == self.status else f"{self.status}: {DOUBT}"
            return f"{verdict} (window ending {label(self.end, '1m')} UTC, {coverage})"
        since = f" since {label(self.since, '1m')} UTC" if self.since else ""
        where = f", in {listed(self.segments)}" if self.segments else ""
        return f"{self.status}{since}{where}: {self._meaning()}"

    def _meaning(self) -> str:
        if self.status == "drifted":
            return f"errors stay far above the reference, mostly from {self.cause}"
        if self.status != "degraded":
            return MEANINGS[self.cause or self.status]
        change = f"MSE {self.check.baseline.mse:.3g} to {self.check.window.mse:.3g}"
        overall = "overall " if self.segments else ""
        return f"mostly {self.cause}; {overall}{change}"
