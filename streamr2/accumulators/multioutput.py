"""One state per output of a model that predicts vectors."""

import math
import operator
from collections import deque
from collections.abc import Iterator
from typing import Any, Literal, Self, final, overload

import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.container import Container
from streamr2.accumulators.stores.routing import output_states
from streamr2.accumulators.summing import (
    summarise,
    summarise_matrices,
)
from streamr2.inputs.columns import Floats, as_column
from streamr2.inputs.errors import in_part
from streamr2.inputs.labels import check_labels
from streamr2.inputs.matrices import as_columns, as_vector, only_row
from streamr2.inputs.output_names import OutputNames, names_of, picked
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.metrics import PROPERTIES
from streamr2.kernel.possible import equal_within_rounding
from streamr2.kernel.state_array import StateArray
from streamr2.saving.layouts import Fields

UNNAMED = (list, np.ndarray)


@final
class MultiOutput(Container, saved_as="MultiOutput"):
    """Rows are vectors and batches are (n, k). The first row fixes k; a row has one weight.

    Outputs pair up by name where frames or xarray arrays carry the same names, and otherwise
    by position.

    >>> outputs = MultiOutput()
    >>> outputs.update_many([[1, 10], [3, 30]], [[1, 20], [3, 20]])
    >>> outputs[0].r2, outputs[1].r2, outputs.average("r2")
    (1.0, 0.0, 0.5)
    """

    __slots__ = ("__weakref__", "_names")

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        self._omit, self._names = omits(nan_policy), OutputNames()

    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row of vectors. A refused row changes nothing."""
        true, pred = as_vector(y_true, "y_true"), as_vector(y_pred, "y_pred")
        outputs = self._outputs(len(true), len(pred))
        if type(y_true) in UNNAMED and type(y_pred) in UNNAMED:
            return self._absorb(outputs, output_states(true, pred, weight, self._omit))
        names, true, pred = self._arranged(y_true, y_pred, true, pred, is_row=True)
        self._add(names, output_states(true, pred, weight, self._omit))

    def update_many(self, y_true: object, y_pred: object, weight: object = None) -> None:
        """Add a batch of shape (n, k). If any row is refused, none is added."""
        if not type(y_true) is type(y_pred) is np.ndarray:
            # Rows are read twice: for their names, and for their values.
            y_true, y_pred = (
                list(y) if isinstance(y, Iterator | deque) else y for y in (y_true, y_pred)
            )
        true, pred = as_columns(y_true, "y_true"), as_columns(y_pred, "y_pred")
        weights = None if weight is None else as_column(weight, "weight")
        columns = [*true[:1], *pred[:1], () if weights is None else weights]
        if not any(map(len, columns)) and (len(true) or not operator.length_hint(y_true)):
            return
        check_labels({"y_true": y_true, "y_pred": y_pred, "weight": weight})
        outputs = self._outputs(len(true), len(pred))
        names, true, pred = self._arranged(y_true, y_pred, true, pred, is_row=False)
        states = summarise_matrices(true, pred, weights, self._omit) or StateArray.joined(
            [
                _summarise_output(true[i], pred[i], weights, self._omit, name)
                for i, name in enumerate(names.true or outputs)
            ]
        )
        self._add(names, states)

    def _arranged(
        self, y_true: object, y_pred: object, true: Any, pred: Any, is_row: bool
    ) -> tuple[OutputNames, Any, Any]:
        if type(y_true) is type(y_pred) is np.ndarray:
            return self._names, true, pred
        came = OutputNames(names_of(y_true, is_row), names_of(y_pred, is_row))
        if None in came:  # labels that are no names, as when they repeat, can still disagree
            if is_row:
                check_labels({"y_true": only_row(y_true), "y_pred": only_row(y_pred)})
            else:
                check_labels({"y_true": y_true, "y_pred": y_pred}, axis=1)
        if came == self._names:
            return came, true, pred
        names, true_order, pred_order = self._names.arrange(came)
        return names, picked(true, true_order), picked(pred, pred_order)

    def _add(self, names: OutputNames, states: StateArray) -> None:
        self._absorb([*range(len(states))], states)
        if self._slots:  # rows of weight 0 fix nothing
            self._names = names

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
        if metric not in PROPERTIES:
            raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(PROPERTIES)}")
        states = self._contents()[1]
        return averaged(states[metric], states, mode)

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

    def __check_merge__(self, other: Self) -> None:
        if len(self) and len(other) and len(self) != len(other):
            raise ValueError(f"cannot merge {len(self)} outputs with {len(other)}")

    def _in_our_order(self, other: Self) -> tuple[OutputNames, StateArray]:
        states, theirs = other._contents()[1], other._names
        names, order = self._names.arrange_paired(theirs)
        return names, picked(states, order)

    def __merge__(self, other: Self) -> None:
        self._add(*self._in_our_order(other))

    def __same_rows__(self, other: Self) -> bool:
        return equal_within_rounding(self._contents()[1], self._in_our_order(other)[1])

    def __getstate__(self) -> Fields:
        names = {"true_names": self._names.true, "pred_names": self._names.pred}
        return Container.__getstate__(self) | names

    def __setstate__(self, fields: Fields) -> None:
        Container.__setstate__(self, fields)
        self._names = OutputNames(fields["true_names"], fields["pred_names"])
        if list(self._slots) != list(range(len(self))):
            raise ValueError("its keys are not 0, 1, 2...")
        if any(names is not None and len(names) != len(self) for names in self._names):
            raise ValueError("its names do not match its outputs")

    def __repr__(self) -> str:
        skipped = max((output.n_skipped for output in self), default=0)
        note = f", up to {skipped} skipped" if skipped else ""
        return f"MultiOutput(outputs={len(self)}{note}, average r2={self.average():.6g})"


def averaged(values: Floats, states: StateArray, mode: str) -> float | Floats:
    """Of a metric's value for each of the states."""
    if mode == "raw_values":
        return values
    if mode == "uniform_average":
        return float(values.mean()) if len(values) else math.nan
    if mode == "variance_weighted":
        varies = states["m2_true"] > 0
        variances = states["m2_true"][varies] / states["weight"][varies]
        return float(values[varies] @ (variances / variances.sum())) if varies.any() else math.nan
    raise ValueError(
        f'mode is {mode!r}; it must be "uniform_average", "variance_weighted" or "raw_values"'
    )


def _summarise_output(true: Any, pred: Any, weight: Any, omit: bool, name: object) -> StateArray:
    try:
        return summarise(as_column(true, "y_true"), as_column(pred, "y_pred"), weight, omit)
    except ValueError as error:
        raise in_part(error, f"output {name!r}") from None
