"""What it means to accept a model as it is."""

from streamr2.inputs.times import DAY
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.health import Health

# What counts as "today's errors", unless they changed more lately. It is enough for a verdict.
ACCEPTED_DAYS = 3


def acceptance(health: Health, errors_from: int, hour: int, now: float) -> tuple[Ruling, int]:
    """Say whether the traffic or the errors are accepted, and from when they are the usual."""
    since = int(health.since.timestamp()) if health.since else errors_from
    if health.status.endswith("stalled"):
        return Ruling.TRAFFIC_ACCEPTED, max(since, int(now) - ACCEPTED_DAYS * DAY)
    days_ago = int(health.end.timestamp()) - ACCEPTED_DAYS * max(DAY, hour)
    # The hour in which it began may hold rows of the old level.
    return Ruling.ERRORS_ACCEPTED, max(since + hour, days_ago)
