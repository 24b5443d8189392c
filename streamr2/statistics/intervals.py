"""A confidence interval from the states of consecutive blocks."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.container import keys_and_states
from streamr2.accumulators.grouped import Grouped
from streamr2.kernel.metrics import METRICS
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.blocks import TARGET_BLOCKS, into_blocks
from streamr2.statistics.noise import check_probability, normal_quantile, root_spread, student

FEWEST_BLOCKS = 10
# For each metric, the scale on which its noise is nearest to normal, and the way back.
SCALES: dict[str, tuple[Callable[[Accumulator], float], Callable[[Any], Any]]] = {
    "r2": (lambda s: np.log(s.m2_true) - np.log(s.sse), lambda x: 1 - np.exp(-x)),
    "mse": (lambda s: np.log(s.sse) - np.log(s.weight), np.exp),
    "rmse": (lambda s: (np.log(s.sse) - np.log(s.weight)) / 2, np.exp),
    "mae": (lambda s: np.log(s.mae), np.exp),
    "bias": (lambda s: s.bias if s.sse else math.nan, float),
    "pearson_r": (lambda s: np.arctanh(s.pearson_r), np.tanh),
}


class _Bounds(NamedTuple):
    low: float
    high: float


class Interval(_Bounds):
    """`(low, high)`, both NaN where the blocks cannot tell."""

    metric = "r2"
    level = 0.95

    def _replace(self, **changes: float) -> Interval:
        changed = Interval(*_Bounds(*self)._replace(**changes))
        vars(changed).update(vars(self))
        return changed

    __replace__ = _replace  # for copy.replace

    def __str__(self) -> str:
        if math.isnan(self.low):
            return f"no interval: it needs {FEWEST_BLOCKS} blocks with errors and a varying target"
        digits = next(
            (d for d in range(4, 17) if f"{self.low:.{d - 1}g}" != f"{self.high:.{d - 1}g}"), 4
        )
        bounds = f"between {self.low:.{digits}g} and {self.high:.{digits}g}"
        return f"{METRICS[self.metric].title} is {bounds}, with {100 * self.level:g}% confidence"


def interval(
    blocks: Iterable[Accumulator] | Mapping[Any, Accumulator],
    metric: Literal["r2", "mse", "rmse", "mae", "bias", "pearson_r"] = "r2",
    level: float = 0.95,
) -> Interval:
    """An interval for a metric, from the states of consecutive blocks of rows in time order."""
    if metric not in SCALES:
        raise ValueError(f"metric is {metric!r}; it must be one of {', '.join(SCALES)}")
    check_probability("level", level)
    states = _states_of(blocks)
    result = Interval(*_jackknife(states[states["n"] > 0], metric, level))
    result.metric, result.level = metric, level
    return result


def _states_of(blocks: Iterable[Accumulator] | Mapping[Any, Accumulator]) -> StateArray:
    if isinstance(blocks, Grouped):
        return keys_and_states(blocks)[1]
    if not isinstance(blocks, Iterable):
        raise TypeError("blocks must be Accumulators, or a Grouped such as timeline.series(...)")
    states = list(blocks.values() if isinstance(blocks, Mapping) else blocks)
    if not all(isinstance(state, Accumulator) for state in states):
        raise TypeError("every block must be an Accumulator")
    return StateArray.joined(list(map(StateArray.of, states)))


def _jackknife(states: StateArray, metric: str, level: float) -> tuple[float, float]:
    """Bounds by leaving out one block at a time."""
    scaled, unscaled = SCALES[metric]
    blocks = into_blocks(states, TARGET_BLOCKS)
    count = len(blocks)
    if count < FEWEST_BLOCKS:
        return math.nan, math.nan
    whole, *others = (snapshot(blocks[np.arange(count) != j]) for j in [count, *range(count)])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        theta = np.array([scaled(state) for state in (whole, *others)])
        if not np.isfinite(theta).all():
            return math.nan, math.nan
        error = math.sqrt((count - 1) / count) * root_spread(theta[1:] - theta[1:].mean())
        half = student(normal_quantile((1 + level) / 2), count - 1) * error
        return float(unscaled(theta[0] - half)), float(unscaled(theta[0] + half))
