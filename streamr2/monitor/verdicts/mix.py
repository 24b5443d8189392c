"""Errors that change only because traffic has moved between segments, and segments that are new."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.inputs.times import DAY
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.hours import Hours, start_of_last_run
from streamr2.monitor.verdicts.reference import WEEK, Reference
from streamr2.statistics.detection.steps import Steps, ratio

FEWEST_ROWS = 20  # that show what a segment's errors usually are
FEWEST_WITNESSES = 5  # rows that show that a gross fault has spared a segment
LEAST_SIZE = 0.05  # so that a segment without errors leaves a unit to count in
FAR_WORSE = 1.5  # times the MAE of the hardest segment that was there from the start
CHANCE = 2.8  # the logarithm of an MAE strays this far over √rows, about once in ten thousand


class Part(NamedTuple):
    hours: Hours
    deliveries: Deliveries
    reference: Reference | None


class Mix(NamedTuple):
    """For each hour: its rows, and how their mix alone would scale MAE and shift the error."""

    rows: Floats
    size: Floats
    mean_error: Floats

    def taken_out(self, steps: Steps, by_step: Callable[[Floats], Floats]) -> Steps:
        rows = by_step(self.rows)
        size = np.where(rows > 0, ratio(by_step(self.rows * self.size), rows), 1)
        shift = ratio(by_step(self.rows * self.mean_error), rows)
        mean_error = steps.mean_error - np.where(steps.rows > 0, shift, 0)
        return steps._replace(
            mae=steps.mae / size, mse=steps.mse / size**2, mean_error=mean_error / size
        )


class Dimension:
    """The segments of one dimension. Its founders were there in the model's first week."""

    def __init__(
        self, parts: Mapping[str, Part], whole: Hours, reference: Reference, kept_from: int
    ) -> None:
        self.parts, self._whole = parts, whole
        age = whole.span.stop * whole.grid.width - reference.start
        cutoff = max(reference.start, kept_from) + min(WEEK * DAY, age / 2)
        self._founders = {
            name: part.reference
            for name, part in parts.items()
            if part.reference
            and part.reference.start < cutoff
            and part.reference.rows >= FEWEST_ROWS
        }
        self._hardest = max([reference.mae, *(founder.mae for founder in self._founders.values())])

    def mix(self) -> Mix:
        rows = self._whole["n"]
        founders = self._founders.values()
        size, mean_error = np.zeros((2, len(rows)))
        if founders:
            levels = [(founder.mae, founder.mean_error) for founder in founders]
            usual_mae, usual_error = np.average(levels, 0, [founder.rows for founder in founders])
            for name, part in self.parts.items():
                own, founder = part.hours["n"], self._founders.get(name)
                mae = founder.mae if founder else min(part.hours.mae(slice(None)), self._hardest)
                size += own * ratio(mae - usual_mae, usual_mae)
                mean_error += own * (founder.mean_error - usual_error if founder else 0)
        return Mix(rows, np.maximum(1 + ratio(size, rows), LEAST_SIZE), ratio(mean_error, rows))

    def spares_the_rest(self, blamed: set[str], first: int, began: int) -> bool:
        """Whether the others have been seen to be well, in a fault of the whole from `began` on."""
        rest = [part.hours for name, part in self.parts.items() if name not in blamed]
        rows = [hours["n"][began:].sum() for hours in rest]
        sizes = sum(hours["sum_abs_residual"][began:].sum() for hours in rest)
        usual = np.dot(rows, [hours.mae(slice(first, began)) or self._hardest for hours in rest])
        if sum(rows) < FEWEST_WITNESSES:
            return False
        return bool(sizes <= usual * _far_worse(sum(rows)))

    def worse_newcomers(self) -> dict[str, int]:
        """New segments, such as a version, that are far worse than any founder; and since when."""
        found = {}
        for name, (hours, deliveries, _) in self.parts.items():
            news = deliveries.news
            if name in self._founders or not (rows := hours["n"][news].sum()):
                continue
            sizes = hours["sum_abs_residual"][news].sum()
            # Less the largest error that one row could have, which leaves out a wild label.
            own = (sizes - math.sqrt(hours["sse"][news].sum())) / rows
            others_sizes = self._whole["sum_abs_residual"][news].sum() - sizes
            others_rows = self._whole["n"][news].sum() - rows
            usual = max(self._hardest, float(ratio(others_sizes, others_rows)))
            if own > usual * _far_worse(rows):
                excess = hours["sum_abs_residual"] - hours["n"] * (own + usual) / 2
                found[name] = start_of_last_run(excess)
        return found


def _far_worse(rows: float) -> float:
    """So many times the usual MAE are far worse, and no chance in these rows."""
    return max(FAR_WORSE, math.exp(CHANCE / math.sqrt(rows)))
