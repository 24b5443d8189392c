"""Whether far fewer predictions or labels have come than ever at this time of the week."""

from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.hours import Hours
from streamr2.statistics.detection.steps import earlier, quantiles

FAR_FEWER = 5  # times; holidays and quiet weeks stay above this
FEWEST = 20  # that must have come in every earlier week, so that none coming is no chance
SHORTEST = 2  # hours
WEEKS = 8
# A delivery may be a sixth of its interval late, up to this many hours; or that many early.
LATENESS, MOST_GRACE = 6, 6
# A thin stream is silent after twice its longest gap, once it has shown this many.
LONGER_GAP, FEWEST_GAPS = 2, 10
UNKNOWN_DAYS = 1.5  # until it has, a silence this long leaves nothing to judge by
STREAMING_HOURS = 3


class Silence(NamedTuple):
    start: int  # a place among the hours
    missed: float  # the fewest that would have come by now


def predictions_silence(hours: Hours, first: int) -> Silence | None:
    return _silence(_arrivals(hours["predictions_came"], hours["predicted"], first), hours.day)


def labels_silence(hours: Hours, deliveries: Deliveries, first: int) -> Silence | None:
    """Only while there are predictions for them: a segment that has closed gets none."""
    silence = _silence(_arrivals(hours["labels_came"], hours.labelled, first), hours.day)
    if silence is None:
        return None
    delay = deliveries.usual_delay
    due = deliveries.shortfall[max(0, silence.start - delay - 1) : len(hours) - delay].sum()
    return silence if due >= silence.missed / 2 else None


def is_unaccountably_quiet(counts: Floats, day: int) -> bool:
    """Nothing has come for long, and too little before to say whether that is usual."""
    used = np.flatnonzero(counts)
    quiet = len(counts) - 1 - used[-1] if len(used) else len(counts)
    return len(used) <= FEWEST_GAPS and quiet > max(
        UNKNOWN_DAYS * day, np.diff(used).max(initial=0)
    )


def _arrivals(came: Floats, by_own_time: Floats, first: int) -> Floats:
    """Loaded history has no arrivals. If they now stream in, it stands in by its own times."""
    counts, used = came.copy(), np.flatnonzero(came)
    if len(used) >= STREAMING_HOURS and 2 * len(used) > np.ptp(used):
        counts[: used[0] + 1] = by_own_time[: used[0] + 1]
    counts[:first] = 0
    return counts


def _silence(counts: Floats, day: int) -> Silence | None:
    used = np.flatnonzero(counts)
    if not len(used):
        return None
    if used[-1] >= len(counts) - SHORTEST and counts[-SHORTEST:].max() * FAR_FEWER >= counts.max():
        return None  # the usual case, told quickly
    born, emptied = int(used[0]), int(used[-1]) + 1
    counts = counts[born:]
    period = 7 * day if len(counts) > 8 * day else day
    past = np.stack([earlier(counts + 1, k * period) for k in range(1, WEEKS + 1)]) - 1
    usual = np.nan_to_num(quantiles(np.where(past < 0, np.nan, past).T, [0.5])[0, :, 0])
    # A quiet hour at night is no sign of life, or a trickle would end every stall.
    average = np.median(np.add.reduceat(counts, np.arange(0, len(counts), day))) / day
    alive = np.flatnonzero((counts > 0) & (counts * FAR_FEWER >= np.maximum(usual, average)))
    for start in (emptied - born, int(alive[-1]) + 1 if len(alive) else 0):
        early = start > 0 and counts[start - 1] > FAR_FEWER * usual[start - 1]
        if missed := _missed(counts, start, day, MOST_GRACE * early * (day > 1)):
            return Silence(born + start, missed)
    if len(used) > FEWEST_GAPS and len(counts) >= 2 * day:
        quiet = born + len(counts) - 1 - emptied
        if quiet >= max(SHORTEST, LONGER_GAP * np.diff(used).max()):
            return Silence(emptied, 1)
    return None


def _missed(counts: Floats, start: int, day: int, skipped: int) -> float:
    """The fewest that earlier weeks had, over a span from `start` in which far fewer came now.

    Any such span will do, so a stall stays one when it has lasted long enough to look usual.
    """
    period = 7 * day if start >= 7 * day else day
    starts = np.arange(start - period, -1, -period)[:WEEKS]
    lengths = np.arange(SHORTEST, min(len(counts) - start, period + MOST_GRACE + 1))
    if len(starts) < (1 if period > day else 2) or not len(lengths):
        return 0
    sums = np.append(0, counts.cumsum())
    due = np.minimum(lengths - np.minimum(lengths // LATENESS, MOST_GRACE), period)
    fewest = (
        sums[starts[:, None] + np.maximum(due, skipped)] - sums[starts[:, None] + skipped]
    ).min(0)
    came = sums[start + lengths + 1] - sums[start]  # with the hour that is running
    short = fewest[(fewest >= FEWEST) & (came * FAR_FEWER < fewest)]
    return float(short[0]) if len(short) else 0
