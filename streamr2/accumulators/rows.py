"""The per-row path, compiled so that `update` passes through no Python frame."""

from types import MethodDescriptorType

import cython
from cython import bint, double
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_AsDouble
from cython.cimports.libc.math import isfinite, isinf, isnan
from cython.cimports.streamr2.kernel.metrics import Metrics
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    INVALID,
    MASKED,
    MISSING,
    MOST_BULK,
    State,
    add_row,
    bulk,
    judge,
    merge,
    overflow,
    unpack,
)

from streamr2.accumulators.scalars import PLAIN_TYPES, missing_message, to_float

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
    return to_float(value, name if position < 0 else f"{name}[{position}]")


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def admit(row: cython.pointer[Row], omit: bint, position: cython.Py_ssize_t) -> cython.int:
    """Return the verdict on a row, or raise if it is refused."""
    if row.weight > 0 and isfinite(row.y_true + row.y_pred + row.weight):
        return COUNTED
    verdict = judge(row.y_true, row.y_pred, row.weight)
    if verdict == INVALID or (verdict == MISSING and not omit):
        raise ValueError(complaint(row[0], "" if position < 0 else f"[{position}]"))
    return verdict


@cython.cfunc
def complaint(values: dict, where: str) -> str:
    if values["weight"] < 0:
        return f"weight{where} is {values['weight']}; a weight cannot be negative"
    for name, value in values.items():
        if isinf(value):
            return f"{name}{where} is {value}; only finite values can be scored"
    return missing_message(next(name for name in values if isnan(values[name])) + where)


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


def own_update(cls: object) -> object:
    """Class decorator: make an inherited, compiled `update` a method of `cls` itself.

    CPython takes its shortcut for calls only when the two match, and that saves a fifth.
    """
    method = cls.update
    if isinstance(cls, type) and type(method) is MethodDescriptorType:
        definition = cython.cast(cython.pointer[PyMethodDescrObject], method).d_method
        cls.update = PyDescr_NewMethod(cython.cast(cython.pointer[PyTypeObject], cls), definition)
    return cls


def pack_values(values: list, names: tuple, omit: bint, position: cython.Py_ssize_t) -> bytes:
    """A row of any width, its weight last, as packed doubles; empty if it is masked."""
    width: cython.Py_ssize_t = len(names)
    packed: bytes = bytes(width * cython.sizeof(double))
    out = cython.cast(cython.p_double, cython.cast(cython.p_char, packed))
    for i in range(min(width, len(values))):
        out[i] = number(values[i], names[i], position)
    weight: double = out[width - 1]
    load: double = 0
    worst: cython.int = judge(0, 0, weight)
    for i in range(width - 1):
        load += bulk(out[i], 0, weight)
        worst = max(worst, cython.cast(cython.int, judge(out[i], 0, weight)))
    if worst == INVALID or (worst == MISSING and not omit):
        named = {names[i]: out[i] for i in range(width)}
        raise ValueError(complaint(named, "" if position < 0 else f"[{position}]"))
    if worst == COUNTED and not load < MOST_BULK:
        overflow()
    return b"" if worst == MASKED else packed


def fill_floats(out: double[::1], values: object, name: str, first: cython.Py_ssize_t) -> None:
    """Convert Python objects one by one, by the same rules as `update`."""
    i: cython.Py_ssize_t = 0
    for value in values:
        if i < out.shape[0]:
            out[i] = number(value, name, first + i)
        i += 1
    if i != out.shape[0]:
        raise ValueError(f"{name} changed its length while it was read")


@cython.cclass
class Running(Metrics):
    """A state that takes rows. No Python runs between reading and writing it, so needs no lock."""

    def update(self, y_true: object, y_pred: object, weight: object = 1.0) -> None:
        """Add one row. A refused row changes nothing."""
        if self._frozen:
            frozen()
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        self.take(cython.address(row), verdict)

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def take(self, row: cython.pointer[Row], verdict: cython.int) -> cython.int:
        if verdict == COUNTED:
            return self.count(row.y_true, row.y_pred, row.weight)
        self.state.n_skipped += verdict == MISSING
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        state: cython.pointer[State] = cython.address(self.state)
        return add_row(state, state, y_true, y_pred, weight) or overflow()

    def _feed(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
        first: cython.Py_ssize_t,
    ) -> None:
        """Add rows one by one, up to the first that is refused. Errors number them from `first`."""
        for i in range(y_true.shape[0]):
            row: Row = Row(y_true[i], y_pred[i], 1.0 if weight is None else weight[i])
            self.take(cython.address(row), admit(cython.address(row), self._omit, first + i))

    def _absorb(self, packed: bytes) -> None:
        """Merge in packed states, all or none."""
        if self._frozen:
            frozen()
        count: cython.Py_ssize_t = 0
        parts: cython.pointer[State] = unpack(packed, cython.address(count))
        total: State = self.state
        for i in range(count):
            if not merge(cython.address(total), cython.address(total), parts + i):
                overflow()
        self.state = total


@cython.cfunc
@cython.exceptval(-1, check=False)
def frozen() -> cython.int:
    raise TypeError(
        "this is a read-only snapshot, so the rows would never reach its container; "
        "update the container, or take copy.copy() of the snapshot"
    )
