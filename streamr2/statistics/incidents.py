"""What `check` would have found, had it been called at the end of every step."""

from itertools import groupby
from typing import NamedTuple

from streamr2.accumulators.accumulator import snapshot
from streamr2.accumulators.timeline import Timeline
from streamr2.statistics.checks import Cause, cause_of
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.schedule import schedule_for
from streamr2.statistics.detection.verdicts import Sensitivity, bad_run


class Incident(NamedTuple):
    """The buckets that were to blame: fewer than those after which an alarm went on ringing."""

    buckets: range
    cause: Cause


def incidents(timeline: Timeline, buckets: range) -> list[Incident]:
    """Those that raise an alarm within `buckets`, in order. Each baseline is fitted only once."""
    schedule = schedule_for(timeline, buckets.stop)._replace(phase=0)
    judged = range(schedule.step_of(buckets.start), schedule.step_of(buckets.stop - 1) + 1)
    history = History.of(timeline, schedule, range(judged.start - schedule.history, judged.stop))
    baselines = schedule.baselines(history.steps.rows, history.span.start, judged)
    found: list[tuple[range, Cause]] = []
    for baseline, group in groupby(zip(baselines, judged, strict=True), lambda pair: pair[0]):
        steps = [step for _, step in group]
        judge = history.judge(baseline, Sensitivity())
        if judge is None:
            continue
        seen = range(steps[0] - schedule.onset_search, steps[-1] + 1)
        relative = judge.profile.relative(history.steps_in(seen))
        scores = judge.scores(relative)
        alarms = [step - seen.start for step in steps if scores.value[step - seen.start] > 1]
        for alarm in alarms:
            evidence = judge.evidence(relative, scores, alarm)[: alarm + 1]
            run = bad_run(evidence, scores.length[alarm])
            span = seen[run.start + int((relative.rows[run.start :] > 0).argmax()) : run.stop]
            if not span:
                continue
            if found and span.start <= found[-1][0].stop:
                earlier, cause = found.pop()
                found.append((range(earlier.start, max(earlier.stop, span.stop)), cause))
            else:
                usual = history.usual_states(baseline, span)
                found.append((span, cause_of(snapshot(history.states_in(span)), snapshot(usual))))
    return [
        Incident(range(schedule.bucket_of(span.start), schedule.bucket_of(span.stop)), cause)
        for span, cause in found
    ]
