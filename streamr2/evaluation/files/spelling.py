"""Learns how the files spell numbers and dates, from the values that failed to read."""

import re
import shlex
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple, NoReturn

from streamr2.evaluation.files import numbers, stamps
from streamr2.evaluation.files.layout import Layout, folded
from streamr2.evaluation.files.numbers import Style
from streamr2.evaluation.scorecard import Columns

SAMPLE = 5000


class Again(Exception):
    """The reader has learned how the file is spelled: drop its batches, and read it again."""


class Hints(NamedTuple):
    """What the user has settled."""

    separator: str | None
    decimal: str | None
    date_order: str | None


class Spelling:
    def __init__(
        self, database: Any, columns: Columns, hints: Hints, layouts: Callable[[], Iterable[Layout]]
    ) -> None:
        self._database, self._columns, self._layouts = database, columns, layouts
        self._decimal, self.date_order = hints.decimal, hints.date_order
        self._styles: dict[tuple[str, str], Style] = {}  # by file and column
        self._comma_seen = False

    def style(self, layout: Layout, name: str) -> Style:
        if self._decimal:
            return Style(self._decimal, grouped=True)
        # Where fields end in semicolons, 1.234 is often 1234.
        usual = Style(",") if self._comma_seen else Style(proven=layout.separator != ";")
        return self._styles.get((layout.file, name), usual)

    def decimal_mark(self, layout: Layout) -> str | None:
        """The mark of delimited text, if all its columns are known to share one."""
        styles = [self.style(layout, name) for name in self._columns.numeric()]
        shared = all(style.proven and style.decimal == styles[0].decimal for style in styles)
        return styles[0].decimal if layout.separator and shared else None

    def rows(self, layout: Layout) -> str:
        """The table less empty rows and comments. One unused column speaks for the rest."""
        if not layout.separator:
            return layout.table
        used = {layout.column(name)[0] for name in self._columns.names()}
        every = [f"c{i}" for i in range(len(layout.names))]
        judged = [c for c in every if c in used] + [c for c in every if c not in used][:1]
        filled = " or ".join(f"{c} is not null" for c in judged)
        numeric = f"regexp_full_match(trim({layout.column(self._columns.true)[0]}), '[-+.,eE0-9]+')"
        comment = f"c0[1] = '#' and trim(c0[2]) = '' and not coalesce({numeric}, false)"
        return f"{layout.table} where ({filled}) and ({comment}) is not true"

    def sample(self, layout: Layout, name: str, first: int, count: int = SAMPLE) -> list[str]:
        """A column's values as text, less the missing ones."""
        column = numbers.trimmed(layout.column(name)[0])
        query = f"select {column} from {self.rows(layout)} limit {count} offset {first}"
        texts = [text for (text,) in self._database.sql(query).fetchall()]
        markers = {*numbers.MISSING, *(marker.lower() for marker in self._columns.missing)}
        return [text for text in texts if text and text.lower() not in markers]

    def learn_or_refuse(self, layout: Layout, name: str, row: int) -> NoReturn:
        """Learn the spelling that a value failed on and start again, or say what is wrong."""
        value = self.sample(layout, name, row, 1)[0]
        if folded(value) == folded(name):
            cause = "the header stands here again; give the files one by one"
        elif name == self._columns.time:
            cause = self._time_fault(name, value)
        elif name == self._columns.weight and re.match(r"[−-][\d.,]", value):
            cause = f"{value[:60]!r} is negative, which a weight cannot be"
        elif re.fullmatch(r"[+−-]?[\d\s'.,]*\d[.,][\d.,]*([eE][+-]?\d+)?", value):
            cause = self._mark_fault(layout, name, row, value)
        else:
            cause = f"{value[:60]!r} is not a finite number"
        marker_like = re.fullmatch(r"-\d+(\.0*)?|\D{1,20}|#DIV/0!", value)
        if marker_like and folded(value) not in (folded(name), "true", "false"):
            cause += f"; if it marks a missing value, pass --missing={shlex.quote(value)}"
        raise ValueError(f"column {name!r}, row {row + 1}: {cause}")

    def _mark_fault(self, layout: Layout, name: str, row: int, value: str) -> str:
        if self._decimal:
            return f"{value[:60]!r} does not fit --decimal '{self._decimal}'"
        first = max(0, row - SAMPLE // 2)
        samples = {n: self.sample(layout, n, first) for n in self._columns.numeric()}
        own = samples.pop(name)
        style = numbers.infer_style(own, list(chain(*samples.values())), self._comma_seen)
        if style and style != self.style(layout, name) and (layout.file, name) not in self._styles:
            self._styles[layout.file, name] = style
            self._comma_seen |= style.decimal == ","
            raise Again
        mark = "," if "," in value else "."
        if numbers.could_be_thousands(value, mark):
            return (
                f"{value!r} could be a decimal or have a thousands separator; "
                f"pass --decimal '{mark}' for the first, or --decimal '{numbers.OTHER[mark]}'"
            )
        return f"{value[:60]!r} does not fit the column's other numbers"

    def _time_fault(self, name: str, value: str) -> str:
        if self.date_order or not re.match(stamps.NUMERIC_DATE, value):
            return f"{value[:60]!r} is not a time that is known here (2024-01-31T12:00:00+01:00 is)"
        orders = self._date_orders(name)
        if len(orders) == 1:
            self.date_order = orders[0]
            raise Again
        fits = "several orders fit" if orders else "no one order fits"
        return (
            f"{value[:60]!r} could have the day or the month first, and {fits} the column; "
            f"pass --date-order {' or '.join(orders or stamps.ORDERS)}"
        )

    def _date_orders(self, name: str) -> list[str]:
        """The orders of day, month and year that make every date in every file valid."""
        dates: set[str] = set()
        for layout in self._layouts():
            date = f"regexp_extract({layout.column(name)[0]}::varchar, '{stamps.NUMERIC_DATE}')"
            texts = self._database.sql(f"select distinct {date} from {layout.table}").fetchall()
            dates.update(" ".join(re.findall(r"\d+", text)) for (text,) in texts if text)
        readings: dict[tuple[float, ...], str] = {}
        for order in stamps.ORDERS:
            seconds = f"list(epoch({stamps.date_sql('words', order)}))"
            query = f"select {seconds} from unnest($1::varchar[]) as t(words)"
            reading = self._database.execute(query, [sorted(dates)]).fetchall()[0][0] or [None]
            if None not in reading:
                readings.setdefault(tuple(reading), order)
        return list(readings.values())
