"""What the statistics say about a scorecard."""

import math
from bisect import bisect_right
from datetime import datetime
from typing import Any

import numpy as np

from streamr2.accumulators.container import keys_and_states, states_at
from streamr2.accumulators.timeline import Timeline, bucket_span, timeline_of
from streamr2.evaluation.sums import Sums
from streamr2.inputs.grid import Grid
from streamr2.inputs.text import label, printable
from streamr2.inputs.times import DAY, datetime_seconds
from streamr2.inputs.zones import CALENDAR
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.checks import Cause
from streamr2.statistics.comparison import paired
from streamr2.statistics.incidents import Degradation, incidents
from streamr2.statistics.intervals import FEWEST_BLOCKS, interval
from streamr2.statistics.noise import normal_quantile

FEWEST_ROWS = 40
MOST_DAYS = 1000  # or periods, if those are longer; the latest are checked
MOST_NAMED = 5


def _knows_order(sums: Sums) -> bool:
    """Rows from Spark or a monitor are in no stretch."""
    total = next(iter(sums.cells.values())).total()
    return sum(block.n for block in sums.stretches.series(0)) == total.n


def r2_bounds(sums: Sums, model: str) -> tuple[float, float]:
    blocks = sums.stretches.series(sums.options.pred.index(model))
    enough = sum(block.n for block in blocks) >= FEWEST_ROWS
    return interval(blocks) if enough and _knows_order(sums) else (math.nan, math.nan)


def lead(sums: Sums) -> str | None:
    """Whether the best model is ahead of the next by more than noise."""
    scores = {model: acc.r2 for model, acc in sums.totals().items() if not math.isnan(acc.r2)}
    if len(scores) < 2 or not _knows_order(sums):
        return None
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    pairs = sums.stretches.pairs(*map(sums.options.pred.index, (best, second)))
    a, b, rows = printable(best), printable(second), int(pairs[0]["n"].sum())
    if rows < FEWEST_ROWS or len(pairs[0]) < FEWEST_BLOCKS:
        return f"{a} and {b} share too few rows to tell a lead from noise."
    result = paired(pairs[0]["weight"], pairs[0]["sse"], pairs[1]["sse"], normal_quantile(0.975))
    verdict = {
        "a": f"{a} is ahead of {b} by more than noise",
        "b": f"{a} has the higher R², but is behind {b} by more than noise",
        None: f"The lead of {a} over {b} is within noise",
    }[result.winner]
    errors = f"MSE {result.mse_a:.4g} against {result.mse_b:.4g}"
    return f"{verdict}: {errors} on the {rows:,} rows that both have."


class Degradations:
    """The periods that `check` finds degraded. The table, the summary and the figure share one."""

    def __init__(self, sums: Sums) -> None:
        self._sums = sums
        every = sums.options.every
        self._can_tell = every not in (None, *CALENDAR)  # `check` needs periods of one length
        self._grid = Grid(every if every and self._can_tell else "1d")
        self._overall: dict[str, list[Degradation]] = {}

    def overall(self, model: str) -> list[Degradation]:
        """Over all groups together."""
        if model not in self._overall and self._can_tell:
            timeline = self._timeline(*keys_and_states(self._sums.margin(model, True)))
            span, most = bucket_span(timeline), MOST_DAYS * max(1, DAY // self._grid.width)
            self._overall[model] = incidents(timeline, span[-most:]) if span else []
        return self._overall.get(model, [])

    def cause(self, model: str, start: datetime) -> Cause | None:
        return _cause_at(self.overall(model), self._bucket(start))

    def of_cells(self, model: str, shown: list[Any]) -> dict[Any, Cause]:
        """Each against its own group's history."""
        cells, timed = self._sums.cells[model], [key for key in shown if key[-1] and self._can_tell]
        if not self._sums.options.by:
            return {key: cause for key in timed if (cause := self.cause(model, key[1]))}
        series: dict[Any, list[Any]] = {key[:-1]: [] for key in timed}
        for key in cells:
            if key[:-1] in series:
                series[key[:-1]].append(key)
        lines = {
            g: self._timeline([k[-1] for k in keys], states_at(cells, keys))
            for g, keys in series.items()
        }
        found = {}
        for key in timed:
            group, start = key[:-1], key[-1]
            bucket = self._bucket(start)
            # An alarm can come up to a day after what caused it.
            stop = min(bucket + 1 + DAY // self._grid.width, bucket_span(lines[group]).stop)
            found[key] = _cause_at(
                incidents(lines[group], range(bucket, max(stop, bucket + 1))), bucket
            )
        return {key: cause for key, cause in found.items() if cause}

    def words(self, model: str) -> str:
        named = []
        for buckets, cause in self.overall(model):
            first, last = (label(self._grid.start(buckets[i]), str(self._grid)) for i in (0, -1))
            when = f"on {first}" if first == last else f"from {first} to {last}"
            named.append(f"{when} ({cause})")
        unnamed = len(named) - MOST_NAMED
        earlier = f", and {unnamed:,} times before" if unnamed > 0 else ""
        return f" It was degraded {', '.join(named[-MOST_NAMED:])}{earlier}." if named else ""

    def _bucket(self, start: datetime) -> int:
        """By the zone's own clock, on which a period may start late, but all are as long."""
        return self._grid.bucket(datetime_seconds(start.replace(tzinfo=None)))

    def _timeline(self, starts: list[datetime | None], states: StateArray) -> Timeline:
        timed = np.array([start is not None for start in starts], bool)
        return timeline_of(self._grid, [self._bucket(s) for s in starts if s], states[timed])


def _cause_at(found: list[Degradation], bucket: int) -> Cause | None:
    place = bisect_right(found, bucket, key=lambda incident: incident.buckets.start) - 1
    return found[place].cause if found and bucket in found[place].buckets else None
