"""Reads one file: settles its form, and turns its blocks into rows."""

import os
import re
import shlex
import unicodedata
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files import numbers, stamps
from streamr2.files.delimited import Delimited
from streamr2.files.json_records import START, JSONRecords
from streamr2.files.numbers import Style, is_text
from streamr2.files.request import Format, Request, folded, matches, place_of
from streamr2.files.sources import Source, check_no_table_format
from streamr2.files.typed import PERIOD_FIELDS, Feather, Parquet, workbook_text
from streamr2.inputs.columns import Floats
from streamr2.inputs.times import DAY, EARLIEST, LATEST, column_seconds
from streamr2.inputs.zones import as_zone, on_clock
from streamr2.saving.files import IS_A_DATABASE, SQLITE_MAGIC

SMALL_FILE = 4 << 20
NO_MARK = "\1"  # for a column that has held only whole numbers so far
LIKE_A_MARKER = re.compile(r"-\d+(\.0*)?|\D{1,20}|#DIV/0!|0")
OTHER_FORMATS = {
    rb"BZh\d1AY": "packed with bzip2",
    rb"\xfd7zXZ": "packed with xz",
    rb"\x04\x22\x4d\x18": "packed with LZ4",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF|CDF[\x01\x02]": "HDF5 or NetCDF",
    rb"ORC\x11|ORC\n": "ORC",
    rb"Obj\x01": "Avro",
    rb"%PDF": "a PDF",
    rb"PAR1|ARROW1|PK\x03\x04": "Parquet, Feather or a workbook, but packed",
}


class Rows(NamedTuple):
    numbers: dict[str, Floats]
    seconds: Floats | None
    keys: dict[str, Any]  # Arrow text


def open_format(
    source: Source, request: Request, position: list[int], tables_checked: set[str]
) -> Format:
    """By content, whatever the file's name."""
    wanted = [name for name in request.names if not matches(name, source.partitions)]
    with open(source.path, "rb", buffering=0) as file:
        magic = file.read(len(SQLITE_MAGIC))
    if magic.startswith(b"PAR1"):
        check_no_table_format(os.path.dirname(os.path.abspath(source.path)), tables_checked)
        return Parquet(source.path, source.size < SMALL_FILE)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return Feather(source.path, is_stream=magic[0] == 0xFF)
    if magic.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        as_csv = request._replace(separator=",", quote="double")
        return Delimited(workbook_text(source.path, request, wanted), as_csv, wanted)
    if magic == SQLITE_MAGIC:
        raise ValueError(f"this {IS_A_DATABASE}")
    chunks = source.chunks(request.encoding, position)
    start = next(chunks, b"")
    for pattern, what in OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise ValueError(
                f"this is {what}; give text (plain, gzip or zstd), Parquet, Feather or a workbook"
            )
    if 10 * start[:1000].count(0) > len(start[:1000]):
        raise ValueError("this is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
    if found := START.match(start):
        return JSONRecords(lambda: source.chunks(request.encoding, position), found, wanted)
    return Delimited(chain([start], chunks), request, wanted)


class FileReader:
    """`quickly` reads a block on any thread, if it holds nothing new. `carefully` goes in order."""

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
            n: place_of(n, form.names, request, form.advice)
            for n in request.names
            if n not in self._constants
        }
        scored = [self._places[name] for name in request.numbers if name in self._places]
        if len(set(scored)) < len(scored):
            raise ValueError(
                "the actual values and a prediction, or two of those, are the same column"
            )
        self.places = list(dict.fromkeys(self._places.values()))
        given = Style(request.decimal, grouped=True) if request.decimal else None
        self._styles: dict[str, Style | None] = dict.fromkeys(request.numeric, given)
        self._percent, self.rows = False, 0
        self._read_times: stamps.Reading | None = None
        # The decimal marks of the columns that the parser can read as numbers itself.
        self._marks: dict[int, str] = {}

    def columns(self, block: Any, marks: dict[int, str]) -> dict[str, Any]:
        parsed = self.format.parse(block, self.places, marks)
        whole = (c.combine_chunks() if hasattr(c, "chunks") else c for c in parsed)
        arrays = dict(zip(self.places, whole, strict=True))
        columns = {name: arrays[place] for name, place in self._places.items()}
        length = len(parsed[0]) if parsed else 0
        return columns | {
            n: pa.repeat(pa.scalar(v, pa.string()), length) for n, v in self._constants.items()
        }

    def quickly(self, block: Any) -> Rows | None:
        try:
            columns = self.columns(block, self._marks)
        except pa.ArrowInvalid:
            columns = self.columns(block, {})
        if self._request.time and not self._read_times:
            return None
        rows, bad = self._converted(block, columns)
        return None if bad else rows

    def carefully(self, block: Any) -> Rows:
        """Settles what this block is the first to show, or says what is wrong with it."""
        columns, request = self.columns(block, {}), self._request
        texts = {
            n: numbers.present(columns[n], request.missing)
            for n in request.numeric
            if is_text(columns[n])
        }
        if len({pa.types.is_duration(columns[name].type) for name in request.numbers}) > 1:
            raise ValueError(
                "some of its actual values and predictions are durations, and some are plain "
                "numbers"
            )
        if texts:
            self._settle_numbers(texts)
        if request.time and not self._read_times:
            self._settle_times(columns[request.time])
        rows, bad = self._converted(block, columns)
        if bad:
            self._refuse(*bad, columns)
        return rows

    def _settle_numbers(self, texts: dict[str, Any]) -> None:
        """A column goes by its own values, or failing that by its neighbours'."""
        request, is_first = self._request, not self.rows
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
                # The first that it shows stands, and the other is refused.
                first = text.filter(pc.match_substring_regex(text, "[.,]"))[0].as_py()
                self._styles[name] = Style(max(".,", key=first.rfind))
        also_text = {self._places.get(name) for name in (request.time, *request.keys) if name}
        self._marks = {
            place: style.decimal if style else NO_MARK
            for name, style in self._styles.items()
            if (place := self._places.get(name)) not in also_text
            and place is not None
            and not self._percent
        }

    def time_column(self, column: Any) -> Any:
        if is_text(column):
            return numbers.present(column, self._request.missing)
        if pa.types.is_struct(column.type) and column.type.names == PERIOD_FIELDS:
            return pc.struct_field(column, [0])
        return column

    def _settle_times(self, column: Any) -> None:
        is_period = pa.types.is_struct(column.type)
        column, request = self.time_column(column), self._request
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            self._read_times = lambda column: column_seconds(column, 0).astype(float)
        elif pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
            raise ValueError(f"column {request.time!r} holds {column.type}, not times")
        elif column.null_count < len(column):
            self._read_times = stamps.settle(column, request.time_format, self._find_order)
        read = self._read_times
        if read and request.tz != "UTC" and (is_period or _are_dates(column, read)):
            self._read_times = lambda column: on_clock(read(column), as_zone(request.tz))

    def _converted(
        self, block: Any, columns: dict[str, Any]
    ) -> tuple[Rows, tuple[str, int, int] | None]:
        """The rows; and the first bad value's column, its place in the block and its row there."""
        request = self._request
        values = {name: self._numbers(name, columns[name]) for name in request.numeric}
        faults = {name: np.isinf(column) for name, column in values.items()}
        seconds = None
        if request.time:
            times = self.time_column(columns[request.time])
            seconds = self._read_times(times) if self._read_times else np.full(len(times), np.nan)
            if not is_text(columns[request.time]):
                seconds = np.where(_is_marker(times, request.missing), np.nan, seconds)
            out_of_range = (seconds < EARLIEST) | (seconds >= LATEST)
            faults[request.time] = faults.get(request.time, False) | out_of_range
        if request.weight:
            faults[request.weight] |= values[request.weight] < 0
            faults = {name: fault & (values[request.weight] != 0) for name, fault in faults.items()}
        keys = {name: _as_keys(columns[name]) for name in request.keys}
        kept = None
        if values and not np.isfinite(next(iter(values.values()))).all():
            doubtful = ~np.any([np.isfinite(column) for column in values.values()], axis=0)
            kept = ~self.format.are_no_rows(block, doubtful) if doubtful.any() else None
        if kept is not None and not kept.all():
            values = {name: column[kept] for name, column in values.items()}
            faults = {name: fault[kept] for name, fault in faults.items()}
            keys = {name: column.filter(kept) for name, column in keys.items()}
            seconds = None if seconds is None else seconds[kept]
        firsts = [(int(fault.argmax()), name) for name, fault in faults.items() if fault.any()]
        if not firsts:
            return Rows(values, seconds, keys), None
        row, name = min(firsts)
        place = row if kept is None else int(np.flatnonzero(kept)[row])
        return Rows(values, seconds, keys), (name, place, row)

    def _numbers(self, name: str, column: Any) -> Floats:
        style, markers = self._styles[name], self._request.missing
        if is_text(column):
            percent = self._percent and name != self._request.weight
            values = numbers.from_text(numbers.present(column, markers), style, percent)
        else:
            values = numbers.from_typed(column, name)
        return numbers.without_markers(values, markers, style, column.type)

    def _refuse(self, name: str, place: int, row: int, columns: dict[str, Any]) -> NoReturn:
        value, request = str(columns[name][place].as_py()).strip(), self._request
        if folded(value) == folded(name):
            cause = "the header stands here again; give the files one by one"
        elif name == request.time:
            cause = (
                f"{value[:60]!r} is not a time like the column's others, or with one meaning; "
                "pass --time-format, such as '%d.%m.%Y %H:%M %z'"
            )
        elif name == request.weight and re.match(r"[−-][\d.,]", value):
            cause = f"{value[:60]!r} is negative, which a weight cannot be"
        else:
            complaint = numbers.complaint(value, self._styles[name], bool(request.decimal))
            cause = f"{value[:60]!r} {complaint}"
        if LIKE_A_MARKER.fullmatch(value) and folded(value) not in (folded(name), "true", "false"):
            cause += f"; if it marks a missing value, pass --missing={shlex.quote(value)}"
        raise ValueError(f"column {name!r}, row {self.rows + row + 1}: {cause}")


def _are_dates(column: Any, read: stamps.Reading) -> bool:
    """Written with no time of day, and not as epoch time."""
    if pa.types.is_temporal(column.type):
        return bool(pa.types.is_date(column.type))
    has_clock = numbers.anywhere(column.cast(pa.string()), r":|\dT\d|\d{9}")
    with np.errstate(invalid="ignore"):
        return not has_clock and not (read(column) % DAY > 0).any()


def _is_marker(column: Any, markers: tuple[str, ...]) -> Any:
    if not markers:
        return False
    texts = pc.replace_substring_regex(column.cast(pa.string()), r" 00:00:00[.0Z]*$", "")
    return np.asarray(pc.is_in(texts, pa.array(markers)))


def _as_keys(column: Any) -> Any:
    """Text less outer spaces, with one spelling of each accent; null where it is empty."""
    if pa.types.is_struct(column.type) and column.type.names == PERIOD_FIELDS:
        column = pc.struct_field(column, [1])
    if is_text(column) or pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
        if pc.all(pc.string_is_ascii(text)).as_py() is not False:
            return pc.if_else(pc.equal(text, ""), pa.scalar(None, pa.string()), text)
        column = text
    encoded = column.dictionary_encode()
    distinct = [
        unicodedata.normalize("NFC", str(key)) if key == key else None
        for key in encoded.dictionary.to_pylist()
    ]
    return pa.array([key or None for key in distinct], pa.string()).take(encoded.indices)
