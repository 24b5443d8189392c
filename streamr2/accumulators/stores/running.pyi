from typing_extensions import disjoint_base

from streamr2.kernel.metrics import StateReader
from streamr2.kernel.state_array import StateArray

@disjoint_base
class Running(StateReader):
    _omit: bool
    _frozen: bool
    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None: ...
    def _absorb(self, parts: StateArray) -> None: ...
