"""Every released layout, and how each is upgraded. Nothing here may change once it is released.

To give a type a new field, add a version with it, and an upgrade from the one before.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamr2.saving.fields import Field, Floats, Keys, Objects, OneState, Options, States, Table

Fields = dict[str, Any]
Layout = dict[str, Field]

SUMS_1 = [
    *("weight", "mean_true", "mean_pred", "m2_true", "m2_pred", "cross"),
    *("sse", "sum_residual", "sum_abs_residual"),
]
STATE_1 = np.dtype(
    [("n", "<i8"), ("n_skipped", "<i8")]
    + [(name + part, "<f8") for part in ("", "_low") for name in SUMS_1]
)
ROW_1 = np.dtype([("y_true", "<f8"), ("y_pred", "<f8"), ("weight", "<f8")])
NUMBER_1 = np.dtype([("values", "<f8")])
TERMS_1 = ["relative", "symmetric", "squared_log", "absolute", "abs_true", "weight"]
TALLY_1 = np.dtype(
    [(name, "<i8") for name in ("n", "n_skipped", "zeros", "without_log")]
    + [("largest", "<f8")]
    + [(name + part, "<f8") for part in ("", "_low") for name in TERMS_1]
)
BIN_1 = np.dtype([("bin", "<i8"), ("weight", "<f8"), ("weight_low", "<f8")])

PLAIN = Field()
BY_KEY_1: Layout = {"keys": Keys(), "states": States(STATE_1)}
SCORECARD_1: Layout = {
    "columns": Options("true", "pred", "weight", "by", "time", "every", "missing"),
    "cells": Objects(),
    "stretches": States(STATE_1),
}
ADDED_TO_SCORECARD_2: Layout = {
    "options": Options("tz", "baseline", "metrics"),
    "unpredicted": PLAIN,
    "shared": Objects(),
    "errors": Objects(),
}

# By type and version. Each also has `nan_policy`.
LAYOUTS: dict[str, dict[int, Layout]] = {
    "Accumulator": {1: {"state": OneState(STATE_1)}},
    "Errors": {1: {"sums": Table(TALLY_1), "bins": Table(BIN_1)}},
    "Rolling": {1: {"size": PLAIN, "rows": Table(ROW_1), "stacked": PLAIN, "n_skipped": PLAIN}},
    "Decaying": {1: {"half_life": Floats(), "state": OneState(STATE_1), "age": PLAIN}},
    "DecayingByTime": {
        1: {"half_life": PLAIN, "state": OneState(STATE_1), "age": Floats(), "latest": Floats()}
    },
    "Grouped": {1: BY_KEY_1},
    "Timeline": {1: {"bucket": PLAIN, **BY_KEY_1}},
    "MultiOutput": {1: BY_KEY_1, 2: {**BY_KEY_1, "true_names": Keys(), "pred_names": Keys()}},
    "LeastSquares": {
        1: {
            "features": Keys(),
            "intercept": PLAIN,
            "n": PLAIN,
            "n_skipped": PLAIN,
            "sums": Table(NUMBER_1),
        }
    },
    "Shards": {1: {"names": Keys(), "shards": Objects()}},
    "Scorecard": {1: SCORECARD_1, 2: SCORECARD_1 | ADDED_TO_SCORECARD_2},
    "Revertible": {
        1: {
            "state": OneState(STATE_1),
            "rows": Table(ROW_1),
            "reverting": PLAIN,
            "repeat": Floats(),
        },
        2: {"term": PLAIN, "counts": PLAIN, "sums": PLAIN},
    },
}

# By type and version: from that version's restored fields to those of the next.
UPGRADES: dict[tuple[str, int], Callable[[Fields], Fields]] = {
    ("MultiOutput", 1): lambda fields: fields | {"true_names": None, "pred_names": None},
    # Without `sums`, the type takes them from the rows, or failing that from the state.
    ("Revertible", 1): lambda fields: fields | {"term": "", "counts": None, "sums": None},
    ("Scorecard", 1): lambda fields: fields | dict.fromkeys(ADDED_TO_SCORECARD_2),
}
