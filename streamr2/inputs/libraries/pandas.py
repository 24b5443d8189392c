"""pandas' frames, series, indexes and extension arrays."""

from typing import Any

import numpy as np
import pandas as pd

from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Adapter, Factorized

SMALL_FRAME = 1 << 16  # cells; pandas copies these in less time than it hands out their columns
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
        if values.size <= SMALL_FRAME:
            # Asking for the columns' types is slow. Only among integers could a gap be lost.
            with np.errstate(invalid="ignore"):
                matrix = values.to_numpy()
            if matrix.dtype.kind == "f" or (
                matrix.dtype.kind in "iu"
                and all(isinstance(t, np.dtype) for t in values.dtypes.values)
            ):
                return matrix.T
        return [column for _, column in values.items()]

    def names(self, values: Any) -> list[Any] | None:
        labels = values.axes[-1] if isinstance(values, pd.DataFrame | pd.Series) else None
        return None if labels is None else labels.tolist()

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


ADAPTER = Pandas()
