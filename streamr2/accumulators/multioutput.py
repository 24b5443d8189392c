"""One state per output of a model that predicts vectors."""

import math
import operator
from collections.abc import Iterator
from typing import Any, Literal, Self, final, overload

import numpy as np

from streamr2.accumulators import batch
from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.base import METRICS
from streamr2.accumulators.columns import Floats, as_column
from streamr2.accumulators.keyed import Keyed
from streamr2.accumulators.matrices import as_columns, as_vector
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.scalars import NanPolicy, omits
from streamr2.accumulators.states import merged
from streamr2.accumulators.table import pack_row


@final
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
        self._absorb(self._outputs(len(true), len(pred)), pack_row(true, pred, weight, self._omit))

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of shape (n, k). If any row is refused, none is added."""
        true, pred = as_columns(y_true, "y_true"), as_columns(y_pred, "y_pred")
        weights = None if weight is None else as_column(weight, "weight")
        columns = [*true[:1], *pred[:1], () if weights is None else weights]
        if not any(map(len, columns)) and (len(true) or not operator.length_hint(y_true)):
            return
        outputs = self._outputs(len(true), len(pred))
        packed = _summarise_matrices(true, pred, weights, self._omit) or bytearray().join(
            _summarise_output(true[i], pred[i], weights, self._omit, i) for i in outputs
        )
        self._absorb(outputs, packed)

    def _outputs(self, true: int, pred: int) -> list[int]:
        if true != pred or not true:
            raise ValueError(f"y_true has {true} outputs and y_pred has {pred}")
        if len(self._slots) not in (0, true):
            raise ValueError(f"these rows have {true} outputs, but earlier rows had {len(self)}")
        return [*range(true)]

    @overload
    def average(
        self, metric: str = ..., mode: Literal["uniform_average", "variance_weighted"] = ...
    ) -> float: ...
    @overload
    def average(self, metric: str, mode: Literal["raw_values"]) -> Floats: ...
    @overload
    def average(self, *, mode: Literal["raw_values"]) -> Floats: ...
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
        return self._snapshot(Accumulator, operator.index(output) % len(self))

    def __iter__(self) -> Iterator[Accumulator]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self._slots)

    def _check_like(self, other: Self) -> None:
        Keyed._check_like(self, other)
        if len(self) and len(other) and len(self) != len(other):
            raise ValueError(f"cannot merge {len(self)} outputs with {len(other)}")

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(nan_policy=fields["nan_policy"])._refill(fields)
        if list(restored._slots) != list(range(len(restored))):
            raise ValueError("its keys are not 0, 1, 2...")
        return restored

    def __repr__(self) -> str:
        skipped = max((output.n_skipped for output in self), default=0)
        note = f", up to {skipped} skipped" if skipped else ""
        return f"MultiOutput(outputs={len(self)}{note}, average r2={self.average():.6g})"


def _summarise_output(true: Any, pred: Any, weight: Any, omit: bool, i: int) -> bytearray:
    try:
        return merged(batch.summarise(true, pred, weight, omit))
    except ValueError as error:
        raise ValueError(f"output {i}: {error}") from None


def _summarise_matrices(true: Any, pred: Any, weight: Any, omit: bool) -> bytearray | None:
    """All outputs in one pass over the memory; None if they have to go one by one."""
    arrays = [true, pred] if weight is None else [true, pred, weight]
    if not all(map(batch.readable, arrays)) or len({array.shape[-1] for array in arrays}) > 1:
        return None
    chunk = max(512, 4 * batch.CHUNK // len(true))

    def work(first_chunk: int, end_chunk: int) -> bytes:
        y, p, *w = [array.T[first_chunk * chunk : end_chunk * chunk] for array in arrays]
        return batch.blocks.Rows(y, p, w[0] if w else None, omit, 2).by_chunk(chunk)

    try:
        parts = batch.in_threads(work, -(-true.shape[1] // chunk), 1)
        return merged(b"".join(parts), len(true))
    except ValueError:
        return None  # going one by one names the row
