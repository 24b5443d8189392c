"""Which segments of a dimension are degraded, since when and how."""

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.monitor.verdicts.errors import USUAL, Errors
from streamr2.monitor.verdicts.findings import Finding
from streamr2.monitor.verdicts.hours import Hours
from streamr2.monitor.verdicts.mix import Dimension
from streamr2.statistics.checks import Check, cause_of
from streamr2.statistics.detection.blame import blame


def blamed_in(dimension: Dimension, errors: Errors, check: Check) -> dict[str, Finding]:
    """Worst first. `errors` and `check` are those of the whole."""
    span = errors.hours.span
    starts = {name: span[place] for name, place in dimension.worse_newcomers().items()}
    for name, start in _standing_out(dimension, errors, check).items():
        starts.setdefault(name, start)
    return {
        name: _finding(dimension.parts[name].hours, max(0, start - span.start), errors)
        for name, start in starts.items()
    }


def _standing_out(dimension: Dimension, errors: Errors, check: Check) -> dict[str, int]:
    """Each with the number of the hour in which it began to."""
    names, parts = list(dimension.parts), dimension.parts.values()
    if not errors.baseline or len(parts) < 2:
        return {}
    schedule = errors.schedule
    first_step = max(errors.baseline.stop - schedule.onset_search, errors.history.span.start)
    searched = range(first_step, errors.stop)
    news = np.array([errors.by_step(part.deliveries.news)[-len(searched) :] > 0 for part in parts])
    timelines = [part.hours.timeline(errors.first) for part in parts]
    before = schedule.steps_of_each(timelines, errors.baseline)
    now = schedule.steps_of_each(timelines, searched)
    starts = {
        names[one.segment]: schedule.bucket_of(first_step + one.run.start)
        for one in blame(before, now, schedule, errors.shared(USUAL), news)
    }
    if starts and check.since:
        began = errors.hours.place_of(check.since.timestamp())
        if not dimension.spares_the_rest(set(starts), errors.first, began):
            return {}
    return starts


def _finding(hours: Hours, place: int, whole: Errors) -> Finding:
    place += int((hours["n"][place:] > 0).argmax())
    usual = snapshot(hours.states[whole.first : place])
    if not usual.n:
        usual = snapshot(whole.hours.states[whole.first : place])
    return Finding("degraded", cause_of(snapshot(hours.states[place:]), usual), hours.span[place])
