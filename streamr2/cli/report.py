"""A scorecard as tables, JSON or CSV."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamr2.accumulators.scorecard import Scorecard
from streamr2.cli import verdicts
from streamr2.cli.text import label, natural, printable, shortened, spreadsheet_text

MOST_ROWS = 60  # per model; a longer breakdown shows half as many, those with the lowest R²
HEADINGS = {
    "n": "rows",
    "n_skipped": "skipped",
    "r2": "R²",
    "interval": "95% interval",
    "adjusted_r2": "adj. R²",
}
HEADINGS |= {
    "pearson_r2": "r²",
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "bias",
    "degraded": "degraded",
}
BOUNDS = ("r2_low", "r2_high")
Record = dict[str, Any]


def axes(card: Scorecard) -> dict[str, int]:
    """The breakdowns in use, with their places in a cell's key."""
    return {
        name: i
        for i, name in enumerate(["group", "period"])
        if (card.columns.by, card.columns.every)[i]
    }


def in_order(keys: Iterable[Any]) -> list[Any]:
    return sorted(keys, key=lambda key: (natural(key[0]), natural(key[1])))


def cell_records(
    card: Scorecard, model: str, keys: list[Any], n_features: int | None
) -> Iterator[Record]:
    used = axes(card)
    for key in keys:
        yield {name: key[i] for name, i in used.items()} | card.cells[model][key].summary(
            n_features
        )


def overall_records(card: Scorecard, n_features: int | None) -> list[Record]:
    return [
        {"model": model}
        | acc.summary(n_features)
        | dict(zip(BOUNDS, verdicts.r2_bounds(card, model), strict=True))
        for model, acc in card.totals().items()
    ]


def records(card: Scorecard, n_features: int | None) -> Iterator[Record]:
    """One per model, group and period."""
    cells: Iterator[Record] = (
        {"model": model} | record
        for model, cells in card.cells.items()
        for record in cell_records(card, model, in_order(cells), n_features)
    )
    for record in cells if axes(card) else overall_records(card, n_features):
        if record.get("period"):
            record["period"] = record["period"].isoformat()
        yield record


def finite(record: Record) -> Record:
    return {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in record.items()
    }


def write_json(records: Iterable[Record]) -> None:
    sys.stdout.write("[")
    for i, record in enumerate(records):
        sys.stdout.write((",\n  " if i else "\n  ") + json.dumps(finite(record)))
    sys.stdout.write("\n]\n")


def print_json(card: Scorecard, n_features: int | None) -> None:
    write_json(records(card, n_features))


def print_csv(card: Scorecard, n_features: int | None) -> None:
    first, *rest = overall_records(card, n_features)[0]
    rest = [name for name in rest if not (axes(card) and name in BOUNDS)]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.DictWriter(sys.stdout, [first, *axes(card), *rest], lineterminator="\n")
    writer.writeheader()
    shown = printable if sys.stdout.isatty() else str
    for record in map(finite, records(card, n_features)):
        writer.writerow(
            {k: spreadsheet_text(shown(v)) if isinstance(v, str) else v for k, v in record.items()}
        )


def print_tables(card: Scorecard, n_features: int | None) -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    for model, cells in card.cells.items() if axes(card) else ():
        keys, title = list(cells), printable(model)
        if len(keys) <= MOST_ROWS:
            keys = in_order(keys)
        else:
            keys = [
                keys[i]
                for i in np.argsort(cells.to_columns()["r2"], kind="stable")[: MOST_ROWS // 2]
            ]
            title += f": the {len(keys)} lowest R² of {len(cells):,} (--format csv has them all)"
        rows = list(cell_records(card, model, keys, n_features))
        if causes := verdicts.degraded_cells(card, model, keys):
            rows = [
                row | {"degraded": causes.get(key, "")} for key, row in zip(keys, rows, strict=True)
            ]
        if rows:
            console.print(title, style="bold")
            console.print(table(card, rows, console.width), "")
    rows = overall_records(card, n_features)
    if any(math.isfinite(row["r2_low"]) for row in rows):
        rows = [row | {"interval": bounds(row["r2_low"], row["r2_high"])} for row in rows]
    short = [shortened(row["model"], 22) for row in rows]  # the diagnosis has them in full
    if len(set(short)) == len(rows):
        rows = [row | {"model": name} for row, name in zip(rows, short, strict=True)]
    console.print(table(card, rows, console.width))
    if card.columns.every and not verdicts.checkable(card):
        console.print("\nPeriods are not checked: they neither divide a day nor are whole days.")
    if lead := verdicts.lead(card):
        console.print(f"\n{lead}")
    for model, acc in card.totals().items():
        console.print(
            f"\n{printable(model)}: {acc.diagnose()}{verdicts.degraded_words(card, model)}"
        )


def bounds(low: float, high: float) -> str:
    if not math.isfinite(low):
        return "-"
    decimals = min(8, max(2, 1 - math.floor(math.log10(high - low or 1))))
    return (
        f"{low:z.{decimals}f} to {high:z.{decimals}f}" if low > -100 else f"{low:.2g} to {high:.2g}"
    )


def table(card: Scorecard, rows: list[Record], width: int) -> Any:
    from rich.table import Table

    names = {"model": "model", "group": printable(card.columns.by or ""), "period": "period (UTC)"}
    columns = {
        key: [names[key], *(label(row[key], card.columns.every) for row in rows)]
        for key in names
        if key in rows[0]
    }
    columns |= {
        key: [HEADINGS[key], *(number(key, row[key]) for row in rows)]
        for key in HEADINGS
        if key in rows[0]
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
        drawn.add_column(
            texts[0], justify=side, overflow="fold", no_wrap=key not in ("model", "group")
        )
    for row in list(zip(*columns.values(), strict=True))[1:]:
        drawn.add_row(*row)
    return drawn


def number(name: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    if name.endswith("r2"):
        return (
            ">0.9999" if 0.9999 < value < 1 else f"{value:z.4f}" if value > -10 else f"{value:.3g}"
        )
    return (
        f"{value:,.0f}"
        if 1000 <= abs(value) < 1e6
        else f"{value:.4g}"
        if 1e-3 <= abs(value) < 1e3
        else f"{value:.3g}"
    )
