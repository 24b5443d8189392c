"""Judges a history from its start to its end, and keeps its faults out of later baselines."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.inputs.times import DAY
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.profile import ordinary
from streamr2.statistics.detection.schedule import LEAST_HISTORY
from streamr2.statistics.detection.steps import Steps
from streamr2.statistics.episodes import Episode, Evidence, extend, in_alarm

LONGEST_BLOCK = 14 * DAY  # one baseline serves for at most this long


class Scores(NamedTuple):
    """What a method makes of a block of steps, with a row for each series."""

    strength: Floats  # by series, the last step's score over its limit; above 1 is an alarm
    window: Integers  # the length of the shortest window that is in alarm, or 0
    evidence: Callable[[int, int], Evidence]  # of all steps, for the alarm at a series and place
    detectable_rise: Floats  # by series, at the block's end; NaN where it cannot judge
    longest: int  # the longest window that the baseline allows


class Baseline(NamedTuple):
    """The steps that show what is usual. Those that are left out are all zeros."""

    steps: Steps
    places: slice  # where they lie in the history
    lengths: Integers  # for each series, the steps that it spans without those in alarm


class Method(Protocol):
    def scores(self, baseline: Baseline, steps: Steps, judged: slice) -> Scores:
        """Score the steps at the places `judged`, among all `steps`."""


class Scan(NamedTuple):
    episodes: list[list[Episode]]  # by series
    scores: Scores  # of the last block
    baseline: Baseline  # of the last block


def scan(
    history: History,
    method: Method,
    starts: Sequence[int],
    usual: Mask | None = None,
    left_out: Mask | bool = False,
) -> Scan:
    """Judge the blocks of steps that begin at `starts`, each against the weeks before it.

    The steps that are `left_out` join no baseline. If `usual` marks some steps, those are the
    baseline of every block instead.
    """
    steps, schedule = history.steps, history.schedule
    episodes: list[list[Episode]] = [[] for _ in steps.rows]
    for start, stop in zip(starts, [*starts[1:], history.length], strict=True):
        flagged = in_alarm(episodes, history.length) | left_out
        chosen = schedule.baseline_for(start, steps.rows > 0, flagged) if usual is None else usual
        baseline = _baseline(steps, chosen)
        scores = method.scores(baseline, steps, slice(start, stop))
        for series in np.flatnonzero(scores.window.any(1)).tolist():
            windows = np.append(np.zeros(start, int), scores.window[series])
            extend(episodes[series], windows, partial(scores.evidence, series))
    return Scan(episodes, scores, baseline)


def block_starts(history: History, first: int = 0, births: Iterable[int] = ()) -> list[int]:
    """Give the places, from `first` on, at which `scan` should fit a new baseline.

    A baseline is renewed each time that its age has doubled since the first row, since a gap as
    long as a baseline, or since one of `births`. Later it is renewed by the calendar. So a verdict
    on the past does not change as time goes on.
    """
    schedule = history.schedule
    used = np.flatnonzero(history.steps.rows.any(0))
    after_gaps = used[np.diff(used, prepend=-np.inf) > schedule.baseline_steps]
    longest = max(schedule.count(LONGEST_BLOCK), schedule.longest)
    oldest = after_gaps[0] + longest if len(used) else history.length
    starts = set((oldest + np.flatnonzero(history.numbers[oldest:] % longest == 0)).tolist())
    for birth in (*after_gaps.tolist(), *births):
        age = max(1, schedule.count(LEAST_HISTORY) - 2)
        while age < 1.5 * longest:
            starts.add(birth + age)
            age *= 2
    first = min(first, history.length - 1)
    return sorted({first} | {start for start in starts if first < start < history.length})


def _baseline(steps: Steps, usual: Mask) -> Baseline:
    used = np.flatnonzero(usual.any(0))
    places = slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)
    own, usual = steps.at(places), usual[:, places]
    kept = ordinary(own._replace(rows=own.rows * usual, mae=own.mae * usual))
    return Baseline(own.only(kept), places, usual.sum(1))
