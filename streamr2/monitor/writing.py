"""`Monitor`: takes predictions and labels, from any thread or process."""

import math
import os
import sys
import time as clock
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import chain, islice, repeat
from operator import methodcaller
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Self, final

import numpy as np

from streamr2.inputs import durations, times
from streamr2.inputs.columns import aligned, as_column, as_floats
from streamr2.inputs.durations import Duration
from streamr2.inputs.errors import InputError
from streamr2.inputs.key_columns import number_keys
from streamr2.inputs.keys import as_key
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.scalars import MISSING_CAUSE, NanPolicy, omits, to_float
from streamr2.inputs.times import DAY
from streamr2.kernel.limits import LARGEST_STORED_VALUE
from streamr2.monitor import schema, upkeep
from streamr2.monitor.database import SharedConnection, create
from streamr2.monitor.reading import MonitorReader, model_name, segment_text

DEFAULTS = {"bucket": 300, "keep_rows": 7 * DAY, "keep_states": 400 * DAY}
UPKEEP_EVENTS, UPKEEP_SECONDS = upkeep.STEP // 2, 10


@final
class Monitor(MonitorReader):
    """Pairs predictions with late labels in one SQLite file, which worker processes share.

    A new file has 5-minute buckets, and keeps raw rows for 7 days and states for 400. Settings
    that are left out stay as the file has them.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        bucket: Duration | None = None,
        *,
        keep_rows: Duration | None = None,
        keep_states: Duration | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        given = zip(DEFAULTS, (bucket, keep_rows, keep_states), strict=True)
        asked = {name: durations.duration_seconds(d, name) for name, d in given if d is not None}
        if not durations.keeps_time_of_day(asked.get("bucket", DAY)):
            raise ValueError(f"bucket is {bucket!r}; it must divide a day, or be whole days")
        if os.fspath(path) == ":memory:":
            raise ValueError("a monitor needs a file; for one in memory, use a Timeline")
        self._omit = omits(nan_policy)
        self._writer = SharedConnection(Path(path).absolute(), "rwc")
        create(self._writer, tuple((DEFAULTS | asked).values()))
        super().__init__(path)
        if asked.pop("bucket", self._width) != self._width:
            self.close()
            raise ValueError(f"{os.fspath(path)} has {self._grid} buckets, not {bucket}")
        for name, seconds in asked.items():
            update = f"update settings set {name} = ?1 where {name} != ?1"
            self._writer.run(methodcaller("execute", update, (seconds,)))
        self._series: dict[tuple[str, str], int] = {}
        self._events, self._upkeep_due = 0, 0.0

    @property
    def bucket(self) -> timedelta:
        """The width of a bucket."""
        return timedelta(seconds=self._width)

    @property
    def nan_policy(self) -> NanPolicy:
        """What a missing value does: "raise" or "omit"."""
        return "omit" if self._omit else "raise"

    def predict(
        self,
        row_id: object,
        y_pred: object,
        model: str = "default",
        segment: object = None,
        time: object = None,
    ) -> None:
        """Record a prediction, made at `time` or now. Another for its id and model corrects it."""
        now = clock.time()
        name, value = _row_id(row_id, "row_id"), self._value(y_pred, "y_pred")
        bucket = self._grid.bucket(now if time is None else _stamp(time, "time", now))
        text = segment if type(segment) is str else "" if segment is None else segment_text(segment)
        series = self._series_id(model, ""), self._series_id(model, text)
        row = name, *series, bucket, value, int(now)
        self._writer.run(
            lambda connection: connection.execute(schema.PREDICT[time is not None], row)
        )
        self._tend(1, now)

    def label(self, row_id: object, y_true: object) -> None:
        """Record an actual value, before or after its predictions. Again, it corrects."""
        now = clock.time()
        row = _row_id(row_id, "row_id"), self._value(y_true, "y_true"), int(now)
        self._writer.run(lambda connection: connection.execute(schema.LABEL, row))
        self._tend(1, now)

    def predict_many(
        self,
        row_ids: object,
        y_pred: object,
        model: str = "default",
        segment: object = None,
        time: object = None,
    ) -> None:
        """Record a batch, all or none. `segment` and `time` are each one value or a column."""
        now = clock.time()
        names, values = self._batch(row_ids, y_pred, "y_pred")
        if _is_column(time):
            seconds = times.column_seconds(aligned(time, "time", len(names), "row_ids"), 0)
            for row in np.flatnonzero(~((seconds >= times.EARLIEST) & (seconds <= now + DAY)))[:1]:
                _stamp(seconds[row], f"time[{row}]", now)
            buckets: Iterable[int] = self._grid.buckets(seconds).tolist()
        else:
            buckets = repeat(self._grid.bucket(now if time is None else _stamp(time, "time", now)))
        if isinstance(segment, tuple):
            raise ValueError("a tuple could be one segment or a column; pass text, or a list")
        if _is_column(segment):
            keys, codes = number_keys(aligned(segment, "segment", len(names), "row_ids"))
            ids = np.array([self._series_id(model, segment_text(key)) for key in keys])
            series: Iterable[int] = ids[codes].tolist()
        else:
            series = repeat(self._series_id(model, segment_text(segment)))
        models, arrivals = repeat(self._series_id(model, "")), repeat(int(now))
        rows = zip(names, models, series, buckets, values, arrivals, strict=False)
        self._writer.run(partial(_insert, schema.PREDICT[time is not None], rows), transaction=True)
        self._tend(len(names), now)

    def label_many(self, row_ids: object, y_true: object) -> None:
        """Record a batch of actual values, all or none."""
        now = clock.time()
        names, values = self._batch(row_ids, y_true, "y_true")
        self._writer.run(
            partial(_insert, schema.LABEL, zip(names, values, repeat(int(now)))), transaction=True
        )
        self._tend(len(names), now)

    def _value(self, value: object, name: str) -> float:
        """NaN is stored as null, and its row is then counted in `n_skipped`."""
        number = value if type(value) is float else to_float(value, name)
        if abs(number) <= LARGEST_STORED_VALUE or (self._omit and math.isnan(number)):
            return number
        if math.isnan(number):
            raise InputError(name, None, MISSING_CAUSE)
        raise ValueError(
            f"{name} is {number}; it must be finite, and within ±{LARGEST_STORED_VALUE:g}"
        )

    def _batch(self, row_ids: object, values: object, name: str) -> tuple[list[Any], list[float]]:
        column = as_column(row_ids, "row_ids")
        names = adapter_for(column).to_list(column)
        if set(map(type, names)) != {str} and not (
            set(map(type, names)) == {int} and -(2**63) <= min(names) <= max(names) < 2**63
        ):
            names = [_row_id(one, f"row_ids[{row}]") for row, one in enumerate(names)]
        numbers = as_floats(aligned(values, name, len(names), "row_ids"), name, 0)
        for row in np.flatnonzero(~(abs(numbers) <= LARGEST_STORED_VALUE)):
            self._value(numbers[row], f"{name}[{row}]")
        return names, numbers.tolist()

    def _series_id(self, model: str, segment: str) -> int:
        """A model goes by the id of its series without a segment."""
        if (known := self._series.get((model_name(model), segment))) is None:
            insert = "insert or ignore into series values (null, ?, ?)"
            query = "select id from series where model = ? and segment = ?"
            self._writer.run(lambda connection: connection.execute(insert, (model, segment)))
            ((known,),) = self._writer.run(lambda c: c.execute(query, (model, segment)).fetchall())
            self._series[model, segment] = known
        return known

    def _tend(self, events: int, now: float) -> None:
        """Take steps of upkeep in proportion to the events written, so that it keeps pace."""
        self._events += events
        if self._events < UPKEEP_EVENTS and now < self._upkeep_due:
            return
        steps, self._events, more = max(1, self._events // UPKEEP_EVENTS), 0, True
        # The caller's event is stored. A lasting fault will stop the next one, and say why.
        with suppress(OSError):
            while more and steps:
                more = self._writer.run(partial(upkeep.step, now=int(now)), transaction=True)
                steps -= 1
        self._upkeep_due = now + (0.1 if more else UPKEEP_SECONDS)

    def close(self) -> None:
        """Release the file. Every call that has returned is already stored."""
        super().close()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Monitor, nan_policy=self.nan_policy), (self._writer.path,)

    def __repr__(self) -> str:
        return (
            f"Monitor({str(self._writer.path)!r}, bucket={durations.duration_text(self._width)!r})"
        )


def _insert(statement: str, rows: Iterator[tuple[Any, ...]], connection: Connection) -> None:
    """A hundred rows to a statement: SQLite keeps a journal for each one that has triggers."""
    slots = statement[statement.index("(?") : statement.index("?)") + 2]
    while values := list(chain.from_iterable(islice(rows, 100))):
        count = len(values) // slots.count("?")
        connection.execute(statement.replace(slots, ", ".join([slots] * count)), values)


def _row_id(value: object, name: str) -> str | int:
    if type(value) is str:
        return value
    with suppress(ValueError):
        key = (
            str(value)
            if isinstance(value, getattr(sys.modules.get("uuid"), "UUID", ()))
            else as_key(value, name)
        )
        if isinstance(key, str) or (isinstance(key, int) and -(2**63) <= key < 2**63):
            return key
    raise ValueError(f"{name} is {value!r:.60}; an id is text, a UUID or a 64-bit integer")


def _stamp(time: object, name: str, now: float) -> int:
    seconds = times.checked_seconds(time, f"the prediction's {name}")
    if seconds > now + DAY:
        raise ValueError(
            f"{name} is {(seconds - now) / DAY:,.1f} days in the future; the limit is 1"
        )
    return math.floor(seconds)


def _is_column(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str)
