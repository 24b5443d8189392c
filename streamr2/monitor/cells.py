"""Reads cells as they stand: what is stored, plus the log, with dirty ones summed again."""

import zlib
from operator import itemgetter
from sqlite3 import Connection
from typing import Any

import numpy as np

from streamr2.accumulators.summing import summarise_groups
from streamr2.inputs.batch import Batch
from streamr2.inputs.key_columns import combine, number_keys
from streamr2.kernel.state_array import StateArray
from streamr2.saving.fields import Records, States
from streamr2.saving.layouts import STATE_1
from streamr2.statistics.health import BUCKET

Cell = tuple[int, int]  # series, bucket
STATES = States(STATE_1)
TALLIES = ("predicted", "delay", "delay_squared")

ROWS_OF_CELL = """select series, bucket, 1, labels.id is not null, y_true, y_pred,
    max(0, coalesce(labels.arrived - predictions.arrived, 0))
    from predictions left join labels using (id) where series = ? and bucket = ?"""


def summed(events: list[Any]) -> tuple[list[Cell], Records]:
    """The cells of events shaped like the log's rows, and a record for each."""
    series, bucket, predicted, paired, y_true, y_pred, delay = (
        np.array(events, float).reshape(-1, 7).T
    )
    cells, codes = combine([number_keys(series), number_keys(bucket)])
    records = np.zeros(len(cells), BUCKET)
    records["bucket"] = [bucket for _, bucket in cells]
    states = summarise_groups(Batch(y_true, y_pred, paired, omit=True), codes, len(cells))
    records["state"] = STATES.store(states)
    for name, values in zip(TALLIES, (predicted, delay, delay**2), strict=True):
        records[name] = np.bincount(codes, values, len(cells))
    return cells, records


def decode(rows: list[tuple[bytes, int]]) -> Records:
    """Stored records, each with its CRC: SQLite does not notice damage inside a value."""
    records, crcs = list(map(itemgetter(0), rows)), list(map(itemgetter(1), rows))
    if set(map(type, records)) - {bytes} or list(map(zlib.crc32, records)) != crcs:
        raise OSError("the monitor's file is damaged: a stored state does not match its checksum")
    return np.frombuffer(b"".join(records), BUCKET)


def added(records: Records, more: Records) -> Records:
    total, states = more.copy(), StateArray.from_records(records["state"])
    states += StateArray.from_records(more["state"])
    total["state"] = STATES.store(states)
    for name in TALLIES:
        total[name] += records[name]
    return total


def read(connection: Connection, series: list[int], first: int, end: int) -> dict[int, Records]:
    """Each series' records for the buckets first..end. A bucket may have two."""
    span, wanted = "bucket >= ? and bucket < ?", set(series)
    dirty = connection.execute(f"select series, bucket from dirty where {span}", (first, end))
    stale = {cell for cell in dirty if cell[0] in wanted}
    log = connection.execute(f"select * from log where {span}", (first, end))
    events = [event for event in log if event[0] in wanted and event[:2] not in stale]
    for cell in stale:
        events += connection.execute(ROWS_OF_CELL, cell)
    cells, fresh = summed(events)
    owners = np.array([owner for owner, _ in cells], np.int64)
    found = {}
    for one in series:
        rows = connection.execute(
            f"select record, crc from cells where series = ? and {span}", (one, first, end)
        )
        stored = decode(rows.fetchall())
        if outdated := [bucket for owner, bucket in stale if owner == one]:
            stored = stored[~np.isin(stored["bucket"], outdated)]
        found[one] = joined([stored, fresh[owners == one]])
    return found


def joined(parts: list[Records]) -> Records:
    # np.concatenate copies structured records field by field, which is far slower.
    parts = [part for part in parts if len(part)]
    if len(parts) == 1:
        return parts[0]
    return np.frombuffer(b"".join(part.view(np.uint8).data for part in parts), BUCKET)
