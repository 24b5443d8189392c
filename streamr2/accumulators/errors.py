"""Percentage errors and quantiles of the error, which need other sums than R² does."""

import math
import sys
from typing import NamedTuple, Self, final

import numpy as np

from streamr2.accumulators.accumulator import merge
from streamr2.accumulators.mergeable import Mergeable
from streamr2.accumulators.scores import TakesRows, counts_shown
from streamr2.accumulators.stores.tally import Tally
from streamr2.inputs.batch import Batch
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.histogram import LAST_BIN
from streamr2.kernel.limits import COUNT_BITS, LARGEST_SUM
from streamr2.kernel.metrics import fraction
from streamr2.kernel.threads import CHUNK, ROWS_PER_THREAD, even_spans, in_threads, spans
from streamr2.saving.layouts import TALLY_1, Fields

# How far rounding may move a sum of weights, so that 0.07 of 100 rows is the 7th and not the 8th.
ROUNDING = 1e-13
MOST_PARTS = 16
ZERO_TRUE = "mape is undefined, since an actual value is 0; use wape"


class Totals(NamedTuple):
    """The start of a tally's contents."""

    n: int
    n_skipped: int
    zeros: int
    without_log: int
    largest: float
    relative: float
    symmetric: float
    squared_log: float
    absolute: float
    abs_true: float
    weight: float


@final
class Errors(Tally, TakesRows, Mergeable, saved_as="Errors"):
    """MAPE and its kin, and quantiles of |y_true − y_pred|. All are fractions, not percent.

    >>> errors = Errors()
    >>> errors.update_many([2, 4, 5, 10], [3, 4, 4, 8])
    >>> round(errors.mape, 3), errors.quantile(0.5), errors.within(1)
    (0.225, 1.0, 0.75)
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self._omit = omits(nan_policy)

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of rows. If any row is refused, none is added."""
        batch = Batch(y_true, y_pred, weight, self._omit)
        if batch.length <= CHUNK:
            self._add(*batch.floats(0, CHUNK), 0, False)
            return
        count = min(MOST_PARTS, 2 * (batch.length // (2 * ROWS_PER_THREAD) + 1))

        def tallied(part: tuple[int, int]) -> Errors:
            errors = Errors(nan_policy=self.nan_policy)
            for start, stop in spans(*part, CHUNK):
                errors._add(*batch.floats(start, stop), start, True)
            return errors

        self._absorb(merge(in_threads(tallied, even_spans(batch.length, count), count)))

    def _sums(self) -> Totals:
        return Totals._make(self._contents()[: len(Totals._fields)])

    @property
    def n(self) -> int:
        """The number of rows counted."""
        return self._sums().n

    @property
    def n_skipped(self) -> int:
        """The number of rows skipped for a missing value."""
        return self._sums().n_skipped

    @property
    def weight(self) -> float:
        """The total weight of the rows counted."""
        return self._sums().weight

    @property
    def mape(self) -> float:
        """The mean of |y_true − y_pred| / |y_true|; NaN once an actual value is 0."""
        sums = self._sums()
        total = sums.relative if sums.relative < LARGEST_SUM else math.inf
        return math.nan if sums.zeros else _over(total, sums.weight)

    @property
    def smape(self) -> float:
        """The mean of 2|y_true − y_pred| / (|y_true| + |y_pred|), from 0 to 2."""
        sums = self._sums()
        return min(_over(sums.symmetric, sums.weight), 2.0)

    @property
    def wape(self) -> float:
        """The sum of |y_true − y_pred| over the sum of |y_true|."""
        sums = self._sums()
        return _over(sums.absolute, sums.abs_true)

    @property
    def rmsle(self) -> float:
        """RMSE of ln(1 + y_true) and ln(1 + y_pred); NaN once a value is −1 or less."""
        sums = self._sums()
        return math.nan if sums.without_log else math.sqrt(_over(sums.squared_log, sums.weight))

    @property
    def max_error(self) -> float:
        """The largest |y_true − y_pred|."""
        sums = self._sums()
        return sums.largest if sums.n else math.nan

    def quantile(self, q: float) -> float:
        """The error that a share `q` of the weight does not exceed, rounded up to three digits."""
        level, sums = fraction(q), self._sums()
        bound = self._histogram.bound_at(level * sums.weight * (1 - ROUNDING))
        return bound if level < 1 and bound < sums.largest else self.max_error

    def within(self, t: float) -> float:
        """The share of the weight with |y_true − y_pred| ≤ t, with t cut to three digits."""
        if not hasattr(t, "__float__") or not t >= 0:
            raise ValueError(f"t is {t!r:.60}; it must be a number, 0 or more")
        sums = self._sums()
        weight = sums.weight if t >= sums.largest else self._histogram.weight_up_to(t)
        return min(_over(weight, sums.weight), 1.0)

    def __merge__(self, other: Self) -> None:
        self._absorb(other)

    def __same_rows__(self, other: Self) -> bool:
        ours, theirs = self._histogram.bins(), other._histogram.bins()
        if not np.array_equal(ours["bin"], theirs["bin"]):
            return False
        first, second = (
            np.append(errors._sums(), bins["weight"])
            for errors, bins in ((self, ours), (other, theirs))
        )
        return self.n == other.n and np.allclose(first, second, 2 * ROUNDING, sys.float_info.min)

    def __getstate__(self) -> Fields:
        sums, bins = np.array([self._contents()], TALLY_1), self._histogram.bins()
        return {"nan_policy": self.nan_policy, "sums": sums, "bins": bins}

    def __setstate__(self, fields: Fields) -> None:
        self._omit, bins = omits(fields["nan_policy"]), fields["bins"]
        (contents,) = fields["sums"].tolist()
        self._restore(contents)
        sums, lows = self._sums(), contents[len(Totals._fields) :]
        highs = np.append(sums[-len(lows) :], bins["weight"])
        if not (
            all(0 <= value <= LARGEST_SUM for value in (*sums, *highs))
            and max(sums.n, sums.n_skipped) < 1 << COUNT_BITS
            and max(sums.zeros, sums.without_log, len(bins)) <= sums.n
            and (abs(np.append(lows, bins["weight_low"])) <= ROUNDING * highs).all()
            and (np.diff([0, *bins["bin"].tolist(), LAST_BIN]) > 0).all()
            and bins["weight"].all()
            and math.isclose(sum(bins["weight"].tolist()), sums.weight, rel_tol=1e-9)
            and bool(sums.n) == bool(sums.weight) == any(sums[2:])
        ):
            raise ValueError("no rows could have given its sums")
        self._histogram.restore(bins)

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in ("mape", "wape", "max_error")}
        shown = ", ".join(f"{name}={value:.6g}" for name, value in values.items())
        note = f"  # {ZERO_TRUE}" if self._sums().zeros else ""
        return f"Errors({counts_shown(self.n, self.n_skipped)}, {shown}){note}"


def _over(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator >= sys.float_info.min else math.nan
