"""Turns the blocks of one file into rows, and says what is wrong with a value that does not fit."""

import re
import shlex
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files import numbers, stamps
from streamr2.files.keys import as_ids, as_keys
from streamr2.files.numbers import Style, is_text
from streamr2.files.request import (
    NOT_A_ROW,
    Format,
    Request,
    Rows,
    folded,
    matches,
    the_place_of,
)
from streamr2.files.sources import Source
from streamr2.inputs.columns import Floats, Mask
from streamr2.inputs.times import EARLIEST, LATEST

NO_MARK = "\1"  # the decimal mark of a column that has held only whole numbers so far
LIKE_A_MARKER = re.compile(r"-\d+(\.0*)?|\D{1,20}|#DIV/0!|0")
Columns = dict[str, Any]  # Arrow arrays, by the names in the request


class Fault(NamedTuple):
    """The first value of a block that cannot be read."""

    row: int  # from 0, without the block's blank rows
    name: str
    value: str
    is_time: bool


class FileReader:
    """Learns how a file writes its numbers and times from its blocks, in order.

    `carefully` reads a block and learns from it. Any thread may then read later blocks `quickly`,
    which gives up on a block that holds something new.
    """

    def __init__(
        self, source: Source, request: Request, form: Format, find_order: Callable[[], str]
    ) -> None:
        self.format, self._request, self._find_order = form, request, find_order
        self._constants = {
            name: list(source.partitions.values())[found[0]]
            for name in request.names
            if not matches(name, form.names) and (found := matches(name, source.partitions))
        }
        self._places = {
            name: the_place_of(name, form, request)
            for name in request.names
            if name not in self._constants
        }
        scored = [self._places[name] for name in request.numbers if name in self._places]
        if len(set(scored)) < len(scored):
            raise ValueError(
                "the actual values and a prediction, or two of those, are the same column"
            )
        self.places = list(dict.fromkeys(self._places.values()))
        given = Style(request.decimal, grouped=True) if request.decimal else None
        self._styles: dict[str, Style | None] = dict.fromkeys(request.numeric, given)
        self._marks: dict[int, str] = {}  # see Format.parse
        self._percent = False
        self._read_times: stamps.Reading | None = None

    def columns(self, block: Any, marks: dict[int, str]) -> Columns:
        parsed = self.format.parse(block, self.places, marks)
        whole = (c.combine_chunks() if hasattr(c, "chunks") else c for c in parsed)
        arrays = dict(zip(self.places, whole, strict=True))
        columns = {name: arrays[place] for name, place in self._places.items()}
        length = len(parsed[0]) if parsed else 0
        return columns | {
            n: pa.repeat(pa.scalar(v, pa.string()), length) for n, v in self._constants.items()
        }

    def time_column(self, columns: Columns) -> Any:
        return stamps.time_column([columns[name] for name in self._request.times], self._request)

    def quickly(self, block: Any) -> Rows | None:
        if self._request.times and not self._read_times:
            return None
        try:
            columns = self.columns(block, self._marks)
        except pa.ArrowInvalid:
            columns = self.columns(block, {})
        rows = self._converted(block, columns)
        return None if isinstance(rows, Fault) else rows

    def carefully(self, block: Any, rows_before: int) -> Rows:
        columns, request = self.columns(block, {}), self._request
        if len({pa.types.is_duration(columns[name].type) for name in request.numbers}) > 1:
            raise ValueError(
                "some of its actual values and predictions are durations, and some are plain "
                "numbers"
            )
        texts = {
            name: numbers.present(columns[name], request.missing)
            for name in request.numeric
            if is_text(columns[name])
        }
        if texts:
            self._learn_numbers(texts, is_first=not rows_before)
        if request.times and not self._read_times:
            self._read_times = stamps.settle(self.time_column(columns), request, self._find_order)
        rows = self._converted(block, columns)
        if isinstance(rows, Fault):
            self._refuse(rows, rows_before)
        return rows

    def _learn_numbers(self, texts: Columns, is_first: bool) -> None:
        """A column goes by its own values, or failing that by its neighbours'."""
        request = self._request
        if is_first:
            signs = [
                pc.all(pc.ends_with(texts[name], "%")).as_py()
                for name in request.numbers
                if name in texts
            ]
            self._percent = len(signs) == len(request.numbers) and any(signs) and False not in signs
        shown = {name: numbers.styles_shown(text) for name, text in texts.items()}
        everywhere = set(chain(*shown.values(), filter(None, self._styles.values())))
        for name, text in texts.items() if not request.decimal else ():
            styles = shown[name] | set(filter(None, [self._styles[name]]))
            if not styles and numbers.anywhere(text, "[.,]"):
                all_pointed = is_first and pc.all(pc.match_substring(text, ".")).as_py()
                has_commas = numbers.anywhere(text, ",")
                trusted = (self.format.point_is_decimal or all_pointed) and not has_commas
                styles = everywhere or ({Style()} if trusted else set())
            if len({style.decimal for style in styles}) == 1:
                self._styles[name] = max(styles)
            elif styles and not self._styles[name]:
                # The first mark that the column shows stands, and the other is refused.
                first = text.filter(pc.match_substring_regex(text, "[.,]"))[0].as_py()
                self._styles[name] = Style(max(".,", key=first.rfind))
        also_text = set(map(self._places.get, [*request.times, *request.keys, *request.ids]))
        self._marks = {
            place: style.decimal if style else NO_MARK
            for name, style in self._styles.items()
            if (place := self._places.get(name)) not in also_text
            and place is not None
            and not self._percent
        }

    def _converted(self, block: Any, columns: Columns) -> Rows | Fault:
        request, is_typed = self._request, self.format.is_typed
        values = {name: self._numbers(name, columns[name]) for name in request.numeric}
        finite = [np.isfinite(column) for column in values.values()]
        are_all_finite = all(column.all() for column in finite)
        # Only a row without any number can be blank, and looking takes a second parse.
        if not are_all_finite and not np.any(finite, axis=0).all():
            kept = ~self.format.blank_rows(block)
            if not kept.all():
                values = {name: column[kept] for name, column in values.items()}
                columns = {name: column.filter(kept) for name, column in columns.items()}
        # Each is a column's name, its values as written, which are bad, and whether they are times.
        suspects: list[tuple[str, Any, Mask, bool]] = []
        if not are_all_finite:
            suspects += [(n, columns[n], np.isinf(column), False) for n, column in values.items()]
        if weight := request.weight:
            suspects.append((weight, columns[weight], values[weight] < 0, False))
        seconds, time_name = None, " + ".join(request.times)
        if request.times:
            written = self.time_column(columns)
            seconds = np.full(len(written), np.nan)
            if self._read_times:
                seconds = request.clock.instants(*self._read_times(written), time_name)
            suspects.append((time_name, written, (seconds < EARLIEST) | (seconds >= LATEST), True))
        faults = [
            Fault(int(row), name, _as_written(written[row]), is_time)
            for name, written, is_bad, is_time in suspects
            for row in np.flatnonzero(is_bad & (values[weight] != 0) if weight else is_bad)[:1]
        ]
        if faults:
            return min(faults)
        keys = {name: as_keys(columns[name], is_typed) for name in request.keys}
        ids = as_ids([columns[name] for name in request.ids], is_typed) if request.ids else None
        return Rows(values, seconds, keys, ids)

    def _numbers(self, name: str, column: Any) -> Floats:
        style, markers = self._styles[name], self._request.missing
        if is_text(column):
            percent = self._percent and name != self._request.weight
            values = numbers.from_text(numbers.present(column, markers), style, percent)
        else:
            values = numbers.from_typed(column, name)
        return numbers.without_markers(values, markers, style, column.type)

    def _refuse(self, fault: Fault, rows_before: int) -> NoReturn:
        name, value, request = fault.name, fault.value, self._request
        is_header = folded(value) == folded(name)
        if is_header:
            cause = "the header stands here again; give the files one by one"
        elif fault.is_time and " 24:00" in value and not request.time_format:
            cause = f"{value[:60]!r} has the hour 24; number the hours of a day from 0 to 23"
        elif fault.is_time:
            cause = (
                f"{value[:60]!r} is not a time like the column's others, or with one meaning; "
                "pass --time-format, such as '%d.%m.%Y %H:%M %z'"
            )
        elif name == request.weight and re.match(r"[−-][\d.,]", value):
            cause = f"{value[:60]!r} is negative, which a weight cannot be"
        else:
            complaint = numbers.complaint(value, self._styles[name], bool(request.decimal))
            cause = f"{value[:60]!r} {complaint}"
        if (
            LIKE_A_MARKER.fullmatch(value)
            and not is_header
            and folded(value) not in ("true", "false")
        ):
            cause += f"; if it marks a missing value, pass --missing={shlex.quote(value)}"
        if self.format.has_lines and not numbers.is_number(value):
            cause += f"; if its line is not a row, {NOT_A_ROW}"
        raise ValueError(f"column {name!r}, row {rows_before + fault.row + 1}: {cause}")


def _as_written(value: Any) -> str:
    """A time beyond the year 9999 has no Python value, so it shows its number."""
    return str(value.value if pa.types.is_temporal(value.type) else value.as_py()).strip()
