"""The growth that actual values and predictions share, which makes larger errors ordinary.

A growing business, a season and a large new customer all raise the errors of a model that is as
good as ever. A fault moves only one of the two sides, so the lesser growth never excuses it.
"""

from typing import NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.statistics.detection.profile import LEAST_MAE
from streamr2.statistics.detection.steps import Steps, by_slot, mean_or_nan, median, ratio, sliding

CHANCE = 1.5  # over √rows; the root mean square of a step seldom strays further
FEWEST_STEPS = 7  # the spread is that of a day, or of this many steps if they are longer


class Growth(NamedTuple):
    """What is usual in a baseline. The first axis has the actual values, then the predictions."""

    size: Floats  # the root mean square at each time of day
    unit: Floats  # its mean over the day
    variation: Floats  # a day's standard deviation over its root mean square

    @classmethod
    def fit(cls, baseline: Steps, slots: int) -> Self:
        weight = np.sign(baseline.rows)
        sizes = by_slot(np.stack([baseline.rms_true, baseline.rms_pred]), baseline.slot, slots)
        steps = by_slot(weight, baseline.slot, slots)
        unit = ratio(sizes.sum(-1, keepdims=True), steps.sum(-1, keepdims=True))
        size = np.where(steps > 0, ratio(sizes, steps), unit)
        return cls(size, unit, median(_variation(baseline, unit, slots)))

    def taken_out(self, steps: Steps) -> Steps:
        """Count the errors in units of the growth, where there has been any."""
        day = self.size.shape[-1]
        # This floor serves hours whose usual size is 0, as solar power has before dawn.
        floor = LEAST_MAE * self.unit
        sizes = np.stack([steps.rms_true, steps.rms_pred])
        growth = ratio(sizes + floor, self.size[..., steps.slot] + floor)
        # Values that merely shift, as temperatures do in summer, are no harder to predict. So
        # growth counts only as far as the spread has kept pace with the size.
        variation = _variation(steps, self.unit, day)
        growth *= np.fmin(1, mean_or_nan(variation, self.variation))
        shared, has_rows = growth.min(0), steps.rows > 0
        # A step that may be high only by chance takes the mean growth of the last day.
        by_chance = 1 + ratio(CHANCE, np.sqrt(steps.rows))
        daily = ratio(
            sliding(np.minimum(shared, by_chance) * has_rows, day), sliding(1.0 * has_rows, day)
        )
        return steps.in_units(np.maximum(1, np.where(shared > by_chance, shared, daily)))


def _variation(steps: Steps, unit: Floats, slots: int) -> Floats:
    """Give it for the day up to each step."""
    length = max(slots, FEWEST_STEPS)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = ratio(np.stack([steps.mean_true, steps.mean_pred]), unit)
        spread = ratio(np.stack([steps.spread_true, steps.spread_pred]), unit)
        size = ratio(np.stack([steps.rms_true, steps.rms_pred]), unit)
        count, total = sliding(np.sign(steps.rows), length), sliding(mean, length)
        scatter = sliding(mean**2 + spread**2, length) - ratio(total**2, count)
        return np.sqrt(mean_or_nan(np.maximum(scatter, 0), sliding(size**2, length)))
