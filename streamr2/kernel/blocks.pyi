from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from streamr2.kernel.state_array import StateArray

@final
class Rows:
    def __new__(
        cls, y_true: object, y_pred: object, weight: object, omit: bool, ndim: int = 1
    ) -> Self: ...
    def by_chunk(self, chunk: int) -> StateArray: ...
    def add_runs(self, array: StateArray, ends: NDArray[np.int32]) -> None: ...
