"""What the five metrics share: torchmetrics' protocol, carried out on streamr2's states."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torchmetrics
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.wrappers import BootStrapper

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.container import absorb
from streamr2.accumulators.multioutput import MultiOutput, averaged
from streamr2.inputs.columns import Floats
from streamr2.kernel.state_array import StateArray
from streamr2.torch.batches import Batch, check_shapes, summed
from streamr2.torch.gradients import Derivation, Moments, with_gradient
from streamr2.torch.sums import MismatchError, ResizedSums, added, merged, no_rows, states_of

AVERAGES = ("raw_values", "uniform_average", "variance_weighted")
# This stands in for the sums while torchmetrics, which cannot merge them, combines other states.
PLACEHOLDER = no_rows(1)
# These attributes are set at every batch, and none of them is ever a parameter or a module.
PLAIN_ATTRIBUTES = {
    "_cache",
    "_computed",
    "_enable_grad",
    "_forward_cache",
    "_is_synced",
    "_should_unsync",
    "_to_sync",
    "_tracked",
    "_update_count",
    "compute_on_cpu",
    "sums",
}


class Metric(torchmetrics.Metric):
    """A torchmetrics metric whose one tensor, `sums`, holds a state for each output on the CPU."""

    is_differentiable = True
    full_state_update = False

    sums: torch.Tensor
    num_outputs: int | None = None  # With None, the first batch decides.
    # While `forward` runs, this collects the batches to which its result owes a gradient.
    _tracked: list[Batch] | None = None
    # torchmetrics defines these two.
    _defaults: dict[str, Any]
    _plot: Callable[..., Any]

    def __init__(self, num_outputs: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_outputs = num_outputs
        # Checkpoints are loaded in place, so the sums have their final shape from the start.
        self.add_state("sums", no_rows(num_outputs or 1))

    def _values(self, states: StateArray) -> Floats:
        """Return the metric of each state."""
        raise NotImplementedError

    def _formula(self, moments: Moments) -> torch.Tensor:
        """Return the same values in PyTorch's operations. Only their gradient is used."""
        raise NotImplementedError

    def _averaging(self) -> str:
        return "raw_values"

    def _output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape of one row's outputs in a batch of this shape, or refuse the batch."""
        if self.num_outputs == 1:
            return (1,)
        if self.num_outputs is None:
            if 0 in shape[1:]:
                raise MismatchError(f"the batch has shape {shape}, and so no outputs")
            return shape[1:] if math.prod(shape[1:]) > 1 else (1,)
        if shape[-1:] != (self.num_outputs,):
            raise MismatchError(
                f"the batch has shape {shape}, but num_outputs is {self.num_outputs}; "
                "its last dimension must hold the outputs"
            )
        return (self.num_outputs,)

    def update(
        self, preds: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None = None
    ) -> None:
        """Add a batch. If any value is refused, none is added.

        Parameters
        ----------
        preds
            The predicted values.
        target
            The actual values, in the same shape.
        weight
            A weight for each value, or for each row. Its shape is that of `target`, or the first
            dimensions of it. A weight of 0 masks a value, which may then be NaN.

        Examples
        --------
        >>> from streamr2.torch import MeanAbsoluteError
        >>> metric = MeanAbsoluteError()
        >>> target = torch.tensor([2.0, torch.nan])
        >>> metric.update(torch.tensor([3.0, 4.0]), target, weight=~target.isnan())
        >>> metric.compute()
        tensor(1., dtype=torch.float64)
        """
        batch = Batch(preds, target, weight)
        check_shapes(batch)
        shape = self._output_shape(tuple(preds.shape))
        self.sums = added(summed(batch, math.prod(shape)), shape, self.sums)
        if self._tracked is not None and _needs_gradient(batch):
            self._tracked.append(batch)

    def compute(self) -> torch.Tensor:
        """Return the metric of all the rows so far, on all processes. It is NaN while undefined.

        Examples
        --------
        >>> from streamr2.torch import R2Score
        >>> metric = R2Score()
        >>> metric.update(torch.tensor([3, 4]), torch.tensor([2, 4]))
        >>> metric.update(torch.tensor([4, 8]), torch.tensor([5, 9]))
        >>> metric.compute()
        tensor(0.8846, dtype=torch.float64)
        """
        states, multioutput = states_of(self.sums), self._averaging()
        values = self._values(states)
        if multioutput == "raw_values":
            answer: Floats | float = values.reshape(self.sums.shape[:-1])
        else:
            answer = averaged(values, states, multioutput)
        result = torch.as_tensor(answer, dtype=self._result_dtype(), device=self.device)
        if self._tracked:
            derivation = Derivation(states, values, self._formula, multioutput)
            return with_gradient(result, derivation, self._tracked)
        return result

    def _result_dtype(self) -> torch.dtype:
        if self.device.type == "mps":  # Apple's GPUs have no float64.
            return torch.float32
        if self._tracked is None:  # A BootStrapper never calls its metrics' `forward`.
            return _dtype_for_bootstrap() or torch.float64
        return torch.float64

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Add a batch, and return the metric of that batch alone, with its gradient.

        Calling the metric calls this. It takes the arguments of `update`.

        Examples
        --------
        >>> from streamr2.torch import MeanSquaredError
        >>> preds = torch.tensor([3.0, 4.0], requires_grad=True)
        >>> MeanSquaredError()(preds, torch.tensor([2.0, 4.0])).backward()
        >>> preds.grad
        tensor([1., 0.])
        """
        # torchmetrics sets the earlier rows aside, and would lose them if the batch were refused.
        before = dict(vars(self))
        try:
            self._tracked = []
            return super().forward(*args, **kwargs)
        except BaseException:
            vars(self).update(before)
            raise
        finally:
            self._tracked = None

    @property
    def accumulator(self) -> Accumulator | MultiOutput:
        """A snapshot of this process's rows, from which any other metric can be read.

        With one output it is a read-only `Accumulator`. With several it is a `MultiOutput`, which
        holds a read-only `Accumulator` for each, in the order of the flattened outputs.

        Examples
        --------
        >>> from streamr2.torch import R2Score
        >>> metric = R2Score()
        >>> metric.update(torch.tensor([3, 4, 4, 8]), torch.tensor([2, 4, 5, 9]))
        >>> metric.accumulator.bias
        -0.25
        """
        states = StateArray.from_records(states_of(self.sums).records)
        if len(states) == 1:
            return snapshot(states)
        # A MultiOutput has no place for an empty state, so an output that was masked in every row
        # is given as having skipped those rows.
        states["n_skipped"][states["n"] == 0] = states["n"].max()
        outputs = MultiOutput()
        absorb(outputs, list(range(len(states))), states)
        return outputs

    def plot(self, val: torch.Tensor | Sequence[torch.Tensor] | None = None, ax: Any = None) -> Any:
        """Draw the metric as torchmetrics does, and return Matplotlib's figure and axes.

        Parameters
        ----------
        val
            One result, or a list with a result for each step. The default is `compute()`.
        ax
            The axes to draw on. By default, a new figure is made.

        Examples
        --------
        >>> from streamr2.torch import R2Score
        >>> metric = R2Score()
        >>> figure, axes = metric.plot([metric(torch.rand(9), torch.rand(9)) for _ in range(5)])
        >>> axes.get_ylabel()
        'R2Score'
        """
        return self._plot(val, ax)

    def merge_state(self, incoming_state: dict[str, Any] | torchmetrics.Metric) -> None:
        """Take in the rows of another metric, which is left unchanged.

        Parameters
        ----------
        incoming_state
            A metric of the same class, or its `metric_state`.

        Examples
        --------
        >>> from streamr2.torch import MeanAbsoluteError
        >>> first, second = MeanAbsoluteError(), MeanAbsoluteError()
        >>> first.update(torch.tensor([3]), torch.tensor([2]))
        >>> second.update(torch.tensor([4]), torch.tensor([4]))
        >>> first.merge_state(second)
        >>> first.compute()
        tensor(0.5000, dtype=torch.float64)
        """
        state = (
            incoming_state.metric_state
            if isinstance(incoming_state, type(self))
            else incoming_state
        )
        if not isinstance(state, dict) or not state.keys() >= self._defaults.keys():
            raise ValueError(
                f"cannot merge this {type(state).__name__}; "
                f"pass another {type(self).__name__} from streamr2.torch, or its metric_state"
            )
        self._reduce_states(state)
        self._computed = None

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        sums = merged([self.sums, incoming_state["sums"]])
        self._combine(sums, super()._reduce_states, incoming_state | {"sums": PLACEHOLDER})

    def _sync_dist(
        self, dist_sync_fn: Callable[..., Any] = gather_all_tensors, process_group: Any = None
    ) -> None:
        # A process without rows does not know the outputs' shape, and only tensors with equally
        # many dimensions can be gathered. So the sums travel flat, and their shape apart.
        group = process_group or self.process_group
        shapes = dist_sync_fn(torch.tensor(self.sums.shape, device=self.device), group=group)
        parts = dist_sync_fn(self.sums.reshape(-1).to(self.device), group=group)
        pairs = zip(parts, shapes, strict=True)
        sums = merged([part.reshape(shape.tolist()) for part, shape in pairs])
        self._combine(sums, super()._sync_dist, dist_sync_fn, process_group)

    def _combine(self, sums: torch.Tensor, inherited: Callable[..., None], *args: Any) -> None:
        """Store the combined sums, after torchmetrics has combined any state of a subclass."""
        if len(self._defaults) > 1:
            own, self.sums = self.sums, PLACEHOLDER
            try:
                inherited(*args)
            finally:
                self.sums = own
        self.sums = sums

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> Any:
        """No change of precision or device touches the sums, or rounds a cached result."""
        cached = self._computed
        super()._apply(fn, exclude_state=["sums", *exclude_state])
        if isinstance(cached, torch.Tensor):
            self._computed = cached.to(self.device, self._result_dtype())
        return self

    def state_dict(  # type: ignore[override]
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the metric's part of a checkpoint, which is empty until `persistent(True)`.

        Parameters
        ----------
        destination, prefix, keep_vars
            These are as for any PyTorch module.

        Examples
        --------
        >>> from streamr2.torch import R2Score
        >>> metric = R2Score()
        >>> metric.persistent(True)
        >>> list(metric.state_dict())
        ['sums']
        """
        saved = super().state_dict(destination, prefix, keep_vars)
        key = f"{prefix}sums"
        if key in saved and self.sums.shape != self._defaults["sums"].shape:
            saved[key] = saved[key].as_subclass(ResizedSums)
        return saved

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if (sums := state_dict.pop(f"{prefix}sums", None)) is not None:
            self._restore(sums.as_subclass(torch.Tensor))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _restore(self, saved: torch.Tensor) -> None:
        if self.num_outputs is None:
            self.sums = merged([saved])
        else:
            self.sums = added(StateArray(self.num_outputs), (self.num_outputs,), saved)
        self._computed = None

    def __setattr__(self, name: str, value: Any) -> None:
        # A module's search for parameters to register would take a third of a small batch's time.
        if name in PLAIN_ATTRIBUTES:
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        fields = super().__getstate__()
        if isinstance(last := fields["_forward_cache"], torch.Tensor):
            fields["_forward_cache"] = last.detach()  # A tensor in a graph cannot be deep-copied.
        return fields

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not self._defaults["sums"].numel():  # 0.2.0 began with sums for no outputs.
            self._defaults["sums"] = no_rows(self.num_outputs or 1)
            self._restore(self.sums)

    def __hash__(self) -> int:
        # torchmetrics hashes the identity of the sums too, and every update replaces them.
        return id(self)


class Averaged(Metric):
    """A score that is averaged over outputs, whose number the first batch may decide."""

    higher_is_better = True
    plot_upper_bound = 1.0

    def __init__(
        self, multioutput: str = "uniform_average", *, num_outputs: int | None = None, **kwargs: Any
    ) -> None:
        if multioutput not in AVERAGES:
            raise ValueError(f"multioutput is {multioutput!r}; it must be one of {AVERAGES}")
        super().__init__(None if num_outputs is None else output_count(num_outputs), **kwargs)
        self.multioutput = multioutput

    def _averaging(self) -> str:
        return self.multioutput


def output_count(num_outputs: object) -> int:
    if type(num_outputs) is not int or num_outputs < 1:
        raise ValueError(f"num_outputs is {num_outputs!r}; it must be an integer, 1 or more")
    return num_outputs


def _needs_gradient(batch: Batch) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in batch)


def _dtype_for_bootstrap() -> torch.dtype | None:
    """Return the dtype of the `quantile` tensor of a BootStrapper that is asking for a result.

    It hands that tensor and our results to torch.quantile, which refuses two different dtypes. It
    tells its metrics nothing, so it is found on the call stack. Returning a subclass of Tensor
    would also work, but that class would end up in every log and checkpoint that holds a result.
    """
    frame, wanted = inspect.currentframe(), BootStrapper.compute.__code__
    while frame := frame and frame.f_back:
        if frame.f_code is wanted:
            quantile = frame.f_locals["self"].quantile
            return quantile.dtype if isinstance(quantile, torch.Tensor) else None
    return None
