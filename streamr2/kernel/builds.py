"""Picks the build of the block sums that is fastest on this CPU."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

READ_IN_PLACE = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4"]))


def kernel_variants() -> list[str]:
    """The builds of the block sums that this CPU can run, fastest first."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    names = ["blocks_avx2"] if features.get("AVX2") and features.get("FMA3") else []
    return [
        name for name in (f"streamr2.kernel.{n}" for n in [*names, "blocks"]) if find_spec(name)
    ]


if TYPE_CHECKING:
    from streamr2.kernel import blocks as blocks
else:
    blocks = import_module(kernel_variants()[0])


def readable(column: Any) -> bool:
    """Whether the kernel can read this as it lies."""
    return type(column) is np.ndarray and column.dtype in READ_IN_PLACE and column.flags.aligned
