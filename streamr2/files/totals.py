"""Notices a spreadsheet's row of totals or means, which would otherwise be scored as data.

Such rows stand at the top or the bottom of a table. Data can add up by chance, so a row must both
agree with the sum of the others and give a second sign; and even then the run only stops.
"""

import math
import re
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn

import numpy as np

from streamr2.files.request import Format, Request, Rows
from streamr2.inputs.columns import Floats

EDGE_ROWS = 6  # at each end, since a total may stand among a count, a mean and the like
# The rows that a summary needs. That two rows add up to a third is common, as in 1, 2, 3.
FEWEST_TERMS = {"total": 3, "total of the subtotals": 6, "mean": 3}
ROUNDING = 0.01  # a spreadsheet sums exact values, but saves each rounded as it is shown
# The second signs: the row has a label, it dwarfs all others, or it agrees in many digits.
TOTAL = re.compile(
    r"(?i)\b(tota+le?s?|sum|summe|suma|somme|gesamt\w*|итого|всего)\b|合計|合计|总计"
)
MEAN = re.compile(r"(?im)^\W*(average|mean|mittelwert|durchschnitt|moyenne|promedio|平均)\b")
DWARFS = 4  # its size over the largest other row's, multiplied over two columns
RARE = 1e-6  # the chance below which an agreement is taken to be no coincidence


class Summary(NamedTuple):
    """Of some rows, with a value for each column."""

    sums: Floats
    counts: Floats
    largest: Floats

    @classmethod
    def of(cls, columns: Floats) -> Summary:
        sums, counts = columns.sum(1), np.full(len(columns), columns.shape[1])
        if not math.isfinite(sums.sum()):
            present = np.isfinite(columns)
            columns = np.where(present, columns, 0)
            sums, counts = columns.sum(1), present.sum(1)
        return cls(sums, counts, abs(columns).max(1, initial=0))

    def plus(self, other: Summary) -> Summary:
        largest = np.maximum(self.largest, other.largest)
        return Summary(self.sums + other.sums, self.counts + other.counts, largest)


class TotalsCheck:
    """Keeps the rows at both edges of a file, and a summary of those between them."""

    def __init__(self, request: Request, form: Format) -> None:
        self._names, self._weight, self._format = request.numbers, request.weight, form
        self._edges, self._row_numbers = np.zeros((len(self._names), 0)), np.zeros(0, int)
        self._middle, self._rows = Summary.of(self._edges), 0

    @np.errstate(all="ignore")
    def add(self, rows: Rows) -> None:
        columns = np.array([rows.numbers[name] for name in self._names])
        has_weight = not self._weight or rows.numbers[self._weight] != 0
        places = np.flatnonzero(np.isfinite(columns).any(0) & has_weight)
        if len(places) < rows.size:
            columns = columns.take(places, 1)
        columns, places = self._without_middle(columns, places)
        self._edges, self._row_numbers = self._without_middle(
            np.hstack([self._edges, columns]), np.append(self._row_numbers, places + self._rows + 1)
        )
        self._rows += rows.size

    def _without_middle(self, columns: Floats, places: Any) -> tuple[Floats, Any]:
        if len(places) <= 2 * EDGE_ROWS:
            return columns, places
        self._middle = self._middle.plus(Summary.of(columns[:, EDGE_ROWS:-EDGE_ROWS]))
        edges = np.r_[:EDGE_ROWS, -EDGE_ROWS:0]
        return columns[:, edges], places[edges]

    @np.errstate(all="ignore")
    def finish(self) -> None:
        """Raise if a row sums up the others."""
        self._check_edge(self._edges[:, ::-1], self._row_numbers[::-1], at_top=False)
        self._check_edge(self._edges, self._row_numbers, at_top=True)

    def _check_edge(self, edges: Floats, row_numbers: Any, at_top: bool) -> None:
        """Suppose that the first one, two or more of these rows are summaries of the rest."""
        present, side = np.isfinite(edges), "below" if at_top else "above"
        rests = np.where(present, edges, 0)[:, ::-1].cumsum(1)[:, ::-1] + self._middle.sums[:, None]
        counts = present[:, ::-1].cumsum(1)[:, ::-1] + self._middle.counts[:, None]
        # Each has a column for every place at which the rest could start.
        expected = {"total": rests, "total of the subtotals": rests / 2, "mean": rests / counts}
        for kind, values in expected.items():
            for place, start in np.argwhere(_agree(edges[0, :, None], values[0])).tolist():
                if not place < start <= EDGE_ROWS or counts[0, start] < FEWEST_TERMS[kind]:
                    continue
                row = edges[:, place]
                largest = self._middle.plus(Summary.of(np.delete(edges, place, 1))).largest
                text = self._format.edge_text(at_top)
                # A word that starts several rows names a model, such as the mean forecast.
                is_labelled = (
                    len(MEAN.findall(text)) == 1 if kind == "mean" else bool(TOTAL.search(text))
                )
                if _is_summary(kind, row, values[:, start], largest, is_labelled):
                    self._refuse(row_numbers[place], row, f"the {kind} of the rows {side} it")

    def _refuse(self, number: int, row: Floats, finding: str) -> NoReturn:
        shown = ", ".join(
            f"{n} {value:.12g}" for n, value in zip(self._names[:3], row, strict=False)
        )
        how = " or leave them out with --comment and their label" * self._format.has_lines
        raise ValueError(
            f"row {number} ({shown}) is {finding}; delete all such rows{how}, or pass "
            "--keep-totals if it is data"
        )


def _agree(values: Any, expected: Any) -> Any:
    return (abs(values - expected) <= ROUNDING * abs(values)) & (values != 0)


def _is_summary(
    kind: str, row: Floats, expected: Floats, largest: Floats, is_labelled: bool
) -> bool:
    """The first column agrees. Say whether a second does too, and there is a second sign."""
    columns = np.flatnonzero(_agree(row, expected))[:2]
    if len(columns) < min(2, len(row)):
        return False
    row, expected, largest = row[columns], expected[columns], largest[columns]
    digits = np.array([_last_digit(value) for value in row])
    # A prediction follows its actual value, so only the error between them is further evidence.
    spreads, gaps = abs(np.diff(row, prepend=0)), abs(np.diff(row - expected, prepend=0))
    if kind == "mean":  # ordinary rows lie near it, so it must agree in every digit
        spreads[0] = min(spreads[0], largest[0] - spreads[0])
        is_exact = (abs(row - expected) <= digits + 1e-12 * abs(row)).all()
        return bool(is_exact and (is_labelled or _chance(digits, spreads) < RARE))
    is_rare = _chance(np.maximum(digits, 2 * gaps), spreads) < RARE
    return bool(is_labelled or is_rare or np.prod(abs(row) / largest) > DWARFS)


def _last_digit(value: float) -> float:
    """Give the unit of the last digit that is not 0, such as 0.1 for 2.5."""
    return 10.0 ** int(Decimal(f"{value:.15g}").normalize().as_tuple().exponent)


def _chance(widths: Floats, spreads: Floats) -> float:
    """Estimate how often values with these spreads would all fall into spans of these widths."""
    chances = widths / spreads
    return float(np.prod(chances[(chances > 0) & (chances < 1)]))
