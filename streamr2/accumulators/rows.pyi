from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from streamr2.kernel.metrics import Metrics

_T = TypeVar("_T")

def own_update(cls: type[_T]) -> type[_T]: ...
def pack_values(
    values: list[object], names: tuple[str, ...], omit: bool, position: int
) -> bytes: ...
def fill_floats(
    out: NDArray[np.float64], values: Iterable[object], name: str, first: int
) -> None: ...

@disjoint_base
class Running(Metrics):
    _omit: bool
    _frozen: bool
    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None: ...
    def _absorb(self, packed: bytes) -> None: ...
    def _feed(
        self,
        y_true: NDArray[np.float64],
        y_pred: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        first: int,
    ) -> None: ...
