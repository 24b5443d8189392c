"""Loads a log's rows into a monitor, and says what became of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.monitor.events import numbered
from streamr2.monitor.ledger import Ledger
from streamr2.monitor.recorder import stored_ids
from streamr2.monitor.writing import Monitor


class Outcome(NamedTuple):
    paired: int = 0
    waiting: int = 0  # for a label, or for a prediction
    refused: int = 0
    empty: int = 0  # rows that had nothing to record


def load(
    monitor: Monitor,
    ids: Any,
    y_true: Floats | None,
    y_preds: Mapping[str, Floats],
    segment: Mapping[str, Any],
    seconds: Floats | None,
) -> Outcome:
    """An empty actual value is a label that has not come yet."""
    for model, y_pred in y_preds.items():
        monitor.predict_many(ids, y_pred, model, segment, seconds)
    labelled = np.zeros(len(ids), bool) if y_true is None else ~np.isnan(y_true)
    if y_true is not None:
        monitor.label_many(ids.filter(labelled), y_true[labelled])
    rows, distinct = numbered(stored_ids(ids))

    def outcome(ledger: Ledger) -> Outcome:
        entries = ledger.entries_of(distinct)[0]
        has_label, predicted = entries.labels(len(distinct))[0], np.zeros(len(distinct), bool)
        predicted[entries.row[entries.model > 0]] = True
        admitted = np.ones(len(distinct), bool)
        for model in y_preds:
            admitted &= (
                np.bincount(
                    entries.row[entries.model == ledger.catalogue.model(model).id],
                    minlength=len(distinct),
                )
                > 0
            )
        given = labelled | bool(y_preds)
        paired, refused = given & (has_label & predicted & admitted)[rows], ~admitted[rows]
        counts = paired, given & ~paired & ~refused, refused, ~given
        return Outcome(*(int(count.sum()) for count in counts))

    return monitor._read(outcome)
