"""NumPy's masked arrays, whose mask `asarray` would drop."""

from typing import Any

import numpy as np

from streamr2.inputs.libraries.adapter import Adapter


class Masked(Adapter):
    def column(self, values: Any, is_table: bool) -> Any:
        return values[:, 0] if is_table else values

    def numbers(self, piece: Any) -> Any:
        return piece.astype(np.float64).filled(np.nan) if piece.dtype.kind in "biuf" else piece


ADAPTER = Masked()
