"""The figure of `streamr2 score --plot`, from Python."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from streamr2.evaluation.job import Job
from streamr2.evaluation.options import Options
from streamr2.inputs.columns import aligned, as_column
from streamr2.inputs.durations import Duration
from streamr2.inputs.extras import require
from streamr2.inputs.labels import check_labels
from streamr2.inputs.zones import period_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot"]


def plot(
    y_true: object,
    y_pred: object,
    weight: object = None,
    *,
    by: object = None,
    time: object = None,
    every: Duration | None = None,
) -> Figure:
    """Draw a model's scores, or those of several if `y_pred` maps names to predictions.

    `by` and `time` are columns, like the rest. Rows with a missing value are skipped.
    """
    require("cli", "matplotlib")
    models = y_pred if isinstance(y_pred, Mapping) else {"predicted": y_pred}
    if not models:
        raise ValueError("y_pred names no model")
    true = as_column(y_true, "y_true")
    columns = {"actual": true}

    def added(name: str, values: object, argument: str) -> str:
        while name in columns:
            name += " "
        columns[name] = aligned(values, argument, len(true))
        return name

    options = Options(
        "actual",
        [added(str(name), values, "y_pred") for name, values in models.items()],
        None if weight is None else added("weight", weight, "weight"),
        [] if by is None else [added("group", by, "by")],
        None if time is None else added("time", time, "time"),
        None if every is None else period_text(every, "every"),
        [],
    )
    predictions = {
        f"y_pred[{name!r}]" if models is y_pred else "y_pred": values
        for name, values in models.items()
    }
    check_labels({"y_true": y_true, **predictions, "weight": weight, "by": by, "time": time})
    options.check()
    return Job(options, {name: name for name in columns}, "omit").score([columns]).plot()
