"""Which of two models on the same rows has the smaller errors."""

import math
from typing import Literal, NamedTuple

import numpy as np

from streamr2.accumulators.container import states_at
from streamr2.accumulators.timeline import Timeline, buckets_in_use
from streamr2.inputs.columns import Floats, Mask
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import HOUR
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.blocks import TARGET_BLOCKS
from streamr2.statistics.noise import check_probability, root_spread, student

FEWEST_HOURS = 24


class Comparison(NamedTuple):
    """`low` and `high` bound `mse_a − mse_b`; they are NaN while there is too little data."""

    winner: Literal["a", "b"] | None
    mse_a: float
    mse_b: float
    low: float
    high: float
    n: int = 0  # the rows compared

    def __str__(self) -> str:
        rows = f", on {self.n:,} rows" if self.n else ""
        if math.isnan(self.low):
            needed = f"{FEWEST_HOURS} hours and {TARGET_BLOCKS} buckets with rows"
            return f"no winner yet{rows}: that takes {needed}"
        verdict = f"{self.winner} is better" if self.winner else "no winner"
        return (
            f"{verdict}: MSE {self.mse_a:.4g} for a and {self.mse_b:.4g} for b, "
            f"a difference of {self.low:+.3g} to {self.high:+.3g}{rows}"
        )


def compare(timeline_a: Timeline, timeline_b: Timeline, alpha: float = 0.05) -> Comparison:
    """Compare two models' MSE on the same rows. It stays valid however often you look."""
    check_probability("alpha", alpha, 1e-30)
    if not (isinstance(timeline_a, Timeline) and isinstance(timeline_b, Timeline)):
        raise TypeError("compare takes two Timelines")
    if timeline_a.bucket != timeline_b.bucket:
        raise ValueError(f"the buckets differ: {timeline_a.bucket} and {timeline_b.bucket}")
    grid = Grid(timeline_a.bucket)
    in_use, in_b = buckets_in_use(timeline_a), buckets_in_use(timeline_b)
    if in_use != in_b:
        in_use = sorted({*in_use, *in_b})
    a, b = (states_at(timeline, in_use) for timeline in (timeline_a, timeline_b))
    buckets = np.array(in_use, np.int64)
    if (unlike := ~_same_targets(a, b)).any():
        i = int(unlike.argmax())
        start = grid.start(in_use[i])
        how = (
            f"{a['n'][i]} and {b['n'][i]} rows"
            if a["n"][i] != b["n"][i]
            else "other actual values or weights"
        )
        raise ValueError(f"the timelines must hold the same rows, but at {start} they have {how}")
    used = a["n"] > 0
    buckets = buckets[used]
    hours = (int(np.ptp(buckets)) + 1) * grid.width / HOUR if len(buckets) else 0
    result = compare_in_time(a["weight"][used], a["sse"][used], b["sse"][used], hours, alpha)
    return result._replace(n=int(a["n"].sum()))


def compare_in_time(
    weight: Floats, sse_a: Floats, sse_b: Floats, hours: float, alpha: float
) -> Comparison:
    """From consecutive buckets that span so many hours, with bounds that hold at every look."""
    z = math.nan
    if hours >= FEWEST_HOURS and len(weight) >= TARGET_BLOCKS:
        x = hours / 3  # a mixture bound, tightest in the first days
        z = math.sqrt((1 + 1 / x) * math.log((1 + x) / alpha**2))
    return paired(weight, sse_a, sse_b, z)


def _same_targets(a: StateArray, b: StateArray) -> Mask:
    gap = (a["mean_true"] - b["mean_true"]) + (a["mean_true_low"] - b["mean_true_low"])
    return (  # type: ignore[no-any-return]
        (a["n"] == b["n"])
        & np.isclose(a["weight"], b["weight"], rtol=1e-12, atol=0)
        & np.isclose(a["m2_true"], b["m2_true"], rtol=1e-12, atol=0)
        & (abs(gap) * np.sqrt(a["weight"]) <= 1e-12 * np.sqrt(a["m2_true"]))
    )


def paired(weight: Floats, sse_a: Floats, sse_b: Floats, z: float) -> Comparison:
    """Compare two models on the same consecutive stretches, at `z` standard errors."""
    count = min(TARGET_BLOCKS, len(weight))
    if not count:
        return Comparison(None, math.nan, math.nan, math.nan, math.nan)
    starts = np.arange(count) * len(weight) // count
    weights = np.add.reduceat(weight, starts)
    shares = np.add.reduceat(np.column_stack([sse_a, sse_b]), starts) / weights.sum()
    mse_a, mse_b = map(float, shares.sum(axis=0))
    difference = mse_a - mse_b
    half = math.nan
    if count > 1:
        spread = root_spread(shares[:, 0] - shares[:, 1] - difference * weights / weights.sum())
        rounding = 1e-12 * mse_a  # one model, summed in two orders, is a tie
        half = math.sqrt(count / (count - 1)) * spread * student(z, count - 1) + rounding
    winner: Literal["a", "b"] | None = None
    if abs(difference) > half:
        winner = "a" if difference < 0 else "b"
    return Comparison(winner, mse_a, mse_b, difference - half, difference + half)
