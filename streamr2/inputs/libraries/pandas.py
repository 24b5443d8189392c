"""pandas' frames, series, indexes and extension arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Adapter, Factorized
from streamr2.inputs.libraries.pandas_indexes import is_default

SMALL_FRAME = 1 << 16  # cells; pandas copies these in less time than it hands out their columns
TINY_FRAME = 1 << 10  # even if each becomes a Python object
LABELLED = (pd.Series, pd.Index)


class Pandas(Adapter):
    def column(self, values: Any, is_table: bool) -> Any:
        values = values.iloc[:, 0] if is_table else values
        if isinstance(values, LABELLED):
            values = values.values if isinstance(values.dtype, np.dtype) else values.array
        if type(values) is not np.ndarray and isinstance(values, pd.arrays.ArrowExtensionArray):
            values = values.__arrow_array__()
            return adapter_for(values).column(values, is_table=False)
        return values

    def columns(self, values: Any) -> Any:
        if not isinstance(values, pd.DataFrame):
            return None
        cells = math.prod(values.shape)
        # Asking for the columns' types is slow. Only among integers could a gap be lost.
        is_quick = cells <= TINY_FRAME or getattr(values, "_can_fast_transpose", False)
        if cells <= SMALL_FRAME and (is_quick or _has_numpy_types(values)):
            with np.errstate(invalid="ignore"):
                matrix = values.to_numpy()
            if matrix.dtype.kind in "fO" or (
                matrix.dtype.kind in "iu" and _has_numpy_types(values)
            ):
                return matrix.T
        return [column for _, column in values.items()]

    def names(self, values: Any) -> list[Any] | None:
        labels = values.axes[-1] if isinstance(values, pd.DataFrame | pd.Series) else None
        return None if labels is None else labels.tolist()

    def axes(self, values: Any) -> Sequence[Any]:
        # An index that is passed as a column, as of times or ids, is labelled by itself.
        return (values,) if isinstance(values, pd.Index) else getattr(values, "axes", ())

    def labels(self, values: Any, axis: int) -> Any:
        index = self.axes(values)[axis]
        return None if is_default(index) else index

    def numbers(self, piece: Any) -> Any:
        numeric = piece.dtype.kind in "biuf"
        return piece.to_numpy(dtype=np.float64, na_value=np.nan) if numeric else piece

    def times(self, piece: Any) -> Any:
        if isinstance(piece, pd.arrays.PeriodArray):
            piece = piece.to_timestamp()
        is_time = isinstance(piece, pd.arrays.DatetimeArray)
        return piece.to_numpy(f"M8[{piece.unit}]") if is_time else piece

    def keys(self, piece: Any) -> Any:
        indices, distinct = piece.factorize()
        return Factorized(indices, lambda used: distinct.take(used).tolist())


def _has_numpy_types(frame: Any) -> bool:
    return all(isinstance(kind, np.dtype) for kind in frame.dtypes.values)


ADAPTER = Pandas()
