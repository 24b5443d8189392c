"""xarray's arrays. NumPy reads their values, and their coordinates are their labels."""

from collections.abc import Sequence
from typing import Any

from streamr2.inputs.libraries.adapter import Adapter


class Xarray(Adapter):
    def axes(self, values: Any) -> Sequence[Any]:
        is_array = hasattr(type(values), "get_index") and hasattr(type(values), "shape")
        return [_index(values, dimension) for dimension in values.dims] if is_array else ()

    def labels(self, values: Any, axis: int) -> Any:
        # xarray makes up no coordinate, so even 0, 1, 2... are labels that someone gave.
        dimension = values.dims[axis]
        return _index(values, dimension) if _has_coordinate(values, dimension) else None

    def headings(self, values: Any) -> list[Any] | None:
        labels = self.labels(values, -1) if self.axes(values) else None
        return None if labels is None else labels.tolist()


def _has_coordinate(array: Any, dimension: Any) -> bool:
    coordinate = array.coords.variables.get(dimension)
    return coordinate is not None and coordinate.dims == (dimension,)


def _index(array: Any, dimension: Any) -> Any:
    if not _has_coordinate(array, dimension):
        return array.get_index(dimension)
    index = array.coords.variables[dimension].to_index()
    index.name = dimension  # a MultiIndex comes without one
    return index


ADAPTER = Xarray()
