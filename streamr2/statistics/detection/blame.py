"""Scores each segment's errors against those of the other segments."""

import math
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.statistics.detection.growth import Growth
from streamr2.statistics.detection.judge import (
    DETECTION_MARGIN,
    FEWEST_ROWS,
    FEWEST_STEPS,
    Sensitivity,
    detectable_rise,
    evidence_from,
    no_scores,
    widened,
)
from streamr2.statistics.detection.measures import SIZE_FLOOR
from streamr2.statistics.detection.norms import Allowance, Scale, confidence
from streamr2.statistics.detection.profile import Profile, Relative
from streamr2.statistics.detection.scan import Baseline, Scores
from streamr2.statistics.detection.schedule import Schedule
from streamr2.statistics.detection.steps import Steps, mean_or_nan, median, quantiles, sliding
from streamr2.statistics.episodes import Evidence

# The more segments, the more chances that one strays. This is added for each factor of e.
LIMIT_PER_LOG_SEGMENT = 0.6
OWN_LIMIT = 2  # in z; a segment is not to blame because the others got better
OWN_SHARE = 2  # times the others' rise; nor because a fault that all share hits it hardest
FEWEST_WINDOWS = 8  # in a segment's baseline; a younger one is judged by shorter windows
FEW_ROWS, LONGER = 50, 3  # a segment with fewer in the longest window gets one 3 times as long
SIZE, BIAS = range(2)
MEASURE_WEIGHTS = np.reshape([1, 0.65], (2, 1, 1))
# Sizes follow the others'. One cause, such as a wind, may push a bias the other way, or further.
LEAST_SLOPES, MOST_SLOPES = np.reshape([1, -2], (2, 1, 1)), np.reshape([1, 2], (2, 1, 1))


class _Terms(NamedTuple):
    """What each step adds to the windows of its segment."""

    own: Floats  # the weight, the size, the error, its square and the rows
    others: Floats  # the first three of those, over all other segments
    forgivable: Floats

    @classmethod
    def of(cls, steps: Relative) -> Self:
        weighted = (steps.weight * v for v in (steps.size + steps.capped, steps.error, steps.level))
        own = np.stack([steps.weight, *weighted, steps.rows])
        # Add the segments before each to those after it, since subtracting from a total cancels.
        others = np.zeros_like(own[:3])
        others[:, 1:] += own[:3, :-1].cumsum(1)
        others[:, :-1] += own[:3, :0:-1].cumsum(1)[:, ::-1]
        return cls(own, others, steps.weight * steps.forgivable)


class _Windows(NamedTuple):
    """`own` and `others` each hold a size and a bias. NaN where the segment has no rows."""

    own: Floats
    others: Floats
    level: Floats
    rows: Floats

    @classmethod
    def of(cls, terms: _Terms, segments: Any, length: int) -> Self:
        own, others = (sliding(part[:, segments], length) for part in terms[:2])
        own[1] -= sliding(terms.forgivable[segments], length, np.maximum)
        size, error, level = mean_or_nan(own[1:4], own[0])
        others_size, others_error = mean_or_nan(others[1:], others[0])
        # On a day when all errors are large, so are the chance differences between segments.
        unit = np.nan_to_num(others_size, nan=1) + SIZE_FLOOR
        return cls(
            own=np.stack([np.log(size + SIZE_FLOOR), error / unit]),
            others=np.stack([np.log(others_size + SIZE_FLOOR), others_error / unit]),
            level=level,
            rows=np.where(own[0] > 0, own[4], np.nan),
        )


class _Contrast(NamedTuple):
    """How some segments' windows of one length usually differ from those of the others."""

    allowance: Allowance
    scale: Scale
    own_size: Scale
    others_size: Floats
    others_least: Floats  # a size of theirs that is seldom undercut
    level: Floats
    rows: Floats

    @classmethod
    def fit(cls, terms: _Terms, segments: Any, length: int, shape: Floats) -> Self:
        # Neighbouring windows are nearly the same, so a few of each length are as good as all.
        sampled = slice(length - 1, None, max(1, length // 6))
        usual = _Windows._make(part[..., sampled] for part in _Windows.of(terms, segments, length))
        others_size, level, rows = median(np.stack([usual.others[SIZE], usual.level, usual.rows]))
        allowance = Allowance.fit(usual.own, usual.others, LEAST_SLOPES, MOST_SLOPES)
        scale = Scale.fit(allowance.deduct(usual.own, usual.others), shape[segments], rows)
        own_size = Scale.fit(usual.own[SIZE], shape[segments], rows)
        (others_least,) = quantiles(usual.others[SIZE], [0.1])
        return cls(allowance, scale, own_size, others_size, others_least, level, rows)

    def z(self, windows: _Windows) -> Floats:
        """A segment must also stand out if it follows the others in full, as in a shared fault."""
        # It is no worse because the others have become better than they ever were.
        others = np.stack(
            [np.maximum(windows.others[SIZE], self.others_least), windows.others[BIAS]]
        )
        fitted, in_full = (
            self.scale.z(line.deduct(windows.own, others))
            for line in (self.allowance, self.allowance._replace(slope=np.ones(1)))
        )
        least = np.where(abs(fitted) < abs(in_full), fitted, in_full)
        return least * confidence(windows.rows, self.rows)

    def has_risen(self, windows: _Windows, min_rise: float) -> Any:
        others_rise = (
            windows.others[SIZE] - self.others_size
        )  # NaN, and so no alarm, without others
        is_larger = self.own_size.z(windows.own[SIZE]) > OWN_LIMIT
        is_larger &= windows.own[SIZE] - self.own_size.centre > OWN_SHARE * others_rise
        return (
            is_larger
            & (windows.rows >= FEWEST_ROWS)
            & (windows.level > self.level * (1 + min_rise))
        )


class Blame(NamedTuple):
    """A method for `scan`. What all segments suffer alike, such as bad weather, cancels out."""

    schedule: Schedule
    sensitivity: Sensitivity

    def scores(self, baseline: Baseline, steps: Steps, judged: slice) -> Scores:
        schedule, usual = self.schedule, baseline.steps
        is_known = np.count_nonzero(usual.rows, 1) >= FEWEST_STEPS
        scores = no_scores(len(is_known), judged, schedule.longest)
        if not is_known.any():
            return scores
        growth, profile = Growth.fit(usual, schedule.slots), Profile.fit(usual, schedule.slots)

        def known(relative: Relative) -> _Terms:
            return _Terms.of(relative._replace(weight=relative.weight * is_known[:, None]))

        @cache
        def terms_at(start: int, stop: int) -> _Terms:
            return known(profile.relative(growth.taken_out(steps.at(slice(start, stop)))))

        before = known(profile.relative(usual, gross=math.inf))
        seen = max(0, judged.start - LONGER * schedule.longest)
        # These are for each step's shortest window that is in alarm.
        winner, sign = np.zeros((2, *scores.window.shape), int)
        limit = self.sensitivity.limit + LIMIT_PER_LOG_SEGMENT * math.log(is_known.sum())
        for length, chosen in self._lengths(baseline).items():
            if not len(segments := np.flatnonzero(chosen & is_known)):
                continue
            contrast = _Contrast.fit(before, segments, length, profile.shape)
            windows = _Windows.of(terms_at(seen, judged.stop), segments, length)
            windows = _Windows._make(part[..., judged.start - seen :] for part in windows)
            spans = baseline.lengths[segments].tolist()
            limits = np.array([[widened(limit, schedule, span, length)] for span in spans])
            z = np.nan_to_num(contrast.z(windows)) * MEASURE_WEIGHTS / limits
            z *= contrast.has_risen(windows, self.sensitivity.min_rise)
            z[SIZE] = np.maximum(z[SIZE], 0)
            best, strength = abs(z).argmax(0), abs(z).max(0)
            row, place = np.nonzero(strength > 1)
            rings = segments[row], place
            scores.window[rings], winner[rings] = length, best[row, place]
            sign[rings] = np.sign(z[best[row, place], row, place])
            scores.strength[segments] = np.maximum(scores.strength[segments], strength[:, -1])
            size = Scale(contrast.own_size.centre, contrast.scale.spread[SIZE])
            needed = (limits + DETECTION_MARGIN) / confidence(windows.rows[:, -1:], contrast.rows)
            rise = np.maximum(detectable_rise(size, needed)[:, 0], self.sensitivity.min_rise)
            scores.detectable_rise[segments] = np.fmin(scores.detectable_rise[segments], rise)

        def evidence(segment: int, place: int) -> Evidence:
            contrast = _Contrast.fit(before, [segment], 1, profile.shape)
            single = _Windows.of(terms_at(0, len(steps.slot)), [segment], 1)
            rings = segment, place - judged.start
            z = sign[rings] * contrast.z(single)[winner[rings], 0]
            is_larger = (single.own[SIZE] > contrast.own_size.centre) | (
                single.level > contrast.level
            )
            return evidence_from(z, is_larger[0], steps.rows[segment], baseline, segment)

        return scores._replace(evidence=evidence)

    def _lengths(self, baseline: Baseline) -> dict[int, Any]:
        """Say which segments are judged by windows of which length, the longest first."""
        lengths = np.array(sorted(self.schedule.weights))
        fitting = np.searchsorted(FEWEST_WINDOWS * lengths, baseline.lengths, "right")
        own = lengths[np.maximum(fitting - 1, 0)]
        is_thin = own * baseline.steps.rows.sum(1) < FEW_ROWS * baseline.lengths
        longer = np.where(is_thin & (LONGER * own < baseline.lengths), LONGER * own, own)
        used = sorted({*own.tolist(), *longer.tolist()}, reverse=True)
        return {n: ((own == n) | (longer == n)) & (n < baseline.lengths) for n in used}
