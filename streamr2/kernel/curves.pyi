from typing import Self, final

from streamr2.inputs.columns import Floats
from streamr2.kernel.metrics import Metric
from streamr2.kernel.state_array import StateArray

@final
class Curves:
    def __new__(
        cls,
        y_true: Floats,
        y_pred: Floats,
        weight: Floats | None,
        clock: Floats | None,
        span: float,
        metrics: list[Metric],
        out: Floats,
    ) -> Self: ...
    def decayed(self, before: StateArray, first: int, end: int) -> None: ...
    def rolling(self, oldest: int, first: int, end: int) -> None: ...
