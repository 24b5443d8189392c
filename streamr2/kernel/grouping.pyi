import numpy as np
from numpy.typing import NDArray

from streamr2.kernel.state_array import StateArray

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
    array: StateArray,
) -> None: ...
