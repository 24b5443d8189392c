"""The series that a model's rows are summed into, and their ids."""

import json
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Integers, Mask
from streamr2.inputs.durations import keeps_time_of_day
from streamr2.inputs.times import HOUR
from streamr2.monitor.store import schema
from streamr2.monitor.store.databases.database import Transaction
from streamr2.monitor.store.schema import Model
from streamr2.monitor.store.segments import Segment


class Kind(StrEnum):
    """Sums that a read would have to take over many cells are kept ready."""

    SEGMENT = "segment"  # by bucket, for each combination of dimensions that occurs
    TOTAL = "total"  # by bucket
    HOURS = "hours"  # in all, and for each single name in a segment
    ARRIVALS = "arrivals"  # in all, by the hour in which the pair was made


class Series(NamedTuple):
    """With a `rival`, it holds the two models' errors as y and p, on the ids that both have."""

    kind: str
    model: str
    rival: str = ""
    segment: Segment = ()

    @property
    def name(self) -> str:
        """In ASCII, on one line."""
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def named(cls, names: list[str]) -> list["Series"]:
        fields = json.loads(f"[{','.join(names)}]")
        return [cls(kind, model, rival, tuple(segment)) for kind, model, rival, segment in fields]

    @property
    def total(self) -> "Series":
        return Series(Kind.TOTAL, self.model, self.rival)


LABELS = Series("label", "")  # its id is 0


def hour_seconds(width: int) -> int:
    """What stands for an hour: the shortest run of buckets, from one hour up, that fits a day."""
    seconds = -(-HOUR // width) * width
    while not keeps_time_of_day(seconds):
        seconds += width
    return seconds


class Catalogue:
    """A series that is asked for gets an id, which `save` makes lasting."""

    def __init__(self, transaction: Transaction) -> None:
        rows = transaction.query(f"select * from {schema.SERIES} order by id")
        self.series = [LABELS, *Series.named([name for _, name in rows])]
        self.ids = {series: i for i, series in enumerate(self.series)}
        self.models = {
            row[0]: Model(*row) for row in transaction.query(f"select * from {schema.MODELS}")
        }
        self._stored, self._stored_models = len(self.series), self.models.copy()

    def id_of(self, series: Series) -> int:
        if series not in self.ids:
            self.ids[series] = len(self.series)
            self.series.append(series)
        return self.ids[series]

    def model(self, name: str) -> Model:
        number = self.id_of(Series(Kind.TOTAL, name))
        return self.models.setdefault(number, Model(number))

    def is_forgotten(self, models: Integers, starts: Integers) -> Mask:
        spans = np.zeros((2, len(self.series)), np.int64)
        for model in self.models.values():
            spans[:, model.id] = model.forgotten_from, model.forgotten_before
        first: Integers = spans[0, models]
        end: Integers = spans[1, models]
        return (first <= starts) & (starts < end)

    def model_names(self) -> list[str]:
        return [self.series[number].model for number in self.models]

    def check_known(self, model: str) -> None:
        if model not in self.model_names():
            raise ValueError(
                f"there is no model {model!r}; the monitor has {self.model_names()!r:.300}"
            )

    def save(self, transaction: Transaction) -> None:
        new = range(self._stored, len(self.series))
        transaction.insert(schema.SERIES, [new, [self.series[i].name for i in new]])
        changed = [m for m in self.models.values() if m != self._stored_models.get(m.id)]
        transaction.delete(schema.MODELS, [model.id for model in changed])
        transaction.insert(schema.MODELS, list(zip(*changed, strict=True)))
