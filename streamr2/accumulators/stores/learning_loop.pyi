from typing import Any

from typing_extensions import disjoint_base

@disjoint_base
class LearningLoop:
    _state: Any
    _metric: object
    _diverged: int
    _has_window: bool
    _expects_repeat: bool
    def update(self, y_true: Any, y_pred: Any, w: Any = 1.0) -> None: ...
    def revert(self, y_true: Any, y_pred: Any, w: Any = 1.0) -> None: ...
    def get(self) -> float: ...
