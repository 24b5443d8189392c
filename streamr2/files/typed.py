"""Files that record the types of their columns: Parquet and Feather."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from streamr2.files.request import Format

BLOCK_ROWS, BLOCKS_AHEAD = 1 << 17, 4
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
    is_typed = True

    def __init__(self, path: str, is_small: bool) -> None:
        from pyarrow.parquet import ParquetReader

        self._reader, self._is_small = ParquetReader(), is_small
        self._reader.open(
            path,
            page_checksum_verification=True,
            buffer_size=0 if is_small else 1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap around outside 1677 to 2262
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
    is_typed = True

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
    if isinstance(kind, pa.BaseExtensionType):  # such as a UUID
        return column.cast(kind.storage_type)
    return column.cast(kind.value_type) if pa.types.is_dictionary(kind) else column


def is_period(column: Any) -> bool:
    return bool(pa.types.is_struct(column.type) and column.type.names == PERIOD_FIELDS)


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
