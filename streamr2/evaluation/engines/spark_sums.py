"""Sums inside Spark's engine, around one centre, with a check that they have kept their digits.

Each term is cut at a power of two into a coarse part, whose sum is exact in any order, and a fine
part, whose sum is too small for its rounding to matter. A cell that fails the check, or that holds
a value to refuse, is left in doubt: the kernel sums its rows again.
"""

import math
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow

from streamr2.evaluation.cells import Cells
from streamr2.evaluation.job import Job
from streamr2.evaluation.scorecard import Scorecard
from streamr2.evaluation.sums import Sums
from streamr2.inputs.columns import Floats
from streamr2.inputs.times import EARLIEST, LATEST
from streamr2.inputs.zones import DATE, INSTANT, NAIVE
from streamr2.kernel.limits import SURELY_SAFE_VALUE
from streamr2.kernel.state_array import StateArray

NUMBERS = ("double", "float", "bigint", "int", "smallint", "tinyint", "boolean", "decimal")
SECONDS = {
    "timestamp": "unix_micros({}) / 1e6",
    # By its fields, since Spark takes a difference of such times on the session's clock.
    "timestamp_ntz": (
        "unix_date(date({0})) * 86400L + hour({0}) * 3600 + minute({0}) * 60 + second({0})"
    ),
    "date": "unix_date({}) * 86400L",
    **dict.fromkeys(("bigint", "int", "double"), "{}"),
}
TIME_KINDS = {"timestamp_ntz": NAIVE, "date": DATE}
SAMPLE_ROWS = 1000
FINE_BITS = 20  # the cut lies this far below a usual term
MOST_CANCELLED = 100  # a sum of squares may shrink by this factor when it is centred
TOLERANCE, EPSILON = 1e-14, 2.0**-53
NAN = "double('nan')"


def in_engine(frame: Any, job: Job, names: list[Any]) -> tuple[Scorecard, Any]:
    """The sums of the sure cells, and the frame's rows in the others; None if there are none.

    The frame's columns are c0, c1 and on, for `names`.
    """
    options, functions = job.options, import_module("pyspark.sql.functions")
    column = {text: f"c{names.index(name)}" for text, name in job.columns.items()}
    kind = {text: dict(frame.dtypes)[name].partition("(")[0] for text, name in column.items()}
    numeric = [options.true, *options.predicted(), *filter(None, [options.weight])]
    keys, periods = [column[name] for name in options.by], options.periods()
    if (
        options.needs_errors()
        or any(kind[name] not in NUMBERS for name in numeric)
        or any("<" in kind[name] or "collate" in kind[name] for name in options.by)
        or (options.time and (not periods or kind[options.time] not in SECONDS))
    ):
        return job.empty(), frame
    if periods and options.time:
        seconds = SECONDS[kind[options.time]].format(column[options.time])
        start = f"floor(double({seconds}) / {periods.step}) * {periods.step}"
        keys.append(f"if({seconds} >= {EARLIEST}L and {seconds} < {LATEST}L, {start}, null)")
    values = {name: f"coalesce(double({column[name]}), {NAN})" for name in numeric}
    query = Query(frame, job, values)
    label = f"xxhash64({', '.join(keys)})" if keys else "0L"
    table = query.run(keys, label)

    states, sure = query.states(table)
    if (np.asarray(table[query.wild]) > 0).any() or query.has_gaps:
        return job.empty(), frame  # whole, so that a refusal has the row's own number
    if periods:
        sure &= np.asarray(table[f"k{len(keys) - 1}"].is_valid())
    labels = table["label"].to_numpy()
    sure &= ~np.isin(labels, labels[~sure])
    sums, rows = Sums(options, job.nan_policy), np.flatnonzero(sure)
    if len(rows):
        parts = [table[f"k{place}"].take(rows) for place in range(len(keys))]
        starts = None
        if periods and options.time:
            time_kind = TIME_KINDS.get(kind[options.time], INSTANT)
            starts = job.clock.instants(parts[-1].to_numpy(), time_kind, options.time)
        cells = Cells(options, parts[: len(options.by)], starts)
        codes = np.zeros(len(rows), int) if cells.codes is None else cells.codes
        sums.absorb(cells.keys, [array[rows].regrouped(codes, len(cells.keys)) for array in states])
    if sure.all() or not sure.any():
        return Scorecard(sums), None if sure.all() else frame
    doubtful = frame.sparkSession.createDataFrame(pyarrow.table({"label": labels[~sure]}))
    again = functions.expr(label) == doubtful.label
    return Scorecard(sums), frame.join(functions.broadcast(doubtful), again, "left_semi")


class Query:
    """One aggregation for all the models. What they have in common is summed once."""

    def __init__(self, frame: Any, job: Job, values: dict[str, str]) -> None:
        options = job.options
        self._frame, self._values, self._omit = frame, values, job.nan_policy == "omit"
        self._true, self._weight = options.true, options.weight
        self._weight_sql = values[options.weight] if options.weight else "1D"
        # Each model on the rows that a second column has too, as in `Sums.tables`.
        self._pairs = [(model, model) for model in options.pred]
        for model in options.pred if options.baseline else ():
            self._pairs += [(model, options.baseline or ""), (options.baseline or "", model)]
        self._aggregates: dict[str, str] = {}
        sample = frame.selectExpr(*values.values()).limit(SAMPLE_ROWS).collect()
        columns = np.array(sample, float).reshape(-1, len(values)).T
        self._sample = dict(zip(values, columns, strict=True))

    def _name(self, aggregate: str) -> str:
        return self._aggregates.setdefault(aggregate, f"a{len(self._aggregates)}")

    def _centre(self, name: str) -> float:
        known = np.sort(self._sample[name][abs(self._sample[name]) < SURELY_SAFE_VALUE])
        return float(known[len(known) // 2]) if len(known) else 0.0

    def _counted(self, pair: tuple[str, str]) -> str:
        """Unless it is omitted, a missing value makes the sums NaN, and so the cell doubtful."""
        names = {self._true, *pair, *filter(None, [self._weight])}
        tests = [f"not isnan({self._values[name]})" for name in sorted(names) if self._omit]
        tests += [f"{self._weight_sql} != 0"] if self._weight else []
        return " and ".join(tests) or "true"

    def _terms(self, pair: tuple[str, str]) -> dict[str, tuple[str, float]]:
        """Each term in SQL, and its usual size."""
        true, pred, sample = self._true, pair[0], self._sample
        y, p = (f"({self._values[n]} - {self._centre(n)!r}D)" for n in (true, pred))
        r = f"({self._values[true]} - {self._values[pred]})"
        with np.errstate(all="ignore"):
            size_y, size_p = (_usual(sample[n] - self._centre(n)) for n in (true, pred))
            size_r = _usual(sample[true] - sample[pred])
        w, size = self._weight_sql, _usual(sample[self._weight]) if self._weight else 1
        terms = {
            "weight": (w, size),
            "y": (f"{w} * {y}", size * size_y),
            "p": (f"{w} * {p}", size * size_p),
            "yy": (f"{w} * {y} * {y}", size * size_y * size_y),
            "pp": (f"{w} * {p} * {p}", size * size_p * size_p),
            "yp": (f"{w} * {y} * {p}", size * size_y * size_p),
            "sse": (f"{w} * {r} * {r}", size * size_r * size_r),
            "sum_residual": (f"{w} * {r}", size * size_r),
            "sum_abs_residual": (f"{w} * abs{r}", size * size_r),
        }
        counted = self._counted(pair)
        return {
            name: (f"if({counted}, {term}, 0D)", 2.0 ** (math.frexp(usual)[1] - FINE_BITS))
            for name, (term, usual) in terms.items()
        }

    def _parts(self, term: str, cut: float) -> tuple[str, str]:
        shift = f"{1.5 * 2**52 * cut!r}D"  # adding it rounds to a multiple of the cut
        coarse = f"(({term} + {shift}) - {shift})"
        return self._name(f"sum({coarse})"), self._name(f"sum({term} - {coarse})")

    def run(self, keys: list[str], label: str) -> Any:
        """An Arrow table with a row for each cell, in order of arrival."""
        sizes = [f"abs(nanvl({value}, 0D))" for value in self._values.values()]
        largest, weight = f"greatest(0D, {', '.join(sizes)})", self._weight_sql
        is_wild = f"{weight} < 0 or ({weight} != 0 and {largest} > {SURELY_SAFE_VALUE}D)"
        self.wild = self._name(f"count_if({is_wild})")
        self._rows = self._name(f"count_if({weight} != 0)")
        self._plans = [
            (
                self._name(f"count_if({self._counted(pair)})"),
                {name: (*self._parts(*term), term[1]) for name, term in self._terms(pair).items()},
            )
            for pair in self._pairs
        ]
        expression = import_module("pyspark.sql.functions").expr
        groups = [expression(f"{key} as k{place}") for place, key in enumerate(keys)]
        frame = self._frame.selectExpr(
            "*", "monotonically_increasing_id() as row", f"{label} as label"
        )
        wanted = [f"{aggregate} as {name}" for aggregate, name in self._aggregates.items()]
        wanted += ["min(row) as row", "coalesce(min(label), 0L) as label"]
        return frame.groupBy(*groups).agg(*map(expression, wanted)).toArrow().sort_by("row")

    def states(self, table: Any) -> tuple[list[StateArray], Any]:
        """For each pair; and which cells are sure in all of them."""

        def read(name: str) -> Floats:
            return np.asarray(table[name].fill_null(0), float)

        arrays, sure, self.has_gaps = [], np.ones(len(table), bool), False
        for pair, (counted, plan) in zip(self._pairs, self._plans, strict=True):
            n, states = read(counted), StateArray(len(table))
            states.records["n"], states.records["n_skipped"] = n, read(self._rows) - n
            with np.errstate(all="ignore"):
                total = {
                    name: read(coarse) + read(fine) for name, (coarse, fine, _) in plan.items()
                }
                self.has_gaps |= bool(np.isnan(total["sse"]).any())
                for name, size in _sizes(total).items():
                    cut = plan[name][2]
                    is_fine = (n * n * EPSILON * cut <= TOLERANCE * size) | (size == 0)
                    sure &= is_fine & (size < 2**50 * cut)
                sure &= _fill(states, total, self._centre(self._true), self._centre(pair[0]))
            arrays.append(states)
        return arrays, sure


def _usual(values: Floats) -> float:
    sizes = abs(values[(values != 0) & (abs(values) < SURELY_SAFE_VALUE)])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _sizes(total: dict[str, Floats]) -> dict[str, Floats]:
    """A bound on the sum of each term's absolute values."""
    weight, y, p = (np.sqrt(total[name]) for name in ("weight", "yy", "pp"))
    signed = {"y": weight * y, "p": weight * p, "yp": y * p}
    return total | signed | {"sum_residual": total["sum_abs_residual"]}


def _fill(states: StateArray, total: dict[str, Floats], true: float, pred: float) -> Any:
    """Centres the sums, and says where that has left enough digits."""
    record, kept = states.records, np.ones(len(states), bool)
    weight = np.where(record["n"] > 0, total["weight"], 1)
    for name in ("weight", "sse", "sum_residual", "sum_abs_residual"):
        record[name] = total[name]
    for side, letter, centre in (("true", "y", true), ("pred", "p", pred)):
        shift, squares = total[letter] / weight, total[letter * 2]
        mean = centre + shift
        record[f"mean_{side}"] = np.where(record["n"] > 0, mean, 0)
        record[f"mean_{side}_low"] = (centre - (mean - (mean - centre))) + (shift - (mean - centre))
        record[f"m2_{side}"] = squares - shift * total[letter]
        kept &= squares <= MOST_CANCELLED * record[f"m2_{side}"]
    record["cross"] = total["yp"] - total["y"] / weight * total["p"]
    return kept
