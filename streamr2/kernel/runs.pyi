from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from streamr2.kernel.state_array import StateArray

_Floats = NDArray[np.float64]
_CodedRows = tuple[NDArray[np.int32], _Floats, _Floats, _Floats | None]

def sum_by_code(batches: Iterable[_CodedRows], groups: int, omit: bool) -> StateArray: ...
