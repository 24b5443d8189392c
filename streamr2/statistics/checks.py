"""Whether the latest window's errors are larger than usual for its time of day."""

import math
from typing import Literal, NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.timeline import Timeline, buckets_within
from streamr2.inputs.columns import Floats
from streamr2.inputs.durations import Duration, duration_text, keeps_time_of_day
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY, checked_seconds
from streamr2.kernel.metrics import mse_parts
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.noise import check_probability, normal_quantile, student

FEWEST_ROWS, FEWEST_WINDOWS = 5, 10
Cause = Literal["offset", "gain", "noise"]


class Check(NamedTuple):
    """`detectable_rise` says what an "ok" is worth: a smaller rise of MSE could go unseen."""

    status: Literal["ok", "degraded", "not enough data"]
    cause: Cause | None
    detectable_rise: float
    window: Accumulator
    baseline: Accumulator  # the baseline's rows at the window's time of day
    targets_vary_less: bool = False

    def __str__(self) -> str:
        now, usual = self.window, self.baseline
        if self.status == "not enough data":
            return (
                f"not enough data: the window has {now.n:,} rows and the baseline {usual.n:,} "
                f"at that time of day; each needs {FEWEST_ROWS}, and the baseline "
                f"{FEWEST_WINDOWS} such windows with errors, over two days or more"
            )
        change = f"{self.status}: MSE {usual.mse:.3g} to {now.mse:.3g}"
        if self.cause == "offset":
            shift = now.bias - usual.bias
            return f"{change}, mostly offset ({shift:{'+#.2g' if abs(shift) < 9.9 else '+.3g'}})"
        if self.cause:
            return f"{change}, mostly {self.cause}"
        note = "; R² fell only because the targets vary less" if self.targets_vary_less else ""
        return f"{change}, and a rise of {self.detectable_rise:.0%} would have shown{note}"


class _Noise(NamedTuple):
    """How the log ratio of a window's errors to its slot's varies, where u = 1/n + 1/N."""

    between: float  # for MAE the variance is between + per_row * u
    per_row: float
    of_mse: float  # for MSE it is this, at the usual u
    usual_u: float
    windows: int


def check(
    timeline: Timeline,
    window: Duration = "1h",
    baseline: Duration | tuple[object, object] = "14d",
    end: object = None,
    min_rise: float = 0.10,
    alpha: float = 0.001,
) -> Check:
    """Has MSE in the `window` before `end` risen by more than `min_rise`, beyond chance?

    `baseline` is the time just before the window, or `(start, end)` to pin a known good period.
    """
    if not isinstance(timeline, Timeline):
        raise TypeError(f"check takes a Timeline, not a {type(timeline).__name__}")
    check_probability("alpha", alpha, high=0.5)
    if alpha < 0.001 or not 0 <= min_rise < math.inf:
        raise ValueError("alpha must be 0.001 or more, and min_rise 0 or more")
    grid = Grid(timeline.bucket)
    size, stop = grid.count(window, "window"), grid.stop(end)
    seconds = size * grid.width
    if not keeps_time_of_day(seconds):
        raise ValueError(
            f"a window of {duration_text(seconds)} neither divides a day nor is whole days"
        )
    now = snapshot(buckets_within(timeline, range(stop - size, stop))[1], False)
    span = _baseline_buckets(grid, baseline, stop - size, size)
    if len(span) < FEWEST_WINDOWS * size or len(span) * grid.width <= DAY:
        raise ValueError(f"the baseline must span {FEWEST_WINDOWS} windows, and more than a day")
    buckets, states = buckets_within(timeline, span)

    # One cell per baseline window: a row per day, a column per slot. Ours is slot 0.
    slots = max(1, DAY // seconds)
    day, slot = np.divmod((np.array(buckets, np.int64) - (stop - size)) // size, slots)
    days, day = np.unique(day, return_inverse=True)
    names = ("n", "weight", "sse", "sum_abs_residual")
    cells = np.stack(
        [np.bincount(day * slots + slot, states[name], len(days) * slots) for name in names]
    )
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        noise, kept = _fit_noise(cells.astype(float).reshape(4, len(days), slots))
        ours = (slot == 0) & kept[day, 0]
        usual = snapshot(states[ours])
        if min(now.n, usual.n) < FEWEST_ROWS or noise.windows < FEWEST_WINDOWS:
            return Check("not enough data", None, math.nan, now, usual)
        u, margin = 1 / now.n + 1 / usual.n, math.log1p(min_rise)
        limit = student(normal_quantile(1 - alpha), noise.windows - 1)
        mae_limit = limit * math.sqrt(noise.between + noise.per_row * u)
        mse_limit = 2 * limit * math.sqrt(noise.of_mse * max(1, u / noise.usual_u))
        rise = np.log(now.mse) - np.log(usual.mse) - margin
        mae_rise = np.log(now.mae) - np.log(usual.mae) - margin / 2
        detectable = float(np.expm1(margin + 2 * mae_limit))
    if rise > 0 and (mae_rise > mae_limit or rise > mse_limit):
        growth = np.subtract(mse_parts(now), mse_parts(usual))
        causes: tuple[Cause, ...] = ("offset", "gain", "noise")
        return Check("degraded", causes[int(growth.argmax())], detectable, now, usual)
    return Check(
        "ok", None, detectable, now, usual, _vary_less(now, usual, states[ours], day[ours])
    )


def baseline_seconds(window: int) -> int:
    """The baseline where the user chooses none: 14 days, or 14 windows if that is longer."""
    return 14 * max(DAY, window)


def _baseline_buckets(
    grid: Grid, baseline: Duration | tuple[object, object], window_start: int, size: int
) -> range:
    """Whole windows only, in step with the one being checked."""
    if not isinstance(baseline, tuple | list):
        return range(window_start - grid.count(baseline, "baseline") // size * size, window_start)
    if len(baseline) != 2:
        raise ValueError(f"baseline is {baseline!r:.80}; it must be a duration, or (start, end)")
    start, end = (
        checked_seconds(time, "the baseline's start or end") / grid.width for time in baseline
    )
    if not start < end:
        raise ValueError("the baseline must start before it ends")
    first, last = math.ceil((start - window_start) / size), math.floor((end - window_start) / size)
    if first <= 0 < last:
        raise ValueError("the baseline must not include the window")
    return range(window_start + first * size, window_start + last * size)


def _fit_noise(cells: Floats) -> tuple[_Noise, np.typing.NDArray[np.bool_]]:
    """The noise, and the windows it was fitted on: one wild label would blind the check."""
    kept = cells[0] > 0
    if kept.any():
        # A wild label can swamp the first fit, but stands out in its slot: by the size of its
        # window's errors, or by MSE against MAE², unless such spikes are this stream's habit.
        mae, middle = cells[3] / cells[1], (kept.sum(axis=0)[None] - 1) // 2
        measures = np.stack([mae, cells[2] / cells[3] / mae])
        size, shape = measures / np.take_along_axis(np.sort(measures, axis=1), middle[None], axis=1)
        least = np.where((cells[0] >= FEWEST_ROWS) & (mae > 0), mae, np.inf).min(axis=0)
        spiky = shape > 3
        kept &= ~((size > 10) & np.isfinite(size) & (middle > 0)) & ~(mae > 100 * least)
        if spiky.sum() <= max(1, kept.sum() // 150):
            kept &= ~spiky
    noise, surprise = _noise_of(cells * kept)
    if (wild := surprise > 5).any():
        kept &= ~wild
        noise, _ = _noise_of(cells * kept)
    return noise, kept


def _noise_of(cells: Floats) -> tuple[_Noise, Floats]:
    """The noise, and by how many of its deviations each window's MAE is high."""
    # Each window's slot without it: the days before plus the days after, since subtracting cancels.
    rest = np.zeros_like(cells)
    rest[:, 1:] += cells[:, :-1].cumsum(axis=1)
    rest[:, :-1] += cells[:, :0:-1].cumsum(axis=1)[:, ::-1]
    n, weight, squares, absolutes = cells.sum(axis=1)
    shapes = (squares / absolutes * (weight / absolutes))[absolutes > 0]
    per_row = (
        max(0.0, float(np.average(shapes, weights=n[absolutes > 0])) - 1) if len(shapes) else 0.0
    )
    q, r = np.log(cells[2:] / cells[1]) - np.log(rest[2:] / rest[1])
    u = 1 / cells[0] + 1 / rest[0]
    full = (cells[0] >= FEWEST_ROWS) & (rest[0] >= FEWEST_ROWS)
    used = full & np.isfinite(q) & np.isfinite(r)
    if not used.any():  # a baseline without any error has no noise, and any error is a rise
        return _Noise(0, 0, 0, 1, 0 if len(shapes) else int(full.sum())), np.zeros_like(u)
    usual_u = float(u[used].mean())
    between = max(0.0, float(np.square(r[used]).mean()) - per_row * usual_u)
    noise = _Noise(between, per_row, float(np.square(q[used]).mean()), usual_u, int(used.sum()))
    return noise, np.where(used, r / np.sqrt(between + per_row * u), 0)


def _vary_less(
    now: Accumulator, usual: Accumulator, states: StateArray, days: np.typing.NDArray[np.intp]
) -> bool:
    """Whether 1 − R² is half as large again as usual, with errors about as they were."""
    windows = [snapshot(states[days == day]) for day in np.unique(days)]
    variance = float(np.median([w.m2_true / w.weight for w in windows if w.n]))
    if not (variance and usual.mse):
        return False
    narrower, larger = now.m2_true / now.weight / variance, now.mse / usual.mse
    return narrower < 2 / 3 and 1.5 * narrower < larger < 1.3
