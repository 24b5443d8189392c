"""Upgrades a file of schema version 1, inside one transaction.

That schema had triggers that wrote pairs to `log`, from where they were folded into `cells`. Open
buckets still have all their rows, so only closed ones are taken from their sums.
"""

import zlib
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from streamr2.accumulators.summing import summarise_groups
from streamr2.inputs.batch import Batch
from streamr2.kernel.exact import ExactSums
from streamr2.kernel.state_array import StateArray
from streamr2.monitor.store import schema
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.cells import Cells
from streamr2.monitor.store.changes import changes_of_cells
from streamr2.monitor.store.databases.database import Row, Transaction
from streamr2.monitor.store.databases.sqlite import SQLiteTransaction
from streamr2.monitor.store.events import LABEL, RUN, Events, stored_id
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import EVENT, NOT_GIVEN, TALLIES, Settings, place_of
from streamr2.monitor.store.segments import as_segment
from streamr2.saving.layouts import STATE_1

TABLES = ["settings", "series", "buckets", "predictions", "labels", "log", "dirty", "cells"]
RECORD = np.dtype(
    [
        ("bucket", "<i8"),
        ("predicted", "<i8"),
        ("delay", "<f8"),
        ("delay_squared", "<f8"),
        ("state", STATE_1),
    ]
)
CLOSED = "bucket in (select bucket from old_buckets where closed)"
# 1 and "1" were two ids. They become one, unless both have a label, or a prediction by one model.
DISTINCT_TWINS = """select id from old_labels where typeof(id) = 'integer'
        and cast(id as text) in (select id from old_labels)
    union select a.id from old_predictions a join old_predictions b
        on b.id = cast(a.id as text) || '' and a.model = b.model where typeof(a.id) = 'integer'"""
# A label whose predictions all lie in closed buckets was only waiting to be cleared away.
EVENTS = [
    f"select id, series, y_pred, bucket, arrived from old_predictions where not {CLOSED}",
    f"""select id, 0, y_true, 0, coalesce(arrived, (
            select max(arrived) from old_predictions p where p.id = l.id), 0)
        from old_labels l where not exists (select 1 from old_predictions p where p.id = l.id)
        or exists (select 1 from old_predictions p where p.id = l.id and not {CLOSED})""",
]


def upgrade(transaction: Transaction, fresh: Settings) -> None:
    assert isinstance(transaction, SQLiteTransaction)
    for (trigger,) in transaction.query("select name from sqlite_master where type = 'trigger'"):
        transaction.query(f'drop trigger "{trigger}"')
    for table in TABLES:
        transaction.query(f"alter table {table} rename to old_{table}")
    transaction.create_tables(schema.TABLES)
    kept = ("width", "keep_rows", "keep_states", "refused", "expired_labels")
    old = transaction.query(f"select {', '.join(kept)} from old_settings")
    if not old:
        raise OSError("the monitor's file is damaged, and has lost its settings")
    settings = fresh._replace(**dict(zip(kept, old[0], strict=True)))
    transaction.insert(schema.SETTINGS, list(zip(settings)))
    rows = transaction.query("select id, model, segment from old_series")
    series = {number: Series(Kind.SEGMENT, model, as_segment(text)) for number, model, text in rows}

    def pages(query: str) -> Iterator[list[Row]]:
        cursor = transaction.connection.execute(query)
        return iter(lambda: cursor.fetchmany(RUN), [])

    twins = {number for (number,) in transaction.query(DISTINCT_TWINS)}
    for query in EVENTS:
        for page in pages(query):
            ledger = Ledger(transaction)
            ledger.apply(_events(page, series, twins, settings.width))
            ledger.save()
    for page in pages(f"select series, bucket, record, crc from old_cells where {CLOSED}"):
        _add_closed(transaction, series, page, _stored_records(page))
    for page in pages(f"select * from old_log where {CLOSED}"):
        _add_closed(transaction, series, page, _logged_records(page))
    for table in TABLES:
        transaction.query(f"drop table old_{table}")


def _events(page: list[Row], series: dict[int, Series], twins: set[int], width: int) -> Events:
    ids, old_series, values, buckets, arrivals = zip(*page, strict=True)
    numbers = np.zeros(len(page), EVENT)
    used, numbers["name"] = np.unique(old_series, return_inverse=True)
    numbers["value"], numbers["arrived"] = np.array(values, float), arrivals
    numbers["time"] = np.where(old_series, np.array(buckets) * width, NOT_GIVEN)
    # No text starts with this byte.
    stored = [b"\xfe" * (one in twins) + stored_id(str(one)) for one in ids]
    return Events(stored, [series[one].name if one else LABEL for one in used.tolist()], numbers)


def _stored_records(page: list[Row]) -> Any:
    whole = [type(record) is bytes and zlib.crc32(record) == crc for *_, record, crc in page]
    records = np.zeros(len(page), RECORD)
    records[whole] = np.frombuffer(b"".join(row[2] for row in compress(page, whole)), RECORD)
    states = StateArray.from_records(records["state"])
    return states, records["predicted"], records["delay"], ~np.array(whole)


def _logged_records(page: list[Row]) -> Any:
    predicted, paired, y_true, y_pred, delay = np.array(page, float).T[2:]
    each = np.arange(len(page), dtype=np.int32)
    return (
        summarise_groups(Batch(y_true, y_pred, paired, omit=True), each, len(page)),
        predicted,
        delay,
        np.zeros(len(page), bool),
    )


def _add_closed(
    transaction: Transaction, series: dict[int, Series], page: list[Row], records: Any
) -> None:
    ledger, (states, predicted, delay, damaged) = Ledger(transaction), records
    owners = [series[row[0]] for row in page]
    starts = np.array([row[1] for row in page]) * ledger.grid.width
    tallies = np.zeros((len(page), len(TALLIES)), np.int64)
    known = {
        "n": states["n"],
        "n_skipped": states["n_skipped"],
        "predicted": predicted,
        "delay": delay,
    }
    for name, tally in known.items():
        tallies[:, TALLIES.index(name)] = tally
    places = place_of(np.array(ledger.catalogue.ids_of(owners)), starts)
    cells = Cells(places, tallies, ExactSums.of_states(states))
    ledger.add(changes_of_cells(cells, ledger.catalogue, ledger.hour))
    if damaged.any():  # and so is every sum that holds one
        spoilt = changes_of_cells(cells.at(damaged), ledger.catalogue, ledger.hour)
        ledger.damaged.update(spoilt.places.tolist())
    models = np.array([ledger.catalogue.model(owner.model).id for owner in owners])
    transaction.insert(schema.CLOSED, [np.unique(place_of(models, starts)).tolist()])
    ledger.save()
