"""Notices a spreadsheet's row of totals or means, which would otherwise be scored as data.

It goes by arithmetic and not by a label, which may be in any language or absent. It only ever stops
the run, since data can add up by chance.
"""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats

FEWEST_TERMS = 3  # in a total; that two rows add up to a third is common, as in 1, 2, 3
MOST_ROUNDING = 0.01  # the share by which a total may differ from the sum of the rounded rows
MOST_SUMMARIES = 5  # rows that may stand between a total and the table's edge, such as a mean
RARE = 1e-6  # the chance below which an agreement is taken to be no coincidence


class Span(NamedTuple):
    """What is known of some consecutive rows."""

    sums: Floats  # by column
    counts: Floats  # of the values that are present, by column
    absolute_sum: float  # of the first column
    terms: int  # the first column's values that are not 0

    @classmethod
    def of(cls, columns: list[Floats]) -> "Span":
        sums, counts = np.array([column.sum() for column in columns]), list(map(len, columns))
        if not math.isfinite(sums.sum()):
            columns = [column[np.isfinite(column)] for column in columns]
            sums, counts = np.array([column.sum() for column in columns]), list(map(len, columns))
        sizes = abs(columns[0])
        return cls(sums, np.array(counts), sizes.sum(), int(np.count_nonzero(sizes > 0)))

    def plus(self, other: "Span", sign: int = 1) -> "Span":
        pairs: Iterable[Any] = zip(self, other, strict=True)
        return Span._make(ours + sign * theirs for ours, theirs in pairs)


class Suspect(NamedTuple):
    number: int  # from 1
    values: Floats  # by column
    up_to_it: Span  # with the row itself


class TotalsCheck:
    """Follows a file's scored columns, and keeps the largest row and the last as suspects."""

    def __init__(self, names: list[str]) -> None:
        self._names, self._rows = names, 0
        self._whole = Span(np.zeros(len(names)), np.zeros(len(names)), 0, 0)
        self._suspects: dict[str, Suspect] = {}

    @np.errstate(all="ignore")
    def add(self, numbers: dict[str, Floats]) -> None:
        columns = [numbers[name] for name in self._names]
        before, block = self._whole, Span.of(columns)
        self._whole = before.plus(block)

        def suspect(row: int) -> Suspect:
            values, up_to_it = np.array([column[row] for column in columns]), self._whole
            if row + 1 < len(columns[0]):
                up_to_it = before.plus(Span.of([column[: row + 1] for column in columns]))
            return Suspect(self._rows + row + 1, values, up_to_it)

        if block.counts[0]:
            sizes, last = abs(columns[0]), len(columns[0]) - 1
            if block.counts[0] <= last:
                present = np.isfinite(sizes)
                sizes, last = np.where(present, sizes, -1), last - int(present[::-1].argmax())
            self._suspects["last"] = suspect(last)
            largest, row = self._suspects.get("largest"), int(sizes.argmax())
            if not largest or sizes[row] > abs(largest.values[0]):
                self._suspects["largest"] = suspect(row)
        self._rows += len(columns[0])

    @np.errstate(all="ignore")
    def finish(self) -> None:
        """Raise if a row sums up the others."""
        for number, row, up_to_it in self._suspects.values():
            above = up_to_it.plus(Span.of(list(row[:, None])), -1)
            below = self._whole.plus(up_to_it, -1)
            largest = self._suspects["largest"].values
            findings = {
                "total of the rows above": _is_total(row, above, below),
                "total of the rows below": _is_total(row, below, above),
                # Subtotals among the rows count each of them a second time.
                "total of the subtotals above": _is_total(row, above, below, times_counted=2),
                "total of the subtotals below": _is_total(row, below, above, times_counted=2),
                "mean of the rows above": _is_mean(row, above, largest),
            }
            for finding in filter(findings.get, findings):
                shown = ", ".join(
                    f"{n} {v:.12g}" for n, v in zip(self._names[:3], row, strict=False)
                )
                raise ValueError(
                    f"row {number} ({shown}) is the {finding} it; take it out, as with "
                    "--skip-footer 1 or --comment Total, or pass --keep-totals if it is data"
                )


def _is_total(row: Floats, others: Span, other_side: Span, times_counted: int = 1) -> bool:
    if others.terms < FEWEST_TERMS * times_counted:
        return False
    totals = others.sums / times_counted
    if not abs(row[0] - totals[0]) <= MOST_ROUNDING * abs(row[0]):
        return False
    # A spreadsheet sums the exact values, but saves each of them rounded as it is shown.
    rounding = np.minimum(_last_digits(row), 1) * others.counts / 2
    agrees = abs(row - totals) <= np.minimum(rounding + 1e-9 * abs(row), MOST_ROUNDING * abs(row))
    agrees &= row != 0
    if not agrees[0] or agrees.sum() < min(2, len(row)):
        return False
    # A sum is likely to match some row by chance where rows cancel, or in the middle of a long log.
    is_at_edge = other_side.terms <= MOST_SUMMARIES
    rows_cancel = abs(others.sums[0]) < others.absolute_sum / 2
    return bool((is_at_edge and not rows_cancel) or _chance(row, totals, abs(row)) < RARE)


def _is_mean(row: Floats, others: Span, largest: Floats) -> bool:
    means = others.sums / others.counts
    if not abs(row[0] - means[0]) <= MOST_ROUNDING * abs(row[0]):
        return False
    spread = np.minimum(abs(means), abs(largest - means))
    agrees = abs(row - means) <= _last_digits(row) + 1e-9 * spread
    return bool(others.terms >= FEWEST_TERMS and agrees[0] and _chance(row, means, spread) < RARE)


def _last_digits(row: Floats) -> Floats:
    """Give the unit of each value's last digit that is not 0, such as 0.1 for 2.5."""
    exponents = (Decimal(f"{value:.15g}").normalize().as_tuple().exponent for value in row)
    return np.array([10.0**power if isinstance(power, int) else math.nan for power in exponents])


def _chance(row: Floats, expected: Floats, spread: Floats) -> float:
    """Estimate how often values with that spread would come this close to the expected ones."""
    chances = np.maximum(_last_digits(row), 2 * abs(row - expected)) / spread
    # Columns that are equal give the same evidence only once.
    return math.prod(sorted(set(chances[chances < 1].tolist()))[:2])
