"""The commands and their options."""

import json
import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


@app.callback()
def streamr2() -> None:
    """Score regression models from their prediction logs."""


@app.command()
def score(
    file: Path,
    true: Annotated[str, typer.Option(metavar="COL", help="The actual values.")],
    pred: Annotated[list[str], typer.Option(metavar="COL", help="A model's predictions.")],
    format: Format = Format.TABLE,
) -> None:
    """Print each model's metrics, and why its R² is below 1."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from streamr2.integrations.files import score_file

    try:
        scores = score_file(file, true, pred)
    except ValueError as error:
        typer.echo(f"streamr2: {error}", err=True)
        raise typer.Exit(2) from None
    if format == Format.JSON:
        records = [
            {"model": model}
            | {k: v if math.isfinite(v) else None for k, v in acc.summary().items()}
            for model, acc in scores.items()
        ]
        print(json.dumps(records, indent=2))
        return
    table = Table("model", "rows", "skipped", "R²", "r²", "RMSE", "MAE", "bias", box=None)
    for model, acc in scores.items():
        metrics = (acc.r2, acc.pearson_r2, acc.rmse, acc.mae, acc.bias)
        table.add_row(Text(model), str(acc.n), str(acc.n_skipped), *(f"{m:.4g}" for m in metrics))
    console = Console()
    console.print(table)
    for model, acc in scores.items():
        console.print(Text(f"\n{model}: {acc.diagnose()}"))
