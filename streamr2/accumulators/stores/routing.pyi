from typing import Any

from typing_extensions import disjoint_base

from streamr2.accumulators.stores.table import StateTable
from streamr2.inputs.grid import Grid
from streamr2.kernel.state_array import StateArray

class RowsByKey(StateTable):
    def update(self, key: object, y_true: object, y_pred: object, weight: object = 1.0) -> None: ...

@disjoint_base
class RowsByTime(StateTable):
    _grid: Grid
    def update(
        self, time: object, y_true: object, y_pred: object, weight: object = 1.0
    ) -> None: ...
    def _merged_runs(self, first: int, run: int, count: int) -> StateArray: ...
    def _drop_before(self, bucket: int) -> None: ...

def output_states(
    y_true: list[Any], y_pred: list[Any], weight: object, omit: bool
) -> StateArray: ...
