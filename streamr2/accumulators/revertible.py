"""A state from which rows can be taken out again, for river's windows."""

import math
from fractions import Fraction

from streamr2.accumulators.stores.direct_call import direct_update
from streamr2.accumulators.stores.reversible import UNIT_BITS, Reversible
from streamr2.accumulators.window import Window
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.possible import check_possible
from streamr2.kernel.state import sum_names
from streamr2.kernel.state_array import StateArray
from streamr2.saving.layouts import Fields

TERMS = ("", "mape", "smape", "rmsle")  # in the order of the tally's terms


@direct_update
class Revertible(Reversible, Window, saved_as="Revertible"):
    """The state of a metric that has no `window` of its own, and may sit in one of river's."""

    __slots__ = ("__weakref__", "repeat")

    def __init__(self, nan_policy: NanPolicy, term: str = "") -> None:
        self._omit, self._kind = omits(nan_policy), TERMS.index(term) - 1

    def mean_term(self) -> float:
        """0 without rows, and infinite while a row has no term."""
        return math.inf if self._unbounded else self._mean_term()

    def __getstate__(self) -> Fields:
        return {
            "nan_policy": self.nan_policy,
            "term": TERMS[self._kind + 1],
            "counts": [self.n, self.n_skipped, self._unbounded],
            "sums": list(map(hex, self._integers())),
        }

    def __setstate__(self, fields: Fields) -> None:
        Revertible.__init__(self, fields["nan_policy"], fields["term"])
        if "state" in fields:
            self._from_version_1(fields)
            return
        n, n_skipped, self._unbounded = counts = fields["counts"]
        if any(type(count) is not int for count in counts) or not 0 <= self._unbounded <= n:
            raise ValueError("its counts are impossible")
        self._restore(n, n_skipped, [int(text, 16) for text in fields["sums"]])
        check_possible(StateArray.of(self))

    def _from_version_1(self, fields: Fields) -> None:
        """That kept the rows, unless they were too many ever to be reverted."""
        self.repeat, (state,) = tuple(fields["repeat"]), fields["state"].records
        if len(self.repeat) not in (0, 3) or not all(map(math.isfinite, self.repeat)):
            raise ValueError("its repeat is not a row")
        for row in fields["rows"].tolist():
            self.update(*row)
        integers = self._integers()
        if self.n != state["n"]:
            weight, y, p, m2_true, m2_pred, cross, sse, residual, abs_residual = (
                Fraction(state[name]) + Fraction(state[f"{name}_low"]) for name in sum_names()
            )
            squares = m2_true + weight * y * y, m2_pred + weight * p * p, cross + weight * y * p
            sums = weight, weight * y, weight * p, *squares, residual, abs_residual, sse, 0
            integers = [round(value * 2**UNIT_BITS) for value in sums]
        self._restore(state["n"], state["n_skipped"], integers)
