"""The single rows that a monitor still keeps, as columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamr2.monitor.store.events import shown_id
from streamr2.monitor.store.queries import KeptRow

MOST_ROWS = 100_000


def as_columns(rows: Sequence[KeptRow], with_model: bool = False) -> dict[str, Any]:
    y_true, y_pred = (
        np.array([getattr(row, n) for row in rows], float) for n in ("y_true", "y_pred")
    )
    return ({"model": [row.model for row in rows]} if with_model else {}) | {
        "id": [shown_id(row.id) for row in rows],
        "time": np.array([row.start for row in rows], "M8[s]"),
        "segment": [", ".join(row.segment) or None for row in rows],
        "y_true": y_true,
        "y_pred": y_pred,
        "error": y_pred - y_true,
    }
