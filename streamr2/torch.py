"""Real torchmetrics metrics over streamr2's states, with torchmetrics' names and arguments."""

from collections.abc import Callable, Sequence
from operator import itemgetter, methodcaller
from typing import Any, ClassVar

import numpy as np

from streamr2.accumulators.multioutput import averaged
from streamr2.accumulators.summing import summarise, summarise_matrices
from streamr2.inputs.columns import Floats
from streamr2.inputs.errors import InputError
from streamr2.inputs.extras import require
from streamr2.inputs.scalars import MISSING_CAUSE
from streamr2.kernel.metrics import feature_count
from streamr2.kernel.state_array import RECORD, StateArray

require("torch", "torch", "torchmetrics")
import torch  # noqa: E402
import torchmetrics  # noqa: E402
from torchmetrics.utilities.distributed import gather_all_tensors  # noqa: E402

__all__ = [
    "ExplainedVariance",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "PearsonCorrCoef",
    "R2Score",
]

WORDS = RECORD.itemsize // 8
ARGUMENTS = {"y_true": "target", "y_pred": "preds", "weight": "weight"}
AVERAGES = ("raw_values", "uniform_average", "variance_weighted")


class Metric(torchmetrics.Metric):
    """`sums` holds a state for each output, as the bits of its floats, on the CPU."""

    is_differentiable = False
    full_state_update = False
    sums: torch.Tensor
    num_outputs: int | None = None  # None takes the last dimension as it comes
    _flattens: ClassVar[bool] = False  # whether one output takes any shape

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("sums", torch.zeros((0, WORDS), dtype=torch.int64, device="cpu"))

    def update(
        self, preds: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None = None
    ) -> None:
        """Add a batch. `weight` has its shape, or that less the outputs; 0 masks a value."""
        if preds.shape != target.shape:
            raise RuntimeError(
                f"preds has shape {tuple(preds.shape)}, and target {tuple(target.shape)}"
            )
        pred, true = _array(preds), _array(target)
        is_flat = pred.ndim < 2 or (self._flattens and self.num_outputs == 1)
        outputs = 1 if is_flat else pred.shape[-1]
        if self.num_outputs not in (None, outputs):
            raise ValueError(
                f"the batch has {outputs} outputs, but num_outputs is {self.num_outputs}"
            )
        weights = None
        if weight is not None:
            if weight.shape not in (preds.shape, preds.shape[:-1] or preds.shape):
                raise ValueError(f"weight has shape {tuple(weight.shape)}, and preds {pred.shape}")
            weights = _array(weight)
            if is_flat and weights.shape != pred.shape:
                weights = np.broadcast_to(weights[..., None], pred.shape)
            weights = (
                weights.reshape(-1, outputs) if weights.shape == pred.shape else weights.ravel()
            )
        batch = _summed(true.reshape(-1, outputs), pred.reshape(-1, outputs), weights)
        self.sums = _tensor(_merged(batch, [self.sums]))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Add a batch, and give its own value. A refused batch changes nothing."""
        before = dict(vars(self))  # torchmetrics sets the state aside, and would not put it back
        try:
            return super().forward(*args, **kwargs)
        except BaseException:
            vars(self).update(before)
            raise

    def merge_state(self, incoming_state: Any) -> None:
        """Take in the rows of another metric of this class, or of its `metric_state`."""
        self._reduce_states(getattr(incoming_state, "metric_state", incoming_state))
        self._computed = None

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        self.sums = _tensor(_merged(StateArray(0), [incoming_state["sums"], self.sums]))

    def _sync_dist(
        self, dist_sync_fn: Callable[..., Any] = gather_all_tensors, process_group: Any = None
    ) -> None:
        """A process that has had no rows does not know the number of outputs."""
        parts = dist_sync_fn(self.sums.to(self.device), group=process_group or self.process_group)
        self.sums = _tensor(_merged(StateArray(0), parts))

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> Any:
        """No change of precision or device may touch the state."""
        return super()._apply(fn, exclude_state=["sums"])

    def _outputs(self) -> StateArray:
        return _states(self.sums) or StateArray(self.num_outputs or 1)

    def _result(self, values: Any) -> torch.Tensor:
        kind = torch.float32 if self.device.type == "mps" else torch.float64
        return torch.as_tensor(values, dtype=kind, device=self.device)


class Averaged(Metric):
    higher_is_better = True

    def __init__(self, multioutput: str = "uniform_average", **kwargs: Any) -> None:
        if multioutput not in AVERAGES:
            raise ValueError(f"multioutput is {multioutput!r}; it must be one of {AVERAGES}")
        super().__init__(**kwargs)
        self.multioutput: Any = multioutput

    def _average(self, read: Callable[[StateArray], Floats]) -> torch.Tensor:
        states = self._outputs()
        return self._result(averaged(read(states), states, self.multioutput))


class R2Score(Averaged):
    """R² of all the rows; adjusted for `adjusted` features, if that is not 0."""

    def __init__(
        self, adjusted: int = 0, multioutput: str = "uniform_average", **kwargs: Any
    ) -> None:
        super().__init__(multioutput, **kwargs)
        self.adjusted = feature_count(adjusted)

    def compute(self) -> torch.Tensor:
        """NaN while it is undefined, as for one row."""
        if self.adjusted:
            return self._average(methodcaller("adjusted_r2", self.adjusted))
        return self._average(itemgetter("r2"))


class ExplainedVariance(Averaged):
    """R² less any offset."""

    def compute(self) -> torch.Tensor:
        """NaN while it is undefined."""
        return self._average(itemgetter("explained_variance"))


class ByOutput(Metric):
    _name: str

    def __init__(self, num_outputs: int = 1, **kwargs: Any) -> None:
        if type(num_outputs) is not int or num_outputs < 1:
            raise ValueError(f"num_outputs is {num_outputs!r}; it must be an integer, 1 or more")
        super().__init__(**kwargs)
        self.num_outputs = num_outputs

    def compute(self) -> torch.Tensor:
        """A value for each output; NaN while it is undefined."""
        return self._result(self._outputs()[self._name])


class PearsonCorrCoef(ByOutput):
    """The correlation r."""

    _name = "pearson_r"


class MeanAbsoluteError(ByOutput):
    """With one output, over all the values of any shape."""

    _name, _flattens, higher_is_better = "mae", True, False


class MeanSquaredError(ByOutput):
    """With one output, over all the values of any shape. `squared=False` gives its root."""

    _flattens, higher_is_better = True, False

    def __init__(self, squared: bool = True, num_outputs: int = 1, **kwargs: Any) -> None:
        super().__init__(num_outputs, **kwargs)
        self.squared, self._name = squared, "mse" if squared else "rmse"


def _array(tensor: torch.Tensor) -> Any:
    is_plain = tensor.dtype in (torch.float32, torch.float64)
    return (tensor if is_plain else tensor.detach().cpu().double()).numpy(force=True)


def _summed(true: Any, pred: Any, weight: Any) -> StateArray:
    """Of matrices, with a weight for each row or for each value."""
    outputs, is_by_value = true.shape[1], weight is not None and weight.ndim == 2
    if not is_by_value and (states := summarise_matrices(true.T, pred.T, weight, False)):
        return states
    parts = []
    for k in range(outputs):
        weights = weight[:, k] if is_by_value else weight
        try:
            parts.append(summarise(true[:, k], pred[:, k], weights, False))
        except InputError as error:
            is_nan = error.cause == MISSING_CAUSE
            cause = "is NaN; mask it with a weight of 0" if is_nan else error.cause
            part = f"output {k}" if outputs > 1 else None
            raise InputError(ARGUMENTS[error.column], error.row, cause, part) from None
    return StateArray.joined(parts)


def _states(sums: torch.Tensor) -> StateArray:
    """A view, which must not be changed."""
    return StateArray.over(sums.cpu().contiguous().numpy())


def _tensor(states: StateArray) -> torch.Tensor:
    return torch.from_numpy(states.records.view(np.int64).reshape(-1, WORDS))


def _merged(total: StateArray, others: list[torch.Tensor]) -> StateArray:
    """Into `total`, unless it has no outputs yet."""
    for part in filter(None, map(_states, others)):
        total = total or StateArray(len(part))
        if len(part) != len(total):
            raise ValueError(f"some rows have {len(part)} outputs, and others {len(total)}")
        total += part
    return total
