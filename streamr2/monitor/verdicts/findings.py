"""The status of one series, and how a model takes on those of its segments."""

from typing import NamedTuple

from streamr2.monitor.verdicts.bad_data import Fault
from streamr2.monitor.verdicts.health import ALARMS, STATUSES, Status
from streamr2.statistics.checks import Cause


class Finding(NamedTuple):
    status: Status
    cause: Cause | Fault | None = None
    since: int | None = None  # the number of an hour
    segments: tuple[str, ...] = ()

    @property
    def rank(self) -> int:
        """The lowest is the worst."""
        return STATUSES.index(self.status)


def with_segments(own: Finding, found: dict[str, Finding], blamed: dict[str, Finding]) -> Finding:
    """`found` has each segment's finding; `blamed` those that stand out, worst first."""
    worst = min(found.values(), key=lambda one: one.rank, default=own)
    if blamed and min(own.rank, worst.rank) >= STATUSES.index("degraded"):
        return next(iter(blamed.values()))._replace(segments=tuple(blamed))
    if worst.status in ALARMS and worst.rank < own.rank:
        names = tuple(name for name, one in found.items() if one.status == worst.status)
        return worst._replace(segments=names)
    return own
