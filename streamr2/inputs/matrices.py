"""Vectors and matrices as users hold them."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streamr2.inputs.columns import as_column, as_floats
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Adapter
from streamr2.inputs.rows import fill_floats


def as_vector(values: Any, name: str) -> list[Any]:
    if type(values) is list:
        nested = len(values) == 1 and type(values[0]) is list  # predict() on one row
        return values[0] if nested else values
    values = only_row(values)
    if type(values) is not np.ndarray or values.ndim != 1 or values.dtype.kind != "f":
        try:
            column = as_column(values, name)
        except ValueError:
            shape = getattr(values, "shape", None)
            found = f"has shape {tuple(shape)}" if shape else f"is a {type(values).__name__}"
            raise ValueError(
                f"{name} must be a vector, with one value per column; it {found}"
            ) from None
        values = as_floats(column, name, 0)
    return values.tolist()  # type: ignore[no-any-return]


def only_row(values: Any) -> Any:
    """The row of a matrix that has just one. Anything else is given back as it is."""
    is_one_row = getattr(values, "ndim", 1) == 2 and len(values) == 1
    return getattr(values, "iloc", values)[0, :] if is_one_row else values


def as_columns(values: Any, name: str) -> Any:
    """The columns of an (n, k) matrix: a list, or an array of shape (k, n)."""
    if type(values) is np.ndarray and values.ndim == 2:
        return values.T
    adapter = adapter_for(values)
    if (columns := adapter.columns(values)) is not None:
        return columns
    is_python = type(adapter) is Adapter and not hasattr(values, "shape")
    shape = () if is_python else adapter.shape(values, name)
    if len(shape) == 1:
        return [as_column(values, name)]
    if len(shape) > 2:
        raise ValueError(f"{name} has shape {shape}; it must have shape (n, k)")
    if len(shape) == 2 and not hasattr(values, "toarray"):  # not a sparse matrix
        return [as_column(getattr(values, "iloc", values)[:, i], name) for i in range(shape[1])]
    if shape or isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise ValueError(
            f"{name} must be dense, with shape (n, k); it is a {type(values).__name__}"
        )
    return _transposed(list(values), name)


def _transposed(rows: list[Any], name: str) -> Any:
    if not set(map(type, rows)) <= {list, tuple}:
        rows = [
            as_vector(row, f"{name}[{i}]") if np.iterable(row) and type(row) is not str else [row]
            for i, row in enumerate(rows)
        ]
    if len(widths := set(map(len, rows))) > 1:
        raise ValueError(f"the rows of {name} have unequal lengths: {sorted(widths)}")
    floats = np.empty((len(rows), max(widths, default=0)))
    with suppress(ValueError):
        fill_floats(floats.reshape(-1), chain.from_iterable(rows), name, 0)
        return floats.T
    return list(zip(*rows, strict=True))  # column by column, the refusal will name its place
