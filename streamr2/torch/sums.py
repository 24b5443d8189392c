"""streamr2's states as a tensor, which is the form that torchmetrics saves, copies and gathers.

The tensor has the shape of the outputs, and then one more dimension for the fields of a state. It
holds the bits of those fields as integers, because PyTorch rounds every floating-point tensor in a
model that is moved to another precision. The tensor is replaced, and never changed in place.
"""

import math
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch
from numpy.typing import NDArray

from streamr2.kernel.state_array import RECORD, StateArray

WORDS = RECORD.itemsize // 8


class MismatchError(ValueError, RuntimeError):
    """A tensor has the wrong shape or type.

    torchmetrics raises ValueError for some such faults and RuntimeError for others. This is both.
    """


def no_rows(outputs: int) -> torch.Tensor:
    return torch.zeros((outputs, WORDS), dtype=torch.int64, device="cpu")


def states_of(sums: torch.Tensor) -> StateArray:
    """Return a flat view of the states, which must not be changed."""
    return StateArray.over(_words(sums))


def added(states: StateArray, shape: tuple[int, ...], *parts: torch.Tensor) -> torch.Tensor:
    """Merge other sums into the states, whose outputs have this shape, and return them as sums."""
    for words in map(_words, parts):
        if words.shape == (*shape, WORDS):
            states += StateArray.over(words)
        elif words.shape[-1:] != (WORDS,):
            raise MismatchError(f"a tensor of shape {words.shape} is not a metric's sums")
        # Before its first row, a metric that does not know its outputs holds one empty state. In
        # 0.2.0 it held none. Either fits outputs of any shape.
        elif words.size > WORDS or np.count_nonzero(words):
            raise MismatchError(
                f"some rows have outputs of shape {shape}, and others {words.shape[:-1]}"
            )
    return torch.from_numpy(np.ndarray((*shape, WORDS), np.int64, states.records))


def merged(parts: Sequence[torch.Tensor]) -> torch.Tensor:
    """Return new sums that hold the rows of all the parts."""
    shapes = (tuple(part.shape)[:-1] for part in parts if part.numel() > WORDS)
    shape = next(shapes, (1,))
    return added(StateArray(math.prod(shape)), shape, *parts)


def _words(sums: torch.Tensor) -> NDArray[np.int64]:
    if sums.dtype != torch.int64:
        if sums.any():
            raise MismatchError(
                f"the metric's sums were converted to {sums.dtype}, which destroyed them; "
                "call set_dtype on a wrapper only before its first batch"
            )
        sums = sums.long()
    return np.ascontiguousarray(sums.numpy() if sums.is_cpu else sums.cpu().numpy())


class ResizedSums(torch.Tensor):
    """Marks sums in a state dict whose shape a fresh metric cannot know, as the data decided it.

    torch.distributed.checkpoint loads a saved tensor in place, so it needs one of the same shape.
    An object that was saved whole replaces whatever is there, so these sums ask to be saved whole.
    """

    def __create_write_items__(self, name: str, _: object) -> list[Any]:
        # This import is slow, and some builds of PyTorch lack the package.
        from torch.distributed.checkpoint.metadata import MetadataIndex
        from torch.distributed.checkpoint.planner import WriteItem, WriteItemType

        return [WriteItem(MetadataIndex(name), WriteItemType.BYTE_IO)]

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle as a plain tensor, because torch.load refuses classes that it does not know."""
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]
