"""The monitor as it stands in one transaction, with events applied in memory until it is saved."""

import json
import logging
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from streamr2.inputs.columns import Integers, Mask
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY, EARLIEST, HOUR, LATEST
from streamr2.kernel.threads import spans
from streamr2.monitor.store import schema
from streamr2.monitor.store.catalogue import Catalogue, Kind, Series, hour_seconds
from streamr2.monitor.store.cells import Cells, Records, decode_records, joined_records
from streamr2.monitor.store.changes import cell_changes, label_changes, overlap_changes
from streamr2.monitor.store.databases.database import Row, Transaction
from streamr2.monitor.store.entries import Entries, corrected
from streamr2.monitor.store.events import Events, numbered
from streamr2.monitor.store.overlaps import Overlap
from streamr2.monitor.store.schema import (
    AWAITED,
    CELL,
    CELLS,
    CLOSED,
    NOT_GIVEN,
    OVERLAPS,
    ROWS,
    SCORED,
    Ruling,
    Settings,
    place_of,
    start_of,
)
from streamr2.monitor.store.scored import Run, runs_of

LONGEST_GAP = DAY  # between two writes; no more of it counts as age
BETWEEN = "place >= ? and place < ?"
EVERY = 1 << 62
RUNS_AT_ONCE = 100
log = logging.getLogger("streamr2")


class Ledger:
    """It takes events once. A writer then saves it, and a reader only reads it."""

    def __init__(self, transaction: Transaction) -> None:
        self.transaction, self.settings = transaction, read_settings(transaction)
        self.catalogue = Catalogue(transaction, self.settings.next_series)
        self.grid, self.hour = Grid(f"{self.settings.width}s"), hour_seconds(self.settings.width)
        self.damaged: set[int] = set()  # the places of the cells that were found so
        self.overlaps: dict[int, Overlap | None] = {}  # those that have changed; None is damaged
        self.new_runs: list[Run] = []
        self._stored_settings = self.settings
        self._taken: list[int] = []
        self._changed_rows: list[Any] = []  # by column
        self._unchanged_rows: list[Row] = []
        self._markers: list[Any] = []
        self._cells: Cells | None = None
        self._cell_is_new: Mask = np.zeros(0, bool)
        self._records: Records = np.zeros(0, CELL)

    @classmethod
    def up_to_date(cls, transaction: Transaction) -> Ledger:
        """With all the events that are waiting."""
        ledger = cls(transaction)
        ledger.take(transaction.query(f"select * from {schema.EVENTS} order by seq"))
        return ledger

    def count(self, **more: int) -> None:
        counts = {name: getattr(self.settings, name) + n for name, n in more.items()}
        self.settings = self.settings._replace(**counts)

    def note_loss(self) -> None:
        self.settings = self.settings._replace(last_loss=self.settings.last_write)

    def take(self, rows: list[Row]) -> None:
        """Rows of the table of events, in order."""
        if rows:
            self._taken = [row[0] for row in rows]
            events = Events.decoded([row[1:] for row in rows])
            self._advance_age(events.numbers["arrived"])
            self.apply(events)

    def _advance_age(self, arrivals: Integers) -> None:
        """A leap back undoes a leap ahead, so a clock that flaps adds nothing."""
        gaps = np.diff(arrivals, prepend=self.settings.last_write)
        self.settings = self.settings._replace(
            age=self.settings.age + int(np.clip(gaps, -LONGEST_GAP, LONGEST_GAP).sum()),
            last_write=int(arrivals[-1]),
            last_jump=int(np.append(self.settings.last_jump, arrivals[gaps > HOUR])[-1]),
        )

    def apply(self, events: Events) -> None:
        numbers, (rows, ids) = events.numbers, numbered(events.ids)
        named = Series.named(events.names)
        series = np.array(self.catalogue.ids_of(named))[numbers["name"]]
        model_ids = [self.catalogue.model(one.model).id if one.model else 0 for one in named]
        models = np.array(model_ids)[numbers["name"]]
        timed = numbers["time"] != NOT_GIVEN
        times = np.where(timed, numbers["time"], numbers["arrived"])
        start = self.grid.buckets(times) * self.grid.width
        came = Entries(rows, models, series, start, numbers["arrived"], numbers["value"])
        self._unchanged_rows = stored = self.transaction.withdraw(ROWS, ids)
        kept = self._decoded(ids, {row[0]: row[2] for row in stored})
        admitted = ~self._refused(came, timed, kept)
        if not admitted.all():
            self.count(refused=len(admitted) - int(admitted.sum()))
            self.note_loss()
        if not admitted.any():
            return
        final, differs, moved = corrected(kept, came.at(admitted), timed[admitted])
        is_changed, is_relabelled = np.zeros((2, len(ids)), bool)
        is_changed[final.row[differs]] = is_relabelled[final.row[differs & (final.model == 0)]] = (
            True
        )
        before, after = kept.at(is_changed[kept.row]), final.at(is_changed[final.row])
        self.count(waiting_labels=after.lone_labels() - before.lone_labels())
        self._note_predictions(came.at(admitted & is_changed[came.row] & (came.model > 0)))

        # One model's prediction leaves the cells of the id's other models as they are.
        affected = differs | is_relabelled[final.row] | (is_changed[final.row] & (final.model == 0))
        new, old = final.at(affected), kept.at(affected[np.searchsorted(final.keys, kept.keys)])
        self._queue(after, new, ids)
        unchanged = {ids[row] for row in kept.row[~is_changed[kept.row]].tolist()}
        self._unchanged_rows = [row for row in stored if row[0] in unchanged]
        self._mark(moved)
        signs, both = np.repeat([1, -1], len(ids)), _as_two_sets_of_rows(after, before, len(ids))
        pairs = cell_changes(
            _as_two_sets_of_rows(new, old, len(ids)), signs, self.catalogue, self.hour
        )
        self.add(Cells.joined([pairs, label_changes(both, signs, self.hour)]))
        self.add_overlaps(overlap_changes(both, signs, self.catalogue))

    def entries_of(self, ids: list[bytes]) -> Entries:
        """Give what is kept for these ids, in their order."""
        stored: dict[bytes, bytes] = dict(self.transaction.fetch(ROWS, ids, "id, entries"))
        if self._changed_rows:
            stored.update(zip(self._changed_rows[0], self._changed_rows[2], strict=True))
        return self._decoded(ids, stored)

    def _decoded(self, ids: list[bytes], stored: dict[bytes, bytes]) -> Entries:
        found = list(map(stored.get, ids)) if stored else []
        places = np.flatnonzero(np.fromiter(map(bool, found), bool, len(found)))
        kept = Entries.decoded(places, list(filter(None, found)))
        # A row may outlive its cells, and so its series. It then counts as without a segment.
        used = set(np.unique(kept.series).tolist())
        for removed in used - self.catalogue.series(used).keys():
            model = self.catalogue.models[kept.model[kept.series == removed][0]]
            plain = Series(Kind.SEGMENT, self.catalogue.name_of(model))
            kept.series[kept.series == removed] = self.catalogue.ids_of([plain])[0]
        return kept

    def _refused(self, came: Entries, timed: Mask, kept: Entries) -> Mask:
        """Unknown predictions for a time whose rows are gone, since each may be a replay."""
        doubtful = np.flatnonzero(timed)
        refused = np.zeros(len(timed), bool)
        if len(doubtful):
            places = place_of(came.model[doubtful], came.start[doubtful])
            closed = [
                place for (place,) in self.transaction.fetch(CLOSED, np.unique(places).tolist())
            ]
            forgotten = self.catalogue.is_forgotten(came.model, came.start)
            refused[doubtful] = np.isin(places, closed) | forgotten[doubtful]
            refused[refused] = ~np.isin(came.keys[refused], kept.keys)
        return refused

    def _note_predictions(self, predictions: Entries) -> None:
        """Note old history that is being loaded, and revive what has been retired."""
        catalogue, oldest_kept = (
            self.catalogue,
            self.settings.last_write - self.settings.keep_states,
        )
        for number in np.unique(predictions.model[predictions.start < oldest_kept]).tolist():
            catalogue.models[number] = catalogue.models[number]._replace(
                backfilled=self.settings.age
            )
        for decision in [one for one in catalogue.decisions if one.ruling == Ruling.RETIRED]:
            later = (predictions.model == decision.model) & (predictions.arrived >= decision.time)
            series = catalogue.series(np.unique(predictions.series[later]).tolist()).values()
            if any(set(json.loads(decision.segment)) <= set(one.segment) for one in series):
                catalogue.decisions.remove(decision)

    def _ahead(self, starts: Integers) -> Integers:
        """A row is kept from now, or from the end of its bucket if that is still to come."""
        width = self.grid.width
        return np.clip(starts + width - self.settings.last_write, 0, DAY + width)

    def _queue(self, entries: Entries, new: Entries, ids: list[bytes]) -> None:
        rows, stored = entries.encoded()
        predictions, ahead = entries.at(entries.model > 0), np.zeros(len(ids), np.int64)
        awaited = np.zeros(len(ids), bool)
        awaited[predictions.row] = np.isnan(entries.labels(len(ids))[1])[predictions.row]
        np.maximum.at(ahead, predictions.row, self._ahead(predictions.start))
        queue = self.settings.age + ahead + AWAITED * awaited
        id_array = np.array(ids, object)
        self.new_runs += runs_of(new, id_array, queue)
        self._changed_rows = [id_array[rows].tolist(), queue[rows].tolist(), stored]

    def _mark(self, moved: Entries) -> None:
        """A replay also names the bucket that a prediction has left, so a row stays to close it."""
        places, first = np.unique(place_of(moved.model, moved.start), return_index=True)
        markers, age = moved.at(first)._replace(row=np.arange(len(first))), self.settings.age
        ids = [schema.MARKER + b"%d %d" % (place, age) for place in places.tolist()]
        self._markers = [ids, (age + self._ahead(markers.start)).tolist(), markers.encoded()[1]]

    def add(self, changes: Cells) -> None:
        """A damaged cell stays damaged, and the rest go on."""
        stored, damaged = Cells.decoded(self.transaction.fetch(CELLS, changes.places.tolist()))
        self.damaged.update(damaged)
        self._cells = Cells.joined([stored, changes.at(~np.isin(changes.places, damaged))])
        self._cell_is_new = ~np.isin(self._cells.places, stored.places)

    def add_overlaps(self, changes: dict[int, Overlap]) -> None:
        stored: dict[int, bytes] = dict(self.transaction.fetch(OVERLAPS, list(changes)))
        for place, change in changes.items():
            overlap = Overlap.decoded(place, stored[place]) if place in stored else Overlap()
            if overlap:
                overlap.absorb(change)
            self.overlaps[place] = overlap

    def overlaps_of(self, series: int, first: int) -> Iterator[tuple[int, Overlap]]:
        """Give those from `first` on, each with the start of its bucket. A damaged one raises."""
        low, high = place_of(series, max(first, EARLIEST - DAY)), place_of(series, LATEST)
        query = f"select * from {OVERLAPS} where {BETWEEN}"
        stored: dict[int, bytes] = dict(self.transaction.query(query, low, high))
        for place in stored.keys() | {place for place in self.overlaps if low <= place < high}:
            is_fresh = place in self.overlaps
            overlap = self.overlaps[place] if is_fresh else Overlap.decoded(place, stored[place])
            yield start_of(place), overlap or self.refuse_damaged(place)

    def runs(self, model: int, first: int) -> Iterator[Run]:
        """Give the model's runs of scored rows that reach the time `first`."""
        yield from (run for run in self.new_runs if run.model == model)
        query = f"select id from {SCORED} where model = ? and latest >= ?"
        ids = [number for (number,) in self.transaction.query(query, model, first)]
        for start, stop in spans(0, len(ids), RUNS_AT_ONCE):
            yield from (Run(*row[1:]) for row in self.transaction.fetch(SCORED, ids[start:stop]))

    def remembered(self, series: Series, first: int, end: int) -> Records:
        """Like `records`, but without the old cells that are kept only as a reference."""
        records = self.records(series, first, end)
        model = np.array(self.catalogue.model(series.model).id)
        is_forgotten = self.catalogue.is_forgotten(model, start_of(records["place"]))
        return records[~is_forgotten] if is_forgotten.any() else records

    def records(
        self, series: Series | int, first: int = EARLIEST, end: int = LATEST, most: int = EVERY
    ) -> Records:
        """The whole cells from `first` up to `end`, in no order. `most` bounds the stored ones."""
        if isinstance(series, Series):
            (number,) = self.catalogue.find([series])
            return np.zeros(0, CELL) if number is None else self.records(number, first, end, most)
        low, high = place_of(series, max(first, EARLIEST - DAY)), place_of(series, min(end, LATEST))
        query = f"select place, record from {CELLS} where {BETWEEN} order by place limit ?"
        records, damaged = decode_records(self.transaction.query(query, low, high, most))
        self.damaged.update(damaged)
        if len(records) == most:
            high = records["place"][-1] + 1
        if self._cells is not None and len(self._records) != len(self._cells.places):
            self._records = self._cells.records()
        fresh = self._records[slice(*np.searchsorted(self._records["place"], [low, high]))]
        if not len(fresh):
            return records
        return joined_records([records[~np.isin(records["place"], fresh["place"])], fresh])

    def describe(self, place: int) -> str:
        (series,) = self.catalogue.series([schema.series_of(place)]).values()
        start = self.grid.start(self.grid.bucket(schema.start_of(place)))
        owner = " ".join(map(repr, [series.model, *series.segment]))
        return f"the cell of {owner} at {start:%Y-%m-%d %H:%M} UTC"

    def refuse_damaged(self, place: int) -> NoReturn:
        raise OSError(f"the monitor is damaged: {self.describe(place)} fails its checksum")

    def save(self) -> None:
        transaction = self.transaction
        transaction.delete(schema.EVENTS, self._taken)
        transaction.insert(ROWS, list(zip(*self._unchanged_rows, strict=True)))
        transaction.insert(ROWS, self._changed_rows)
        transaction.update(ROWS, self._markers)
        if self.new_runs:
            ((last,),) = transaction.query(f"select coalesce(max(id), 0) from {SCORED}")
            numbers = range(last + 1, last + 1 + len(self.new_runs))
            transaction.insert(SCORED, [numbers, *zip(*self.new_runs, strict=True)])
        if self._cells is not None:
            is_new, is_empty = self._cell_is_new, self._cells.are_empty()
            transaction.delete(CELLS, self._cells.places[is_empty & ~is_new].tolist())
            transaction.insert(CELLS, self._cells.at(is_new & ~is_empty).encoded())
            transaction.update(CELLS, self._cells.at(~is_new & ~is_empty).encoded())
        terms = [one.encoded(place) if one else b"" for place, one in self.overlaps.items()]
        transaction.update(OVERLAPS, [list(self.overlaps), terms])
        for place in self.damaged:
            log.error("upkeep passed over %s, which is damaged", self.describe(place))
            transaction.update(CELLS, [[place], [b""], [b""]])  # so that no stale part is read
        self.catalogue.save()
        self.settings = self.settings._replace(next_series=self.catalogue.next_id)
        if self.settings.lag != self._stored_settings.lag:
            # A leap back withdraws the leap ahead.
            transaction.query(f"delete from {schema.LAGS} where age >= ?", self.settings.age)
            transaction.insert(schema.LAGS, [[self.settings.age], [self.settings.lag]])
        if self.settings != self._stored_settings:
            transaction.update(schema.SETTINGS, list(zip(self.settings)))


def _as_two_sets_of_rows(first: Entries, second: Entries, rows: int) -> Entries:
    return first.followed_by(second._replace(row=second.row + rows))


def read_settings(transaction: Transaction) -> Settings:
    rows = transaction.query(f"select * from {schema.SETTINGS}")
    if not rows:
        raise OSError("the monitor's database is damaged, and has lost its settings")
    return Settings(*rows[0])
