"""What an adapter does. This one serves NumPy, and whatever NumPy can read."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Factorized(NamedTuple):
    """A library's own code for each row, -1 for null; and how to get the keys of some codes."""

    indices: NDArray[Any]
    look_up: Callable[[NDArray[np.int64]], list[Any]]


class Adapter:
    """A *column* is one-dimensional and slices by position. A *piece* is a slice of one."""

    def shape(self, values: Any, name: str) -> tuple[int, ...]:
        """() for a single value."""
        if hasattr(type(values), "shape"):
            return tuple(values.shape)
        single = isinstance(values, Mapping) or not hasattr(values, "__len__")
        return () if single else np.shape(values)

    def column(self, values: Any, is_table: bool) -> Any:
        """The column in `values`, of shape (n,) or (n, 1): an ndarray where that needs no copy."""
        array = np.asarray(values)
        return array[:, 0] if is_table else array

    def columns(self, values: Any) -> Any:
        """Those of a matrix, as a list or a (k, n) array; None if it has no quick way to them."""
        return None

    def names(self, values: Any) -> list[Any] | None:
        """The names of a table's columns, or of a row's values."""
        return list(values._fields) if hasattr(values, "_asdict") else None

    def headings(self, values: Any) -> list[Any] | None:
        """Like `names`, but also for an array, which does not give its columns by name."""
        return self.names(values)

    def axes(self, values: Any) -> Sequence[Any]:
        """An index for each axis, whose `name` is its dimension's. Empty if there are no labels.

        This reads no label, so it is quick.
        """
        return ()

    def labels(self, values: Any, axis: int) -> Any:
        """The pandas index along one of the `axes`, or None if it only counts the rows."""
        return None

    def numbers(self, piece: Any) -> Any:
        """A numeric ndarray with NaN for gaps, or else values to be judged one by one."""
        return piece

    def times(self, piece: Any) -> Any:
        """A datetime64 array if the piece holds times, or else the piece."""
        return piece

    def keys(self, piece: Any) -> Any:
        """An ndarray, Python values, or `Factorized` where the library can hash its own text."""
        return piece

    def to_list(self, piece: Any) -> list[Any]:
        return piece.tolist() if hasattr(piece, "tolist") else list(piece)
