"""Turns whatever users hold into float vectors, a slice at a time so that memory stays flat."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence, Sized, ValuesView
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.accumulators.rows import fill_floats

Floats = NDArray[np.float64]
PLAIN_ARROW = {12, 11, 9, 7}  # the ids of the types below; their names are slow to get
PLAIN_POLARS = {"Float64", "Float32", "Int64", "Int32"}


def is_from(library: str, value: Any, *classes: str) -> bool:
    """Recognise another library's type without importing that library."""
    return _descends(value.__class__, library, classes)


@lru_cache(maxsize=1024)
def _descends(kind: type, library: str, classes: tuple[str, ...]) -> bool:
    module = sys.modules.get(library)
    return issubclass(kind, tuple(getattr(module, name, ()) for name in classes))


def as_column(values: Any, name: str) -> Any:
    """A one-dimensional view that slices by position: an ndarray where that needs no copy."""
    if type(values) is list or (type(values) is np.ndarray and values.ndim == 1):
        return values
    if type(values) is np.ndarray and values.shape[1:] == (1,):
        return values[:, 0]
    if is_from("pyarrow", values, "Array", "ChunkedArray"):
        return _unwrap(values, is_table=False)
    if not hasattr(type(values), "shape"):
        return _python_column(values, name)
    return _shaped_column(values, tuple(values.shape), name)


def aligned(values: Any, name: str, length: int, first: str = "y_true") -> Any:
    """`as_column`, for one that must be as long as the `first`."""
    column = as_column(values, name)
    check_length(column, name, length, first)
    return column


def check_length(column: Sized, name: str, length: int, first: str = "y_true") -> None:
    if len(column) != length:
        raise ValueError(f"unequal lengths: {first} has {length} rows and {name} has {len(column)}")


def _python_column(values: Any, name: str) -> Any:
    if isinstance(values, Iterator | ValuesView):
        return list(values)
    if isinstance(values, Sequence) and not isinstance(values, str | bytes | bytearray):
        return values if isinstance(values, list | tuple | range) else list(values)
    single = isinstance(values, Mapping) or not hasattr(values, "__len__")
    return _shaped_column(values, () if single else np.shape(values), name)


def _shaped_column(values: Any, shape: tuple[int, ...], name: str) -> Any:
    if not shape:
        raise ValueError(
            f"{name} must hold one value per row, but it is a single {type(values).__name__}"
        )
    if shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {shape}; it must be (n,) or (n, 1)")
    return _unwrap(values, is_table=len(shape) == 2)


def _unwrap(values: Any, is_table: bool) -> Any:
    if is_from("pandas", values, "Series", "Index", "DataFrame"):
        values, is_table = values.iloc[:, 0] if is_table else values, False
        values = values.values if isinstance(values.dtype, np.dtype) else values.array
        if type(values) is np.ndarray:
            return values
    if is_from("pandas.arrays", values, "ArrowExtensionArray"):
        return _unwrap(values.__arrow_array__(), is_table=False)
    if is_from("polars", values, "Series", "DataFrame"):
        values = values.to_series() if is_table else values
        plain = type(values.dtype).__name__ in PLAIN_POLARS and values.n_chunks() == 1
        return values.to_numpy() if plain and not values.null_count() else values
    if is_from("pyarrow", values, "Array", "ChunkedArray", "Table", "RecordBatch"):
        values = values.column(0) if is_table else values
        chunks = getattr(values, "chunks", [values])
        plain = values.type.id in PLAIN_ARROW and len(chunks) == 1 and not values.null_count
        return chunks[0].to_numpy() if plain else values
    if is_from("torch", values, "Tensor"):
        values = values[:, 0] if is_table else values
        plain = values.is_cpu and values.element_size() >= 4
        return values.numpy(force=True) if plain else values.detach()
    if is_from("pandas.api.extensions", values, "ExtensionArray"):
        return values
    # asarray would drop a mask, and np.matrix cannot be made one-dimensional.
    array = values if is_from("numpy.ma", values, "MaskedArray") else np.asarray(values)
    return array[:, 0] if is_table else array


def as_floats(piece: Any, name: str, first: int) -> Floats:
    """A slice of a column as float64, NaN where missing. `first` numbers the rows in errors."""
    if type(piece) is np.ndarray and piece.dtype == np.float64 and piece.flags.aligned:
        return piece
    if type(piece) is not np.ndarray and not isinstance(piece, Sequence):
        piece = _to_numpy(piece)
    if type(piece) is np.ndarray and piece.dtype.kind in "biuf":
        if piece.itemsize <= 8:
            return piece.astype(np.float64)
        with np.errstate(over="ignore"):  # a long double turns infinite, and is then refused
            return piece.astype(np.float64)
    floats = np.empty(len(piece))
    fill_floats(floats, piece, name, first)
    return floats


def _to_numpy(piece: Any) -> Any:
    """Convert a numeric column in one call. Others are left to be judged value by value."""
    if is_from("torch", piece, "Tensor"):
        return piece.cpu().double().numpy()
    if is_from("numpy.ma", piece, "MaskedArray"):
        return piece.astype(np.float64).filled(np.nan) if piece.dtype.kind in "biuf" else piece
    # Decimals go through text, as the engines' direct casts can miss the nearest float.
    if is_from("polars", piece, "Series"):
        if piece.dtype.is_float():  # for a long column, filling first is several times as fast
            return (piece.fill_null(math.nan) if len(piece) > 20_000 else piece).to_numpy()
        piece = piece.cast(str).cast(float) if piece.dtype.is_decimal() else piece
        numeric = piece.dtype.is_numeric() or piece.dtype == bool
        return _to_numpy(piece.cast(float)) if numeric else piece.to_list()
    if is_from("pyarrow", piece, "Array", "ChunkedArray"):
        types = sys.modules["pyarrow"].types
        if types.is_dictionary(piece.type):
            piece = piece.cast(piece.type.value_type)
        if types.is_decimal(piece.type):
            piece = piece.cast("string").cast("double")
        if types.is_floating(piece.type) or types.is_integer(piece.type) or piece.type == "bool":
            return piece.cast("double", safe=False).to_numpy(zero_copy_only=False)
        return piece.to_pylist()
    if piece.dtype.kind in "biuf":
        return piece.to_numpy(dtype=np.float64, na_value=np.nan)
    return piece
