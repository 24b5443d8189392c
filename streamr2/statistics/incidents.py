"""The faults in a timeline's past, as the command line marks them."""

from typing import NamedTuple

from streamr2.accumulators.timeline import Timeline
from streamr2.statistics.checks import Cause, cause_of_episode
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.judge import Judge, Sensitivity
from streamr2.statistics.detection.scan import block_starts, scan
from streamr2.statistics.detection.schedule import schedule_for


class Degradation(NamedTuple):
    """The buckets that were to blame: fewer than those after which an alarm went on ringing."""

    buckets: range
    cause: Cause


def incidents(timeline: Timeline, buckets: range) -> list[Degradation]:
    """Give those that raise an alarm within `buckets`, in order."""
    schedule = schedule_for(timeline, buckets.stop)._replace(phase=0)
    first, stop = schedule.step_of(buckets.start), schedule.step_of(buckets.stop - 1) + 1
    history = History.of_timelines([timeline], schedule, range(first - schedule.history, stop))
    starts = block_starts(history, schedule.history)
    return [
        Degradation(
            range(history.first_bucket(0, episode.start), history.last_bucket(0, episode.stop) + 1),
            cause_of_episode(history, 0, episode),
        )
        for episode in scan(history, Judge(schedule, Sensitivity()), starts).episodes[0]
    ]
