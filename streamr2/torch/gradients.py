"""Gives a metric's value a gradient, although the value was computed outside PyTorch.

Nothing is computed for the gradient until a backward pass asks for it. The batch is then summed
again with PyTorch's own operations, and autograd differentiates the metric's formula.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from streamr2.inputs.columns import Floats
from streamr2.kernel.state_array import StateArray
from streamr2.torch.batches import Batch


class Moments(NamedTuple):
    """The row count and the weighted means from which the metrics follow, for each output."""

    n: torch.Tensor
    var_true: torch.Tensor
    var_pred: torch.Tensor
    covariance: torch.Tensor
    bias: torch.Tensor
    mse: torch.Tensor
    mae: torch.Tensor


class Derivation(NamedTuple):
    """How a result came about. `values` are the metric's values before they were averaged."""

    states: StateArray
    values: Floats
    formula: Callable[[Moments], torch.Tensor]
    multioutput: str


def with_gradient(
    result: torch.Tensor, derivation: Derivation, batches: Sequence[Batch]
) -> torch.Tensor:
    """Return the result, tied to the batches in autograd's graph."""
    tensors = [tensor for batch in batches for tensor in batch]
    return _Deferred.apply(result, derivation, *tensors)  # type: ignore[no-any-return]


class _Deferred(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, result: torch.Tensor, derivation: Derivation, *tensors: torch.Tensor | None
    ) -> torch.Tensor:
        context.derivation = derivation
        context.save_for_backward(*tensors)
        return result.clone()

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        needed, wants_second_order = context.needs_input_grad, torch.is_grad_enabled()
        with torch.enable_grad():
            # Fresh views keep the gradients apart where one argument was computed from another.
            views: list[Any] = [None if t is None else t.view_as(t) for t in context.saved_tensors]
            batches = [Batch(*views[start : start + 3]) for start in range(0, len(views), 3)]
            total = _weighted_result(context.derivation, batches, upstream[0].cpu().double())
        inputs = [view for view, is_needed in zip(views, needed[2:], strict=True) if is_needed]
        found = iter(torch.autograd.grad(total, inputs, create_graph=wants_second_order))
        return tuple(next(found) if is_needed else None for is_needed in needed)


def _weighted_result(
    derivation: Derivation, batches: list[Batch], upstream: torch.Tensor
) -> torch.Tensor:
    """Return the sum of the result times the gradient from upstream, in PyTorch's operations."""
    states, outputs = derivation.states, len(derivation.states)
    # An undefined output is left out, so that its NaN cannot spread to a model's parameters.
    defined = np.flatnonzero(~np.isnan(derivation.values)).tolist()
    columns = zip(*(_matrices(batch, outputs) for batch in batches), strict=True)
    pred, true, weight = (torch.cat(parts)[:, defined] for parts in columns)
    moments = _moments(states[defined], pred, true, weight)
    shares = derivation.formula(moments)
    if derivation.multioutput == "uniform_average":
        shares = shares / outputs
    elif derivation.multioutput == "variance_weighted":
        shares = shares * moments.var_true / moments.var_true.sum()
    return (shares * upstream.reshape(-1).expand(outputs)[defined]).sum()


def _matrices(batch: Batch, outputs: int) -> list[torch.Tensor]:
    """Return the predictions, the targets and the weights, each with a column for each output."""
    preds, target, weight = batch
    weight = preds.new_ones(()) if weight is None else weight
    weight = weight.reshape(weight.shape + (1,) * (preds.ndim - weight.ndim)).expand_as(preds)
    return [tensor.cpu().double().reshape(-1, outputs) for tensor in (preds, target, weight)]


def _moments(
    states: StateArray, pred: torch.Tensor, true: torch.Tensor, weight: torch.Tensor
) -> Moments:
    """Return the states' moments as functions of these rows, which the states already hold.

    With `dist_sync_on_step` the states also hold other processes' rows, which count as constants.
    """

    def stored(name: str) -> torch.Tensor:
        return torch.from_numpy(states[name].copy())

    def total(value: torch.Tensor | float, terms: torch.Tensor | float) -> torch.Tensor:
        # The value comes from the state, and only the derivatives come from the terms.
        of_these_rows = (weight * terms).sum(0)
        return value + (of_these_rows - of_these_rows.detach())

    # A masked value may be NaN, which a weight of 0 would not cancel.
    pred, true, weight = (torch.where(weight > 0, values, 0) for values in (pred, true, weight))
    error = pred - true
    true = true - stored("mean_true") - stored("mean_true_low")
    pred = pred - stored("mean_pred") - stored("mean_pred_low")
    total_weight = total(stored("weight"), 1)
    mean_true, mean_pred = total(0, true) / total_weight, total(0, pred) / total_weight
    return Moments(
        n=stored("n").double(),
        var_true=total(stored("m2_true"), true * true) / total_weight - mean_true * mean_true,
        var_pred=total(stored("m2_pred"), pred * pred) / total_weight - mean_pred * mean_pred,
        covariance=total(stored("cross"), true * pred) / total_weight - mean_true * mean_pred,
        bias=total(stored("bias") * stored("weight"), error) / total_weight,
        mse=total(stored("sse"), error * error) / total_weight,
        mae=total(stored("sum_abs_residual"), error.abs()) / total_weight,
    )
