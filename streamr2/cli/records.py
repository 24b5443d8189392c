"""A scorecard's results as named columns, and those as JSON or CSV."""

import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.accumulators.container import keys_and_states
from streamr2.evaluation import verdicts
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.keys import natural
from streamr2.inputs.text import printable, spreadsheet_text

Records = dict[str, list[Any]]
Places = np.typing.NDArray[np.intp]
PAGE = 10_000  # rows that are Python objects at once


class Cells:
    """One model's results by group and period."""

    def __init__(self, card: Scorecard, model: str, n_features: int | None) -> None:
        self.columns = card.cells[model].to_columns()
        self.keys = self.columns.pop("key")
        self._breakdowns = breakdowns(card)
        if n_features is not None:
            states = keys_and_states(card.cells[model])[1]
            self.columns["adjusted_r2"] = states.adjusted_r2(n_features)

    def in_order(self) -> Places:
        ranks = []
        for axis in (1, 0):
            parts = [key[axis] for key in self.keys]
            rank = {part: i for i, part in enumerate(sorted(set(parts), key=natural))}
            ranks.append([rank[part] for part in parts])
        return np.lexsort(ranks)

    def records(self, places: Places) -> Records:
        keys = [self.keys[place] for place in places.tolist()]
        names = {name: [key[axis] for key in keys] for name, axis in self._breakdowns.items()}
        return names | {name: column[places].tolist() for name, column in self.columns.items()}


def breakdowns(card: Scorecard) -> dict[str, int]:
    """The breakdowns in use, with their places in a cell's key."""
    used = {"group": card.columns.by, "period": card.columns.every}
    return {name: axis for axis, name in enumerate(used) if used[name]}


def overall(card: Scorecard, n_features: int | None) -> Records:
    rows = []
    for model, total in card.totals().items():
        low, high = verdicts.r2_bounds(card, model)
        rows.append({"model": model, **total.summary(n_features), "r2_low": low, "r2_high": high})
    return {name: [row[name] for row in rows] for name in rows[0]}


def pages(card: Scorecard, n_features: int | None) -> Iterator[Records]:
    """A row for each model, group and period; at least one page, though perhaps an empty one."""
    if not breakdowns(card):
        yield overall(card, n_features)
        return
    for model in card.cells:
        cells = Cells(card, model, n_features)
        order = cells.in_order()
        for places in np.split(order, range(PAGE, len(order), PAGE)):
            yield {"model": [model] * len(places)} | cells.records(places)


def plain(values: list[Any]) -> list[Any]:
    """A column as JSON has it: undefined is None, and times are text."""
    kinds = set(map(type, values))
    if kinds == {float} and not math.isfinite(sum(values)):
        return [value if math.isfinite(value) else None for value in values]
    return [value and value.isoformat() for value in values] if datetime in kinds else values


def print_json(pages: Iterable[Records]) -> None:
    start = "["
    for page in pages:
        for row in zip(*map(plain, page.values()), strict=True):
            sys.stdout.write(f"{start}\n  {json.dumps(dict(zip(page, row, strict=True)))}")
            start = ","
    sys.stdout.write("[\n]\n" if start == "[" else "\n]\n")


def print_csv(pages: Iterable[Records]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    shown = printable if sys.stdout.isatty() else str
    for number, page in enumerate(pages):
        if not number:
            print(",".join(page))
        for name in page.keys() & {"model", "group"}:
            texts = {text: text and spreadsheet_text(shown(text)) for text in set(page[name])}
            page[name] = list(map(texts.__getitem__, page[name]))
        fields = [_csv_fields(plain(values)) for values in page.values()]
        lines = pc.binary_join_element_wise(*fields, ",", null_handling="replace")
        sys.stdout.write("\n".join([*lines.to_pylist(), ""]))


def _csv_fields(values: list[Any]) -> Any:
    """By the column, since Python takes five times as long as Arrow to write a float."""
    column = pa.array(values)
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):  # so that a reader takes them all for floats
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(whole, pc.binary_join_element_wise(text, ".0", ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[,"\r\n]'), quoted, text)
