from typing import Self, final

import numpy as np
from numpy.typing import NDArray

@final
class Rows:
    def __new__(
        cls, y_true: object, y_pred: object, weight: object, omit: bool, ndim: int = 1
    ) -> Self: ...
    def by_chunk(self, chunk: int) -> bytes: ...
    def add_runs(self, packed: bytearray, ends: NDArray[np.int32]) -> None: ...
