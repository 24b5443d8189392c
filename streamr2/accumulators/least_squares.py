"""Least squares on a stream, for any subset of the features."""

import math
import os
import threading
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, Self

import numpy as np

from streamr2.accumulators.base import Mergeable, NanPolicy, omits
from streamr2.accumulators.batch import in_threads, spans
from streamr2.accumulators.columns import Floats, as_column, as_floats, is_from
from streamr2.accumulators.factor import Factor
from streamr2.accumulators.fit import Fit, fit
from streamr2.accumulators.keys import Key, as_key, read_keys, spell_keys
from streamr2.accumulators.matrices import as_matrix, as_vector, matrix_column
from streamr2.accumulators.rows import pack_values
from streamr2.accumulators.saving import Fields
from streamr2.accumulators.states import read_records

PENDING_ROWS = 512  # single rows wait until there are enough for LAPACK
CHUNK_VALUES = 1 << 17
MOST_FEATURES = 5000
NUMBERS = np.dtype([("values", np.float64)])

# Held only while factors are swapped, and taken before a fork so that no child inherits it held.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class LeastSquares(Mergeable, saved_as="LeastSquares"):
    """The cross-products of features and a target, from which any subset can be fitted.

    >>> sums = LeastSquares(["x", "z"])
    >>> sums.update({"x": 0, "z": 1}, 1)
    >>> sums.update_many([[1, 5], [2, 2]], [3, 5])
    >>> round(sums.fit(["x"]).coefficients["x"], 9)
    2.0
    """

    def __init__(
        self, features: Iterable[object], intercept: bool = True, *, nan_policy: NanPolicy = "raise"
    ) -> None:
        self._features = _names(features)
        if len(self._features) > MOST_FEATURES:
            raise ValueError(
                f"there are {len(self._features):,} features; the limit is {MOST_FEATURES:,}"
            )
        self._intercept, self._omit = bool(intercept), omits(nan_policy)
        self._labels = (*(f"feature {name!r}" for name in self._features), "y", "weight")
        self._factor = Factor.empty(len(self._features) + 1)
        self._pending: list[bytes] = []

    @property
    def features(self) -> tuple[Key, ...]:
        """The features' names."""
        return self._features

    @property
    def n(self) -> int:
        """The number of rows counted."""
        return self._settled().n

    @property
    def n_skipped(self) -> int:
        """The number of rows skipped for a missing value."""
        return self._settled().n_skipped

    def update(self, x: Any, y: object, weight: object = 1.0) -> None:
        """Add one row: a sequence in the features' order, or a dict by name."""
        if type(x) is not list:
            x = list(map(x.get, self._features)) if isinstance(x, Mapping) else self._row(x)
        if len(x) != len(self._features):
            raise ValueError(f"x has {len(x)} values for {len(self._features)} features")
        self._pending.append(pack_values([*x, y, weight], self._labels, self._omit, -1))
        if len(self._pending) >= PENDING_ROWS:
            self._settled()

    def update_many(self, X: Any, y: object, weight: object = None) -> None:
        """Add a batch: an (n, k) array, or a dataframe by column name. All rows or none."""
        columns = [*self._columns(X), as_column(y, "y")]
        columns += [] if weight is None else [as_column(weight, "weight")]
        length, width = len(columns[len(self._features)]), len(self._features) + 1
        for label, column in zip(self._labels, columns, strict=False):
            if len(column) != length:
                raise ValueError(
                    f"unequal lengths: y has {length} rows and {label} has {len(column)}"
                )
        step = max(CHUNK_VALUES // width, 4 * width)

        def chunk(start: int, stop: int) -> Factor:
            values = np.empty((len(columns), stop - start))
            for row, label, column in zip(values, self._labels, columns, strict=False):
                row[:] = as_floats(column[start:stop], label, start)
            with np.errstate(over="ignore", invalid="ignore"):
                return self._factor_of(values, start)

        # The parts are cut by the data alone, so the bits do not depend on the threads.
        parts = 8 if length >= 16 * step else 1

        def work(first: int, end: int) -> list[Factor]:
            cuts = [(length * i // parts, length * (i + 1) // parts) for i in range(first, end)]
            chunks = ((chunk(*span) for span in spans(*cut, step)) for cut in cuts)
            return [reduce(Factor.merged, factors, Factor.empty(width)) for factors in chunks]

        self._absorb(
            reduce(Factor.merged, (f for share in in_threads(work, parts, 1) for f in share))
        )

    def _row(self, x: Any) -> list[Any]:
        """Whatever carries the features' names goes by them."""
        if hasattr(x, "columns"):
            if len(x) != 1:
                raise ValueError(f"x has {len(x)} rows, not one; update_many takes batches")
            return [column[0] for column in self._columns(x)]
        if hasattr(x, "_asdict") or is_from("pandas", x, "Series"):
            named = x._asdict() if hasattr(x, "_asdict") else x.to_dict()
            if not named.keys().isdisjoint(self._features):
                return list(map(named.get, self._features))
        return as_vector(x, "x")

    def _columns(self, X: Any) -> list[Any]:
        if isinstance(X, list) and X and isinstance(X[0], Mapping):  # river's rows
            return [[row.get(name) for row in X] for name in self._features]
        if isinstance(X, Mapping) or hasattr(X, "columns"):
            names = list(X if isinstance(X, Mapping) else getattr(X, "column_names", X.columns))
            if absent := [name for name in self._features if name not in names]:
                raise ValueError(f"X has no column {absent[0]!r}; its columns are {names!r:.300}")
            return [
                as_column(X[name], label)
                for name, label in zip(self._features, self._labels, strict=False)
            ]
        matrix = as_matrix(X, "X")
        if not len(matrix):
            return [[] for _ in self._features]
        if matrix.shape[1] != len(self._features):
            raise ValueError(f"X has {matrix.shape[1]} columns for {len(self._features)} features")
        return [as_column(matrix_column(matrix, i), "X") for i in range(matrix.shape[1])]

    def _factor_of(self, values: Floats, first: int) -> Factor:
        """`values` has a row for each feature, for y, and perhaps for the weights."""
        width, skipped = len(self._features) + 1, 0
        weight = values[width] if len(values) > width else np.ones(values.shape[1])
        if not (max(values.max(), -values.min()) < 1e90 and weight.min() > 0):
            squares = weight + np.einsum("ij,ij,j->j", values[:width], values[:width], weight)
            counted = (squares < 1e290) & (weight > 0)
            missing = np.isnan(values).any(axis=0) & (weight != 0)
            excused = missing & self._omit & ~np.isinf(values).any(axis=0) & ~(weight < 0)
            for row in np.flatnonzero(~counted & ~excused & (weight != 0)).tolist():
                pack_values(
                    [*values[:width, row], weight[row]], self._labels, self._omit, first + row
                )
                counted[row] = True
            values, skipped = values[:, counted], int(missing.sum())
        return Factor.of(values[:width], values[width] if len(values) > width else None, skipped)

    def _settled(self) -> Factor:
        with _lock:
            if rows := self._pending[:]:
                values = np.frombuffer(b"".join(rows)).reshape(-1, len(self._labels)).T.copy()
                if values.size:
                    self._factor = self._factor.merged(self._factor_of(values, 0))
                del self._pending[: len(rows)]
            return self._factor

    def _absorb(self, factor: Factor) -> None:
        with _lock, np.errstate(over="ignore", invalid="ignore"):
            merged = self._factor.merged(factor)
            if not merged.fits_floats():
                raise ValueError(
                    "these values would overflow the sums; express them in a larger unit"
                )
            self._factor = merged

    def fit(self, subset: Iterable[object] | None = None) -> Fit:
        """The least-squares fit on these features, or on all. Its cost does not depend on n."""
        places = {name: i for i, name in enumerate(self._features)}
        names = self._features if subset is None else _names(subset)
        if unknown := [name for name in names if name not in places]:
            raise ValueError(f"there is no feature {unknown[0]!r} among {self._features!r:.300}")
        return fit(self._settled(), {name: places[name] for name in names}, self._intercept)

    def _settings(self) -> Fields:
        return {"features": spell_keys(list(self._features)), "intercept": self._intercept}

    def _merge(self, other: Self) -> None:
        self._absorb(other._settled())

    def _same_rows(self, other: Self) -> bool:
        a, b = self._settled(), other._settled()
        products, sizes = (
            [f.triangle.T @ f.triangle for f in (a, b)],
            np.hypot.reduce(a.triangle, axis=0),
        )
        return bool(
            (a.n, a.n_skipped) == (b.n, b.n_skipped)
            and math.isclose(a.weight, b.weight, rel_tol=1e-12)
            and np.all(abs(a.gap_from(b)) * math.sqrt(a.weight) <= 1e-12 * sizes)
            and np.all(abs(products[0] - products[1]) <= 1e-12 * np.outer(sizes, sizes))
        )

    def _fields(self) -> Fields:
        f = self._settled()
        upper = f.triangle[np.triu_indices(len(f.means))]
        sums = np.concatenate([[f.weight, f.log_weights], f.means, f.means_low, upper]) + 0.0
        return self._settings() | {"n": f.n, "n_skipped": f.n_skipped, "sums": sums.view(NUMBERS)}

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        restored = cls(
            read_keys(fields["features"]), fields["intercept"], nan_policy=fields["nan_policy"]
        )
        sums, width = read_records(fields["sums"], NUMBERS)["values"], len(restored._features) + 1
        counts = fields["n"], fields["n_skipped"]
        if len(sums) != 2 + 2 * width + width * (width + 1) // 2 or not np.isfinite(sums).all():
            raise ValueError("its sums do not match its features, or are not finite")
        if not all(type(count) is int and 0 <= count < 2**62 for count in counts):
            raise ValueError("a count is out of range")
        if sums[0] <= 0 if counts[0] else sums.any():
            raise ValueError("its weight does not match its rows")
        triangle = np.zeros((width, width))
        triangle[np.triu_indices(width)] = sums[2 + 2 * width :]
        means, low = sums[2 : 2 + 2 * width].reshape(2, width).copy()
        restored._absorb(Factor(*counts, float(sums[0]), float(sums[1]), means, low, triangle))
        return restored

    def __repr__(self) -> str:
        return f"LeastSquares(features={len(self._features)}, n={self.n}, r2={self.fit().r2:.6g})"


def _names(features: Iterable[object]) -> tuple[Key, ...]:
    if isinstance(features, str | set) or not isinstance(features, Iterable):
        raise TypeError(f"expected a list of feature names, not {features!r}")
    names = tuple(as_key(name, "a feature's name") for name in features)
    if len(set(names)) < len(names):
        raise ValueError(f"a feature is named twice in {names!r:.300}")
    return names
