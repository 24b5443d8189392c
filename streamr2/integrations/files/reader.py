"""Reads files batch by batch into scorecards, and stops at whatever it would have to guess."""

import csv
import re
import shlex
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import duckdb
import numpy as np

from streamr2.accumulators.columns import Floats
from streamr2.accumulators.scorecard import Columns, LogBatch
from streamr2.accumulators.times import EARLIEST, LATEST
from streamr2.integrations.files import numbers, stamps
from streamr2.integrations.files.layout import Layout, check_odd_lines, find_layout, folded
from streamr2.integrations.files.numbers import Style
from streamr2.integrations.files.sources import Source, tidied

BATCH = 1 << 17
SAMPLE = 5000
SETTINGS: Any = {
    "autoinstall_known_extensions": False,
    "enable_external_file_cache": False,  # it would grow with the file
    "disabled_optimizers": "common_subexpressions",  # it would run the slow readings on every row
    "temp_directory": "",
}


class Again(Exception):
    """The reader has learned how the file is spelled: drop its batches, and read it again."""


@dataclass
class Reader:
    sources: list[Source]
    columns: Columns
    cleanup: ExitStack
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    _styles: dict[tuple[str, str], Style] = field(default_factory=dict)
    _usual: Style | None = None  # set once any column has proved a decimal comma
    _mended: dict[str, Source] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shared = {self.columns.by, self.columns.time} & set(self.columns.numeric())
        self._plain = not (self.decimal or self.columns.missing or shared)
        self._database: Any = duckdb.connect(config=SETTINGS)
        self._database.sql("set timezone = 'UTC'; set enable_progress_bar_print = false")
        self._database.sql("set enable_progress_bar = true; set progress_bar_time = 0")

    def progress(self) -> float:
        """How much of the current file has been read, from 0 to 1."""
        return max(0.0, float(self._database.query_progress()) / 100)

    def batches(self, source: Source) -> Iterator[LogBatch]:
        layout = self._layout(source)
        plain = self._plain and layout.separator not in (None, ";")
        try:
            yield from self._read(source, layout, plain)
        except (duckdb.Error, OSError, ValueError) as error:
            if plain:
                self._plain = False
            elif (
                re.search("invalid state|kind of line end", str(error))
                and source.name not in self._mended
            ):
                self._mended[source.name] = tidied(source, 0, self.cleanup)
            else:
                raise
            raise Again from None

    def _read(self, source: Source, layout: Layout, plain: bool) -> Iterator[LogBatch]:
        """If `plain`, the scanner parses the numbers: that is faster, but stops at any oddity."""
        names = self.columns.numeric()
        if plain:
            columns = [layout.column(name)[0] for name in names]
            selected = [f"{column}::double" for column in columns]
            nulls = [""] if self.columns.by else ["", "NA", "null", "NULL"]
            table = layout.typed(set(columns), f"nullstr={nulls}")
        else:
            selected, table = (
                [
                    numbers.number_sql(
                        *layout.column(n), self._style(source, layout, n), self.columns.missing
                    )
                    for n in names
                ],
                self._rows(layout),
            )
        if self.columns.time:
            column, kind = layout.column(self.columns.time)
            sample = self._sample(layout, self.columns.time, 0, SAMPLE)[:200]
            selected.append(
                stamps.seconds_sql(column, kind, sample, self.date_order, self.columns.missing)
            )
            names.append(self.columns.time)
        if self.columns.by:
            selected.append(f"nullif({numbers.trimmed(layout.column(self.columns.by)[0])}, '')")
        self._database.sql("drop table if exists reject_errors; drop table if exists reject_scans")
        first = 0
        with self._database.sql(f"select {', '.join(selected)} from {table}").to_arrow_reader(
            BATCH
        ) as stream:
            for batch in stream:
                values = [
                    self._unmarked(c.to_numpy(zero_copy_only=False))
                    for c in batch.columns[: len(names)]
                ]
                if plain and batch[0].null_count and np.isnan(values).all(axis=0).any():
                    raise ValueError("a row may be empty")
                if fault := self._first_fault(names, values):
                    stream.close()
                    self._refuse(source, layout, fault[0], first + fault[1])
                seconds = values.pop() if self.columns.time else None
                named = dict(zip(names, values, strict=False))
                yield LogBatch(
                    named[self.columns.true],
                    [named[model] for model in self.columns.pred],
                    named[self.columns.weight] if self.columns.weight else None,
                    batch.columns[-1] if self.columns.by else None,
                    seconds,
                )
                first += len(batch)
        if not plain:
            check_odd_lines(self._database, layout)

    def _layout(self, source: Source) -> Layout:
        source = self._mended.get(source.name, source)
        layout = find_layout(self._database, source, self.columns.names(), self.separator)
        if layout.untidy:
            self._mended[source.name] = tidied(source, layout.title_lines, self.cleanup)
            return self._layout(source)
        return layout

    def _rows(self, layout: Layout) -> str:
        """The table less empty rows and comments. One unused column speaks for the rest."""
        if not layout.separator:
            return layout.table
        used = {layout.column(name)[0] for name in self.columns.names()}
        every = [f"c{i}" for i in range(len(layout.names))]
        judged = [c for c in every if c in used] + [c for c in every if c not in used][:1]
        filled = " or ".join(f"{c} is not null" for c in judged)
        numeric = f"regexp_full_match(trim({layout.column(self.columns.true)[0]}), '[-+.,eE0-9]+')"
        comment = f"c0[1] = '#' and trim(c0[2]) = '' and not coalesce({numeric}, false)"
        return f"{layout.table} where ({filled}) and ({comment}) is not true"

    def _style(self, source: Source, layout: Layout, name: str) -> Style:
        if self.decimal:
            return Style(self.decimal, grouped=True)
        # Where fields end in semicolons, 1.234 is often 1234.
        usual = self._usual or Style(proven=layout.separator != ";")
        return self._styles.get((source.name, name), usual)

    def _unmarked(self, values: Floats) -> Floats:
        """A numeric marker matches by value, so -999 also stands for -999.0."""
        for marker in self.columns.missing:
            with suppress(ValueError):
                values = np.where(values == float(marker.replace(",", ".")), np.nan, values)
        return values

    def _first_fault(self, names: list[str], values: list[Floats]) -> tuple[str, int] | None:
        weight = values[names.index(self.columns.weight)] if self.columns.weight else None
        faults = []
        for i, (name, column) in enumerate(zip(names, values, strict=True)):
            bad = np.isinf(column)
            if name == self.columns.weight:
                bad |= column < 0
            if self.columns.time and i == len(names) - 1:
                bad |= (column < EARLIEST) | (column >= LATEST)
            if bad.any() and (bad := bad if weight is None else bad & (weight != 0)).any():
                faults.append((name, int(bad.argmax())))
        return min(faults, key=lambda fault: fault[1], default=None)

    def _sample(self, layout: Layout, name: str, first: int, count: int) -> list[str]:
        column = numbers.trimmed(layout.column(name)[0])
        query = f"select {column} from {self._rows(layout)} limit {count} offset {first}"
        texts = [text for (text,) in self._database.sql(query).fetchall()]
        markers = {*numbers.MISSING, *(marker.lower() for marker in self.columns.missing)}
        return [text for text in texts if text and text.lower() not in markers]

    def _infer_style(self, layout: Layout, name: str, row: int) -> Style | None:
        samples = {
            n: self._sample(layout, n, max(0, row - SAMPLE // 2), SAMPLE)
            for n in self.columns.numeric()
        }
        own = samples.pop(name)
        return numbers.infer_style(
            own, list(chain(*samples.values())), comma_seen=bool(self._usual)
        )

    def _refuse(self, source: Source, layout: Layout, name: str, row: int) -> None:
        """Learn the spelling that a value failed on and start again, or say what is wrong."""
        value = self._sample(layout, name, row, 1)[0]
        shown = f"{value[:60]!r}"
        if folded(value) == folded(name):
            cause = "the header stands here again; give the files one by one"
        elif name == self.columns.time:
            cause = self._time_fault(name, value)
        elif name == self.columns.weight and re.match(r"[−-][\d.,]", value):
            cause = f"{shown} is negative, which a weight cannot be"
        elif re.fullmatch(r"[+−-]?[\d\s'.,]*\d[.,][\d.,]*([eE][+-]?\d+)?", value):
            cause = self._mark_fault(source, layout, name, row, value)
        else:
            cause = f"{shown} is not a finite number"
        if re.fullmatch(r"-\d+(\.0*)?|\D{1,20}|#DIV/0!", value) and folded(value) not in (
            folded(name),
            "true",
            "false",
        ):
            cause += f"; if it marks a missing value, pass --missing={shlex.quote(value)}"
        raise ValueError(f"column {name!r}, row {row + 1}: {cause}")

    def _mark_fault(self, source: Source, layout: Layout, name: str, row: int, value: str) -> str:
        if self.decimal:
            return f"{value[:60]!r} does not fit --decimal '{self.decimal}'"
        style = self._infer_style(layout, name, row)
        if (
            style
            and style != self._style(source, layout, name)
            and (source.name, name) not in self._styles
        ):
            self._styles[source.name, name] = style
            if style.decimal == ",":
                self._usual, self._plain = Style(","), False
            raise Again
        mark = "," if "," in value else "."
        if numbers.could_be_thousands(value, mark):
            return (
                f"{value!r} could be a decimal or have a thousands separator; "
                f"pass --decimal '{mark}' for the first, or --decimal '{numbers.OTHER[mark]}'"
            )
        return f"{value[:60]!r} does not fit the column's other numbers"

    def _time_fault(self, name: str, value: str) -> str:
        if self.date_order or not stamps.NUMERIC_DATE.match(value):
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
        words: set[str] = set()
        for source in (source for source in self.sources if source.magic()):
            layout = self._layout(source)
            column = layout.column(name)[0]
            query = f"select distinct {stamps.date_words(column)} from {layout.table}"
            words.update(text for (text,) in self._database.sql(query).fetchall() if text)
        dates = sorted(text for text in words if stamps.NUMERIC_DATE.fullmatch(text))
        readings: dict[tuple[float, ...], str] = {}
        for order in stamps.ORDERS:
            query = (
                f"select list(epoch({stamps.date_sql('words', order)})) from unnest($1) as t(words)"
            )
            reading = tuple(self._database.execute(query, [dates]).fetchall()[0][0] or [None])
            if None not in reading:
                readings.setdefault(reading, order)
        return list(readings.values())


@contextmanager
def blamed_on(source: Source) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(
            f"{source.name}: it is not Parquet, UTF-8 text or gzipped text; save it as UTF-8"
        ) from None
    except (duckdb.Error, OSError, ValueError, EOFError, zlib.error, csv.Error) as error:
        raise ValueError(f"{source.name}: {str(error).strip().splitlines()[0]}") from None
