"""Checks a batch of tensors, and reduces it to one state for each output."""

from typing import Any, NamedTuple

import torch

from streamr2.accumulators.summing import summarise, summarise_matrices
from streamr2.inputs.errors import InputError
from streamr2.inputs.scalars import MISSING_CAUSE
from streamr2.kernel.state_array import StateArray
from streamr2.torch.sums import MismatchError

ARGUMENTS = {"y_true": "target", "y_pred": "preds", "weight": "weight"}


class Batch(NamedTuple):
    """The arguments of one update."""

    preds: torch.Tensor
    target: torch.Tensor
    weight: torch.Tensor | None


def check_shapes(batch: Batch) -> None:
    preds, target, weight = batch
    if preds.shape != target.shape:
        raise MismatchError(
            f"preds has shape {tuple(preds.shape)}, and target {tuple(target.shape)}; "
            "they must have the same shape"
        )
    if weight is not None and weight.shape != preds.shape[: weight.ndim]:
        raise MismatchError(
            f"weight has shape {tuple(weight.shape)}, and preds {tuple(preds.shape)}; "
            "weight must have the same shape, or the same first dimensions"
        )


def summed(batch: Batch, outputs: int) -> StateArray:
    """Return a state for each output, taking each run of that many values as one row."""
    pred = _array(batch.preds, "preds").reshape(-1, outputs)
    true = _array(batch.target, "target").reshape(-1, outputs)
    weight = None
    if batch.weight is not None and len(true):
        weight = _array(batch.weight, "weight").ravel()
        if weight.size < len(true):
            weight = weight.repeat(len(true) // weight.size)
        elif weight.size > len(true):
            weight = weight.repeat(true.size // weight.size).reshape(true.shape)
            return _summed_one_by_one(true, pred, weight.T)
    states = summarise_matrices(true.T, pred.T, weight, False)
    return states or _summed_one_by_one(true, pred, [weight] * outputs)


def _summed_one_by_one(true: Any, pred: Any, weights: Any) -> StateArray:
    """This slower way lets each output have its own weights, and names a value that is refused."""
    parts = []
    for output, weight in enumerate(weights):
        try:
            parts.append(summarise(true[:, output], pred[:, output], weight, False))
        except InputError as error:
            is_nan = error.cause == MISSING_CAUSE
            cause = "is NaN; mask it with a weight of 0" if is_nan else error.cause
            part = f"output {output}" if len(weights) > 1 else None
            raise InputError(ARGUMENTS[error.column], error.row, cause, part) from None
    return StateArray.joined(parts)


def _array(tensor: torch.Tensor, name: str) -> Any:
    if tensor.dtype in (torch.float32, torch.float64):
        return tensor.numpy(force=True)
    if tensor.is_complex():
        raise MismatchError(
            f"{name} is {tensor.dtype}, and only real numbers can be scored; "
            "pass its .real or its .abs()"
        )
    return tensor.detach().cpu().double().numpy()
