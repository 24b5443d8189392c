"""Finds the segments whose errors have grown more than the others'."""

import math
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.statistics.detection.measures import SIZE_FLOOR, plain_size
from streamr2.statistics.detection.norms import Allowance, Scale, confidence
from streamr2.statistics.detection.profile import Profile, Relative, ordinary
from streamr2.statistics.detection.schedule import Schedule
from streamr2.statistics.detection.steps import Steps, quantiles, sliding
from streamr2.statistics.detection.verdicts import FEWEST_STEPS, Sensitivity, bad_run, widened

# The more segments, the more chances that one strays. This is added for each factor of e.
LIMIT_PER_LOG_SEGMENT = 0.6
OWN_LIMIT = 2  # in z; a segment is not to blame because the others got better
OWN_SHARE = 2  # times the others' rise; nor because a fault that all share hits it hardest
FEWEST_WINDOWS = 8  # in the baseline; a younger one is judged by shorter windows
FEW_ROWS, LONGER = 50, 3  # a segment with fewer in the longest window gets one 3 times as long
SIZE, BIAS = range(2)
MEASURE_WEIGHTS = np.reshape([1, 0.65], (2, 1, 1))
# Sizes follow the others'. One cause, such as a wind, may push a bias the other way, or further.
LEAST_SLOPES, MOST_SLOPES = np.reshape([1, -2], (2, 1, 1)), np.reshape([1, 2], (2, 1, 1))


class Blamed(NamedTuple):
    segment: int
    run: range  # among the recent steps


class _Contrast(NamedTuple):
    """`own` and `others` each hold a size and a bias. NaN where the segment has no rows."""

    own: Floats
    others: Floats
    level: Floats
    rows: Floats


def blame(
    baseline: Steps,
    recent: Steps,
    schedule: Schedule,
    sensitivity: Sensitivity,
    news: Mask | None = None,
) -> list[Blamed]:
    """Worst first. What all segments suffer alike, such as bad weather, cancels out.

    It judges the newest step, or else each segment's steps that are `news`.
    """
    kept = ordinary(baseline)
    known = kept.sum(-1, keepdims=True) >= FEWEST_STEPS
    baseline, recent = baseline.only(kept & known), recent.only(known)
    profile = Profile.fit(baseline, schedule.slots)
    before, now = profile.relative(baseline, gross=math.inf), profile.relative(recent)
    # A segment that opened late has only that much history.
    histories = (kept.shape[-1] - kept.argmax(-1)).tolist()
    base_limit = sensitivity.limit + LIMIT_PER_LOG_SEGMENT * math.log(max(1, known.sum()))

    def z_scores(length: int) -> tuple[Floats, Floats, Floats]:
        """Of each step's window, by measure; whether its own errors have risen; its usual rows."""
        usual = _Contrast._make(field[..., length - 1 :] for field in _contrast(before, length))
        seen = _contrast(now, length)
        usual_level, usual_rows = quantiles(np.stack([usual.level, usual.rows]), [0.5])[0]
        allowance = Allowance.fit(usual.own, usual.others, LEAST_SLOPES, MOST_SLOPES)
        scale = Scale.fit(allowance.deduct(usual.own, usual.others), profile.shape, usual_rows)
        # It must also stand out if it follows the others in full, as in a fault that all share.
        fitted, in_full = (
            scale.z(line.deduct(seen.own, seen.others))
            for line in (allowance, allowance._replace(slope=np.ones(1)))
        )
        z = np.where(abs(fitted) < abs(in_full), fitted, in_full)
        z *= confidence(seen.rows, usual_rows)
        own_scale = Scale.fit(usual.own[SIZE], profile.shape, usual_rows)
        others_rise = np.nan_to_num(seen.others[SIZE] - quantiles(usual.others[SIZE], [0.5])[0])
        larger = own_scale.z(seen.own[SIZE]) > OWN_LIMIT
        larger &= seen.own[SIZE] - own_scale.centre > OWN_SHARE * others_rise
        risen = larger & (seen.level > usual_level * (1 + sensitivity.min_rise))
        return np.nan_to_num(z), risen, usual_rows[:, 0]

    # Signed and over their limits, by measure, segment and step.
    scores, wanted = np.zeros((2, *recent.rows.shape)), known[:, 0]
    lengths = [n for n in schedule.weights if FEWEST_WINDOWS * n <= kept.shape[-1]]
    longest = max(lengths, default=min(schedule.weights))
    for length in (longest, LONGER * longest):
        if not (wanted.any() and 0 < length < kept.shape[-1]):
            break
        z, risen, usual_rows = z_scores(length)
        limits = np.array([widened(base_limit, schedule, steps, length) for steps in histories])
        z *= MEASURE_WEIGHTS * risen * (wanted / limits)[:, None]
        z[SIZE] = np.maximum(z[SIZE], 0)
        scores = np.where(abs(z) > abs(scores), z, scores)
        wanted = wanted & (usual_rows < FEW_ROWS)
    # A window that reaches back before the news may only echo what has been told already.
    judged = (
        np.zeros_like(recent.rows, bool) if news is None else news & (news.cumsum(1) >= longest)
    )
    judged[np.arange(len(judged)), -1 if news is None else -1 - news[:, ::-1].argmax(1)] = True
    worst = abs(scores).max(0) * judged
    named = [int(i) for i in np.argsort(-worst.max(1)) if worst[i].max() > 1]
    evidence, blamed = z_scores(1)[0] if named else np.empty(0), []
    for i in named:
        step = int(np.flatnonzero(worst[i] > 1)[-1])
        winner = int(abs(scores[:, i, step]).argmax())
        run = bad_run(evidence[winner, i, : step + 1] * np.sign(scores[winner, i, step]), longest)
        if news is None or news[i, run.start : run.stop].any():
            blamed.append(Blamed(i, run))
    return blamed


def _contrast(steps: Relative, length: int) -> _Contrast:
    terms = np.stack(
        [np.ones_like(steps.size), steps.size + steps.capped, steps.error, steps.level]
    )
    sums = sliding(steps.weight * terms, length)
    _, _, error, level = sums / np.where(sums[0] > 0, sums[0], np.nan)
    others = _of_the_others(sums[:3])
    _, others_size, others_error = others / np.where(others[0] > 0, others[0], np.nan)
    # On a day when all errors are large, so are the chance differences between segments.
    unit = np.nan_to_num(others_size, nan=1) + SIZE_FLOOR
    return _Contrast(
        own=np.stack([plain_size(steps, length), error / unit]),
        others=np.stack([np.log(others_size + SIZE_FLOOR), others_error / unit]),
        level=level,
        rows=np.where(sums[0] > 0, sliding(steps.rows, length), np.nan),
    )


def _of_the_others(sums: Floats) -> Floats:
    """The segments before each plus those after it, since subtracting from a total cancels."""
    others = np.zeros_like(sums)
    others[:, 1:] += sums[:, :-1].cumsum(1)
    others[:, :-1] += sums[:, :0:-1].cumsum(1)[:, ::-1]
    return others
