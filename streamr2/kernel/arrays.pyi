from typing import Self

from typing_extensions import disjoint_base

from streamr2.kernel.state_array import StateArray

@disjoint_base
class Arrays:
    def __new__(
        cls, y_true: object, y_pred: object, weight: object, omit: bool, ndim: int = 1
    ) -> Self: ...
    def by_chunk(self, chunk: int) -> StateArray: ...
    def total(self) -> StateArray: ...
