"""Turns alarms into episodes: finds when each fault began, and when it was over.

An alarm says only that something is wrong somewhere in a window. It comes late, and it goes on
ringing until the fault has left the window. So both ends of an episode are found from the single
steps, with a CUSUM of the log-likelihood ratio between "faulty" and "usual".
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.statistics.detection.steps import earlier, ratio, sliding

CLEAR = 3  # standard deviations, from which a run of steps counts as faulty
RECOVERY = 5  # the log-likelihood ratio by which later steps must show that a fault is over
# They must also span this share of the alarm's window, since a mild fault needs longer to be
# seen to be gone.
RECOVERY_SHARE = 1 / 7
ONSET_POWER = 0.6  # at 0.5, long runs of noise would tie with short faults; more favours the short


class Evidence(NamedTuple):
    """What each step says about one kind of fault.

    While all is usual, `excess` has a mean of 0 and a variance of `weight`. In a fault its mean is
    `weight` times the fault's level. A step that says nothing has 0 for both.
    """

    excess: Floats
    weight: Floats
    # The most that each step can move the log-likelihood ratio, since one row of a faulty model may
    # happen to be right, and one of a sound model wrong.
    most: Floats | float = math.inf
    least: float = 0  # a lower level is no fault
    cycle: int = 1  # a fault that shows only at some times of day is judged by whole days of steps
    recovery: float = RECOVERY


class Episode(NamedTuple):
    """The faulty steps are those from `start` up to `stop`."""

    start: int
    stop: int
    is_over: bool
    alarm: int  # the step at which the first alarm rang
    evidence: Evidence

    @property
    def steps(self) -> slice:
        """The steps in alarm. Those of an episode that is not over run to the present."""
        return slice(self.start, self.stop if self.is_over else len(self.evidence.weight))


def extend(found: list[Episode], windows: Integers, evidence_at: Callable[[int], Evidence]) -> None:
    """Add the episodes that some alarms reveal to those that have been `found` before them.

    `windows` has the length of each step's shortest window that is in alarm, or 0. `evidence_at`
    gives the evidence for the kind of fault that rang the alarm at a step.
    """
    alarms = np.flatnonzero(windows)
    while len(alarms := _without_echoes(alarms, windows, found[-1]) if found else alarms):
        alarm, earliest = int(alarms[0]), found[-1].stop if found else 0
        found.append(_episode(evidence_at(alarm), earliest, alarm, int(windows[alarm])))


def in_alarm(episodes: Sequence[Sequence[Episode]], steps: int) -> Mask:
    """Mark the steps that lie in each series' episodes."""
    flagged = np.zeros((len(episodes), steps), bool)
    for row, own in zip(flagged, episodes, strict=True):
        for episode in own:
            row[episode.steps] = True
    return flagged


def onset(gains: Floats) -> int:
    """Give the last reset of a CUSUM: the place from which the sum to the end is largest."""
    return len(gains) - 1 - int(gains[::-1].cumsum().argmax())


def _without_echoes(alarms: Integers, windows: Integers, last: Episode) -> Integers:
    """Drop the first alarms for as long as they only repeat the last episode."""
    alarms = alarms[(alarms > last.alarm) & (alarms >= last.steps.stop)]
    excess, weight = (part[last.stop :].cumsum()[alarms - last.stop] for part in last.evidence[:2])
    is_new = excess > last.evidence.least * weight + CLEAR * np.sqrt(weight)
    # A measure of change also sees the step before its window, and so the fault's sudden end.
    is_new |= alarms - windows[alarms] >= last.stop
    return np.compress(np.logical_or.accumulate(is_new), alarms)


def _episode(evidence: Evidence, earliest: int, alarm: int, window: int) -> Episode:
    # The run that ends at the alarm and stands out most gives a first estimate of the level.
    in_window = slice(max(earliest, alarm + 1 - window), alarm + 1)
    excess, weight = (part[in_window][::-1].cumsum() for part in evidence[:2])
    lengths = slice(min(evidence.cycle, len(excess)) - 1, None, evidence.cycle)
    best = ratio(excess, weight**ONSET_POWER)[lengths].argmax()
    least = max(evidence.least, CLEAR / math.sqrt(max(weight[-1], 1)))
    level = max(least, float(ratio(excess, weight)[lengths][best]))
    gains = (evidence.excess - level / 2 * evidence.weight)[earliest : alarm + 1]
    start = earliest + onset(gains)

    likelihood = _likelihood(evidence, start, least)
    peak, places = np.maximum.accumulate(likelihood), np.arange(len(likelihood))
    last_rise = np.maximum.accumulate(places * (np.diff(peak, prepend=0) > 0))
    # An episode that rests on little evidence is over once as much speaks against it.
    has_recovered = peak - likelihood > np.clip(peak, 0, evidence.recovery)
    has_recovered &= places - last_rise > RECOVERY_SHARE * window - evidence.cycle
    has_recovered[: alarm - start] = False
    end = int(has_recovered.argmax()) if has_recovered.any() else len(likelihood) - 1
    stop = start + 1 + int(np.flatnonzero(likelihood[: end + 1] == peak[end])[-1])
    return Episode(start, stop, bool(has_recovered.any()), alarm, evidence)


def _likelihood(evidence: Evidence, start: int, least: float) -> Floats:
    """Sum the log-likelihood ratio from `start` on, each step at the level of those before it."""
    excess, weight = (sliding(v, evidence.cycle)[start:] / evidence.cycle for v in evidence[:2])
    total, squares = excess.cumsum(), ratio(excess**2, weight).cumsum()
    so_far = ratio(total, weight.cumsum())
    levels = np.maximum(np.append(so_far[0], so_far[:-1]), least)
    # A fault often varies more than the usual steps do, and one good step then proves less.
    variance = earlier(ratio(squares - so_far * total, (weight > 0).cumsum()))
    gains = levels * (excess - levels / 2 * weight) / np.maximum(variance, 1)
    most = np.broadcast_to(evidence.most, len(evidence.weight))[start:]
    likelihood: Floats = gains.clip(-most, most).cumsum()
    return likelihood
