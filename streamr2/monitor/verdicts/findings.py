"""The statuses and their causes, and the spans of time in which a comparison finds them."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

import numpy as np

from streamr2.inputs.columns import Mask
from streamr2.monitor.verdicts.thresholds import HOLD_HOURS
from streamr2.statistics.checks import Cause
from streamr2.statistics.episodes import Episode, in_alarm

# The first that applies wins.
Status = Literal[
    "predictions stalled",
    "bad data",
    "degraded",
    "labels stalled",
    "drifted",
    "not enough data",
    "ok",
]
STATUSES: tuple[Status, ...] = get_args(Status)
ALARMS = STATUSES[:5]
# The causes of bad data. Here too, the first that applies wins.
Fault = Literal[
    "missing predictions",
    "missing labels",
    "constant labels",
    "labels equal predictions",
    "labels without predictions",
    "constant predictions",
    "predictions rescaled",
    "repeated predictions",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
# These show without labels. Once labels show the errors that they cause, `degraded` says more.
SIGNS_IN_PREDICTIONS = FAULTS[-3:]
PRECEDENCE = [STATUSES[0], *FAULTS[:-3], "degraded", *SIGNS_IN_PREDICTIONS, *STATUSES[3:]]
HOLD = timedelta(hours=HOLD_HOURS)


class Finding(NamedTuple):
    """One series had a status from `start` up to `end`, which is None if its fault goes on."""

    segment: str | None
    status: Status
    start: datetime
    end: datetime | None
    cause: Cause | Fault | None = None
    is_held: bool = False  # its fault is over, but so lately that the alarm stays
    is_blamed: bool = True  # False for a segment that only shares its model's fault
    known_until: datetime | None = None  # for errors: late labels have shown the fault up to then

    @property
    def is_current(self) -> bool:
        return self.end is None or self.is_held

    @property
    def rank(self) -> int:
        """The lowest is the worst."""
        return PRECEDENCE.index(self.cause if self.cause in FAULTS else self.status)

    def overlaps(self, other: Finding) -> bool:
        """Say whether the one begins before the other's alarm has ended."""
        first, second = sorted((self, other), key=lambda finding: finding.start)
        return first.end is None or second.start - first.end <= HOLD


def runs_of_alarms(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings of one rank whose alarms follow each other without a break."""
    runs: list[list[Finding]] = []
    for finding in sorted(findings, key=lambda one: (one.rank, one.start)):
        last = runs[-1] if runs and runs[-1][0].rank == finding.rank else []
        if any(one.overlaps(finding) or (one.is_current and finding.is_current) for one in last):
            last.append(finding)
        else:
            runs.append([finding])
    return runs


def is_current(run: list[Finding]) -> bool:
    return any(one.is_current for one in run)


def settled(
    find: Callable[[Mask, Mask], list[list[Episode]]], shape: tuple[int, int]
) -> list[list[Episode]]:
    """Find episodes again and again, each time without those found so far in the baselines.

    `find` takes the rows to look at and the hours to leave out, and gives those rows' episodes.
    """
    episodes: list[list[Episode]] = [[] for _ in range(shape[0])]
    flagged, rows = np.zeros(shape, bool), np.ones(shape[0], bool)
    while rows.any():
        for row, own in zip(np.flatnonzero(rows), find(rows, flagged), strict=True):
            episodes[row] = own
        # An episode that is not over has no later hours whose baseline it could be in.
        ended = in_alarm([[one for one in own if one.is_over] for own in episodes], shape[1])
        rows = (ended & ~flagged).any(1)
        flagged |= ended
    return episodes
