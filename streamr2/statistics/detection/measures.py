"""What is measured in each window. Errors are in usual MAEs, so 1 is ordinary."""

import math
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.statistics.detection.profile import Relative
from streamr2.statistics.detection.steps import earlier, ratio, sliding, sliding_change

# These keep a logarithm or a quotient steady when a few rows happen to have almost no error.
SIZE_FLOOR, JITTER_FLOOR, VARIANCE_FLOOR = 0.2, 0.05, 0.25
CHANGE_FLOOR = 0.01
MOSTLY_KNOWN = 0.97
NO_ERROR = -100  # a level below this is that of a window without any
SIZE, JITTER, BIAS, PLAIN_SIZE, FROZEN, REPEATED = range(6)  # their places in `Measures`


class Measures(NamedTuple):
    """Of the window that ends with each step; NaN where it has no rows."""

    size: Floats  # errors have grown
    jitter: Floats  # they jump from step to step, where real errors drift
    bias: Floats  # they lean one way
    plain_size: Floats  # uncapped, but for the one worst row
    frozen: Floats  # the predictions change little from step to step
    repeated: Floats  # they change little from day to day
    movement: Floats  # how lively the target was, which excuses some size and jitter
    departure: Floats  # how far it stood from its usual value, which excuses some bias
    level: Floats  # MSE
    rows: Floats


def measure(steps: Relative, length: int, day: int, awaited: Floats | None = None) -> Measures:
    """Describe the windows of `length` steps. A `day` is so many steps.

    Rows whose labels are `awaited` count as having no error, so sizes are lower bounds.
    """
    weight = steps.weight
    total = sliding(weight, length)
    share = np.where(total > 0, ratio(1, total), np.nan)
    size, error, square, true, level = share * sliding(
        weight * np.stack([steps.size, steps.error, steps.square, steps.true, steps.level]),
        length,
    )
    spread = np.sqrt(np.maximum(square - error**2, 0) + VARIANCE_FLOOR)
    pair_weight = np.minimum(weight, earlier(weight))
    changes = np.stack([np.ones_like(weight), steps.error - earlier(steps.error), steps.true_step])
    pairs, error_change, true_change = sliding(pair_weight * abs(changes), length)
    pairs = np.where(pairs > 0, pairs, np.nan)
    known = 1 if awaited is None else 1 / (1 + sliding(awaited, length) * share)
    # The first labels to come are often those of one sign, so a lean means nothing until most have.
    leans = np.where(known >= MOSTLY_KNOWN, 1, np.nan)
    return Measures(
        size=np.log(known * size + SIZE_FLOOR),
        jitter=leans * np.log(error_change / pairs + JITTER_FLOOR),
        bias=leans * error / spread,
        plain_size=plain_size(steps, length, known),
        frozen=-leans * np.log(sliding_change(steps.pred, weight, 1, length) + CHANGE_FLOOR),
        repeated=-leans * np.log(sliding_change(steps.pred, weight, day, length) + CHANGE_FLOOR),
        movement=np.log(true_change / pairs + SIZE_FLOOR),
        departure=true / spread,
        level=np.log(np.maximum(known * level, math.exp(NO_ERROR - 1))),
        rows=sliding(steps.rows, length),
    )


def plain_size(steps: Relative, length: int, known: Floats | float = 1) -> Floats:
    weight = steps.weight
    total, sizes = sliding(np.stack([weight, weight * (steps.size + steps.capped)]), length)
    forgiven = sliding(weight * steps.forgivable, length, np.maximum)
    return np.log(known * (sizes - forgiven) / np.where(total > 0, total, np.nan) + SIZE_FLOOR)  # type: ignore[no-any-return]
