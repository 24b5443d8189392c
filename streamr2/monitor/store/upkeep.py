"""One short step of upkeep: settle some events, and drop what is old. Writers take these."""

from itertools import accumulate

import numpy as np

from streamr2.inputs.times import DAY, EARLIEST, HOUR, LATEST
from streamr2.monitor.store.catalogue import CELLS_OF_SERIES, LABELS, Kind, Series
from streamr2.monitor.store.databases.database import Transaction
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.history import earliest_hours, read_decisions
from streamr2.monitor.store.ledger import BETWEEN, LONGEST_GAP, Ledger
from streamr2.monitor.store.overlaps import Overlap
from streamr2.monitor.store.schema import (
    AWAITED,
    CELLS,
    CLOSED,
    EVENTS,
    LAGS,
    OVERLAPS,
    ROWS,
    SCORED,
    SERIES,
    Model,
    place_of,
    start_of,
)

ORPHANED_AFTER = 60  # seconds; until then a large run of events is left to the call that wrote it
STEP = 7 * DAY  # of a model's cells are forgotten at once


def step(transaction: Transaction, most: int, now: float) -> bool:
    """Handle about `most` events and as many old rows. Returns whether more is waiting."""
    heads = transaction.query(f"select seq, size, written from {EVENTS} order by seq limit ?", most)
    totals = accumulate(size for _, size, _ in heads)
    taken = [seq for (seq, _, _), total in zip(heads, totals, strict=True) if total <= most]
    if heads and not taken:
        if abs(now - heads[0][2]) < ORPHANED_AFTER:
            return False
        taken = [heads[0][0]]
    if taken:
        ledger = Ledger(transaction)
        ledger.take(sorted(transaction.fetch(EVENTS, taken)))
        ledger.save()
    if len(taken) < len(heads) or len(heads) == most:
        return True  # an event that still waits may need a row that is due to go
    ledger = Ledger(transaction)
    settings = ledger.settings
    # A leap of the clock counts for nothing until it has lasted.
    age = settings.age - LONGEST_GAP * (abs(settings.last_write - settings.last_jump) < HOUR)
    more = _drop_rows(ledger, age, most) | _forget_cells(ledger, age)
    ledger.save()
    return more


def _drop_rows(ledger: Ledger, age: int, most: int) -> bool:
    transaction, settings = ledger.transaction, ledger.settings
    query = f"select id, entries from {ROWS} where queue >= ? and queue < ? order by queue limit ?"
    old = transaction.query(query, -AWAITED, age - settings.keep_rows, most)
    old += transaction.query(
        query, AWAITED // 2, AWAITED + age - max(settings.wait, settings.keep_rows), most
    )
    transaction.query(f"delete from {SCORED} where queue < ?", age - settings.keep_rows)
    if not old:
        return False
    ids, stored = map(list, zip(*old, strict=True))
    entries = Entries.decoded(np.arange(len(ids)), stored)
    if expired := entries.lone_labels():
        ledger.count(expired_labels=expired, waiting_labels=-expired)
        if not _lone_labels_are_steady(ledger, int(entries.arrived[entries.model == 0].max()) + 1):
            ledger.note_loss()
    places = set(place_of(entries.model, entries.start)[entries.model > 0].tolist())
    places -= {place for (place,) in transaction.fetch(CLOSED, list(places))}
    transaction.insert(CLOSED, [sorted(places)])
    transaction.delete(ROWS, ids)
    return len(old) >= most


def _lone_labels_are_steady(ledger: Ledger, after: int) -> bool:
    """Say whether later labels have come both with and without a prediction.

    Such a share is ordinary, and no loss. If it has jumped, the verdicts call it bad data.
    """
    labels = ledger.records(LABELS, after)
    return bool(0 < labels["missing_predictions"].sum() < labels["labels_came"].sum())


def _forget_cells(ledger: Ledger, age: int) -> bool:
    """None while old history is being loaded."""
    transaction, settings, catalogue = ledger.transaction, ledger.settings, ledger.catalogue
    then = age - settings.keep_states
    lags = transaction.query(
        f"select lag from {LAGS} where age <= ? order by age desc limit 1", then
    )
    then += lags[0][0] if lags else 0  # as cells go by the calendar
    due = min(then, settings.last_write - settings.keep_states) // ledger.hour * ledger.hour
    transaction.query(f"delete from {CELLS} where {BETWEEN}", *_places_before(0, due))  # of labels
    more, cutoffs = False, []
    for model in catalogue.models.values():
        if due <= model.forgotten_before or age <= model.backfilled + settings.keep_rows:
            continue
        query = f"select place from {CELLS} where {BETWEEN} order by place limit 1"
        for (place,) in transaction.query(query, *_places_before(model.id, due)):
            oldest = start_of(place) // ledger.hour * ledger.hour
            cutoff = min(due, (start_of(place) + STEP) // ledger.hour * ledger.hour + ledger.hour)
            _forget(ledger, model, oldest, cutoff)
            more |= cutoff < due
            cutoffs.append(cutoff)
    if cutoffs:
        _forget_overlaps(ledger, max(cutoffs))
        # A series is dead once it has nothing left. A model's own series stays.
        in_use = (f"exists (select 1 from {t} where {CELLS_OF_SERIES})" for t in (CELLS, OVERLAPS))
        dead = f"select id from {SERIES} s where id != model and not ({' or '.join(in_use)})"
        transaction.query(
            f"delete from {SERIES} where id in ({dead})", *2 * _places_before(0, LATEST)
        )
    return more


def _forget_overlaps(ledger: Ledger, cutoff: int) -> None:
    """One serves several models, so it stays until they have all forgotten its time."""
    query = f"select place, terms from {SERIES} s cross join {OVERLAPS} where {CELLS_OF_SERIES}"
    gone = []
    for place, stored in ledger.transaction.query(query, *_places_before(0, cutoff)):
        overlap = Overlap.decoded(place, stored) or Overlap()
        models = map(ledger.catalogue.models.__getitem__, overlap.leaders())
        if all(m.forgotten_from <= start_of(place) < m.forgotten_before for m in models):
            gone.append(place)
    ledger.transaction.delete(OVERLAPS, gone)


def _forget(ledger: Ledger, model: Model, oldest: int, cutoff: int) -> None:
    transaction, catalogue = ledger.transaction, ledger.catalogue
    name = catalogue.name_of(model)
    # The model's first weeks stay, as the reference against which a slow drift shows.
    whole = Series(Kind.HOURS, name)
    kept = set(earliest_hours(ledger, whole, read_decisions(ledger, name))["place"].tolist())
    series = catalogue.find([whole])[0] or 0
    query = f"select place from {CELLS} where {BETWEEN}"
    old = transaction.query(query, *_places_before(series, cutoff)) if series else []
    transaction.delete(CELLS, [place for (place,) in old if place not in kept])
    # The database goes through the other series itself, since there may be very many.
    transaction.query(
        f"delete from {CELLS} where place in (select place from {SERIES} s cross join {CELLS} "
        f"where s.model = ? and s.id != ? and {CELLS_OF_SERIES})",
        *(model.id, series, *_places_before(0, cutoff)),
    )
    transaction.query(f"delete from {CLOSED} where {BETWEEN}", *_places_before(model.id, cutoff))
    catalogue.models[model.id] = model._replace(
        forgotten_from=min(model.forgotten_from, oldest),
        forgotten_before=max(model.forgotten_before, cutoff),
    )


def _places_before(series: int, time: int) -> tuple[int, int]:
    return place_of(series, EARLIEST - DAY), place_of(series, time)
