from collections.abc import Iterable

from streamr2.inputs.columns import Floats

def check_rows(
    y_true: Floats,
    y_pred: Floats,
    weight: Floats | None,
    omit: bool,
    first: int,
    must_be_safe: bool = True,
) -> int: ...
def fill_floats(out: Floats, values: Iterable[object], name: str, first: int) -> None: ...
