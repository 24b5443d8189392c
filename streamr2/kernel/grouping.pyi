from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class Numbering:
    def encode(self, keys: NDArray[np.int64], codes: NDArray[np.int32]) -> None: ...
    def keys(self) -> bytearray: ...

def sort_by_code(
    codes: NDArray[np.int32],
    y_true: NDArray[np.float64],
    y_pred: NDArray[np.float64],
    weight: NDArray[np.float64] | None,
    ordered: NDArray[np.float64],
    ends: NDArray[np.int32],
) -> None: ...
def add_by_code(
    codes: NDArray[np.int32],
    y_true: NDArray[np.float64],
    y_pred: NDArray[np.float64],
    weight: NDArray[np.float64] | None,
    omit: bool,
    packed: bytearray,
) -> None: ...
