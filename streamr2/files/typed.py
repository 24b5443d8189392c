"""Files that know their types: Parquet and Feather, and workbooks."""

import csv
import io
import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from streamr2.files.header import HEAD_LINES
from streamr2.files.request import Format, Request, matches

BLOCK_ROWS, BLOCKS_AHEAD = 1 << 17, 4
SHEET_ROWS = 20_000  # that are turned into text at once
PERIOD_FIELDS = ["period start", "period text"]
# For each frequency of a pandas Period: NumPy's unit, the units in one, and where the first starts.
PERIODS = {
    "D": ("D", 1, 0),
    "W-SUN": ("D", 7, -10),
    "M": ("M", 1, 0),
    "Q-DEC": ("M", 3, 0),
    "Y-DEC": ("Y", 1, 0),
    "h": ("h", 1, 0),
    "min": ("m", 1, 0),
    "s": ("s", 1, 0),
}


class Parquet(Format):
    def __init__(self, path: str, is_small: bool) -> None:
        from pyarrow.parquet import ParquetReader

        self._reader, self._is_small = ParquetReader(), is_small
        self._reader.open(
            path,
            page_checksum_verification=True,
            buffer_size=0 if is_small else 1 << 20,
            pre_buffer=False,
        )
        self._schema = self._reader.schema_arrow
        self.names = self._schema.names

    def blocks(self, places: list[int]) -> Iterator[list[Any]]:
        reader, names = self._reader, [self.names[place] for place in places]
        leaves = [i for i, path in enumerate(reader.column_paths) if path[0] in names]
        if self._is_small and reader.metadata.num_rows <= BLOCK_ROWS:
            batches = iter([reader.read_all(leaves, use_threads=False)])
        else:
            batches = _ahead(reader.iter_batches(BLOCK_ROWS, range(reader.num_row_groups), leaves))
        for batch in batches:
            yield _plain_columns(batch, self._schema, places)
        reader.close()


def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Decodes the next few while the caller is busy."""
    with ThreadPoolExecutor(1) as decoder:
        coming = deque(decoder.submit(next, batches, None) for _ in range(BLOCKS_AHEAD))
        while (batch := coming.popleft().result()) is not None:
            coming.append(decoder.submit(next, batches, None))
            yield batch


class Feather(Format):
    def __init__(self, path: str, is_stream: bool) -> None:
        self._path, self._open = path, pa.ipc.open_stream if is_stream else pa.ipc.open_file
        with pa.OSFile(path) as file:
            self._schema = self._open(file).schema
        self.names = self._schema.names

    def blocks(self, places: list[int]) -> Iterator[list[Any]]:
        with pa.OSFile(self._path) as file:
            reader = self._open(file, options=pa.ipc.IpcReadOptions(included_fields=places))
            if not isinstance(reader, pa.RecordBatchReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                yield _plain_columns(batch, self._schema, places)


def _plain_columns(batch: Any, schema: Any, places: list[int]) -> list[Any]:
    return [_plain(batch[field.name], field) for field in map(schema.field, places)]


def _plain(column: Any, field: Any) -> Any:
    """pandas' periods are only numbers in the file, so each gets its start and its text."""
    kind, facts = field.type, field.metadata or {}
    if getattr(kind, "extension_name", None) == "pandas.period":
        return _periods(column, kind.freq, field.name)
    if facts.get(b"ARROW:extension:name") == b"pandas.period":
        return _periods(column, json.loads(facts[b"ARROW:extension:metadata"])["freq"], field.name)
    return column.cast(kind.value_type) if pa.types.is_dictionary(kind) else column


def _period_text(start: Any, unit: str, length: int) -> str:
    """As pandas writes it."""
    if (unit, length) == ("D", 7):
        return f"{start}/{start + 6}"
    if (unit, length) == ("M", 3):
        return f"{start.item().year}Q{start.item().month // 3 + 1}"
    return f"{start}{':00' if unit == 'h' else ''}".replace("T", " ")


def _periods(column: Any, frequency: str, name: str) -> Any:
    if frequency not in PERIODS:
        raise ValueError(
            f"column {name!r} holds periods of {frequency}; save it with to_timestamp()"
        )
    unit, length, first = PERIODS[frequency]
    numbers = column.combine_chunks() if hasattr(column, "chunks") else column
    numbers = getattr(numbers, "storage", numbers)
    starts = (numbers.fill_null(0).to_numpy() * length + first).astype(f"M8[{unit}]")
    distinct, codes = np.unique(starts, return_inverse=True)
    texts = [_period_text(start, unit, length) for start in distinct]
    parts = [pa.array(starts.astype("M8[s]")), pa.array(texts, pa.string()).take(codes)]
    return pa.StructArray.from_arrays(parts, PERIOD_FIELDS, mask=numbers.is_null())


def workbook_text(path: str, request: Request, wanted: list[str]) -> Iterator[bytes]:
    """The sheet as CSV, so that titles, blank rows and typed-in text follow the same rules."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
    except CalamineError:
        raise ValueError("this is an archive or a document, but no workbook; unpack it") from None

    def has_columns(name: str) -> bool:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = islice(sheet.iter_rows(), HEAD_LINES) if sheet.height else ()
        return any(
            not request.has_header or all(matches(w, map(_cell, row)) for w in wanted)
            for row in rows
        )

    names, fault = book.sheet_names, "no sheet has all the columns"
    if request.sheet:
        names, fault = (
            [names[place] for place in matches(request.sheet, names)],
            "no sheet has that name",
        )
    elif len(names) > 1:
        names = list(filter(has_columns, names))
    if len(names) != 1:
        fault = "several sheets have the columns" if names else fault
        raise ValueError(f"{fault}; pass --sheet with one of {names or book.sheet_names}")
    sheet = book.get_sheet_by_name(names[0], load_merged_cells=False)
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True) if sheet.height else iter(())
    while some := list(islice(rows, SHEET_ROWS)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in some)
        yield text.getvalue().encode()


def _cell(value: object) -> str:
    return str(value).removesuffix(".0") if type(value) is float else str(value)
