"""Arrow's arrays, chunked arrays, tables and record batches."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamr2.inputs.libraries.adapter import Adapter, Factorized

PLAIN_TYPE_IDS = {kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.int32())}
VECTORS, TABLES = (pa.Array, pa.ChunkedArray), (pa.Table, pa.RecordBatch)
MOST_BATCHES = 1000  # that are joined into one table


class Arrow(Adapter):
    def shape(self, values: Any, name: str) -> tuple[int, ...]:
        return (len(values),) if isinstance(values, VECTORS) else getattr(values, "shape", ())

    def column(self, values: Any, is_table: bool) -> Any:
        values = values.column(0) if is_table else values
        is_whole = isinstance(values, pa.Array) or values.num_chunks == 1
        plain = is_whole and values.type.id in PLAIN_TYPE_IDS and not values.null_count
        return values.to_numpy() if plain else values

    def columns(self, values: Any) -> Any:
        return values.columns if isinstance(values, TABLES) else None

    def names(self, values: Any) -> list[Any] | None:
        return values.schema.names if isinstance(values, TABLES) else None

    def numbers(self, piece: Any) -> Any:
        if pa.types.is_dictionary(piece.type):
            piece = piece.cast(piece.type.value_type)
        if pa.types.is_decimal(piece.type):  # the direct cast can miss the nearest float
            piece = piece.cast("string").cast("double")
        kind = piece.type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            return piece.cast("double", safe=False).to_numpy(zero_copy_only=False)
        return piece.to_pylist()

    def times(self, piece: Any) -> Any:
        is_time = pa.types.is_timestamp(piece.type) or pa.types.is_date(piece.type)
        return piece.to_numpy(zero_copy_only=False) if is_time else piece

    def keys(self, piece: Any) -> Any:
        if piece.type.num_fields:
            return piece
        try:
            if not pa.types.is_dictionary(piece.type):
                piece = piece.dictionary_encode()
            elif hasattr(piece, "chunks"):  # their dictionaries may differ
                piece = piece.unify_dictionaries()
        except ValueError, NotImplementedError:  # a type that Arrow cannot encode
            return piece.to_pylist()
        chunks = getattr(piece, "chunks", [piece])
        if not chunks:
            return []
        indices = np.concatenate([c.indices.cast("int32").fill_null(-1).to_numpy() for c in chunks])
        return Factorized(indices, partial(_values_at, chunks[-1].dictionary))

    def to_list(self, piece: Any) -> list[Any]:
        return piece.to_pylist()  # type: ignore[no-any-return]


def _values_at(dictionary: Any, used: NDArray[np.int64]) -> list[Any]:
    if len(dictionary) > 8 * len(used):  # `take` would do, but not for Polars' string views
        return [dictionary[i].as_py() for i in used.tolist()]
    return list(map(dictionary.to_pylist().__getitem__, used.tolist()))


def joined_batches(batches: Iterable[Any], rows: int) -> Iterator[Any]:
    """Join record batches into tables of at least so many rows."""
    held, count = [], 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= rows or len(held) >= MOST_BATCHES:
            yield pa.Table.from_batches(held)
            held, count = [], 0
    if held:
        yield pa.Table.from_batches(held)


ADAPTER = Arrow()
