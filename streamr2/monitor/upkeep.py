"""One short step of housekeeping. Writers take these between their own events."""

import zlib
from sqlite3 import Connection

from streamr2.monitor.cells import ROWS_OF_CELL, Cell, added, decode, summed
from streamr2.saving.fields import Records
from streamr2.statistics.health import BUCKET

DROP_LONE_LABEL = """delete from labels
    where id = ?1 and not exists (select 1 from predictions where id = ?1)"""
BLANK = bytes(BUCKET.itemsize), zlib.crc32(bytes(BUCKET.itemsize))
STEP = 1000  # rows that each chore handles at once


def step(connection: Connection, now: int) -> bool:
    """Returns whether any chore has more to do."""
    width, keep_rows, keep_states = connection.execute("select * from settings").fetchone()[:3]
    return any(
        [
            _fold_log(connection),
            _sum_dirty_cells(connection),
            _close_buckets(connection, now - keep_rows),
            _expire_labels(connection, now - keep_rows),
            _expire_states(connection, (now - keep_states) // width),
        ]
    )


def _store(connection: Connection, cells: list[Cell], records: Records) -> None:
    packed, size = records.tobytes(), BUCKET.itemsize
    blobs = (packed[i * size : (i + 1) * size] for i in range(len(cells)))
    rows = ((*cell, blob, zlib.crc32(blob)) for cell, blob in zip(cells, blobs, strict=True))
    connection.executemany("replace into cells values (?, ?, ?, ?)", rows)


def _fold_log(connection: Connection) -> bool:
    (first,) = connection.execute("select min(rowid) from log").fetchone()
    if first is None:
        return False
    events = connection.execute("select * from log where rowid < ?", (first + STEP,)).fetchall()
    cells, records = summed(events)
    query = "select record, crc from cells where series = ? and bucket = ?"
    stored = decode([connection.execute(query, cell).fetchone() or BLANK for cell in cells])
    _store(connection, cells, added(stored, records))
    connection.execute("delete from log where rowid < ?", (first + STEP,))
    return len(events) == STEP


def _sum_dirty_cells(connection: Connection) -> bool:
    """Only with an empty log, whose events the rows would count again."""
    if connection.execute("select 1 from log limit 1").fetchone():
        return True
    events: list[tuple[float, ...]] = []
    dirty = connection.execute("select series, bucket from dirty limit ?", (STEP // 4,)).fetchall()
    for cell in dirty:
        if len(events) >= STEP:
            break
        events += connection.execute(ROWS_OF_CELL, cell)
        for table in ("dirty", "cells"):
            connection.execute(f"delete from {table} where series = ? and bucket = ?", cell)
    if events:
        _store(connection, *summed(events))
    return bool(dirty)


def _close_buckets(connection: Connection, before: int) -> bool:
    """A closed bucket takes no more events, so its rows can go a few at a time."""
    connection.execute(
        """update buckets set closed = 1 where bucket in (
            select bucket from buckets where not closed and kept_from < ?
            and not exists (select 1 from dirty where dirty.bucket = buckets.bucket) limit ?)""",
        (before, STEP),
    )
    budget = STEP
    for (bucket,) in connection.execute(
        "select bucket from buckets where closed = 1 limit ?", (STEP,)
    ).fetchall():
        rows = connection.execute(
            "select id, model from predictions where bucket = ? limit ?", (bucket, budget)
        ).fetchall()
        connection.executemany("delete from predictions where id = ? and model = ?", rows)
        connection.executemany(DROP_LONE_LABEL, (row[:1] for row in rows))
        if not (budget := budget - len(rows)):
            return True
        connection.execute("update buckets set closed = 2 where bucket = ?", (bucket,))
    return False


def _expire_labels(connection: Connection, before: int) -> bool:
    """A label that has a prediction stops waiting, and goes when that does."""
    old = connection.execute(
        "select id from labels where arrived < ? limit ?", (before, STEP)
    ).fetchall()
    if old:
        expired = connection.executemany(DROP_LONE_LABEL, old).rowcount
        connection.executemany("update labels set arrived = null where id = ?", old)
        connection.execute("update settings set expired_labels = expired_labels + ?", (expired,))
    return len(old) == STEP


def _expire_states(connection: Connection, before: int) -> bool:
    if connection.execute("select 1 from log limit 1").fetchone():
        return True  # folding it could bring an expired cell back
    query = "select bucket from buckets where bucket < ? and closed = 2 limit 8"
    old = connection.execute(query, (before,)).fetchall()
    connection.executemany(
        "delete from cells where series in (select id from series) and bucket = ?", old
    )
    connection.executemany("delete from buckets where bucket = ?", old)
    return bool(old)
