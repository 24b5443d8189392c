"""What to score in a table, and the scoring of its pieces."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from numbers import Number
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from streamr2.evaluation.options import LogBatch, Options
from streamr2.evaluation.progress import Progress
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Scorecard
from streamr2.evaluation.sums import Sums
from streamr2.inputs.columns import Floats, as_column, as_floats
from streamr2.inputs.errors import InputError
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import checked_column, column_seconds
from streamr2.inputs.zones import INSTANT, Clock, NaiveTimes, time_kinds
from streamr2.kernel.threads import spans

NAME_TYPES = (str, bytes, Number, date, tuple, NoneType)  # pandas takes all of these
FIRST_DAY, LAST_DAY = 1900_01_01, 2100_12_31  # as warehouses write dates
UNNAMED = "(unnamed)"  # stands for the name "", which pandas gives to its index in a file
MOST_ROWS = 1 << 22  # at once, so that memory follows the cells


class Job(NamedTuple):
    """What to score. Engines send it to their workers."""

    options: Options  # in which a column goes by its name as text
    columns: dict[str, Any]  # from that text to the table's own name
    nan_policy: NanPolicy
    follows_order: bool = True  # for intervals and the figure
    naive_times: NaiveTimes | None = None

    @property
    def clock(self) -> Clock:
        return Clock(self.options.tz, self.naive_times)

    def names(self, available: Iterable[Any]) -> list[Any]:
        """The columns to read, each once."""
        names, available = list(dict.fromkeys(self.columns.values())), list(available)
        for name in names:
            if available.count(name) != 1:
                fault = "several columns" if name in available else "no column"
                raise ValueError(
                    f"the table has {fault} {name!r}; its columns are {available!r:.300}"
                )
        return names

    def empty(self) -> Scorecard:
        return Scorecard(Sums(self.options, self.nan_policy))

    def score(self, pieces: Iterable[Any], rows: int | None = None) -> Scorecard:
        """Each piece gives its columns by name. With `rows`, a long run shows its progress."""
        return self.summed(self._batches(pieces), rows, self.new_sample())

    def new_sample(self) -> Sample | None:
        return Sample(len(self.options.pred)) if self.follows_order else None

    def summed(
        self, batches: Iterable[LogBatch], rows: int | None = None, sample: Sample | None = None
    ) -> Scorecard:
        sums, first = Sums(self.options, self.nan_policy), 0
        sums.sample = sample
        try:
            with Progress(rows) as progress:
                for batch in batches:
                    sums.add(self._with_times_checked(batch), self.follows_order)
                    if sums.sample:
                        sums.sample.add(batch)
                    progress.show(first := first + len(batch.y_true))
        except InputError as error:
            row = None if error.row is None else first + error.row
            column = self.columns.get(error.column, error.column)
            raise InputError(column, row, error.cause, in_table=True) from None
        return Scorecard(sums)

    def _batches(self, pieces: Iterable[Any]) -> Iterator[LogBatch]:
        for piece in pieces:
            whole = {text: as_column(piece[name], text) for text, name in self.columns.items()}
            length = len(whole[self.options.true])
            if length <= MOST_ROWS:  # slicing a dataframe's column is slow
                yield self._batch(whole)
                continue
            for start, stop in spans(0, length, MOST_ROWS // 2):
                yield self._batch({text: column[start:stop] for text, column in whole.items()})

    def _batch(self, columns: dict[str, Any]) -> LogBatch:
        def floats(name: str) -> Floats:
            return as_floats(columns[name], name, 0)

        true, _, weight, by, time, *_ = self.options
        return LogBatch(
            floats(true),
            list(map(floats, self.options.predicted())),
            None if weight is None else floats(weight),
            [columns[name] for name in by],
            None if time is None else self._seconds(columns[time], time),
        )

    def _seconds(self, column: Any, name: str) -> Any:
        seconds = column_seconds(column, 0, name)
        looks_like_dates = _are_digits_of_dates(seconds[:1]) and _are_digits_of_dates(seconds)
        if looks_like_dates and np.all(time_kinds(column) == INSTANT):
            cause = f"is {seconds[0]:.0f}, but a number is epoch seconds; convert it to a date"
            raise InputError(name, 0, cause)
        if self.clock.is_utc:  # which saves looking at each of a column of Python objects
            return seconds
        return self.clock.instants(seconds, time_kinds(column), name)

    def _with_times_checked(self, batch: LogBatch) -> LogBatch:
        if self.options.time is None:
            return batch
        omit = omits(self.nan_policy)
        return batch._replace(
            seconds=checked_column(batch.seconds, self.options.time, omit, batch.weight)
        )


def _are_digits_of_dates(numbers: Any) -> bool:
    known = numbers[~np.isnan(numbers)]
    in_range = len(known) > 0 and known.min() >= FIRST_DAY and known.max() <= LAST_DAY
    return bool(in_range and (known % 10_000 < 1232).all() and (known % 100 < 32).all())


class Names:
    """Collects a job's columns, and gives each its name as text."""

    def __init__(self) -> None:
        self.columns: dict[str, Any] = {}

    def of(self, name: Any) -> str:
        if not isinstance(name, NAME_TYPES):
            raise TypeError(
                f"a table is scored by one name for each column, not a {type(name).__name__}; "
                "add it to the table as a column, or give score() the columns themselves"
            )
        text = str(name) or UNNAMED
        while self.columns.setdefault(text, name) != name:  # as 1 beside "1"
            text += "'"
        return text

    def if_any(self, name: Any) -> str | None:
        return None if name is None else self.of(name)

    def several(self, names: Sequence[Any] | Any) -> list[str]:
        return list(map(self.of, names if isinstance(names, list | tuple) else [names]))
