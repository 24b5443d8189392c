"""Scores a whole model's errors against its baseline."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.inputs.times import DAY
from streamr2.statistics.detection.growth import Growth
from streamr2.statistics.detection.measures import (
    BIAS,
    FROZEN,
    JITTER,
    PLAIN_SIZE,
    REPEATED,
    SIZE,
    SIZE_FLOOR,
    Measures,
    measure,
)
from streamr2.statistics.detection.norms import Norm, Scale, confidence
from streamr2.statistics.detection.profile import Profile, Relative
from streamr2.statistics.detection.scan import Baseline, Scores
from streamr2.statistics.detection.schedule import Schedule
from streamr2.statistics.detection.steps import Steps, earlier, ratio
from streamr2.statistics.episodes import Evidence
from streamr2.statistics.noise import normal_quantile, student

# By measure. The less its spread resembles a normal law on real logs, the less it counts.
MEASURE_WEIGHTS = np.array([1, 0.95, 0.8, 0.85, 0.55, 0.75])
USUAL_ALPHA, LIMIT = 0.001, 2.8  # that limit gives real logs under one alarm a month
WINDOW_WORTH = 1.25  # degrees of freedom from each separate window; overlap adds, quantiles cost
FEWEST_STEPS = 6  # with rows, in a baseline; and in a window that shows repeated predictions
FEWEST_ROWS = 5  # in a window that usually has twice as many or more
FEWEST_TO_LEAN = 3  # rows in a window whose bias or jitter counts by itself
STRONG_STEP = 4  # a z past this counts by its logarithm, so one gross step hides no longer run
DETECTION_MARGIN = 1.28  # spreads above the limit, at which a rise shows nine times in ten


class Sensitivity(NamedTuple):
    min_rise: float = 0.10
    alpha: float = USUAL_ALPHA

    @property
    def limit(self) -> float:
        return LIMIT * normal_quantile(1 - self.alpha) / normal_quantile(1 - USUAL_ALPHA)


class Judge(NamedTuple):
    """A method for `scan`, on a history of one series."""

    schedule: Schedule
    sensitivity: Sensitivity
    awaited: Floats | None = None  # for each step, the rows whose labels are still to come
    sizes_only: bool = False

    def scores(self, baseline: Baseline, steps: Steps, judged: slice) -> Scores:
        schedule, usual = self.schedule, baseline.steps.at(slice(None), 0)
        widen = (self.sensitivity.limit, schedule, int(baseline.lengths[0]))
        limits = {n: widened(*widen, n) / weight for n, weight in schedule.weights.items()}
        limits = {length: limit for length, limit in limits.items() if limit < math.inf}
        if not limits or np.count_nonzero(usual.rows) < FEWEST_STEPS:
            return no_scores(1, judged, schedule.longest)
        growth, profile = Growth.fit(usual, schedule.slots), Profile.fit(usual, schedule.slots)
        before, longest = profile.relative(usual, gross=math.inf), max(limits)

        def relative(places: slice) -> Relative:
            return profile.relative(growth.taken_out(steps.at(places, 0)))

        @cache
        def norm_of(length: int) -> Norm:
            whole_windows = (part[length - 1 :] for part in measure(before, length, schedule.slots))
            return Norm.fit(Measures._make(whole_windows), profile.shape)

        seen = slice(max(0, judged.start - longest - schedule.slots), judged.stop)
        now, awaited = relative(seen), None if self.awaited is None else self.awaited[seen]
        # These are for each step's shortest window that is in alarm.
        window, winner, sign = np.zeros((3, len(now.rows)), int)
        strength = 0.0
        for length in sorted(limits, reverse=True):
            windows, norm = measure(now, length, schedule.slots, awaited), norm_of(length)
            z = np.nan_to_num(norm.z(windows))
            lean, z[BIAS] = np.sign(z[BIAS]), abs(z[BIAS])
            scores = z * self._weights(length, longest)[:, None] / limits[length]
            # One wild row could make a window of few rows lean, so the window before must too.
            leaning, has_rows = scores[[JITTER, BIAS]], windows.rows >= FEWEST_TO_LEAN
            twice = np.minimum(leaning, earlier(leaning, length))
            scores[[JITTER, BIAS]] = np.where(has_rows, leaning, twice)
            scores *= norm.has_risen(windows, self.sensitivity.min_rise)
            rings, best = scores.max(0) > 1, scores.argmax(0)
            window[rings], winner[rings] = length, best[rings]
            sign[rings] = np.where(best == BIAS, lean, 1)[rings]
            strength = max(strength, scores[:, -1].max())

        @cache
        def single_steps() -> Measures:
            # Once a window has shown that wild errors are no accident, each of them counts.
            every = relative(slice(None))
            return measure(every._replace(forgivable=0 * every.forgivable), 1, schedule.slots)

        def evidence(series: int, place: int) -> Evidence:
            z, alarm = norm_of(1).z(single_steps()), place - seen.start
            is_larger = (z[PLAIN_SIZE] > 0) | norm_of(1).has_risen(single_steps(), 0)
            own = sign[alarm] * z[winner[alarm]]
            return evidence_from(own, is_larger, steps.rows[series], baseline, series)

        norm, rows = norm_of(longest), now.rows[-longest:].sum()
        detectable = np.array([math.nan])
        if rows >= min(FEWEST_ROWS, norm.usual_rows / 2):
            needed = limits[longest] / MEASURE_WEIGHTS[PLAIN_SIZE] + DETECTION_MARGIN
            scale = Scale._make(part[PLAIN_SIZE] for part in norm.scale)
            detectable = detectable_rise(scale, needed / confidence(rows, norm.usual_rows))
            # A model that has had no errors would show any error at all.
            detectable = np.maximum(detectable, self.sensitivity.min_rise) * profile.mae.any()
        window = window[None, judged.start - seen.start :]
        return Scores(np.array([strength]), window, evidence, detectable, longest)

    def _weights(self, length: int, longest: int) -> Floats:
        counts = np.ones(len(MEASURE_WEIGHTS), bool)
        # Where wild errors are a habit, only the longest window has a steady number of them.
        counts[PLAIN_SIZE] = length == longest
        counts[[FROZEN, REPEATED]] = length == longest and length >= FEWEST_STEPS
        if self.sizes_only:
            counts &= np.isin(np.arange(len(counts)), [SIZE, PLAIN_SIZE])
        return MEASURE_WEIGHTS * counts


def widened(limit: float, schedule: Schedule, baseline_steps: int, length: int) -> float:
    """The limit for windows of one length, allowing for how little a short baseline has shown."""
    freedom = WINDOW_WORTH * baseline_steps / length - 1
    if freedom < 2:
        return math.inf
    return student(limit, freedom) * math.sqrt(1 + 2 * DAY / (baseline_steps * schedule.seconds))


def no_scores(series: int, judged: slice, longest: int) -> Scores:
    """Give the scores of a block that has too little baseline to be judged."""
    window, nothing = np.zeros((series, judged.stop - judged.start), int), np.zeros(0)
    detectable = np.full(series, math.nan)
    return Scores(
        np.zeros(series), window, lambda *_: Evidence(nothing, nothing), detectable, longest
    )


def evidence_from(
    z: Floats, is_larger: Mask, rows: Floats, baseline: Baseline, series: int
) -> Evidence:
    """Turn the z-scores of a series' single steps, NaN where there are none, into evidence.

    A step speaks for a fault only if its errors are larger than usual.
    """
    is_known, z = ~np.isnan(z), np.nan_to_num(np.where(is_larger, z, np.minimum(z, 0)))
    z = STRONG_STEP * np.arcsinh(z / STRONG_STEP)
    # The z-scores are centred on a median, and skewed ones would add up though all is usual.
    is_usual = is_known[baseline.places] & (baseline.steps.rows[series] > 0)
    centre = max(0, float(ratio(z[baseline.places] @ is_usual, is_usual.sum())))
    return Evidence((z - centre) * is_known, is_known.astype(float), most=rows)


def detectable_rise(size: Scale, spreads: Floats) -> Floats:
    """Give the rise of MSE, by errors that all grow alike, that moves their size by `spreads`."""
    with np.errstate(over="ignore"):
        alarming = np.exp(size.centre + size.spread * spreads) - SIZE_FLOOR
        return (alarming / np.maximum(np.exp(size.centre) - SIZE_FLOOR, SIZE_FLOOR)) ** 2 - 1
