from typing_extensions import disjoint_base

from streamr2.accumulators.stores.running import Running
from streamr2.inputs.columns import Floats

@disjoint_base
class Queue(Running):
    _size: int
    def _append(
        self, y_true: Floats, y_pred: Floats, weight: Floats | None, n_skipped: int
    ) -> None: ...
    def _contents(self) -> tuple[bytes, int, int]: ...
    def _resume(self, stacked: int, n_skipped: int) -> None: ...
