"""Scores recent steps against a baseline, and finds when an alarm's cause began."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Integers
from streamr2.inputs.times import DAY
from streamr2.statistics.detection.measures import SIZE_FLOOR, Measures, measure
from streamr2.statistics.detection.norms import Norm, confidence
from streamr2.statistics.detection.profile import Profile, Relative, ordinary
from streamr2.statistics.detection.schedule import Schedule
from streamr2.statistics.detection.steps import Steps
from streamr2.statistics.noise import normal_quantile, student

SIZE, JITTER, BIAS, PLAIN_SIZE = range(4)
# The less a measure's spread resembles a normal law on real logs, the less it counts.
MEASURE_WEIGHTS = np.array([1, 0.9, 0.8, 0.85])
USUAL_ALPHA, LIMIT = 0.001, 3.02  # that limit gives real logs under one alarm a month
WINDOW_WORTH = 1.25  # degrees of freedom from each separate window; overlap adds, quantiles cost
FEWEST_STEPS = 6  # with rows, in a baseline
FEWEST_ROWS = 5  # in a window that usually has twice as many or more
STRONG_STEP = 4  # a z past this counts by its logarithm, so one gross step hides no longer run
ONSET_POWER = 0.6  # at 0.5, runs of noise would tie with short ones; more favours the short
ENDED_RUN = 0.6  # a run that has ended counts this much, as there are many more such to choose from
DETECTION_MARGIN = 1.28  # spreads above the limit, at which a rise shows nine times in ten


class Sensitivity(NamedTuple):
    min_rise: float = 0.10
    alpha: float = USUAL_ALPHA

    @property
    def limit(self) -> float:
        return LIMIT * normal_quantile(1 - self.alpha) / normal_quantile(1 - USUAL_ALPHA)


class Scores(NamedTuple):
    """For the windows that end with each step: the largest score, and whose it is."""

    value: Floats  # over the limit, so that above 1 is an alarm
    length: Integers
    measure: Integers
    sign: Floats


def widened(limit: float, schedule: Schedule, baseline_steps: int, length: int) -> float:
    """The limit for windows of one length, allowing for how little a short baseline has shown."""
    freedom = WINDOW_WORTH * baseline_steps / length - 1
    if freedom < 2:
        return math.inf
    return student(limit, freedom) * math.sqrt(1 + 2 * DAY / (baseline_steps * schedule.seconds))


class Judge:
    """What a baseline says is usual. It must have `FEWEST_STEPS` steps with rows."""

    def __init__(self, baseline: Steps, schedule: Schedule, sensitivity: Sensitivity) -> None:
        self.schedule, self.sensitivity = schedule, sensitivity
        self.kept = ordinary(baseline)
        baseline = baseline.only(self.kept)
        self.profile = Profile.fit(baseline, schedule.slots)
        relative, count = self.profile.relative(baseline, gross=math.inf), len(self.kept)
        self.limits = {
            length: limit
            for length, weight in schedule.weights.items()
            if (limit := widened(sensitivity.limit, schedule, count, length) / weight) < math.inf
        }
        self.norms: dict[int, Norm] = {}
        for length in {1, *self.limits}:
            windows = measure(relative, length)
            self.norms[length] = Norm.fit(
                Measures._make(field[length - 1 :] for field in windows), self.profile.shape
            )

    def scores(
        self, recent: Relative, awaited: Floats | None = None, sizes_only: bool = False
    ) -> Scores:
        count = len(recent.rows)
        best = Scores(np.zeros(count), np.ones(count, int), np.zeros(count, int), np.ones(count))
        for length, limit in self.limits.items():
            windows, norm = measure(recent, length, awaited), self.norms[length]
            z = norm.z(windows)
            lean, z[BIAS] = np.sign(z[BIAS]), abs(z[BIAS])
            weighted = z * MEASURE_WEIGHTS[:, None] / limit
            if length < max(self.limits):  # where wild errors are a habit, only the longest sees it
                weighted[PLAIN_SIZE] = 0
            if sizes_only:
                weighted[[JITTER, BIAS]] = 0
            winner = weighted.argmax(0)
            value = weighted.max(0) * norm.has_risen(windows, self.sensitivity.min_rise)
            own: tuple[Any, ...] = (value, length, winner, np.where(winner == BIAS, lean, 1))
            better = value > best.value
            best = Scores._make(
                np.where(better, new, old) for new, old in zip(own, best, strict=True)
            )
        return best

    def evidence(self, recent: Relative, scores: Scores, step: int) -> Floats:
        """Each step's own z in the measure that won at `step`, signed like it."""
        z = self.norms[1].z(measure(recent, 1))
        return z[scores.measure[step]] * scores.sign[step]  # type: ignore[no-any-return]

    def can_judge(self, rows: float) -> bool:
        """Whether the longest window has rows enough."""
        return bool(self.limits) and rows >= min(
            FEWEST_ROWS, self.norms[max(self.limits)].usual_rows / 2
        )

    def detectable_rise(self, rows: float) -> float:
        """The rise of MSE, by errors that all grow alike through the longest window, that shows."""
        length = max(self.limits)
        norm = self.norms[length]
        usual, spread = (float(part[PLAIN_SIZE, 0]) for part in norm.scale)
        needed = self.limits[length] / MEASURE_WEIGHTS[PLAIN_SIZE] + DETECTION_MARGIN
        with np.errstate(over="ignore", divide="ignore"):
            alarming = np.exp(usual + spread * needed / confidence(np.array(rows), norm.usual_rows))
            if not self.profile.mae.any():
                return 0.0  # any error at all would show
            growth = (alarming - SIZE_FLOOR) / max(math.exp(usual) - SIZE_FLOOR, SIZE_FLOOR)
            return max(float(growth**2 - 1), self.sensitivity.min_rise)


def bad_run(evidence: Floats, length: int) -> range:
    """The run of steps that best explains an alarm on the last `length`. Empty steps are 0."""
    evidence, count = STRONG_STEP * np.arcsinh(evidence / STRONG_STEP), len(evidence)
    sums, first = np.append(0, evidence.cumsum()), max(0, count - length)
    starts, stops = np.arange(first, count), np.arange(count, first, -1)[:, None]
    strength = (sums[stops] - sums[starts]) / np.maximum(stops - starts, 1) ** ONSET_POWER
    strength[1:] *= ENDED_RUN
    back, start = divmod(int(np.where(stops > starts, strength, -np.inf).argmax()), len(starts))
    stop, core = count - back, evidence[first + start : count - back]
    # Its ends lie where the steps come nearer to normal than to that core.
    halfway = max(core.sum() / max(1, np.count_nonzero(core)), core.max() / 2) / 2
    gains = np.where(evidence, evidence - halfway, 0)[:stop]
    start = stop - 1 - int(gains[::-1].cumsum().argmax())
    return range(start, start + 1 + int(gains[start:].cumsum().argmax()))
