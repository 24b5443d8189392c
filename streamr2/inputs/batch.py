"""The columns of a batch of rows."""

from typing import Any, NoReturn

from streamr2.inputs.columns import Floats, aligned, as_column, as_floats
from streamr2.inputs.errors import InputError
from streamr2.inputs.labels import check_labels
from streamr2.inputs.rows import check_rows
from streamr2.kernel.threads import CHUNK, spans


class Batch:
    """Checked for shape and labels at once, and converted a slice at a time.

    A call's further columns, such as keys or times, are checked too, and kept in `beside`.
    """

    def __init__(
        self, y_true: object, y_pred: object, weight: object, omit: bool, **beside: object
    ) -> None:
        self.omit = omit
        true = as_column(y_true, "y_true")
        self.length = len(true)
        self.columns = [true, aligned(y_pred, "y_pred", self.length)]
        if weight is not None:
            self.columns.append(aligned(weight, "weight", self.length))
        self.beside: dict[str, Any] = {}
        for name, values in beside.items():
            self.beside[name] = aligned(values, name, self.length)
        check_labels({"y_true": y_true, "y_pred": y_pred, "weight": weight, **beside})

    def floats(self, start: int, stop: int) -> tuple[Floats, Floats, Floats | None]:
        whole = start == 0 and stop >= self.length  # slicing a dataframe's column is slow
        true, pred, *weight = self.columns if whole else [c[start:stop] for c in self.columns]
        return (
            as_floats(true, "y_true", start),
            as_floats(pred, "y_pred", start),
            as_floats(weight[0], "weight", start) if weight else None,
        )

    def explain(self, refusal: ValueError) -> NoReturn:
        """The kernel does not say which row it refused, so find it the slow way."""
        try:
            for start, stop in spans(0, self.length, CHUNK):
                check_rows(*self.floats(start, stop), self.omit, start, must_be_safe=False)
        except InputError as named:
            refusal = named
        raise refusal from None
