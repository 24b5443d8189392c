"""Picks the build of the block sums that is fastest on this CPU."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

READ_IN_PLACE = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4"]))
# Earlier processors with AVX-512, which lack VBMI2, slow their clock when it is used.
NEEDS = {
    "blocks_avx512": ["AVX512_SKX", "AVX512VBMI2"],
    "blocks_avx2": ["AVX2", "FMA3"],
    "blocks": [],
}


def kernel_variants() -> list[str]:
    """The builds of the block sums that this CPU can run, fastest first."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    names = (name for name, needs in NEEDS.items() if all(map(features.get, needs)))
    return list(filter(find_spec, (f"streamr2.kernel.{name}" for name in names)))


if TYPE_CHECKING:
    from streamr2.kernel import blocks as blocks
else:
    blocks = import_module(kernel_variants()[0])


def readable(column: Any) -> bool:
    """Whether the kernel can read this as it lies."""
    return type(column) is np.ndarray and column.dtype in READ_IN_PLACE and column.flags.aligned
