"""One series, hour by hour."""

import numpy as np

from streamr2.accumulators.timeline import Timeline, timeline_of
from streamr2.inputs.columns import Floats
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY
from streamr2.monitor.store.cells import Records, states_of
from streamr2.monitor.store.schema import CELL, start_of
from streamr2.statistics.detection.steps import ratio

RAISED = 1.2  # times the usual MAE
OPAQUE = np.dtype((np.void, CELL.itemsize))  # NumPy moves records faster without their fields


def largest_runs(excess: Floats) -> Floats:
    """For each place, the largest sum of a run that ends there, or 0."""
    sums: Floats = excess.cumsum()
    return sums - np.minimum.accumulate(np.minimum(sums, 0))


def start_of_last_run(excess: Floats) -> int:
    """The place from which the sum to the end is largest."""
    return len(excess) - 1 - int(excess[::-1].cumsum().argmax())


class Hours:
    """`hours["predicted"]` has that field for each hour of `span`. The last is still running.

    Where buckets are longer than an hour, an "hour" is a bucket.
    """

    def __init__(self, records: Records, grid: Grid, span: range) -> None:
        self.grid, self.span = grid, span
        self.day = max(1, DAY // grid.width)
        places = grid.buckets(start_of(records["place"])) - span.start
        inside = (places >= 0) & (places < len(span))
        self.records = np.zeros(len(span), CELL)
        self.records.view(OPAQUE)[places[inside]] = records.view(OPAQUE)[inside]
        self.states = states_of(self.records)
        self.labelled = self["n"] + self["n_skipped"]

    def __getitem__(self, name: str) -> Floats:
        return self.records[name].astype(float)

    def __len__(self) -> int:
        return len(self.span)

    def place_of(self, seconds: float) -> int:
        """That of the first hour that starts at or after a time, held within the span."""
        return min(max(self.grid.stop(seconds) - self.span.start, 0), len(self))

    def timeline(self, first: int) -> Timeline:
        used = first + np.flatnonzero(self["n"][first:])
        return timeline_of(self.grid, (used + self.span.start).tolist(), self.states[used])

    def by_day(self, values: Floats, stop: int) -> Floats:
        """Sums over the days that end at the place `stop`, oldest first."""
        return np.append(np.zeros(-stop % self.day), values[:stop]).reshape(-1, self.day).sum(1)  # type: ignore[no-any-return]

    def mae(self, places: slice) -> float:
        return float(ratio(self["sum_abs_residual"][places].sum(), self["n"][places].sum()))

    def onset(self, usual_mae: float, excess: float) -> int:
        """The place at which the latest run began that holds much of so large an excess of |e|."""
        heights = largest_runs(self["sum_abs_residual"] - RAISED * usual_mae * self["n"])
        peak = np.flatnonzero(heights >= min(heights.max(), excess / 4))[-1]
        start = int(np.append(-1, np.flatnonzero(heights[:peak] == 0))[-1]) + 1
        # Hours that were a little high by chance are no part of a gross fault that follows them.
        run = heights[start : peak + 1]
        return start + int((run >= run[-1] / len(run) / 4).argmax())
