"""Checks predictions and labels, and makes events of them."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from streamr2.accumulators.scores import TakesRows
from streamr2.inputs import times
from streamr2.inputs.columns import aligned, as_column, as_floats
from streamr2.inputs.errors import InputError
from streamr2.inputs.keys import as_key
from streamr2.inputs.labels import check_labels
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.scalars import MISSING_CAUSE, to_float
from streamr2.inputs.times import DAY
from streamr2.kernel.limits import LARGEST_STORED_VALUE
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.databases.database import Row
from streamr2.monitor.store.events import LABEL, LONGEST_ID, Events, pack_event, stored_id
from streamr2.monitor.store.schema import EVENT, NOT_GIVEN
from streamr2.monitor.store.segments import (
    Segment,
    as_segment,
    is_column,
    segment_parts,
    segments_of_batch,
)


class Recorder(TakesRows):
    """The four calls that a monitor and its buffer share."""

    def _now(self) -> float:
        raise NotImplementedError

    def _submit(self, events: list[Row], count: int) -> None:
        raise NotImplementedError

    def predict(
        self,
        row_id: object,
        y_pred: object,
        model: str = "default",
        segment: object = None,
        time: object = None,
    ) -> None:
        """Record a prediction, made at `time` or now. Another for its id and model corrects it."""
        now = int(self._now())
        key, value = stored_row_id(row_id), self._value(y_pred, "y_pred")
        stamp = NOT_GIVEN if time is None else _stamp(time, now)
        numbers = pack_event(value, stamp, now, 0, len(key))
        name = _series_name(model_name(model), () if segment is None else as_segment(segment))
        self._submit([(1, now, name, key, numbers)], 1)

    def label(self, row_id: object, y_true: object) -> None:
        """Record an actual value, before or after its predictions. Again, it corrects."""
        now, key = int(self._now()), stored_row_id(row_id)
        numbers = pack_event(self._value(y_true, "y_true"), NOT_GIVEN, now, 0, len(key))
        self._submit([(1, now, LABEL, key, numbers)], 1)

    def predict_many(
        self,
        row_ids: object,
        y_pred: object,
        model: str = "default",
        segment: object = None,
        time: object = None,
    ) -> None:
        """Record a batch, all or none. `time`, `segment` or its dimensions may be columns."""
        now, model = self._now(), model_name(model)
        ids, numbers = self._batch(row_ids, y_pred, "y_pred", now)
        if is_column(time):
            seconds = times.column_seconds(aligned(time, "time", len(ids), "row_ids"), 0, "time")
            for row in np.flatnonzero(~((seconds >= times.EARLIEST) & (seconds <= now + DAY)))[:1]:
                _stamp(seconds[row], now, int(row))
            numbers["time"] = np.floor(seconds)
        elif time is not None:
            numbers["time"] = _stamp(time, now)
        segments, numbers["name"] = segments_of_batch(segment, len(ids))
        check_labels({"row_ids": row_ids, "y_pred": y_pred, "time": time, **segment_parts(segment)})
        names = [_series_name(model, one) for one in segments]
        self._submit(Events(ids, names, numbers).encoded(now), len(ids))

    def label_many(self, row_ids: object, y_true: object) -> None:
        """Record a batch of actual values, all or none."""
        now = self._now()
        ids, numbers = self._batch(row_ids, y_true, "y_true", now)
        check_labels({"row_ids": row_ids, "y_true": y_true})
        self._submit(Events(ids, [LABEL], numbers).encoded(now), len(ids))

    def _value(self, value: object, name: str, row: int | None = None) -> float:
        number = value if type(value) is float else to_float(value, name)
        if abs(number) <= LARGEST_STORED_VALUE:
            return number
        # A model that has diverged must not fail the request that it serves.
        if self._omit and (math.isnan(number) or name == "y_pred"):
            return math.nan
        if math.isnan(number):
            raise InputError(name, row, MISSING_CAUSE)
        raise InputError(
            name, row, f"is {number}; it must be finite, and within ±{LARGEST_STORED_VALUE:g}"
        )

    def _batch(
        self, row_ids: object, values: object, name: str, now: float
    ) -> tuple[list[bytes], Any]:
        ids = stored_ids(row_ids)
        floats = as_floats(aligned(values, name, len(ids), "row_ids"), name, 0)
        if len(unusable := np.flatnonzero(~(abs(floats) <= LARGEST_STORED_VALUE))):
            floats = floats.copy()
            floats[unusable] = [self._value(floats[row], name, row) for row in unusable.tolist()]
        numbers = np.zeros(len(ids), EVENT)
        numbers["value"], numbers["time"], numbers["arrived"] = floats, NOT_GIVEN, int(now)
        return ids, numbers


def model_name(model: object) -> str:
    if not isinstance(model, str) or not model:
        raise ValueError(f"model is {model!r:.60}; it must be a name")
    return model


@lru_cache(maxsize=1 << 14)
def _series_name(model: str, segment: Segment) -> str:
    return Series(Kind.SEGMENT, model, segment).name


def stored_ids(row_ids: object) -> list[bytes]:
    column = as_column(row_ids, "row_ids")
    values = adapter_for(column).to_list(column)
    kinds = set(map(type, values))
    if kinds == {int} and max(values) < 2**64 and min(values) >= -(2**63):
        return [b"%d" % value for value in values]
    if kinds == {str}:
        with suppress(UnicodeError):
            ids = list(map(str.encode, values))
            if max(map(len, ids)) <= LONGEST_ID:
                return ids
    return [stored_row_id(value, row) for row, value in enumerate(values)]


def stored_row_id(value: object, row: int | None = None) -> bytes:
    """An integer is the same id as its decimal text."""
    if type(value) is str:
        return stored_id(value)
    with suppress(ValueError):
        key = as_key(value, "row_id")
        if isinstance(key, str):
            return stored_id(key)
        if isinstance(key, int) and -(2**63) <= key < 2**64:
            return b"%d" % key
    name = "row_id" if row is None else "row_ids"
    raise InputError(name, row, f"is {value!r:.60}; an id is text, a UUID or a 64-bit integer")


def _stamp(time: object, now: float, row: int | None = None) -> int:
    seconds = times.checked_seconds(time, "time", row=row)
    if seconds > now + DAY:
        raise InputError(
            "time", row, f"is {(seconds - now) / DAY:,.1f} days in the future; the limit is 1"
        )
    return math.floor(seconds)
