"""Reads one row's values, and decides whether it counts, is passed over or is refused.

A `position` numbers the row in errors; it is -1 for a row that came alone.
"""

import cython
from cython import bint, double
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_AsDouble
from cython.cimports.libc.math import fabs, isfinite, isinf, isnan
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    INVALID,
    MISSING,
    is_safe,
    judge,
    overflow,
    row_magnitude,
)

from streamr2.inputs.errors import InputError
from streamr2.inputs.scalars import MISSING_CAUSE, PLAIN_TYPES, to_float
from streamr2.kernel.limits import SURELY_SAFE_VALUE

surely_safe = cython.declare(double, SURELY_SAFE_VALUE)
plain_types = cython.declare(frozenset, PLAIN_TYPES)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=True)
def number(value: object, name: str, position: cython.Py_ssize_t) -> double:
    if type(value) is float:
        return PyFloat_AS_DOUBLE(value)
    return other_number(value, name, position)


@cython.cfunc
@cython.exceptval(-1, check=True)
def other_number(value: object, name: str, position: cython.Py_ssize_t) -> double:
    if type(value) is list and len(value) == 1:  # a row of an (n, 1) list
        value = value[0]
    if type(value) in plain_types:
        try:
            return PyFloat_AsDouble(value)
        except (OverflowError, ValueError):
            pass  # to_float words the error
    return to_float(value, name, None if position < 0 else position)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def admit(row: cython.pointer[Row], omit: bint, position: cython.Py_ssize_t) -> cython.int:
    """Return the verdict on a row, or raise if it is refused."""
    if row.weight > 0 and isfinite(row.y_true + row.y_pred + row.weight):
        return COUNTED
    verdict = judge(row.y_true, row.y_pred, row.weight)
    if verdict == INVALID or (verdict == MISSING and not omit):
        refuse(row[0], position)
    return verdict


@cython.cfunc
@cython.exceptval(-1, check=False)
def refuse(values: dict, position: cython.Py_ssize_t) -> cython.int:
    row = None if position < 0 else position
    if values["weight"] < 0:
        raise InputError("weight", row, f"is {values['weight']}; a weight cannot be negative")
    for name, value in values.items():
        if isinf(value):
            raise InputError(name, row, f"is {value}; only finite values can be scored")
    raise InputError(next(name for name in values if isnan(values[name])), row, MISSING_CAUSE)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def read_row(
    row: cython.pointer[Row], y_true: object, y_pred: object, weight: object, omit: bint
) -> cython.int:
    row.y_true = number(y_true, "y_true", -1)
    row.y_pred = number(y_pred, "y_pred", -1)
    row.weight = number(weight, "weight", -1)
    return admit(row, omit, -1)


def check_rows(
    y_true: cython.const[double][:],
    y_pred: cython.const[double][:],
    weight: cython.const[double][:] | None,
    omit: bint,
    first: cython.Py_ssize_t,
    must_be_safe: bint = True,
) -> int:
    """Raise for the first row that is refused, or that is too large to be merged later.

    Returns the number that are to be skipped.
    """
    skipped: cython.Py_ssize_t = 0
    for i in range(y_true.shape[0]):
        y, p, w = y_true[i], y_pred[i], 1.0 if weight is None else weight[i]
        if not (fabs(y) + fabs(p) + w < surely_safe and w > 0):
            row: Row = Row(y, p, w)
            verdict = admit(cython.address(row), omit, first + i)
            if must_be_safe and verdict == COUNTED and not is_safe(row_magnitude(y, p, w)):
                overflow()
            skipped += verdict == MISSING
    return skipped


def fill_floats(out: double[::1], values: object, name: str, first: cython.Py_ssize_t) -> None:
    """Convert Python objects one by one, by the same rules as `update`."""
    i: cython.Py_ssize_t = 0
    for value in values:
        if i < out.shape[0]:
            out[i] = number(value, name, first + i)
        i += 1
    if i != out.shape[0]:
        raise ValueError(f"{name} changed its length while it was read")
