"""Schema version 3: the tables, and the records inside them. Frozen once it is released."""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.times import EARLIEST, LATEST

VERSION = 3
INTEGER, TEXT, BYTES = "bigint", "text", "bytea"


class Table(NamedTuple):
    """Its first column is its key."""

    name: str
    columns: dict[str, str]
    indexed: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return next(iter(self.columns))

    def __str__(self) -> str:
        return f"streamr2.{self.name}"


class Settings(NamedTuple):
    """The one row of that table. Times and durations are in seconds."""

    version: int
    width: int
    keep_rows: int
    keep_states: int
    wait: int
    age: int  # a clock that runs only while the monitor is in use
    last_write: int
    last_jump: int = 0  # where the writers' clock landed when it last leapt ahead
    refused: int = 0
    expired_labels: int = 0
    waiting_labels: int = 0
    last_loss: int = 0  # when a prediction was last refused, or labels expired unexpectedly
    next_series: int = 1  # where the search for a free id goes on
    # When an earlier schema was upgraded. Before then, the arrivals of segments and the counts of
    # all labels are not known, whatever their cells say.
    upgraded: int = EARLIEST
    tz: str = "UTC"  # the clock that daily and weekly rhythms follow

    @property
    def lag(self) -> int:
        return self.last_write - self.age


class Model(NamedTuple):
    id: int  # that of its total series
    forgotten_from: int = LATEST
    forgotten_before: int = EARLIEST  # the cells between these two are gone for good
    backfilled: int = 0  # the age at which history past `keep_states` last came
    reference: str = ""  # as JSON, where schema version 2 has forgotten the model's first weeks


class Ruling(StrEnum):
    """What a person has decided, and what the decision's time means.

    Accepted bad data has a ruling for each cause, such as "constant labels accepted".
    """

    ERRORS_ACCEPTED = "errors accepted"  # the errors from then on are the usual ones
    TRAFFIC_ACCEPTED = "traffic accepted"  # the same for the numbers of predictions and labels
    LABELS_ACCEPTED = "labels accepted"  # the same for the number of labels alone
    RETIRED = "retired"  # silence is meant from then on, until a prediction comes
    MUTED = "muted"  # until then


class Decision(NamedTuple):
    """Of the decisions with one model, segment and ruling, the one with the highest id holds."""

    id: int
    model: int
    segment: str  # a JSON list of names, which is empty for the whole model
    ruling: str
    time: int
    made: int


SETTINGS = Table("settings", dict.fromkeys(Settings._fields, INTEGER) | {"tz": TEXT})
MODELS = Table("models", dict.fromkeys(Model._fields, INTEGER) | {"reference": TEXT})
DECISIONS = Table(
    "decisions", dict.fromkeys(Decision._fields, INTEGER) | {"segment": TEXT, "ruling": TEXT}
)
# See catalogue.py for a series' name and its digest.
SERIES = Table(
    "series", {"id": INTEGER, "name": TEXT, "model": INTEGER, "digest": BYTES}, ("model", "digest")
)
# A run of events: their series' names, one to a line; their ids end to end; and an EVENT for each.
EVENTS = Table(
    "events",
    {
        "seq": INTEGER,
        "size": INTEGER,
        "written": INTEGER,
        "names": TEXT,
        "ids": BYTES,
        "numbers": BYTES,
    },
)
# An id's label and predictions, each an ENTRY. `queue` is the age at its last change, plus AWAITED
# while its label is still to come. An id that starts with MARKER stands for moved predictions.
ROWS = Table("kept_rows", {"id": BYTES, "queue": INTEGER, "entries": BYTES}, ("queue",))
# One series in one bucket: a CELL to read, and its exact sums to correct. Each ends with a CRC-32.
CELLS = Table("cells", {"place": INTEGER, "record": BYTES, "exact": BYTES})
# For some of those places, what the model shares with newer ones. See overlaps.py.
OVERLAPS = Table("overlaps", {"place": INTEGER, "terms": BYTES})
# Runs of scored rows: their ids end to end, and a SCORED_ROW for each. See scored.py.
SCORED = Table(
    "scored",
    dict.fromkeys(["id", "queue", "model", "latest"], INTEGER) | {"ids": BYTES, "numbers": BYTES},
    ("queue",),
)
# A model's buckets that have lost rows, so that a replay could no longer be recognised.
CLOSED = Table("closed", {"place": INTEGER})
# How far the calendar is ahead of the age, from each age at which a gap changed that.
LAGS = Table("lags", {"age": INTEGER, "lag": INTEGER})
TABLES = [SETTINGS, MODELS, DECISIONS, SERIES, EVENTS, ROWS, CELLS, OVERLAPS, SCORED, CLOSED, LAGS]

AWAITED = 1 << 50
MARKER = b"\xfd"  # no text starts with this byte
NOT_GIVEN = -(1 << 62)  # the time of an event that came without one
EVENT = np.dtype(
    [("value", "<f8"), ("time", "<i8"), ("arrived", "<i8"), ("name", "<i4"), ("id_length", "<i4")]
)
# A label has series 0 and model 0. `start` is that of a prediction's bucket.
ENTRY = np.dtype(
    [("value", "<f8"), ("start", "<i8"), ("arrived", "<i8"), ("series", "<i4"), ("model", "<i4")]
)
SCORED_ROW = np.dtype([("size", "<f8"), ("start", "<i8"), ("series", "<i4"), ("id_length", "u1")])
TALLIES = [
    *("n", "n_skipped", "predicted"),
    *("missing_predictions", "missing_labels", "copied"),  # the last: labels equal to predictions
    "delay",  # seconds from the cell's start to each pairing
    *("predictions_came", "labels_came"),  # by the time of their arrival, and only in hours
]
STATE_SUMS = [
    *("weight", "mean_true", "mean_pred", "m2_true", "m2_pred", "cross", "sse"),
    *("sum_residual", "sum_abs_residual", "mean_true_low", "mean_pred_low"),
]
CELL = np.dtype(
    [(name, "<i8") for name in ("place", *TALLIES)]
    + [(name, "<f8") for name in STATE_SUMS]
    + [("crc", "<u4")]
)

# A place is a series and a time in one number, so that a series' cells lie together in order.
TIME_BITS, TIME_ORIGIN = 39, 1 << 37
SERIES_IDS = (1 << 63 - TIME_BITS) - 1


def place_of(series: Any, start: Any) -> Any:
    return (series << TIME_BITS) + (start + TIME_ORIGIN)


def start_of(place: Any) -> Any:
    return (place & (1 << TIME_BITS) - 1) - TIME_ORIGIN


def series_of(place: Any) -> Any:
    return place >> TIME_BITS
