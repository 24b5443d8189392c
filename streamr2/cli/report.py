"""A scorecard as tables and sentences, for a terminal."""

import math
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from streamr2.cli.records import Cells, Records, breakdowns, overall
from streamr2.evaluation import verdicts
from streamr2.evaluation.scorecard import Scorecard
from streamr2.evaluation.verdicts import Degradations
from streamr2.inputs.text import label, printable, shortened
from streamr2.kernel.metrics import METRICS

MOST_ROWS = 60  # per model; a longer breakdown shows half as many, those with the lowest R²
TITLES = {name: metric.title for name, metric in METRICS.items()}
TITLES |= {"n": "rows", "n_skipped": "skipped", "interval": "95% interval", "degraded": "degraded"}
SHOWN = ("n", "n_skipped", "r2", "interval", "adjusted_r2", "pearson_r2", "rmse", "mae", "bias")
HEADINGS = {name: TITLES[name] for name in (*SHOWN, "degraded")}


def plain_console() -> Console:
    """One that takes no text for markup."""
    return Console(markup=False, emoji=False, highlight=False)


def print_tables(card: Scorecard, n_features: int | None, degradations: Degradations) -> None:
    console = plain_console()
    for model in card.cells:
        if breakdowns(card) and card.cells[model]:
            print_breakdown(console, card, model, n_features, degradations)
    records = overall(card, n_features)
    if any(map(math.isfinite, records["r2_low"])):
        records["interval"] = list(map(bounds, records["r2_low"], records["r2_high"]))
    short = [shortened(model, 22) for model in card.cells]  # the diagnosis has them in full
    if len(set(short)) == len(short):
        records["model"] = short
    console.print(table(card, records, console.width))
    if lead := verdicts.lead(card):
        console.print(f"\n{lead}")
    for model, total in card.totals().items():
        degraded = degradations.words(model)
        console.print(f"\n{printable(model)}: {total.diagnose()}{degraded}")


def print_breakdown(
    console: Console,
    card: Scorecard,
    model: str,
    n_features: int | None,
    degradations: Degradations,
) -> None:
    cells, title = Cells(card, model, n_features), printable(model)
    if len(cells.keys) <= MOST_ROWS:
        places = cells.in_order()
    else:
        places = np.argsort(cells.columns["r2"], kind="stable")[: MOST_ROWS // 2]
        title += f": the {len(places)} lowest R² of {len(cells.keys):,} (--format csv has them all)"
    records, keys = cells.records(places), [cells.keys[place] for place in places]
    if causes := degradations.of_cells(model, keys):
        records["degraded"] = [causes.get(key, "") for key in keys]
    console.print(title, style="bold")
    console.print(table(card, records, console.width), "")


def table(card: Scorecard, records: Records, width: int) -> Table:
    names = {"model": "model", "group": printable(card.columns.by or ""), "period": "period (UTC)"}
    columns = {
        key: [heading, *(label(value, card.columns.every) for value in records[key])]
        for key, heading in names.items()
        if key in records
    } | {
        key: [heading, *(number(key, value) for value in records[key])]
        for key, heading in HEADINGS.items()
        if key in records
    }
    # Names may fold, but a number is shown whole or not at all.
    widths = {key: min(24, max(map(len, texts))) + 2 for key, texts in columns.items()}
    dropped = []
    for key in ("mae", "bias", "pearson_r2", "rmse"):
        if sum(widths.values()) - 2 > width:
            del columns[key], widths[key]
            dropped.append(HEADINGS[key])
    caption = f"No room for {', '.join(dropped)}; --format csv has all." if dropped else None
    drawn = Table(box=None, pad_edge=False, caption=caption, caption_justify="left")
    for key, texts in columns.items():
        side: Any = "left" if key in names else "right"
        folds = key in ("model", "group")
        drawn.add_column(texts[0], justify=side, overflow="fold", no_wrap=not folds)
    for row in list(zip(*columns.values(), strict=True))[1:]:
        drawn.add_row(*row)
    return drawn


def bounds(low: float, high: float) -> str:
    if not math.isfinite(low):
        return "-"
    decimals = min(8, max(2, 1 - math.floor(math.log10(high - low or 1))))
    form = f"z.{decimals}f" if low > -100 else ".2g"
    return f"{low:{form}} to {high:{form}}"


def number(name: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    if name in METRICS and METRICS[name].best == "highest":
        return ">0.9999" if 0.9999 < value < 1 else f"{value:{'z.4f' if value > -10 else '.3g'}}"
    if 1000 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:.4g}" if 1e-3 <= abs(value) < 1e3 else f"{value:.3g}"
