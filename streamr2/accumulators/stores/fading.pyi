from typing_extensions import disjoint_base

from streamr2.accumulators.stores.running import Running
from streamr2.inputs.columns import Floats
from streamr2.kernel.state_array import StateArray

@disjoint_base
class Fading(Running):
    _half_life: float
    _latest: float
    def _update_at(self, y_true: object, y_pred: object, weight: object, time: float) -> None: ...
    def _absorb_at(self, states: StateArray, time: float) -> None: ...
    def _append(self, later: Fading) -> None: ...
    def _weigh(
        self,
        y_true: Floats,
        y_pred: Floats,
        weight: Floats | None,
        run: int,
        out: Floats,
    ) -> None: ...
    def _append_runs(self, runs: StateArray) -> None: ...
    def _contents(self) -> tuple[StateArray, float]: ...
    def _resume(self, age: float, most: float) -> None: ...
