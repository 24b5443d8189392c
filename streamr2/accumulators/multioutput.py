"""One state per output of a model that predicts vectors."""

import math
import operator
from collections.abc import Iterator
from typing import Any, Literal, Self, overload

import numpy as np

from streamr2.accumulators import batch
from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.base import METRICS, NanPolicy, omits
from streamr2.accumulators.columns import Floats, as_column
from streamr2.accumulators.keyed import Keyed
from streamr2.accumulators.matrices import as_matrix, as_vector, matrix_column
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.states import STATE
from streamr2.accumulators.table import pack_row
from streamr2.kernel.state import merge_each


class MultiOutput(Keyed, saved_as="MultiOutput"):
    """Rows are vectors and batches are (n, k). The first row fixes k; a row has one weight.

    >>> outputs = MultiOutput()
    >>> outputs.update_many([[1, 10], [3, 30]], [[1, 20], [3, 20]])
    >>> outputs[0].r2, outputs[1].r2, outputs.average("r2")
    (1.0, 0.0, 0.5)
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self._omit = omits(nan_policy)

    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row of vectors. A refused row changes nothing."""
        true, pred = as_vector(y_true, "y_true"), as_vector(y_pred, "y_pred")
        self._check_width(len(true), len(pred))
        self._absorb(list(range(len(true))), pack_row(true, pred, weight, self._omit))

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of shape (n, k). If any row is refused, none is added."""
        true, pred = as_matrix(y_true, "y_true"), as_matrix(y_pred, "y_pred")
        weights = None if weight is None else as_column(weight, "weight")
        if not len(true) and not len(pred) and (weights is None or not len(weights)):
            return
        width = true.shape[1]
        self._check_width(width, pred.shape[1])
        packed = _summarise_matrices(true, pred, weights, self._omit)
        if packed is None:
            packed = bytearray().join(
                _summarise_output(true, pred, weights, self._omit, i) for i in range(width)
            )
        self._absorb(list(range(width)), packed)

    def _check_width(self, true: int, pred: int) -> None:
        if true != pred or not true:
            raise ValueError(f"y_true has {true} outputs and y_pred has {pred}")
        if len(self) not in (0, true):
            raise ValueError(f"these rows have {true} outputs, but earlier rows had {len(self)}")

    @overload
    def average(
        self, metric: str = ..., mode: Literal["uniform_average", "variance_weighted"] = ...
    ) -> float: ...
    @overload
    def average(self, metric: str, mode: Literal["raw_values"]) -> Floats: ...
    def average(self, metric: str = "r2", mode: str = "uniform_average") -> float | Floats:
        """A metric over the outputs, in one of scikit-learn's three modes.

        It is NaN if any output's is, but "variance_weighted" gives a constant output no weight.
        """
        if metric not in METRICS:
            raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
        packed = self._columns((metric, "m2_true", "weight"))[1]
        values, m2_true, weight = np.frombuffer(packed).reshape(3, -1)
        if mode == "raw_values":
            return values
        if mode == "uniform_average":
            return float(values.mean()) if len(values) else math.nan
        if mode == "variance_weighted":
            varies = m2_true > 0
            variances = m2_true[varies] / weight[varies]
            return (
                float(values[varies] @ (variances / variances.sum())) if varies.any() else math.nan
            )
        raise ValueError(
            f'mode is {mode!r}; it must be "uniform_average", "variance_weighted" or "raw_values"'
        )

    def to_columns(self) -> dict[str, Any]:
        """`output` and the names of `summary()`, each with a value per output."""
        return self._to_columns("output")

    def __getitem__(self, output: int) -> Accumulator:
        if not -len(self) <= operator.index(output) < len(self):
            raise IndexError(f"there is no output {output} among {len(self)}")
        return snapshot(self._gather([output % len(self)]), self._omit)

    def __iter__(self) -> Iterator[Accumulator]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self._slots)

    def _check_like(self, other: Self) -> None:
        super()._check_like(other)
        if len(self) and len(other) and len(self) != len(other):
            raise ValueError(f"cannot merge {len(self)} outputs with {len(other)}")

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(nan_policy=fields["nan_policy"])._refill(fields)
        if list(restored._slots) != list(range(len(restored))):
            raise ValueError("its keys are not 0, 1, 2...")
        return restored

    def __repr__(self) -> str:
        return f"MultiOutput(outputs={len(self)}, average r2={self.average():.6g})"


def _summarise_output(true: Any, pred: Any, weight: Any, omit: bool, i: int) -> bytearray:
    total = bytearray(STATE.itemsize)
    try:
        merge_each(
            total, batch.summarise(matrix_column(true, i), matrix_column(pred, i), weight, omit)
        )
    except ValueError as error:
        raise ValueError(f"output {i}: {error}") from None
    return total


def _summarise_matrices(true: Any, pred: Any, weight: Any, omit: bool) -> bytearray | None:
    """All outputs in one pass over the memory; None if they have to go one by one."""
    arrays = [true, pred] if weight is None else [true, pred, weight]
    if not all(batch.readable(array) and len(array) == len(true) for array in arrays):
        return None
    chunk = max(512, 4 * batch.CHUNK // true.shape[1])

    def work(first_chunk: int, end_chunk: int) -> bytes:
        y, p, *w = (array[first_chunk * chunk : end_chunk * chunk] for array in arrays)
        return batch.blocks.Rows(y, p, w[0] if w else None, omit, 2).by_chunk(chunk)

    totals = bytearray(true.shape[1] * STATE.itemsize)
    try:
        merge_each(totals, b"".join(batch.in_threads(work, -(-len(true) // chunk), 1)))
    except ValueError:
        return None  # going one by one names the row
    return totals
