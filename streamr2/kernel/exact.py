"""Sums kept exactly, as integers. Unlike a state's, a row can be taken out of them again."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamr2.kernel.state_array import StateArray

Floats = NDArray[np.float64]
Integers = NDArray[Any]  # of Python's, which have no limit

# The columns: sums of y, p, y − p and |y − p|, and then of y², p², yp and (y − p)².
TRUE, PRED, RESIDUAL, ABS_RESIDUAL, TRUE_SQUARED, PRED_SQUARED, PRODUCT, SSE = range(8)
POWERS = np.array([1, 1, 1, 1, 2, 2, 2, 2], object)
MANTISSA_BITS = 53
SCALE_BYTES = 2


class ExactSums(NamedTuple):
    """A row of `values` for each set of unweighted rows. A value of y counts 2 ** scale."""

    values: Integers
    scale: int

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(np.zeros((count, len(POWERS)), object), 0)

    @classmethod
    def of_groups(cls, y_true: Floats, y_pred: Floats, groups: Integers, count: int) -> Self:
        order = np.argsort(groups, kind="stable")
        (true, pred), scale = _whole(np.stack([y_true[order], y_pred[order]]))
        used, starts = np.unique(groups[order], return_index=True)
        sums = np.zeros((len(POWERS), count), object)
        if len(used):
            terms = true, pred, abs(true - pred), true * true, pred * pred, true * pred
            columns = TRUE, PRED, ABS_RESIDUAL, TRUE_SQUARED, PRED_SQUARED, PRODUCT
            for column, term in zip(columns, terms, strict=True):
                sums[column, used] = np.add.reduceat(term, starts)
        sums[RESIDUAL] = sums[TRUE] - sums[PRED]
        sums[SSE] = sums[TRUE_SQUARED] - 2 * sums[PRODUCT] + sums[PRED_SQUARED]
        return cls(sums.T, scale)

    @classmethod
    def of_predictions(cls, y_pred: Floats, groups: Integers, count: int) -> Self:
        """Only the sums of p and p², for predictions that have no actual value."""
        order = np.argsort(groups, kind="stable")
        (pred, scale), sums = _whole(y_pred[order]), cls.empty(count).values
        used, starts = np.unique(groups[order], return_index=True)
        if len(used):
            sums[used, PRED] = np.add.reduceat(pred, starts)
            sums[used, PRED_SQUARED] = np.add.reduceat(pred * pred, starts)
        return cls(sums, scale)

    @classmethod
    def of_states(cls, states: StateArray) -> Self:
        """Sums that give these states back. All their rows must have had weight 1."""
        names = ["mean_true", "mean_pred", "sum_residual", "sum_abs_residual"]
        names += ["m2_true", "m2_pred", "cross", "sse"]
        parts, scale = _whole(np.array([[states[n + low] for n in names] for low in ("", "_low")]))
        true, pred, residual, abs_residual, *squares = parts.sum(0)
        m2_true, m2_pred, cross, sse = (square << scale for square in squares)
        n = states["n"].astype(object)
        linear = [n * true, n * pred, residual, abs_residual]
        square = [
            m2_true + n * true * true,
            m2_pred + n * pred * pred,
            cross + n * true * pred,
            sse,
        ]
        return cls(np.array(linear + square).T, scale)

    def at_scale(self, scale: int) -> Integers:
        return self.values if scale == self.scale else self.values << POWERS * (scale - self.scale)

    def states(self, counts: NDArray[np.int64]) -> StateArray:
        """Each sum correctly rounded."""
        states, n = StateArray(len(counts)), np.maximum(counts, 1).astype(object)
        sums, record, unit = self.values.T, states.records, 1 << self.scale
        record["n"] = record["weight"] = counts
        for name, column in (("mean_true", TRUE), ("mean_pred", PRED)):
            record[name] = sums[column] / (n * unit)
            mean, scale = _whole(record[name])
            lost = (sums[column] << scale) - (n * mean << self.scale)
            record[f"{name}_low"] = lost / (n * unit << scale)
        spread = n * unit**2
        record["m2_true"] = (n * sums[TRUE_SQUARED] - sums[TRUE] * sums[TRUE]) / spread
        record["m2_pred"] = (n * sums[PRED_SQUARED] - sums[PRED] * sums[PRED]) / spread
        record["cross"] = (n * sums[PRODUCT] - sums[TRUE] * sums[PRED]) / spread
        record["sse"] = sums[SSE] / unit**2
        record["sum_residual"] = sums[RESIDUAL] / unit
        record["sum_abs_residual"] = sums[ABS_RESIDUAL] / unit
        return states

    def encoded(self) -> list[bytes]:
        """Each row as its scale and then its values, all of one width, little-endian."""
        rows, powers = [], POWERS.tolist()
        for row in self.values.tolist():
            linear, square = row[0] | row[1] | row[2] | row[3], row[4] | row[5] | row[6] | row[7]
            spare = min(self.scale, _trailing_zeros(linear), _trailing_zeros(square) // 2)
            row = [value >> power * spare for value, power in zip(row, powers, strict=True)]
            width = max(map(int.bit_length, row)) // 8 + 1
            parts = [value.to_bytes(width, "little", signed=True) for value in row]
            rows.append((self.scale - spare).to_bytes(SCALE_BYTES, "little") + b"".join(parts))
        return rows

    @classmethod
    def decoded(cls, rows: list[bytes]) -> Self:
        values, scales = np.zeros((len(rows), len(POWERS)), object), np.zeros(len(rows), object)
        for i, row in enumerate(rows):
            if width := len(row) // len(POWERS):
                scales[i] = int.from_bytes(row[:SCALE_BYTES], "little")
                starts = range(SCALE_BYTES, len(row), width)
                values[i] = [
                    int.from_bytes(row[at : at + width], "little", signed=True) for at in starts
                ]
        scale = scales.max(initial=0)
        return cls(values << POWERS * (scale - scales[:, None]), scale)


def exact_squares(values: Floats, groups: Integers) -> tuple[Integers, int]:
    """Sum each column's squares by group, in units of 2 ** -scale. No group may be empty."""
    order = np.argsort(groups, kind="stable")
    (whole, scale), starts = _whole(values[order]), np.unique(groups[order], return_index=True)[1]
    return np.add.reduceat(whole * whole, starts), 2 * scale


def _whole(values: Floats) -> tuple[Integers, int]:
    """The values times 2 ** scale, with a scale at which all are whole numbers."""
    fractions, exponents = np.frexp(values)
    scale = max(0, MANTISSA_BITS - int(exponents.min(initial=MANTISSA_BITS)))
    mantissas = np.ldexp(fractions, MANTISSA_BITS).astype(np.int64).astype(object)
    return mantissas << (exponents + (scale - MANTISSA_BITS)).astype(object), scale


def _trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if value else 1 << 8 * SCALE_BYTES
