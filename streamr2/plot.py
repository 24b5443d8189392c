"""The figure of `streamr2 score --plot`, from Python."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from streamr2.accumulators.summing import summarise_batch
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Columns, LogBatch, Scorecard
from streamr2.evaluation.verdicts import Degradations
from streamr2.inputs import times
from streamr2.inputs.batch import Batch
from streamr2.inputs.columns import aligned, as_column
from streamr2.inputs.durations import Duration, duration_seconds, duration_text
from streamr2.inputs.extras import require
from streamr2.kernel.threads import spans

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
) -> "Figure":
    """Draw a model's scores, or those of several if `y_pred` maps names to predictions.

    `by` and `time` are columns, like the rest. Rows with a missing value are skipped.
    """
    require("cli", "matplotlib")
    from streamr2.evaluation.figure import draw

    if every is not None and time is None:
        raise ValueError("`every` needs `time`")
    models = y_pred if isinstance(y_pred, Mapping) else {"predicted": y_pred}
    if not models:
        raise ValueError("y_pred names no model")
    true = as_column(y_true, "y_true")
    batches = [Batch(true, predictions, weight, omit=True) for predictions in models.values()]
    groups = None if by is None else aligned(by, "by", len(true))
    stamps = None if time is None else aligned(time, "time", len(true))
    period = None if every is None else duration_text(duration_seconds(every, "every"))
    by_name, time_name = (None if by is None else "group"), (None if time is None else "time")
    card = Scorecard(
        Columns("actual", list(map(str, models)), None, by_name, time_name, period, [])
    )
    sample = Sample(len(models))
    for batch in batches:
        summarise_batch(batch)  # so that a refused row is named by its place in the whole column
    for start, stop in spans(0, len(true), 1 << 20):
        pieces = [batch.floats(start, stop) for batch in batches]
        seconds = None
        if stamps is not None:
            seconds = times.column_seconds(stamps[start:stop], start).astype(float)
            for row in np.flatnonzero((seconds < times.EARLIEST) | (seconds >= times.LATEST))[:1]:
                times.checked_seconds(seconds[row], "time", row=start + int(row))
        keys = None if groups is None else groups[start:stop]
        rows = LogBatch(pieces[0][0], [piece[1] for piece in pieces], pieces[0][2], keys, seconds)
        card.add(rows)
        sample.add(rows)
    return draw(card, sample, Degradations(card))
