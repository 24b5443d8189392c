from typing_extensions import disjoint_base

from streamr2.accumulators.columns import Floats
from streamr2.accumulators.rows import Running

@disjoint_base
class Queue(Running):
    _size: int
    def _append(self, later: Queue, n_skipped: int) -> None: ...
    def _contents(self) -> tuple[bytes, int, int]: ...
    def _resume(self, stacked: int, n_skipped: int) -> None: ...

@disjoint_base
class Fading(Running):
    _half_life: float
    def _append(self, later: Fading) -> None: ...
    def _weigh(
        self,
        y_true: Floats,
        y_pred: Floats,
        weight: Floats | None,
        first: int,
        run: int,
        out: Floats,
    ) -> None: ...
    def _append_runs(self, packed: bytes) -> None: ...
    def _contents(self) -> tuple[bytes, int]: ...
    def _resume(self, age: int) -> None: ...
