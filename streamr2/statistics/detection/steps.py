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
    mean_true: Floats  # from an arbitrary origin
    slot: Integers  # its time of day

    @classmethod
    def of(cls, states: StateArray, slot: Integers, shape: tuple[int, ...] = (-1,)) -> Self:
        sums = states.records.reshape(shape)
        weight, used = sums["weight"], sums["n"] > 0
        # The origin lies among the values, so that their offset costs no digits.
        origin = np.median(sums["mean_true"][used]) if used.any() else 0
        mean_true = (sums["mean_true"] - origin + sums["mean_true_low"]) * used
        means = (ratio(sums[name], weight) for name in ("sum_abs_residual", "sse", "sum_residual"))
        mae, mse, mean_error = means
        return cls(sums["n"].astype(float), weight.copy(), mae, mse, mean_error, mean_true, slot)

    def only(self, kept: Any) -> Self:
        return self._replace(**{name: getattr(self, name) * kept for name in self._fields[:-1]})


def ratio(top: Any, bottom: Any) -> Floats:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)  # type: ignore[no-any-return]


def earlier(values: Floats, steps: int = 1) -> Floats:
    """What stood so many steps before each."""
    shifted = np.zeros_like(values)
    shifted[..., steps:] = values[..., : max(0, values.shape[-1] - steps)]
    return shifted


def sliding(values: Floats, length: int, combine: Callable[..., Floats] = np.add) -> Floats:
    """The sum of the `length` values up to each.

    It is built by doubling: a difference of running sums would be spoilt by one huge error.
    """
    if length == 1:
        return values
    half = sliding(values, length // 2, combine)
    even = combine(half, earlier(half, length // 2))
    return combine(even, earlier(values, length - 1)) if length % 2 else even


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Along the last axis, passing over NaN. That axis stays, with length 1."""
    ordered, last = np.sort(values), np.count_nonzero(~np.isnan(values), -1, keepdims=True) - 1
    places = np.rint(np.maximum(last, 0) * np.array(shares)).astype(np.intp)
    return np.moveaxis(np.take_along_axis(ordered, places, -1), -1, 0)[..., None]
