"""Several models scored on one log, by group and period."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, final

import numpy as np

from streamr2.accumulators.container import keys_and_states
from streamr2.accumulators.errors import Errors
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.mergeable import Mergeable, check_settings
from streamr2.accumulators.scores import scores_shown
from streamr2.evaluation import results
from streamr2.evaluation.options import Options
from streamr2.evaluation.stretches import Stretches
from streamr2.evaluation.sums import Sums
from streamr2.inputs.extras import require
from streamr2.saving.layouts import Fields

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LATER_OPTIONS = ("tz", "baseline", "metrics")  # than version 1 of the saved form


@final
class Scorecard(Mergeable, saved_as="Scorecard"):
    """Each model's metrics in each cell of the keys and periods. `evaluate` makes one.

    It merges and saves, prints as a table, and shows as one in a notebook.
    """

    def __init__(self, sums: Sums) -> None:
        self._sums = sums

    def to_columns(self) -> dict[str, Any]:
        """A row for each model and cell, in order, as columns ready for a dataframe."""
        return results.columns(self._sums)

    def rollup(self, keys: str | Sequence[str]) -> Scorecard:
        """A Scorecard with only these keys, "period" being one. With none, it is overall."""
        options, wanted = self._sums.options, [keys] if isinstance(keys, str) else list(keys)
        places = {name: place for place, name in enumerate(options.by)}
        places |= {name: place for place, name in enumerate(options.key_names())}
        places |= {"period": -1} if options.every else {}
        for name in wanted:
            if name not in places:
                raise ValueError(f"the scorecard has no key {name!r}; its keys are {list(places)}")
        kept = list(dict.fromkeys(places[name] for name in wanted))
        return Scorecard(self._sums.rolled_up([p for p in kept if p >= 0], -1 in kept))

    def average(self, metric: str) -> dict[str, float]:
        """By model, the plain mean over the cells in which the metric is defined."""
        averages = {}
        for model, cells in self._sums.cells.items():
            values = results.metric(self._sums, model, metric, *keys_and_states(cells))
            defined = values[~np.isnan(values)]
            averages[model] = float(defined.mean()) if len(defined) else np.nan
        return averages

    def plot(self) -> Figure:
        """The command line's figure. A merged, loaded or engine's scorecard has no points."""
        require("cli", "matplotlib")
        return import_module("streamr2.reports.scorecard_figure").draw(self._sums)  # type: ignore[no-any-return]

    def __check_merge__(self, other: Self) -> None:
        ours, theirs = (
            {f"--{n}": v for n, v in c._sums.options._asdict().items()} for c in (self, other)
        )
        check_settings(ours, theirs)

    def __merge__(self, other: Self) -> None:
        self._sums.merge(other._sums)

    def __same_rows__(self, other: Self) -> bool:
        sums = self._sums.with_keys_typed(other._sums), other._sums.with_keys_typed(self._sums)
        pairs = zip(*(one.tables() for one in sums), strict=True)
        return all(ours.__same_rows__(theirs) for ours, theirs in pairs)

    def __copy__(self) -> Self:
        twin = type(self)(Sums(self._sums.options, self._sums.nan_policy))
        twin.__merge__(self)
        return twin

    def __getstate__(self) -> Fields:
        sums, columns = self._sums, self._sums.options._asdict()
        later = {name: columns.pop(name) for name in LATER_OPTIONS}
        by = columns["by"]
        is_old = later == Options._field_defaults and len(by) < 2 and not any(sums.unpredicted)
        errors = [
            found.get(key) or Errors(nan_policy="omit")
            for model, found in sums.errors.items()
            for key in sums.cells[model]
        ]
        added = {
            "options": later,
            "unpredicted": sums.unpredicted,
            "shared": [table for pair in sums.shared.values() for table in pair],
            "errors": errors,
        }
        return {
            "nan_policy": sums.nan_policy,
            "columns": columns | {"by": by if len(by) > 1 else next(iter(by), None)},
            "cells": tuple(sums.cells.values()),
            "stretches": sums.stretches.states,
        } | (dict.fromkeys(added) if is_old else added)

    def __setstate__(self, fields: Fields) -> None:
        options = _checked_options(fields["columns"], fields["options"] or {})
        self._sums = sums = Sums(options, fields["nan_policy"])
        cells, shared, errors = (list(fields[n] or ()) for n in ("cells", "shared", "errors"))
        width = max(1, len(options.by)) + 1
        for table in cells + shared:
            if type(table) is not Grouped or not all(_is_cell(key, width) for key in table):
                raise ValueError("its cells are not keyed by group and period")
        sums.cells = dict(zip(options.pred, cells, strict=True))
        pairs = zip(shared[::2], shared[1::2], strict=True)
        sums.shared = dict(zip(sums.shared, pairs, strict=True))
        places = ((model, key) for model in sums.errors for key in sums.cells[model])
        for (model, key), state in zip(places, errors, strict=True):
            if type(state) is not Errors:
                raise ValueError("its errors are of another type")
            sums.errors[model][key] = state
        sums.unpredicted = fields["unpredicted"] or sums.unpredicted
        if [type(count) for count in sums.unpredicted] != [int] * len(cells):
            raise ValueError("its counts do not match its models")
        sums.stretches = Stretches(len(cells), fields["stretches"])

    def __str__(self) -> str:
        return str(import_module("streamr2.reports.scorecard_text").as_text(self._sums))

    def _repr_html_(self) -> str:
        return str(import_module("streamr2.reports.scorecard_text").as_html(self._sums))

    def __repr__(self) -> str:
        totals = (f"{m}: {scores_shown(total)}" for m, total in self._sums.totals().items())
        return f"Scorecard({'; '.join(totals)})"


def sums_of(card: Scorecard) -> Sums:
    return card._sums


def _checked_options(columns: Fields, later: Fields) -> Options:
    by = columns["by"]
    by = by if type(by) is list else [] if by is None else [by]
    options = Options(**columns, **later)._replace(by=by)
    lists = options.pred, options.by, options.missing, options.metrics or []
    optional = options.weight, options.time, options.every, options.baseline
    texts = [options.true, options.tz, *(name for name in optional if name is not None)]
    if set(map(type, lists)) != {list} or set(map(type, sum(lists, texts))) != {str}:
        raise ValueError("its columns are not names")
    options._replace(by=[]).check()  # score_table's keys may repeat
    return options


def _is_cell(key: Any, width: int) -> bool:
    if type(key) is not tuple or len(key) != width:
        return False
    return key[-1] is None or (type(key[-1]) is datetime and key[-1].tzinfo is not None)
