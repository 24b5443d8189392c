"""The models, the series that their rows are summed into, and what people have decided of them."""

import json
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Integers, Mask
from streamr2.inputs.durations import keeps_time_of_day
from streamr2.inputs.times import EARLIEST, HOUR
from streamr2.monitor.store.databases.database import Transaction
from streamr2.monitor.store.schema import (
    CELLS,
    DECISIONS,
    MODELS,
    SERIES,
    SERIES_IDS,
    Decision,
    Model,
    Ruling,
    place_of,
)
from streamr2.monitor.store.segments import Segment

SPACING = place_of(1, 0) - place_of(0, 0)
# In SQL: the cells of the series `s` between two times, each given as `place_of(0, time)`.
CELLS_OF_SERIES = f"place >= s.id * {SPACING} + ? and place < s.id * {SPACING} + ?"
IDS_AT_ONCE = 256


class UnknownName(ValueError):
    """The monitor has no such model or segment."""


class Kind(StrEnum):
    """Sums that a read would have to take over many cells are kept ready.

    The last three go by the hour, for the whole model and for each single name in a segment.
    """

    SEGMENT = "segment"  # by bucket, for each combination of dimensions that occurs
    TOTAL = "total"  # by bucket, for the whole model
    HOURS = "hours"  # by the time of the prediction
    ARRIVALS = "arrivals"  # by the time at which the pair was made
    UNPAIRED = "unpaired"  # the predictions that have no actual value


class Series(NamedTuple):
    kind: str
    model: str
    segment: Segment = ()

    @property
    def name(self) -> str:
        """In ASCII, on one line."""
        return _name_and_digest(self)[0]

    @property
    def digest(self) -> bytes:
        """It stands for the name in an index, which has a limit on length."""
        return _name_and_digest(self)[1]

    @classmethod
    def named(cls, names: Iterable[str]) -> list[Series]:
        fields = json.loads(f"[{','.join(names)}]")
        return [cls(kind, model, tuple(segment)) for kind, model, _, segment in fields]

    @property
    def total(self) -> Series:
        return Series(Kind.TOTAL, self.model)


@lru_cache(maxsize=1 << 14)
def _name_and_digest(series: Series) -> tuple[str, bytes]:
    # The third field is unused. Events that wait in a database of version 2 have it too.
    name = json.dumps([series.kind, series.model, "", series.segment], separators=(",", ":"))
    return name, blake2b(name.encode(), digest_size=16).digest()


LABELS = Series("label", "")  # its id is 0; its cells count all labels, by the hour of arrival


def hour_seconds(width: int) -> int:
    """What stands for an hour: the shortest run of buckets, from one hour up, that fits a day."""
    seconds = -(-HOUR // width) * width
    while not keeps_time_of_day(seconds):
        seconds += width
    return seconds


class Catalogue:
    """It loads every model, but only the series that are asked for, since there may be very many.

    A series that is given an id is stored by `save`.
    """

    def __init__(self, transaction: Transaction, next_id: int) -> None:
        self._transaction, self.next_id = transaction, next_id
        self._by_id, self._ids = {0: LABELS}, {LABELS: 0}
        self._new: list[int] = []
        self._written: dict[str, set[int]] = {}  # by model, the ids given for writing
        self._unused: list[int] = []  # ids that are known to be free, the next one last
        rows = transaction.query(
            f"select s.name, m.* from {MODELS} m join {SERIES} s on s.id = m.id order by m.id"
        )
        self._learn([(model_id, name) for name, model_id, *_ in rows])
        self.models = {row[1]: Model(*row[1:]) for row in rows}
        self.decisions = [Decision(*row) for row in transaction.query(f"select * from {DECISIONS}")]
        self._stored_models, self._stored_decisions = self.models.copy(), set(self.decisions)

    def _learn(self, rows: list[tuple[int, str]]) -> None:
        found = dict(zip((row[0] for row in rows), Series.named(r[1] for r in rows), strict=True))
        self._by_id |= found
        self._ids |= {series: number for number, series in found.items()}

    def series(self, ids: Iterable[int]) -> dict[int, Series]:
        """Give the series that have these ids. Those that have been removed are left out."""
        ids = list(ids)
        unknown = [number for number in ids if number not in self._by_id]
        self._learn(self._transaction.fetch(SERIES, unknown, "id, name"))
        return {number: self._by_id[number] for number in ids if number in self._by_id}

    def find(self, wanted: Iterable[Series]) -> list[int | None]:
        wanted = list(wanted)
        digests = list({series.digest for series in wanted if series not in self._ids})
        self._learn(self._transaction.fetch(SERIES, digests, "id, name", by="digest"))
        return list(map(self._ids.get, wanted))

    def ids_of(self, wanted: Iterable[Series]) -> list[int]:
        """Like `find`, but a new series gets an id."""
        wanted = list(wanted)
        self.find(wanted)
        for series in wanted:
            if series not in self._ids:
                self.model(series.model)
                self._add(series)
            self._written.setdefault(series.model, set()).add(self._ids[series])
        return [self._ids[series] for series in wanted]

    def _add(self, series: Series) -> int:
        """Ids go round, so that those of removed series serve again."""
        while series not in self._ids:
            if not self._unused:
                first = self.next_id if self.next_id < SERIES_IDS else 1
                self.next_id = min(first + IDS_AT_ONCE, SERIES_IDS)
                span = range(first, self.next_id)
                query = f"select id from {SERIES} where id >= ? and id < ?"
                taken = {n for (n,) in self._transaction.query(query, span.start, span.stop)}
                self._unused = [number for number in reversed(span) if number not in taken]
                continue
            self._ids[series] = number = self._unused.pop()
            self._by_id[number] = series
            self._new.append(number)
        return self._ids[series]

    def of_model(
        self, model: str, kind: Kind, having: Segment = (), between: tuple[int, int] | None = None
    ) -> dict[int, Series]:
        """Give a model's series of one kind whose segments have all these names.

        With `between`, it may leave out those that have no cell from the one time to the other.
        """
        if (model_id := self._ids.get(Series(Kind.TOTAL, model))) is None:
            return {}
        patterns = [f'["{kind}"%', *(f"%{_literally(json.dumps(name)[:200])}%" for name in having)]
        query = f"select id, name from {SERIES} s where model = ?"
        query += " and name like ? escape '!'" * len(patterns)
        query += f" and exists (select 1 from {CELLS} where {CELLS_OF_SERIES})" * bool(between)
        limits = [place_of(0, time) for time in between or ()]
        rows = self._transaction.query(query, model_id, *patterns, *limits)
        self._learn(rows)
        # Events that are settled only in memory may have brought series, or their first cells.
        numbers = {row[0] for row in rows} | self._written.get(model, set())
        found = ((number, self._by_id[number]) for number in numbers)
        return {n: s for n, s in sorted(found) if s.kind == kind and set(having) <= set(s.segment)}

    def model(self, name: str) -> Model:
        number = self._add(Series(Kind.TOTAL, name))
        if number not in self.models:
            self.models[number] = Model(number)
        return self.models[number]

    def name_of(self, model: Model) -> str:
        return self._by_id[model.id].model

    def model_names(self) -> list[str]:
        return list(map(self.name_of, self.models.values()))

    def check_known(self, model: str, segment: str | None = None) -> None:
        if Series(Kind.TOTAL, model) not in self._ids:
            raise UnknownName(
                f"there is no model {model!r}; the monitor has {self.model_names()!r:.300}"
            )
        if segment and not self.find([Series(Kind.HOURS, model, (segment,))])[0]:
            known = [
                name for one in self.of_model(model, Kind.HOURS).values() for name in one.segment
            ]
            raise UnknownName(f"{model!r} has no segment {segment!r}; it has {known!r:.300}")

    def is_forgotten(self, models: Integers, starts: Integers) -> Mask:
        """Say which of these buckets of these models are gone for good."""
        forgotten = np.zeros(starts.shape, bool)
        for model in self.models.values():
            if model.forgotten_before > starts.min(initial=model.forgotten_before):
                in_span = (model.forgotten_from <= starts) & (starts < model.forgotten_before)
                forgotten |= in_span & (models == model.id)
        return forgotten

    def decide(self, model: str, segment: Segment, ruling: str, time: int, now: int) -> None:
        number = 1 + max((decision.id for decision in self.decisions), default=0)
        owner = self.model(model)
        if ruling == Ruling.ERRORS_ACCEPTED and not segment and time != EARLIEST:
            self.models[owner.id] = owner._replace(reference="")
        self.decisions.append(Decision(number, owner.id, json.dumps(segment), ruling, time, now))

    def decided(self, model: str, ruling: Ruling, segment: Segment = ()) -> int:
        """Give the time in the latest such decision, or EARLIEST if there is none."""
        wanted = self.model(model).id, json.dumps(segment), ruling
        found = (one for one in self.decisions if (one.model, one.segment, one.ruling) == wanted)
        latest = max(found, default=None)
        return latest.time if latest else EARLIEST

    def save(self) -> None:
        transaction, new = self._transaction, [self._by_id[number] for number in self._new]
        model_ids = [self._ids[series.total] for series in new]
        names, digests = [series.name for series in new], [series.digest for series in new]
        transaction.insert(SERIES, [self._new, names, model_ids, digests])
        changed = [m for m in self.models.values() if m != self._stored_models.get(m.id)]
        transaction.update(MODELS, list(zip(*changed, strict=True)))
        transaction.delete(DECISIONS, [d.id for d in self._stored_decisions - set(self.decisions)])
        added = set(self.decisions) - self._stored_decisions
        transaction.insert(DECISIONS, list(zip(*added, strict=True)))
        if self._unused:
            self.next_id = self._unused[-1]


def _literally(text: str) -> str:
    """Escape text for a LIKE pattern."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
