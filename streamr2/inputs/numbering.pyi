from collections.abc import Iterable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

@final
class Numbering:
    def encode(self, keys: NDArray[np.int64], codes: NDArray[np.int32]) -> None: ...
    def keys(self) -> bytearray: ...

def number_objects(values: Iterable[object], codes: NDArray[np.int32], first: int) -> list[Any]: ...
