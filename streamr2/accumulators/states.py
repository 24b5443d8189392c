"""States as NumPy records, and the checks that saved ones must pass."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.kernel.possible import check_possible
from streamr2.kernel.state import merge_each, sum_names

States = NDArray[np.void]

STATE = np.dtype(
    [("n", np.int64), ("n_skipped", np.int64)]
    + [(name + part, np.float64) for part in ("", "_low") for name in sum_names()]
)
NEGATIVE_ZERO = np.uint64(1 << 63)  # never saved, since some JSON tools drop its sign
ROW = np.dtype([(name, np.float64) for name in ("y_true", "y_pred", "weight")])


@cache
def little_endian(dtype: np.dtype[np.void]) -> np.dtype[np.void]:
    return dtype if dtype == (stored := dtype.newbyteorder("<")) else stored


def as_rows(packed: bytes) -> States:
    """The rows in `packed`, ready to save."""
    return (np.frombuffer(packed) + 0.0).view(ROW)


def read_rows(saved: Any) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    rows = np.require(read_records(saved, ROW), requirements="A")
    return rows["y_true"], rows["y_pred"], rows["weight"]


def as_records(packed: bytes) -> States:
    """The states in `packed`, ready to save."""
    words = np.frombuffer(packed, np.uint64)
    return np.frombuffer(words * (words != NEGATIVE_ZERO), STATE)


def read_records(saved: Any, dtype: np.dtype[np.void]) -> States:
    """Records from any saved spelling: an array, packed bytes, or one JSON list per field."""
    if isinstance(saved, np.ndarray) and saved.dtype == dtype:
        return saved.reshape(-1)
    if isinstance(saved, bytes):
        return np.frombuffer(saved, little_endian(dtype)).astype(dtype, copy=False)
    names = dtype.names or ()
    if not isinstance(saved, dict) or saved.keys() - set(names):
        raise ValueError(f"expected the fields {', '.join(names)}")
    columns = [saved[name] if isinstance(saved[name], list) else [saved[name]] for name in names]
    records = np.empty(len(columns[0]), dtype)
    for name, column in zip(names, columns, strict=True):
        whole = dtype[name].kind == "i"
        if not set(map(type, column)) <= ({int} if whole else {int, float}):
            raise ValueError(f"{name} is not {'an integer' if whole else 'a number'}")
        if len(column) != len(records):
            raise ValueError(f"{name} has {len(column)} values, not {len(records)}")
        records[name] = column
    return records


def read_states(saved: Any, count: int | None = None) -> bytes:
    """Packed states, exactly `count` if given, each of which some rows could have produced."""
    states = read_records(saved, STATE)
    if count not in (None, len(states)):
        raise ValueError(f"it holds {len(states)} states, not {count}")
    packed = states.tobytes()
    check_possible(packed)
    return packed


def merged(packed: bytes, width: int = 1) -> bytearray:
    """Every `width`th packed state merged into one."""
    totals = bytearray(width * STATE.itemsize)
    merge_each(totals, packed)
    return totals
