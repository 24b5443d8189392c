"""What the statistics say about a scorecard."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from streamr2.accumulators.container import states_at
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.timeline import timeline_of
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import duration_seconds, keeps_time_of_day
from streamr2.inputs.grid import Grid
from streamr2.inputs.text import label, printable
from streamr2.inputs.times import DAY, LATEST
from streamr2.statistics.checks import baseline_seconds, check
from streamr2.statistics.comparison import paired
from streamr2.statistics.intervals import FEWEST_BLOCKS, interval
from streamr2.statistics.noise import normal_quantile

FEWEST_ROWS = 40
MOST_CHECKS = 1000  # per model, latest first; fewer where periods under 5m make each one slow


def r2_bounds(card: Scorecard, model: str) -> tuple[float, float]:
    blocks = card.stretches.series(card.columns.pred.index(model))
    enough = sum(block.n for block in blocks) >= FEWEST_ROWS
    return interval(blocks) if enough else (math.nan, math.nan)


def lead(card: Scorecard) -> str | None:
    """Whether the best model is ahead of the next by more than noise."""
    scores = {model: acc.r2 for model, acc in card.totals().items() if not math.isnan(acc.r2)}
    if len(scores) < 2:
        return None
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    pairs = card.stretches.pairs(*map(card.columns.pred.index, (best, second)))
    a, b, rows = printable(best), printable(second), int(pairs[0]["n"].sum())
    if rows < FEWEST_ROWS or len(pairs[0]) < FEWEST_BLOCKS:
        return f"{a} and {b} share too few rows to tell a lead from noise."
    result = paired(*pairs, normal_quantile(0.975))
    verdict = {
        "a": f"{a} is ahead of {b} by more than noise",
        "b": f"{a} has the higher R², but is behind {b} by more than noise",
        None: f"The lead of {a} over {b} is within noise",
    }[result.winner]
    errors = f"MSE {result.mse_a:.4g} against {result.mse_b:.4g}"
    return f"{verdict}: {errors} on the {rows:,} rows that both have."


def checkable(card: Scorecard) -> bool:
    every = card.columns.every
    return every is not None and keeps_time_of_day(duration_seconds(every, "every"))


def causes(
    card: Scorecard, cells: Grouped, keys: dict[Any, datetime], asked: Iterable[Any]
) -> dict[Any, str]:
    """Of the `asked` among one series' keys, those that are degraded, with the cause."""
    grid = Grid(card.columns.every or "")
    width = grid.width
    buckets = {key: grid.stop(start) for key, start in keys.items()}
    timeline = timeline_of(grid, list(buckets.values()), states_at(cells, list(buckets)))
    baseline = f"{baseline_seconds(width)}s"
    earliest = min(buckets.values(), default=0) + DAY // width  # it needs a day of history
    ends = {k: min((buckets[k] + 1) * width, LATEST - 1) for k in asked if buckets[k] >= earliest}
    checks = {key: check(timeline, timeline.bucket, baseline, end) for key, end in ends.items()}
    return {key: result.cause for key, result in checks.items() if result.cause}


def degraded_periods(card: Scorecard, model: str) -> dict[datetime, str]:
    """Over all groups together."""
    if not checkable(card):
        return {}
    periods = card.margin(model, 1)
    starts = sorted(filter(None, periods))
    most = MOST_CHECKS * min(300, duration_seconds(card.columns.every or "", "every")) // 300
    return causes(card, periods, dict(zip(starts, starts, strict=True)), starts[-most:])


def degraded_cells(card: Scorecard, model: str, shown: list[Any]) -> dict[Any, str]:
    """Each against its own group's history."""
    if not checkable(card):
        return {}
    series: dict[Any, dict[Any, datetime]] = {group: {} for group, start in shown if start}
    for key in card.cells[model]:
        if key[0] in series and key[1]:
            series[key[0]][key] = key[1]
    found: dict[Any, str] = {}
    for keys in series.values():
        found |= causes(card, card.cells[model], keys, [key for key in shown if key in keys])
    return found


def degraded_words(card: Scorecard, model: str) -> str:
    periods = degraded_periods(card, model)
    named = [f"{label(start, card.columns.every)} ({cause})" for start, cause in periods.items()]
    earlier = f", and in {len(periods) - 5:,} earlier periods" if len(periods) > 5 else ""
    return f" It was degraded on {', '.join(named[-5:])}{earlier}." if periods else ""
