"""Turns whatever users hold into float vectors, a slice at a time so that memory stays flat."""

from collections.abc import Iterator, Sequence, Sized, ValuesView
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Adapter
from streamr2.inputs.rows import fill_floats

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def as_column(values: Any, name: str) -> Any:
    """A one-dimensional view that slices by position: an ndarray where that needs no copy."""
    if type(values) is list or (type(values) is np.ndarray and values.ndim == 1):
        return values
    if type(values) is np.ndarray and values.shape[1:] == (1,):
        return values[:, 0]
    adapter = adapter_for(values)
    if type(adapter) is Adapter and not hasattr(type(values), "shape"):
        if isinstance(values, Iterator | ValuesView):
            return list(values)
        if isinstance(values, Sequence) and not isinstance(values, str | bytes | bytearray):
            return values if isinstance(values, list | tuple | range) else list(values)
    shape = adapter.shape(values, name)
    if not shape:
        raise ValueError(
            f"{name} must hold one value per row, but it is a single {type(values).__name__}"
        )
    if shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {shape}; it must be (n,) or (n, 1)")
    return adapter.column(values, is_table=len(shape) == 2)


def aligned(values: Any, name: str, length: int, first: str = "y_true") -> Any:
    """`as_column`, for one that must be as long as the `first`."""
    column = as_column(values, name)
    check_length(column, name, length, first)
    return column


def check_length(column: Sized, name: str, length: int, first: str = "y_true") -> None:
    if len(column) != length:
        raise ValueError(f"unequal lengths: {first} has {length} rows and {name} has {len(column)}")


def as_floats(piece: Any, name: str, first: int) -> Floats:
    """A slice of a column as float64, NaN where missing. `first` numbers the rows in errors."""
    if type(piece) is np.ndarray and piece.dtype == np.float64 and piece.flags.aligned:
        return piece
    piece = adapter_for(piece).numbers(piece)
    if type(piece) is np.ndarray and piece.dtype.kind in "biuf":
        if piece.itemsize <= 8:
            return piece.astype(np.float64)
        with np.errstate(over="ignore"):  # a long double turns infinite, and is then refused
            return piece.astype(np.float64)
    floats = np.empty(len(piece))
    fill_floats(floats, piece, name, first)
    return floats
