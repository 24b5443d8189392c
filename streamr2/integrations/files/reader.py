"""Reads files batch by batch into scorecards, and stops at whatever it would have to guess."""

import csv
import re
import shlex
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb
import numpy as np

from streamr2.accumulators.columns import Floats
from streamr2.accumulators.scorecard import Columns, LogBatch
from streamr2.accumulators.times import EARLIEST, LATEST
from streamr2.integrations.files import numbers, stamps
from streamr2.integrations.files.layout import Layout, check_odd_lines, find_layout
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
    _mended: dict[str, Source] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._database: Any = duckdb.connect(config=SETTINGS)
        self._database.sql("set timezone = 'UTC'; set enable_progress_bar_print = false")

    def progress(self) -> float:
        """How much of the current file has been read, from 0 to 1."""
        return max(0.0, float(self._database.query_progress()) / 100)

    def batches(self, source: Source) -> Iterator[LogBatch]:
        with self._mending_line_ends(source):
            layout = self._layout(source)
            names = self.columns.numeric()
            selected = [self._number_sql(source, layout, name) for name in names]
            if self.columns.time:
                column, kind = layout.column(self.columns.time)
                sample = self._sample(layout, self.columns.time, 0, 200)
                selected.append(
                    stamps.seconds_sql(column, kind, sample, self.date_order, self.columns.missing)
                )
                names.append(self.columns.time)
            if self.columns.by:
                selected.append(f"nullif({numbers.trimmed(layout.column(self.columns.by)[0])}, '')")
            query = f"select {', '.join(selected)} from {self._rows(layout)}"
            first = 0
            self._database.sql(
                "drop table if exists reject_errors; drop table if exists reject_scans"
            )
            stream = self._database.sql(query).to_arrow_reader(BATCH)
            for batch in stream:
                values = [self._unmarked(c.to_numpy()) for c in batch.columns[: len(names)]]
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
            check_odd_lines(self._database, layout)

    @contextmanager
    def _mending_line_ends(self, source: Source) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, ValueError) as error:
            if (
                not re.search("invalid state|kind of line end", str(error))
                or source.name in self._mended
            ):
                raise
            self._mended[source.name] = tidied(source, 0, self.cleanup)
            raise Again from None

    def _layout(self, source: Source) -> Layout:
        source = self._mended.get(source.name, source)
        layout = find_layout(self._database, source, self.columns.names(), self.separator)
        if layout.untidy:
            self._mended[source.name] = tidied(source, layout.title_lines, self.cleanup)
            return self._layout(source)
        return layout

    def _rows(self, layout: Layout) -> str:
        """The table without its empty rows. One unused column speaks for the rest, to save time."""
        if not layout.separator:
            return layout.table
        used = {layout.column(name)[0] for name in self.columns.names()}
        every = [f"c{i}" for i in range(len(layout.names))]
        judged = [c for c in every if c in used] + [c for c in every if c not in used][:1]
        return f"{layout.table} where {' or '.join(f'{c} is not null' for c in judged)}"

    def _number_sql(self, source: Source, layout: Layout, name: str) -> str:
        style = (
            Style(self.decimal, grouped=True)
            if self.decimal
            else self._styles.get((source.name, name))
        )
        if style is None and layout.separator == ";":
            # Where fields end in semicolons, 1.234 among whole numbers is often 1234.
            values = self._sample(layout, name, 0, 200)
            dotted = [text for text in values if "." in text]
            if 0 < len(dotted) < len(values) and all(
                numbers.could_be_thousands(t, ".") for t in dotted
            ):
                style = self._infer_style(layout, name, 0)
                if style is None:
                    raise ValueError(f"column {name!r}: {_ambiguous(dotted[0].strip(), '.')}")
        return numbers.number_sql(*layout.column(name), style or Style(), self.columns.missing)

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
        return [text for text in texts if text and text.lower() not in numbers.MISSING]

    def _infer_style(self, layout: Layout, name: str, row: int) -> Style | None:
        samples = {
            n: self._sample(layout, n, max(0, row - SAMPLE // 2), SAMPLE)
            for n in self.columns.numeric()
        }
        return numbers.infer_style(
            samples.pop(name), [t for texts in samples.values() for t in texts]
        )

    def _refuse(self, source: Source, layout: Layout, name: str, row: int) -> None:
        """Learn the spelling that a value failed on and start again, or say what is wrong."""
        value = self._sample(layout, name, row, 1)[0]
        shown = f"{value[:60]!r}"
        flag = f"if it marks a missing value, pass --missing={shlex.quote(value[:60])}"
        if name == self.columns.time:
            cause = (
                f"{shown} is not a time that is known here (2024-01-31T12:00:00+01:00 is); {flag}"
            )
            if stamps.NUMERIC_DATE.match(value) and not self.date_order:
                orders = self._date_orders(name)
                if len(orders) == 1:
                    self.date_order = orders[0]
                    raise Again
                fits = "several orders fit" if orders else "no one order fits"
                cause = (
                    f"{shown} could have the day or the month first, and {fits} the column; "
                    f"pass --date-order {' or '.join(orders or stamps.ORDERS)}"
                )
        elif re.fullmatch(r"[+−-]?[\d\s'.,]*[.,][\d.,]*([eE][+-]?\d+)?", value):
            style = (
                None
                if self.decimal or (source.name, name) in self._styles
                else self._infer_style(layout, name, row)
            )
            if style not in (None, Style()):
                self._styles[source.name, name] = style
                raise Again
            mark = "," if "," in value else "."
            cause = f"{shown} does not fit the column's other numbers, or --decimal; {flag}"
            if numbers.could_be_thousands(value, mark) and not self.decimal:
                cause = _ambiguous(value, mark)
        else:
            cause = f"{shown} is not a finite number; {flag}"
        if name == self.columns.weight and re.match(r"[−-][\d.,]", value):
            cause = f"{shown} is negative, which a weight cannot be; {flag}"
        raise ValueError(f"column {name!r}, row {row + 1}: {cause}")

    def _date_orders(self, name: str) -> list[str]:
        """The orders of day, month and year that make every date in every file valid."""
        words: set[str] = set()
        for source in self.sources:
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


def _ambiguous(value: str, mark: str) -> str:
    return (
        f"{value!r} could be a decimal or have a thousands separator; "
        f"pass --decimal '{mark}' for the first, or --decimal '{numbers.OTHER[mark]}'"
    )


@contextmanager
def blamed_on(source: Source) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(
            f"{source.name}: it is not UTF-8 text or Parquet; save it as UTF-8"
        ) from None
    except (duckdb.Error, OSError, ValueError, EOFError, zlib.error, csv.Error) as error:
        raise ValueError(f"{source.name}: {str(error).strip().splitlines()[0]}") from None
