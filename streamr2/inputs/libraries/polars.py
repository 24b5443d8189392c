"""Polars' frames and series."""

import math
from importlib.util import find_spec
from typing import Any

import polars as pl

from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Adapter

PLAIN_TYPES = {pl.Float64, pl.Float32, pl.Int64, pl.Int32}
LONG_PIECE = 20_000  # past this, filling the gaps first is several times as fast


class Polars(Adapter):
    def shape(self, values: Any, name: str) -> tuple[int, ...]:
        if not hasattr(type(values), "shape"):
            raise ValueError(
                f"{name} is a Polars {type(values).__name__}, which holds no values yet; "
                "collect it, or give score_table the frame and the columns' names"
            )
        return values.shape  # type: ignore[no-any-return]

    def column(self, values: Any, is_table: bool) -> Any:
        values = values.to_series() if is_table else values
        plain = type(values.dtype) in PLAIN_TYPES and values.n_chunks() == 1
        return values.to_numpy() if plain and not values.null_count() else values

    def columns(self, values: Any) -> Any:
        return values.get_columns() if isinstance(values, pl.DataFrame) else None

    def names(self, values: Any) -> list[Any] | None:
        return values.columns if isinstance(values, pl.DataFrame) else None

    def numbers(self, piece: Any) -> Any:
        if piece.dtype.is_float():
            return (piece.fill_null(math.nan) if len(piece) > LONG_PIECE else piece).to_numpy()
        if piece.dtype.is_decimal():  # through text, as the direct cast can miss the nearest float
            piece = piece.cast(str).cast(float)
        numeric = piece.dtype.is_numeric() or piece.dtype == bool
        return self.numbers(piece.cast(float)) if numeric else piece.to_list()

    def times(self, piece: Any) -> Any:
        return piece.to_numpy() if piece.dtype.is_temporal() else piece

    def keys(self, piece: Any) -> Any:
        if piece.dtype.is_nested():
            return piece
        exotic = str(piece.dtype) in ("Object", "Int128", "UInt128")
        if piece.dtype.is_integer() and not piece.null_count() and not exotic:
            return piece.to_numpy()
        if exotic or not find_spec("pyarrow"):
            return piece.to_list()
        arrow = piece.to_arrow(compat_level=pl.CompatLevel.newest())
        return adapter_for(arrow).keys(arrow)

    def to_list(self, piece: Any) -> list[Any]:
        return piece.to_list()  # type: ignore[no-any-return]


ADAPTER = Polars()
