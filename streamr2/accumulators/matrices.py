"""Vectors and matrices as users hold them."""

from collections.abc import Mapping, Set
from itertools import chain
from typing import Any

import numpy as np

from streamr2.accumulators.columns import as_column, as_floats, is_from


def as_vector(values: Any, name: str) -> list[Any]:
    if type(values) is list:
        return values
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "f":
        return values.tolist()  # type: ignore[no-any-return]
    if getattr(values, "ndim", 1) == 2 and len(values) == 1:  # predict() on one row
        values = getattr(values, "iloc", values)[0, :]
    try:
        column = as_column(values, name)
    except ValueError:
        raise ValueError(f"{name} must be a vector, with one value per column") from None
    return as_floats(column, name, 0).tolist()  # type: ignore[no-any-return]


def as_matrix(values: Any, name: str) -> Any:
    """Something of shape (n, k) that `matrix_column` can take columns from."""
    if is_from("torch", values, "Tensor"):
        values = values.numpy(force=True) if values.element_size() >= 4 else values
    elif not hasattr(values, "shape") and not isinstance(values, str | bytes | Mapping | Set):
        rows = [
            as_vector(row, f"{name}[{i}]") if np.iterable(row) else [row]
            for i, row in enumerate(values)
        ]
        if len(widths := set(map(len, rows))) > 1:
            raise ValueError(f"the rows of {name} have unequal lengths: {sorted(widths)}")
        values = np.fromiter(chain.from_iterable(rows), object).reshape(
            len(rows), max(widths, default=0)
        )
    if len(getattr(values, "shape", ())) == 1:
        values = as_floats(as_column(values, name), name, 0)[:, None]
    if len(getattr(values, "shape", ())) != 2:
        raise ValueError(f"{name} must have shape (n, k)")
    return values


def matrix_column(matrix: Any, i: int) -> Any:
    if is_from("pyarrow", matrix, "Table", "RecordBatch"):
        return matrix.column(i)
    return getattr(matrix, "iloc", matrix)[:, i]
