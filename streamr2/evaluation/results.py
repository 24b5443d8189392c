"""A scorecard's results, as named columns."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.accumulators.container import key_column, keys_and_states, states_at
from streamr2.accumulators.errors import Errors
from streamr2.accumulators.scores import COUNTS
from streamr2.evaluation.cells import Cell
from streamr2.evaluation.options import AGAINST_BASELINE, reading
from streamr2.evaluation.sums import Sums
from streamr2.inputs.columns import Floats
from streamr2.inputs.keys import natural
from streamr2.inputs.zones import as_zone
from streamr2.kernel.metrics import PROPERTIES
from streamr2.kernel.state_array import StateArray

Records = dict[str, Any]
Places = np.typing.NDArray[np.intp]


def metric(sums: Sums, model: str, name: str, keys: list[Cell], states: StateArray) -> Floats:
    """In these cells, whose states are given."""
    if name in PROPERTIES:
        return states[name]
    if name in AGAINST_BASELINE:
        if not sums.shared:
            raise ValueError(f"{name} needs a baseline")
        total = "sse" if name == "skill" else "sum_abs_residual"
        ours, theirs = (states_at(table, keys)[total] for table in sums.shared[model])
        with np.errstate(all="ignore"):
            ratio: Floats = np.where(theirs >= np.finfo(float).tiny, ours / theirs, np.nan)
        return 1 - ratio if name == "skill" else ratio
    kind, read = reading(name)
    if kind is not Errors:
        return np.array([read(snapshot(states[place])) for place in range(len(keys))], float)
    if not sums.errors:
        raise ValueError(f"this scorecard has no sums for {name}; name it in metrics= to evaluate")
    return np.array([read(sums.errors[model].get(key) or Errors()) for key in keys], float)


class ModelResults:
    """One model's results by group and period."""

    def __init__(self, sums: Sums, model: str, n_features: int | None = None) -> None:
        self.model, self._options = model, sums.options
        self.keys, states = keys_and_states(sums.cells[model])
        if not (self.keys or sums.options.by or sums.options.every):  # overall, with no rows
            self.keys, states = [(None, None)], StateArray(1)
        self.values: Records = {name: states[name] for name in COUNTS}
        for name in sums.options.shown():
            self.values[name] = metric(sums, model, name, self.keys, states)
        if n_features is not None:
            self.values["adjusted_r2"] = states.adjusted_r2(n_features)

    def in_order(self) -> Places:
        ranks = []
        for parts in zip(*self.keys, strict=True):
            rank = {part: i for i, part in enumerate(sorted(set(parts), key=natural))}
            ranks.append(np.fromiter(map(rank.__getitem__, parts), np.intp, len(parts)))
        return np.lexsort(ranks[::-1]) if ranks else np.arange(0)

    def key_columns(self, places: Places) -> Records:
        keys, zone = list(map(self.keys.__getitem__, places.tolist())), as_zone(self._options.tz)
        names = enumerate(self._options.key_names())
        found = {name: [key[part] for key in keys] for part, name in names}
        if self._options.every:
            starts = {start: start and start.astimezone(zone) for start in {k[-1] for k in keys}}
            found["period"] = [starts[key[-1]] for key in keys]
        return found

    def numbers(self, places: Places) -> Records:
        return {name: column[places] for name, column in self.values.items()}


def columns(sums: Sums) -> Records:
    parts = list(_by_model(sums))
    found: Records = {}
    for name, first in parts[0].items():
        pieces = [part[name] for part in parts]
        found[name] = [*chain(*pieces)] if type(first) is list else np.concatenate(pieces)
    return found | {name: key_column(found[name]) for name in sums.options.key_names()}


def _by_model(sums: Sums) -> Iterator[Records]:
    keys = None
    for model in sums.cells:
        results = ModelResults(sums, model)
        if results.keys != keys:  # as a rule, all models have the same
            keys, order = results.keys, results.in_order()
            named = results.key_columns(order)
        yield {"model": [model] * len(order)} | named | results.numbers(order)


def overall(sums: Sums, n_features: int | None = None) -> Records:
    """A row for each model, as lists."""
    whole = sums.rolled_up([], False) if sums.shared or sums.errors else sums
    rows = []
    for model, total in sums.totals().items():
        state = StateArray.of(total)
        row: Records = {"model": model} | {name: getattr(total, name) for name in COUNTS}
        for name in sums.options.shown():
            row[name] = metric(whole, model, name, [(None, None)], state).item()
        if n_features is not None:
            row["adjusted_r2"] = total.adjusted_r2(n_features)
        rows.append(row)
    return {name: [row[name] for row in rows] for name in rows[0]}
