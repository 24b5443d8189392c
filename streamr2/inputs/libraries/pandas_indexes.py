"""Compares pandas' indexes, in which xarray and Dask keep their labels too."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def is_default(index: Any) -> bool:
    """Whether the labels are 0, 1, 2..., which pandas gives to rows that have none."""
    if isinstance(index, pd.RangeIndex):
        return range(index.start, index.stop, index.step) == range(len(index))
    return index.dtype.kind in "iu" and bool(index.equals(pd.RangeIndex(len(index))))


def reordered_pair(indexes: dict[str, Any]) -> tuple[str, str] | None:
    """The names of two indexes that hold the same labels, each as often, in another order."""
    by_shape: dict[tuple[int, int], dict[str, Any]] = {}
    for name, index in _with_levels_in_one_order(indexes).items():
        alike = by_shape.setdefault((len(index), index.nlevels), {})
        if not alike or not index.equals(next(iter(alike.values()))):
            alike[name] = index
    for alike in by_shape.values():
        # The same labels have only one ascending order. This spares a lagged series the search.
        if len(alike) < 2 or all(map(_ascends, alike.values())):
            continue
        # All are numbered at once, since a comparison of each pair would take quadratic time.
        first_with: dict[bytes, tuple[str, NDArray[np.intp]]] = {}
        for name, codes in zip(alike, _numbered(list(alike.values())), strict=True):
            other, its_codes = first_with.setdefault(np.sort(codes).tobytes(), (name, codes))
            if not np.array_equal(codes, its_codes):
                return other, name
    return None


def _ascends(index: Any) -> bool:
    """Only numbers and times count, since categories can each have an order of their own."""
    return index.dtype.kind in "iufmM" and bool(index.is_monotonic_increasing)


def _with_levels_in_one_order(indexes: dict[str, Any]) -> dict[str, Any]:
    """pandas matches levels by name, so (shop, day) and (day, shop) can be the same labels."""
    orders: dict[frozenset[Any], list[Any]] = {}

    def arranged(index: Any) -> Any:
        if index.inferred_type == "mixed" and index.nlevels == 1:
            index = pd.Index(index.tolist())  # this makes a MultiIndex of tuples
        names = list(index.names)
        if None in names or len(set(names)) < len(names):
            return index
        order = orders.setdefault(frozenset(names), names)
        return index if order == names else index.reorder_levels(order)

    return {name: arranged(index) for name, index in indexes.items()}


def _numbered(indexes: list[Any]) -> NDArray[np.intp]:
    """A row of codes for each index. Equal labels get equal codes, and so do missing ones."""
    codes: Any = None
    for level in range(indexes[0].nlevels):
        own, count = _level_codes([index.get_level_values(level) for index in indexes])
        codes = own if codes is None else pd.factorize(codes * count + own)[0]
    return np.reshape(codes, (len(indexes), -1))


def _level_codes(parts: list[Any]) -> tuple[Any, int]:
    """The codes of all the parts' labels, end to end, and a number that is above them all."""
    # In one zone, times are compared as integers and not as Python objects.
    first, *others = (p.tz_convert("UTC") if getattr(p, "tz", None) else p for p in parts)
    try:
        codes, distinct = first.append(others).factorize()
    except TypeError, ValueError:  # such as lists, which cannot be hashed
        codes, distinct = pd.Index([str(label) for p in parts for label in p]).factorize()
    return codes + 1, len(distinct) + 1  # a missing label has the code -1
