"""Results as JSON or CSV."""

import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.evaluation import results
from streamr2.evaluation.results import ModelResults, Records
from streamr2.evaluation.sums import Sums
from streamr2.inputs.text import printable, spreadsheet_text
from streamr2.reports.scorecard_verdicts import r2_bounds

PAGE = 10_000  # rows that are Python objects at once
FIRST_NUMBERS = ("n", "y_true")  # the columns before one of these hold text


def pages(sums: Sums, n_features: int | None) -> Iterator[Records]:
    """A row for each model, group and period; at least one page, though perhaps an empty one."""
    options = sums.options
    if not (options.by or options.every):
        low, high = zip(*(r2_bounds(sums, model) for model in sums.cells), strict=True)
        yield results.overall(sums, n_features) | {"r2_low": list(low), "r2_high": list(high)}
        return
    renamed = {options.key_names()[0]: "group"} if len(options.by) == 1 else {}
    for model in sums.cells:
        found = ModelResults(sums, model, n_features)
        order = found.in_order()
        for places in np.split(order, range(PAGE, len(order), PAGE)):
            keys = {renamed.get(n, n): column for n, column in found.key_columns(places).items()}
            numbers = {name: column.tolist() for name, column in found.numbers(places).items()}
            yield {"model": [model] * len(places)} | keys | numbers


def plain(values: list[Any]) -> list[Any]:
    """A column as JSON has it: undefined is None, and times are text."""
    kinds = set(map(type, values))
    if kinds == {float} and not math.isfinite(sum(values)):
        return [value if math.isfinite(value) else None for value in values]
    if kinds <= {float, int, str, type(None)}:
        return values
    return [
        v.isoformat() if isinstance(v, date) else str(v) if type(v) is timedelta else v
        for v in values
    ]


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
            print(",".join(_csv_fields([spreadsheet_text(shown(n)) for n in page]).to_pylist()))
        for name in takewhile(lambda name: name not in FIRST_NUMBERS, list(page)):
            page[name] = plain(page[name])
            texts = {
                v: v if v is None else spreadsheet_text(shown(str(v))) for v in set(page[name])
            }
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
