"""How the baseline's windows of one length vary, and another window's z-scores against them."""

import math
from typing import NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.statistics.detection.measures import (
    BIAS,
    JITTER,
    NO_ERROR,
    REPEATED,
    SIZE,
    Measures,
)
from streamr2.statistics.detection.steps import quantiles, ratio

# The widths of a normal law between these quantiles, in standard deviations.
WIDTH_10_TO_90, WIDTH_25_TO_75 = 2.56, 1.35
TAIL_ALLOWANCE = 1.15  # the outer quantiles may widen the spread this much; an old incident no more
LEAST_SPREAD = 0.005  # a steadier stream would otherwise alarm at a change that nobody could notice
LEAST_SHARE_OF_CHANCE = 0.5  # of the spread that so many independent rows would have


class Scale(NamedTuple):
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, values: Floats, shape: Floats, rows: Floats | float) -> Self:
        q10, q25, median, q75, q90 = quantiles(values, [0.1, 0.25, 0.5, 0.75, 0.9])
        spread = np.minimum(
            (q90 - q10) / WIDTH_10_TO_90, TAIL_ALLOWANCE * (q75 - q25) / WIDTH_25_TO_75
        )
        # Where errors are whole numbers, or mostly zero, the quantiles can tie.
        chance = LEAST_SHARE_OF_CHANCE * np.sqrt((shape - 1) / rows)
        return cls(median, np.maximum(spread, np.maximum(chance, LEAST_SPREAD)))

    def z(self, values: Floats) -> Floats:
        return (values - self.centre) / self.spread


class Allowance(NamedTuple):
    """The straight line by which a value follows what excuses it."""

    slope: Floats
    usual_excuse: Floats

    @classmethod
    def fit(
        cls, values: Floats, excuses: Floats, least: Floats | float = 0, most: Floats | float = 1
    ) -> Self:
        """Past a slope of 1, an excuse would cover errors that grew faster than it did."""
        both = ~np.isnan(values + excuses)

        def mean(terms: Floats) -> Floats:
            return ratio(
                np.where(both, terms, 0).sum(-1, keepdims=True), both.sum(-1, keepdims=True)
            )

        centred = excuses - (usual := mean(excuses))
        slope = ratio(mean((values - mean(values)) * centred), mean(centred**2))
        return cls(np.clip(slope, least, most), usual)

    def deduct(self, values: Floats, excuses: Floats) -> Floats:
        return values - self.slope * np.nan_to_num(excuses - self.usual_excuse)


class Norm(NamedTuple):
    """The first two are for the first six measures, in their order."""

    allowance: Allowance
    scale: Scale
    usual_level: float
    usual_rows: float

    @classmethod
    def fit(cls, windows: Measures, shape: Floats) -> Self:
        values, excuses = _judged(windows)
        has_errors = windows.level > NO_ERROR
        if has_errors.any():  # the others, such as solar power's nights, are all alike
            values = np.where(has_errors, values, np.nan)
        allowance = Allowance.fit(values, excuses)
        rows = np.where(windows.rows > 0, windows.rows, np.nan)
        usual_level, usual_rows = quantiles(np.stack([windows.level, rows]), [0.5]).ravel()
        return cls(
            allowance,
            Scale.fit(allowance.deduct(values, excuses), shape, usual_rows),
            usual_level,
            usual_rows,
        )

    def z(self, windows: Measures) -> Floats:
        """Give each measure's z-scores, which are NaN where there is nothing to measure."""
        values, excuses = _judged(windows)
        z, plain = self.scale.z(self.allowance.deduct(values, excuses)), self.scale.z(values)
        # A target far from its usual value may excuse a bias, but the lack of one is no fault.
        z[BIAS] = np.clip(z[BIAS], np.minimum(plain[BIAS], 0), np.maximum(plain[BIAS], 0))
        return z * confidence(windows.rows, self.usual_rows)

    def has_risen(self, windows: Measures, min_rise: float) -> Mask:
        return windows.level > self.usual_level + math.log1p(min_rise)


def confidence(rows: Floats | float, usual_rows: Floats | float) -> Floats:
    """A window with fewer rows than usual is noisier than those of the baseline."""
    share: Floats = np.minimum(1, rows / usual_rows)
    return np.sqrt(share)


def _judged(windows: Measures) -> tuple[Floats, Floats]:
    """Give the measures that can raise an alarm, and what excuses each."""
    values = np.stack(windows[: REPEATED + 1])
    excuses = np.zeros_like(values)
    excuses[[SIZE, JITTER]], excuses[BIAS] = windows.movement, windows.departure
    return values, excuses
