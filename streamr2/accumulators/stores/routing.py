"""Gets one row to its place in a table: by its key, by its time, or by output."""

from datetime import datetime

import cython
from cython import Py_ssize_t, bint
from cython.cimports.libc.math import isnan
from cython.cimports.libc.stdint import int64_t
from cython.cimports.streamr2.accumulators.stores.table import StateTable
from cython.cimports.streamr2.inputs.grid import Grid
from cython.cimports.streamr2.inputs.numbering import plain_key
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MASKED,
    MISSING,
    add_row,
    merge,
    overflow,
)
from cython.cimports.streamr2.kernel.state_array import StateArray, empty_states

from streamr2.inputs import times
from streamr2.inputs.errors import in_part

earliest = cython.declare(object, times.EARLIEST)
latest = cython.declare(object, times.LATEST)


@cython.cclass
class RowsByKey(StateTable):
    def update(self, key: object, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row to its key's group. A refused row changes nothing."""
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        if verdict != MASKED:
            self.take(plain_key(key, -1), cython.address(row), verdict)


@cython.cclass
class RowsByTime(StateTable):
    """Keys are bucket numbers from the epoch, and None for rows skipped for want of a time."""

    _grid = cython.declare(Grid, visibility="public")

    def update(self, time: object, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row to the bucket of its time. A refused row changes nothing."""
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        if verdict == MASKED:
            return
        if type(time) is datetime:
            time = times.datetime_seconds(time)
        if not ((type(time) is float or type(time) is int) and earliest <= time < latest):
            time = times.checked_seconds(time, "time", self._omit)
        if isnan(time):
            self.take(None, cython.address(row), MISSING)
        else:
            self.take(self._grid.bucket(time), cython.address(row), verdict)

    def _merged_runs(self, first: int64_t, run: int64_t, count: Py_ssize_t) -> StateArray:
        """`count` states, each of `run` buckets. It costs the span or the timeline, if shorter."""
        runs: StateArray = empty_states(count)
        bucket: int64_t
        if count * run < len(self._slots):
            for bucket in range(first, first + count * run):
                slot = self._slots.get(bucket)
                if slot is not None:
                    total = runs.states + (bucket - first) // run
                    merge(total, total, self.at(slot))
            return runs
        for key, slot in self._slots.items():
            if key is not None:
                bucket = key
                if first <= bucket < first + count * run:
                    total = runs.states + (bucket - first) // run
                    merge(total, total, self.at(slot))
        return runs

    def _drop_before(self, bucket: int64_t) -> None:
        keys: list = []
        for key in self._slots:
            if key is None or key >= bucket:
                keys.append(key)
        self._slots, self.array = {key: slot for slot, key in enumerate(keys)}, self._gather(keys)


def output_states(y_true: list, y_pred: list, weight: object, omit: bint) -> StateArray:
    """One state for each output of one row."""
    array: StateArray = empty_states(len(y_true))
    row = cython.declare(Row)
    i: Py_ssize_t
    for i in range(min(len(y_true), len(y_pred))):
        try:
            verdict = read_row(cython.address(row), y_true[i], y_pred[i], weight, omit)
        except ValueError as error:
            raise in_part(error, f"output {i}") from None
        state = array.states + i
        state.n_skipped = verdict == MISSING
        if verdict == COUNTED and not add_row(state, state, row.y_true, row.y_pred, row.weight):
            overflow()
    return array
