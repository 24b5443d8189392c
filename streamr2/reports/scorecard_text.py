"""A scorecard as tables and sentences: for a terminal, as plain text, and for a notebook."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamr2.accumulators.container import keys_and_states
from streamr2.accumulators.errors import ZERO_TRUE
from streamr2.evaluation import results
from streamr2.evaluation.options import AGAINST_BASELINE
from streamr2.evaluation.results import ModelResults, Records
from streamr2.evaluation.sums import Sums
from streamr2.inputs.text import (
    TITLES,
    html_table,
    html_text,
    label,
    number,
    printable,
    shortened,
)
from streamr2.reports.scorecard_verdicts import Degradations, lead, r2_bounds

MOST_ROWS = 60  # per model; a longer breakdown shows half as many, those with the lowest R²
USUALLY_SHOWN = ("r2", "pearson_r2", "rmse", "mae", "bias")


class Section(NamedTuple):
    """Each column starts with its heading."""

    title: str
    names: dict[str, list[str]]
    numbers: dict[str, list[str]]


def sections(sums: Sums, n_features: int | None, degradations: Degradations) -> Iterator[Section]:
    """Each model's breakdown, and last the overall table."""
    options = sums.options
    for model, cells in sums.cells.items():
        if cells and (options.by or options.every):
            found, title = ModelResults(sums, model, n_features), printable(model)
            if len(cells) <= MOST_ROWS:
                places = found.in_order()
            else:
                r2 = results.metric(sums, model, "r2", *keys_and_states(cells))
                places = np.argsort(r2, kind="stable")[: MOST_ROWS // 2]
                title += f": the {len(places)} lowest R² of {len(cells):,}"
            numbers = {name: column.tolist() for name, column in found.numbers(places).items()}
            keys = [found.keys[place] for place in places]
            if causes := degradations.of_cells(model, keys):
                numbers["degraded"] = [causes.get(key, "") for key in keys]
            yield _section(sums, title, found.key_columns(places), numbers)
    numbers = results.overall(sums, n_features)
    intervals = [bounds(*r2_bounds(sums, model)) for model in sums.cells]
    if "r2" in numbers and set(intervals) != {"-"}:
        numbers["interval"] = intervals
    short = [shortened(model, 22) for model in sums.cells]  # the diagnosis has them in full
    yield _section(
        sums, "", {"model": short if len(set(short)) == len(short) else sums.cells}, numbers
    )


def _section(sums: Sums, title: str, names: Records, numbers: Records) -> Section:
    options = sums.options
    headings = {"period": f"period ({options.tz})"} if options.every else {}
    asked = list(options.metrics or USUALLY_SHOWN)
    after_r2 = asked.index("r2") + 1 if "r2" in asked else len(asked)
    asked[after_r2:after_r2] = "interval", "adjusted_r2"
    shown = ["n", "n_skipped", *asked, *AGAINST_BASELINE, "degraded"]
    return Section(
        title,
        {
            name: [headings.get(name, printable(name))]
            + [label(value, options.every if name == "period" else None) for value in values]
            for name, values in names.items()
        },
        {
            name: [TITLES.get(name, name), *(number(name, value) for value in numbers[name])]
            for name in shown
            if name in numbers
        },
    )


def sentences(sums: Sums, degradations: Degradations) -> Iterator[str]:
    if sentence := lead(sums):
        yield sentence
    for model, total in sums.totals().items():
        yield f"{printable(model)}: {total.diagnose()}{degradations.words(model)}"
    tallies = (errors for found in sums.errors.values() for errors in found.values())
    if "mape" in sums.options.shown() and any(e.n and math.isnan(e.mape) for e in tallies):
        yield f"{ZERO_TRUE}."


def as_text(sums: Sums) -> str:
    degradations, paragraphs = Degradations(sums), []
    for title, names, numbers in sections(sums, None, degradations):
        columns = [
            [pad(text, max(map(len, texts))) for text in texts]
            for pad, part in ((str.ljust, names), (str.rjust, numbers))
            for texts in part.values()
        ]
        lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        paragraphs.append("\n".join(filter(None, [title, *lines])))
    return "\n\n".join([*paragraphs, *sentences(sums, degradations)])


def as_html(sums: Sums) -> str:
    degradations = Degradations(sums)
    tables = (
        html_table([*names.values(), *numbers.values()], title)
        for title, names, numbers in sections(sums, None, degradations)
    )
    return "".join([*tables, *(f"<p>{html_text(s)}</p>" for s in sentences(sums, degradations))])


def bounds(low: float, high: float) -> str:
    if not math.isfinite(low):
        return "-"
    decimals = min(8, max(2, 1 - math.floor(math.log10(high - low or 1))))
    form = f"z.{decimals}f" if low > -100 else ".2g"
    return f"{low:{form}} to {high:{form}}"
