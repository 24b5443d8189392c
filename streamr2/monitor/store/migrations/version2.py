"""Upgrades a database of schema version 2, inside one transaction.

The sums that version 3 adds are made from the rows that are still kept. Version 2 had a series for
each pair of models, whose cells become overlaps.
"""

import json
from collections import defaultdict

import numpy as np

from streamr2.inputs.columns import Integers
from streamr2.inputs.times import EARLIEST
from streamr2.kernel.exact import PRED_SQUARED, TRUE_SQUARED
from streamr2.monitor.store import schema
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.cells import Cells, N
from streamr2.monitor.store.changes import cell_changes, label_changes
from streamr2.monitor.store.databases.database import Row, Transaction, pages
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.events import RUN
from streamr2.monitor.store.ledger import BETWEEN, Ledger
from streamr2.monitor.store.overlaps import Models, Overlap
from streamr2.monitor.store.schema import INTEGER, TEXT, Ruling, Table, place_of, series_of
from streamr2.monitor.store.scored import runs_of

SETTINGS = Table("settings", dict.fromkeys(schema.Settings._fields[:12], INTEGER))
MODEL_FIELDS = "id forgotten_from forgotten_before backfilled errors_from arrivals_from retired"
MODELS = Table("models", dict.fromkeys(MODEL_FIELDS.split(), INTEGER) | {"reference": TEXT})
SERIES = Table("series", {"id": INTEGER, "name": TEXT})
UNCHANGED = [schema.EVENTS, schema.ROWS, schema.CELLS, schema.CLOSED, schema.LAGS]
TABLES = [SETTINGS, MODELS, SERIES, *UNCHANGED]
ENTRY = np.dtype([("value", "<f8"), ("start", "<i8"), ("arrived", "<i8"), ("series", "<i4")])


def upgrade(transaction: Transaction, now: int) -> None:
    settings, models, names = (
        transaction.query(f"select * from {table} order by {table.key}")
        for table in (SETTINGS, MODELS, SERIES)
    )
    if not settings:
        raise OSError("the monitor's database is damaged, and has lost its settings")
    for table in (SETTINGS, MODELS, SERIES):
        transaction.query(f"drop table {table}")
    transaction.create_tables([table for table in schema.TABLES if table not in UNCHANGED])
    next_id = 1 + max((number for number, _ in names), default=0)
    upgraded = schema.Settings(schema.VERSION, *settings[0][1:])
    upgraded = upgraded._replace(next_series=next_id, upgraded=max(now, upgraded.last_write))
    transaction.insert(schema.SETTINGS, list(zip(upgraded)))

    series = dict(zip((n for n, _ in names), Series.named(n for _, n in names), strict=True))
    rivals = {number: rival for number, name in names if (rival := json.loads(name)[2])}
    ids = {one: number for number, one in series.items() if number not in rivals}
    rows = [(number, one.name, ids[one.total], one.digest) for one, number in ids.items()]
    transaction.insert(schema.SERIES, list(zip(*rows, strict=True)))
    _upgrade_models(transaction, models, series, now)
    for number, rival in rivals.items():
        pair = ids[series[number].total], ids[Series(Kind.TOTAL, rival)]
        _upgrade_pair(transaction, number, ids[series[number]], Models(pair, 1))
    model_of = np.zeros(next_id, np.int64)
    model_of[list(ids.values())] = [ids[one.total] for one in ids]
    for page in pages(transaction, schema.ROWS, RUN):
        _upgrade_rows(transaction, page, model_of)


def _upgrade_models(
    transaction: Transaction, rows: list[Row], series: dict[int, Series], now: int
) -> None:
    models = [(*row[:4], row[-1]) for row in rows]
    transaction.insert(schema.MODELS, list(zip(*models, strict=True)))
    ledger = Ledger(transaction)
    as_stored = ledger.catalogue.models.copy()
    for number, *_, errors_from, arrivals_from, retired, _ in rows:
        times = {Ruling.ERRORS_ACCEPTED: errors_from, Ruling.TRAFFIC_ACCEPTED: arrivals_from}
        for ruling, time in (times | {Ruling.RETIRED: retired or EARLIEST}).items():
            if time != EARLIEST:
                ledger.catalogue.decide(series[number].model, (), ruling, time, now)
    ledger.catalogue.models = as_stored  # their references date from after those decisions
    ledger.save()


def _upgrade_pair(transaction: Transaction, old: int, new: int, pair: Models) -> None:
    """The old cells held the two models' errors in place of y and p."""
    span = place_of(old, -schema.TIME_ORIGIN), place_of(old + 1, -schema.TIME_ORIGIN)
    cells, damaged = Cells.decoded(
        transaction.query(f"select * from {schema.CELLS} where {BETWEEN}", *span)
    )
    transaction.query(f"delete from {schema.CELLS} where {BETWEEN}", *span)
    moved, overlaps = place_of(new, 0) - place_of(old, 0), defaultdict[int, Overlap](Overlap)
    counts, sums = cells.tallies[:, N].tolist(), cells.sums.values[:, [TRUE_SQUARED, PRED_SQUARED]]
    for place, count, squares in zip(cells.places.tolist(), counts, sums.tolist(), strict=True):
        overlaps[place + moved].add(pair, [count, *squares], 2 * cells.sums.scale)
    ledger = Ledger(transaction)
    ledger.add_overlaps(overlaps)
    ledger.overlaps |= dict.fromkeys(place + moved for place in damaged)
    ledger.save()


def _upgrade_rows(transaction: Transaction, page: list[Row], model_of: Integers) -> None:
    ids, queue, stored = zip(*page, strict=True)
    old = np.frombuffer(b"".join(stored), ENTRY)
    rows = np.repeat(np.arange(len(ids)), [len(one) // ENTRY.itemsize for one in stored])
    series = old["series"].astype(np.int64)
    entries = Entries(rows, model_of[series], series, old["start"], old["arrived"], old["value"])
    transaction.update(schema.ROWS, [ids, queue, entries.encoded()[1]])

    ledger = Ledger(transaction)
    is_marker = np.array([one.startswith(schema.MARKER) for one in ids])
    entries = entries.at(~is_marker[rows])
    signs = np.ones(len(ids), np.int64)
    cells = cell_changes(entries, signs, ledger.catalogue, ledger.hour)
    named = ledger.catalogue.series(np.unique(series_of(cells.places)).tolist())
    added = [number for number, one in named.items() if _is_new_in_version_3(one)]
    cells = cells.at(np.isin(series_of(cells.places), added))
    ledger.add(Cells.joined([cells, label_changes(entries, signs, ledger.hour)]))
    ledger.new_runs += runs_of(entries, np.array(ids, object), np.array(queue))
    ledger.save()


def _is_new_in_version_3(series: Series) -> bool:
    is_segments_arrivals = series.kind == Kind.ARRIVALS and bool(series.segment)
    return is_segments_arrivals or series.kind == Kind.UNPAIRED
