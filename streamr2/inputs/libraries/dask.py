"""Dask's arrays and series, which give their rows in no fixed order after a shuffle."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Adapter

# The tasks that collect rows in their order of arrival. Dask has no other way to ask about them.
UNORDERED_TASK = re.compile(r"diskshuffle|p2pshuffle|shuffle-(transfer|barrier)|hash-?join")


def is_shuffled(values: Any) -> bool:
    graph = (values.optimize() if hasattr(values, "expr") else values).__dask_graph__()
    tasks = {key[0] if isinstance(key, tuple) else key for key in graph}
    return any(UNORDERED_TASK.search(str(task)) for task in tasks)


def check_ordered(values: Any, name: str) -> None:
    """Refuse a collection that cannot be paired by position with one that is computed apart."""
    if is_shuffled(values):
        raise ValueError(
            f"{name} comes from a Dask shuffle or merge, which leaves its rows in no fixed order; "
            "give score() series of one frame, use score_table, or persist() the frame first"
        )


class Dask(Adapter):
    def shape(self, values: Any, name: str) -> tuple[int, ...]:
        check_ordered(values, name)
        return super().shape(values, name)

    def column(self, values: Any, is_table: bool) -> Any:
        computed = values.compute()
        return adapter_for(computed).column(computed, is_table)

    def names(self, values: Any) -> list[Any] | None:
        return list(values.columns) if hasattr(values, "iloc") and values.ndim == 2 else None

    def axes(self, values: Any) -> Sequence[Any]:
        if not hasattr(type(values), "expr") or not hasattr(type(values), "axes"):
            return ()  # an array
        return values.axes if hasattr(values, "index") else (values,)

    def labels(self, values: Any, axis: int) -> Any:
        index = self.axes(values)[axis]
        parts = [index] if axis else import_module("dask").compute(*index.to_delayed())
        whole = parts[0].append(list(parts[1:]))
        # Dask's readers count the rows from 0 in each partition, so that is a default too.
        if all(adapter_for(part).labels(part, 0) is None for part in parts):
            return None
        return adapter_for(whole).labels(whole, 0)


ADAPTER = Dask()
