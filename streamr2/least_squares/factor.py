"""The means of some columns, and the triangular QR factor of the columns less their means.

Plain cross-products would lose half the digits. This is the one merge, for many columns at once.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.kernel.limits import COUNT_BITS, LARGEST_FACTOR_SUM

TILE = 192  # rows that LAPACK takes at once: in cache, and too few for BLAS to start threads


class Factor(NamedTuple):
    n: int
    n_skipped: int
    weight: float
    log_weights: float  # their sum, which the likelihood needs
    means: Floats
    means_low: Floats
    triangle: Floats

    @classmethod
    def empty(cls, width: int, n_skipped: int = 0) -> Self:
        return cls(
            0, n_skipped, 0.0, 0.0, np.zeros(width), np.zeros(width), np.zeros((width, width))
        )

    @classmethod
    def of(cls, columns: Floats, weight: Floats | None, n_skipped: int = 0) -> Self:
        """From counted rows, given as one array row per column. Overwrites `columns`."""
        width, n = columns.shape
        if not n:
            return cls.empty(width, n_skipped)
        pivot = _pivot(columns, weight)
        columns -= pivot[:, None]
        total = float(n if weight is None else weight.sum())
        shift = (columns if weight is None else columns * weight).sum(axis=1) / total
        columns -= shift[:, None]
        if weight is not None:
            columns *= np.sqrt(weight)
        logs = 0.0 if weight is None else float(np.log(weight).sum())
        return cls(n, n_skipped, total, logs, *_split_sum(pivot, shift), triangulate(columns.T))

    def merged(self, other: Factor) -> Factor:
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        skipped = self.n_skipped + other.n_skipped
        if not light.n:
            return heavy._replace(n_skipped=skipped)
        weight = heavy.weight + light.weight
        share, gap = light.weight / weight, light.gap_from(heavy)
        between = np.sqrt(light.weight * (1 - share)) * gap
        return Factor(
            self.n + other.n,
            skipped,
            weight,
            self.log_weights + other.log_weights,
            *_split_sum(heavy.means, heavy.means_low + share * gap),
            triangulate(np.vstack([heavy.triangle, light.triangle, between])),
        )

    def gap_from(self, other: Factor) -> Floats:
        return (self.means - other.means) + (self.means_low - other.means_low)

    def has_same_rows(self, other: Factor) -> bool:
        """Whether the same rows, in any order, could have given both."""
        ours, theirs = (factor.triangle.T @ factor.triangle for factor in (self, other))
        sizes = np.hypot.reduce(self.triangle, axis=0)
        return bool(
            (self.n, self.n_skipped) == (other.n, other.n_skipped)
            and math.isclose(self.weight, other.weight, rel_tol=1e-12)
            and np.all(abs(self.gap_from(other)) * math.sqrt(self.weight) <= 1e-12 * sizes)
            and np.all(abs(ours - theirs) <= 1e-12 * np.outer(sizes, sizes))
        )

    def sums(self) -> Floats:
        """Everything but the counts, as it is saved."""
        upper = self.triangle[np.triu_indices(len(self.means))]
        parts = [self.weight, self.log_weights], self.means, self.means_low, upper
        sums: Floats = np.concatenate(parts) + 0.0
        return sums

    @classmethod
    def from_sums(cls, n: int, n_skipped: int, sums: Floats, width: int) -> Self:
        if len(sums) != 2 + 2 * width + width * (width + 1) // 2 or not np.isfinite(sums).all():
            raise ValueError("its sums do not match its features, or are not finite")
        if not all(type(count) is int and 0 <= count < 2**COUNT_BITS for count in (n, n_skipped)):
            raise ValueError("a count is out of range")
        if sums[0] <= 0 if n else sums.any():
            raise ValueError("its weight does not match its rows")
        triangle = np.zeros((width, width))
        triangle[np.triu_indices(width)] = sums[2 + 2 * width :]
        means, low = sums[2 : 2 + 2 * width].reshape(2, width).copy()
        return cls(n, n_skipped, float(sums[0]), float(sums[1]), means, low, triangle)

    def fits_floats(self) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.square(self.triangle).sum() + (self.weight * self.means) @ self.means
        return bool(squares + self.weight < LARGEST_FACTOR_SUM)


def _pivot(columns: Floats, weight: Floats | None) -> Floats:
    """A value from each column. Offsets from it keep a constant exact, and a large offset harmless.

    It is the median of three heavy rows, since offsets from a wild one would round the rest.
    """
    heavy: Any = (
        range(columns.shape[1]) if weight is None else np.flatnonzero(weight >= weight.max() / 4)
    )
    return np.sort(columns[:, [heavy[0], heavy[len(heavy) // 2], heavy[-1]]])[:, 1]


def _split_sum(base: Floats, step: Floats) -> tuple[Floats, Floats]:
    total = base + step
    return total, step - (total - base)


def triangulate(rows: Floats) -> Floats:
    """The square R of a QR factorisation."""
    n, width = rows.shape
    tile = max(TILE, 4 * width)
    if n >= 2 * tile:
        whole = n // tile * tile
        tiles = np.linalg.qr(rows[:whole].T.reshape(width, -1, tile).transpose(1, 2, 0), mode="r")
        return triangulate(np.vstack([np.reshape(tiles, (-1, width)), rows[whole:]]))
    square = np.zeros((width, width))
    square[: min(n, width)] = np.linalg.qr(rows, mode="r")
    return square
