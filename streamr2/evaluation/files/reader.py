"""Reads files batch by batch, and stops at whatever it would have to guess."""

import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import duckdb
import numpy as np

from streamr2.evaluation.engines.frames import gathered
from streamr2.evaluation.files import numbers, stamps
from streamr2.evaluation.files.layout import Layout, check_odd_lines, find_layout
from streamr2.evaluation.files.sources import Source, tidied
from streamr2.evaluation.files.spelling import Again, Hints, Spelling
from streamr2.evaluation.scorecard import Columns, LogBatch
from streamr2.inputs.columns import Floats
from streamr2.inputs.times import EARLIEST, LATEST

BATCH, GROUPED_BATCH = 1 << 17, 1 << 20
SETTINGS: Any = {
    "autoinstall_known_extensions": False,
    "enable_external_file_cache": False,  # it would grow with the file
    "disabled_optimizers": "common_subexpressions",  # it would run the slow readings on every row
    "temp_directory": "",
}


class Reader:
    def __init__(
        self, sources: list[Source], columns: Columns, hints: Hints, cleanup: ExitStack
    ) -> None:
        self._columns, self._separator, self._cleanup = columns, hints.separator, cleanup
        self._mended: dict[str, Source] = {}
        # The scanner parses numbers faster than SQL does, but stops at any oddity.
        self._trust_scanner = not {columns.by, columns.time} & set(columns.numeric())
        self._database: Any = duckdb.connect(config=SETTINGS)
        self._database.sql("set timezone = 'UTC'; set enable_progress_bar_print = false")
        self._database.sql("set enable_progress_bar = true; set progress_bar_time = 0")
        self._spelling = Spelling(
            self._database, columns, hints, lambda: (self._layout(s) for s in sources if s.magic())
        )

    def progress(self) -> float:
        """How much of the current file has been read, from 0 to 1."""
        return max(0.0, float(self._database.query_progress()) / 100)

    def batches(self, source: Source) -> Iterator[LogBatch]:
        layout = self._layout(source)
        mark = self._spelling.decimal_mark(layout) if self._trust_scanner else None
        try:
            query = self._query(layout, mark)
            may_be_slow = self._columns.time or (layout.separator and not mark)
            if may_be_slow and source.path.stat().st_size > 1 << 22:
                list(self._read(layout, mark, f"{query} limit 2000"))  # to learn before the work
            yield from self._read(layout, mark, query)
        except (duckdb.Error, OSError, ValueError) as error:
            line_ends = re.search("invalid state|kind of line end", str(error))
            if mark:
                self._trust_scanner = False
            elif line_ends and source.name not in self._mended:
                self._mended[source.name] = tidied(source, 0, self._cleanup)
            else:
                raise
            raise Again from None

    def _layout(self, source: Source) -> Layout:
        source = self._mended.get(source.name, source)
        layout = find_layout(self._database, source, self._columns.names(), self._separator)
        if layout.untidy:
            self._mended[source.name] = tidied(source, layout.title_lines, self._cleanup)
            return self._layout(source)
        return layout

    def _query(self, layout: Layout, mark: str | None) -> str:
        """The numbers, any time, any group. Given a decimal `mark`, the scanner reads numbers."""
        columns, spelling = self._columns, self._spelling
        if mark:
            selected = [layout.column(name)[0] for name in columns.numeric()]
            # NA is not made a null here, as the scanner drops a row's surplus nulls unasked.
            table = layout.typed(set(selected), f"decimal_separator='{mark}'")
            selected = [f"{column}::double" for column in selected]
        else:
            table = spelling.rows(layout)
            selected = [
                numbers.number_sql(*layout.column(n), spelling.style(layout, n), columns.missing)
                for n in columns.numeric()
            ]
        if columns.time:
            sample = spelling.sample(layout, columns.time, 0)[:200]
            time = layout.column(columns.time)
            selected.append(stamps.seconds_sql(*time, sample, spelling.date_order, columns.missing))
        if columns.by:
            selected.append(f"nullif({numbers.trimmed(layout.column(columns.by)[0])}, '')")
        return f"select {', '.join(selected)} from {table}"

    def _read(self, layout: Layout, mark: str | None, query: str) -> Iterator[LogBatch]:
        columns, first = self._columns, 0
        names = [*columns.numeric(), *filter(None, [columns.time])]
        keeps_odd_lines = layout.separator and not mark
        if keeps_odd_lines:
            self._database.sql("drop table if exists reject_errors")
            self._database.sql("drop table if exists reject_scans")
        with self._database.sql(query).to_arrow_reader(BATCH) as stream:
            for batch in gathered(stream, GROUPED_BATCH) if columns.by else stream:
                values = list(map(self._floats, batch.columns[: len(names)]))
                if mark and batch[0].null_count and np.isnan(values).all(axis=0).any():
                    raise ValueError("a row may be empty")
                if fault := self._first_fault(names, values):
                    stream.close()
                    self._spelling.learn_or_refuse(layout, fault[0], first + fault[1])
                seconds = values.pop() if columns.time else None
                named = dict(zip(names, values, strict=False))
                yield LogBatch(
                    named[columns.true],
                    [named[model] for model in columns.pred],
                    named[columns.weight] if columns.weight else None,
                    batch.columns[-1] if columns.by else None,
                    seconds,
                )
                first += len(batch)
        if keeps_odd_lines:
            check_odd_lines(self._database, layout)

    def _floats(self, column: Any) -> Floats:
        """A numeric marker matches by value, so -999 also stands for -999.0."""
        values: Floats = column.to_numpy(zero_copy_only=False)
        for marker in self._columns.missing:
            with suppress(ValueError):
                values = np.where(values == float(marker.replace(",", ".")), np.nan, values)
        return values

    def _first_fault(self, names: list[str], values: list[Floats]) -> tuple[str, int] | None:
        weight = values[names.index(self._columns.weight)] if self._columns.weight else None
        faults = []
        for i, (name, column) in enumerate(zip(names, values, strict=True)):
            bad = np.isinf(column)
            if name == self._columns.weight:
                bad |= column < 0
            if self._columns.time and i == len(names) - 1:
                bad |= (column < EARLIEST) | (column >= LATEST)
            if bad.any() and (bad := bad if weight is None else bad & (weight != 0)).any():
                faults.append((name, int(bad.argmax())))
        return min(faults, key=lambda fault: fault[1], default=None)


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
