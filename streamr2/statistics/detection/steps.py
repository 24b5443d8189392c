"""Consecutive steps of time as arrays, and windows that slide over them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats, Integers
from streamr2.kernel.state_array import StateArray


class Steps(NamedTuple):
    """A step without rows is all zeros. The error is y − p."""

    rows: Floats
    weight: Floats
    mae: Floats
    mse: Floats
    mean_error: Floats
    mean_true: Floats  # this mean and the next are from an arbitrary origin
    mean_pred: Floats
    spread_true: Floats  # the standard deviation within the step
    spread_pred: Floats
    rms_true: Floats  # the root mean square
    rms_pred: Floats
    slot: Integers  # its time of day, which all series share

    @classmethod
    def of(cls, states: StateArray, slot: Integers) -> Self:
        """`states` has all the steps of one series, then all those of the next."""
        sums = states.records.reshape(-1, len(slot))
        rows, weight = sums["n"].astype(float), sums["weight"].copy()
        used, per_weight = rows > 0, ratio(1, weight)
        # The origin lies among the values, so that their offset costs no digits.
        origin = np.median(sums["mean_true"][used]) if used.any() else 0
        means, spreads, sizes = [], [], []
        for side in ("true", "pred"):
            means.append((sums[f"mean_{side}"] - origin + sums[f"mean_{side}_low"]) * used)
            spreads.append(np.sqrt(sums[f"m2_{side}"] * per_weight))
            sizes.append(np.hypot(sums[f"mean_{side}"], spreads[-1]))
        errors = [sums[name] * per_weight for name in ("sum_abs_residual", "sse", "sum_residual")]
        return cls._make([rows, weight, *errors, *means, *spreads, *sizes, slot])

    def at(self, places: slice, series: Any = slice(None)) -> Self:
        return self._changed(lambda field: field[series, places], self.slot[places])

    def only(self, kept: Any) -> Self:
        return self._changed(lambda field: field * kept, self.slot)

    def _changed(self, change: Callable[[Any], Any], slot: Integers) -> Self:
        return type(self)._make([*map(change, self[:-1]), slot])

    def in_units(self, unit: Floats) -> Self:
        """Divide each step's errors by a factor."""
        return self._replace(
            mae=self.mae / unit, mse=self.mse / unit / unit, mean_error=self.mean_error / unit
        )


def ratio(top: Any, bottom: Any) -> Floats:
    """Divide, and give 0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)  # type: ignore[no-any-return]


def mean_or_nan(total: Any, count: Any) -> Floats:
    """Divide, and give NaN where there is nothing to divide by."""
    return total / np.where(count > 0, count, np.nan)  # type: ignore[no-any-return]


def earlier(values: Floats, steps: int = 1) -> Floats:
    """Give what stood so many steps before each."""
    shifted = np.zeros_like(values)
    shifted[..., steps:] = values[..., : max(0, values.shape[-1] - steps)]
    return shifted


def sliding(values: Floats, length: int, combine: Callable[..., Floats] = np.add) -> Floats:
    """Give the sum of the `length` values up to each.

    It is built by doubling: a difference of running sums would be spoilt by one huge error.
    """
    if length == 1:
        return values

    def joined(later: Floats, before: Floats, steps: int) -> Floats:
        both = np.empty_like(later)
        both[..., :steps] = later[..., :steps]
        combine(later[..., steps:], before[..., :-steps], out=both[..., steps:])
        return both

    half = sliding(values, length // 2, combine)
    even = joined(half, half, length // 2)
    return joined(even, values, length - 1) if length % 2 else even


def sliding_change(values: Floats, weight: Floats, lag: int, length: int) -> Floats:
    """Give each window's mean absolute change from `lag` steps before, or NaN if it has none."""
    pair_weight = np.minimum(weight, earlier(weight, lag))
    changes = pair_weight * abs(values - earlier(values, lag))
    return mean_or_nan(sliding(changes, length), sliding(pair_weight, length))


def by_slot(values: Floats, slot: Integers, slots: int) -> Floats:
    """Sum the steps that have the same time of day."""
    cells = np.arange(values[..., 0].size)[:, None] * slots + slot
    sums = np.bincount(cells.ravel(), values.ravel(), len(cells) * slots)
    return sums.reshape(*values.shape[:-1], slots)


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Take them along the last axis, passing over NaN. That axis stays, with length 1."""
    ordered, last = np.sort(values), np.count_nonzero(~np.isnan(values), -1, keepdims=True) - 1
    places = np.rint(np.maximum(last, 0) * np.array(shares)).astype(np.intp)
    return np.moveaxis(np.take_along_axis(ordered, places, -1), -1, 0)[..., None]


def median(values: Floats) -> Floats:
    """Take it as `quantiles` does."""
    return quantiles(values, [0.5])[0]  # type: ignore[no-any-return]
