"""What counts as one number, and what a missing one does."""

import math
import reprlib
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from streamr2.inputs.errors import InputError

NanPolicy = Literal["raise", "omit"]
MISSING_CAUSE = 'is NaN or missing; pass nan_policy="omit" to skip such rows'
BATCHES = "; update_many and its kin take batches"
REALS = (float, int, Real, Decimal, np.bool_)
PLAIN_TYPES = frozenset(
    {int, bool, float, Decimal, *(np.dtype(code).type for code in "?bhilqBHILQefd")}
)


def omits(nan_policy: NanPolicy) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f'nan_policy is {nan_policy!r}; it must be "raise" or "omit"')
    return nan_policy == "omit"


def policy_name(omit: bool) -> NanPolicy:
    return "omit" if omit else "raise"


def is_plain(value: object, kind: type) -> bool:
    """`isinstance` for Integral or Real, less NumPy's durations, which register as integers."""
    return isinstance(value, kind) and not isinstance(value, np.timedelta64)


def is_null(value: object) -> bool:
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")


def is_period(value: object) -> bool:
    """pandas' Period."""
    return type(value).__name__ == "Period" and hasattr(value, "start_time")


def to_float(value: Any, name: str, row: int | None = None) -> float:
    """`value` as a float, NaN if it is missing. Text, times and complex numbers are refused."""
    if is_null(value):
        return math.nan
    if isinstance(value, REALS) and not isinstance(value, np.timedelta64):
        try:
            return float(value)
        except OverflowError:
            raise InputError(name, row, "is too large for a 64-bit float") from None
        except ValueError:  # a signalling NaN
            return math.nan
    if hasattr(value, "as_py"):  # an Arrow scalar
        return to_float(value.as_py(), name, row)
    if isinstance(value, (list, tuple)) and len(value) == 1:
        return to_float(value[0], name, row)
    if hasattr(value, "shape") and not isinstance(value, np.generic):
        if math.prod(value.shape) != 1:
            raise InputError(name, row, f"has shape {tuple(value.shape)}, not one number{BATCHES}")
        if isinstance(value, np.ndarray):  # .item() would drop a mask, and turn times into ints
            return to_float(value.flat[0], name, row)
        return to_float(value.item() if hasattr(value, "item") else np.asarray(value), name, row)
    if isinstance(value, (list, tuple)):
        raise InputError(name, row, f"has {len(value)} values, not one{BATCHES}")
    kind = "text" if isinstance(value, str | bytes) else type(value).__name__
    raise InputError(name, row, f"is {reprlib.repr(value)} ({kind}), not a real number")
