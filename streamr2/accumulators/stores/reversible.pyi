from typing_extensions import disjoint_base

from streamr2.accumulators.stores.running import Running

UNIT_BITS: int

@disjoint_base
class Reversible(Running):
    _kind: int
    _unbounded: int
    def revert(self, y_true: object, y_pred: object, weight: object = 1.0) -> None: ...
    def _mean_term(self) -> float: ...
    def _integers(self) -> list[int]: ...
    def _restore(self, n: int, n_skipped: int, integers: list[int]) -> None: ...
