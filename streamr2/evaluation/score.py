"""`score`, which stands above the accumulators because it also takes Dask's arrays."""

import sys

from streamr2.accumulators.accumulator import Accumulator
from streamr2.inputs.scalars import NanPolicy


def score(
    y_true: object, y_pred: object, weight: object = None, *, nan_policy: NanPolicy = "raise"
) -> Accumulator:
    """An Accumulator of these rows. Dask arrays are reduced where they lie."""
    accumulator = Accumulator(nan_policy=nan_policy)
    if "dask" in sys.modules and any(
        hasattr(type(c), "to_delayed") for c in (y_true, y_pred, weight)
    ):
        from streamr2.evaluation.engines.dask import score_arrays

        return score_arrays(y_true, y_pred, weight, nan_policy)
    accumulator.update_many(y_true, y_pred, weight)
    return accumulator
