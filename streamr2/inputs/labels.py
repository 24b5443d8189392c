"""Stops columns that would be paired by position, where their labels pair them another way."""

from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from streamr2.inputs.libraries import adapter_for

UNLABELLED = frozenset({np.ndarray, list, NoneType})  # these need no look-up of their adapter
BY_POSITION = "to pair them by position, pass arrays, as to_numpy() gives"


def check_labels(columns: Mapping[str, Any], axis: int = 0) -> None:
    """Refuse any two of a call's columns or matrices that hold the same labels in another order.

    The keys name them in the error. `axis` is 0 for the rows, and 1 for a matrix's columns.
    """
    if UNLABELLED.issuperset(map(type, columns.values())):
        return
    axes = {
        name: own
        for name, values in columns.items()
        if len(own := adapter_for(values).axes(values)) > axis
    }
    if len(axes) < 2:
        return
    _check_dimensions(axes)
    if _are_one_index([own[axis] for own in axes.values()]):
        return
    indexes = {
        name: index
        for name in axes
        if (index := adapter_for(columns[name]).labels(columns[name], axis)) is not None
    }
    if len(indexes) < 2:
        return
    # Every library with labels keeps them in pandas' indexes, so pandas is loaded by now.
    from streamr2.inputs.libraries.pandas_indexes import reordered_pair

    if pair := reordered_pair(indexes):
        raise ValueError(
            f"{pair[0]} and {pair[1]} have the same {'column labels' if axis else 'labels'} in "
            f"another order; to pair them by label, align them first, as reindex() does; "
            f"{BY_POSITION}"
        )


def _are_one_index(indexes: list[Any]) -> bool:
    """The columns of one frame share its index, so their labels need not be read."""
    first, *others = indexes
    return hasattr(first, "is_") and all(map(first.is_, others))


def _check_dimensions(axes: dict[str, Sequence[Any]]) -> None:
    """Refuse a matrix whose columns run along the dimension that another has for its rows."""
    for matrix, own in axes.items():
        across = own[1].name if len(own) == 2 else None
        if across is None or across == own[0].name:
            continue
        for other, (rows, *_) in axes.items():
            if rows.name == across:
                raise ValueError(
                    f"the dimension {across!r} is the rows of {other} but the columns of "
                    f"{matrix}; to pair them by name, put the rows' dimension first in both, as "
                    f"transpose() does; {BY_POSITION}"
                )
