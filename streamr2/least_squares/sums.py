"""Least squares on a stream, for any subset of the features."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, Self, final

import numpy as np

from streamr2.accumulators.mergeable import Mergeable, check_settings
from streamr2.accumulators.scores import TakesRows, counts_shown
from streamr2.inputs.columns import Floats, aligned, as_column, as_floats, check_length
from streamr2.inputs.keys import Key
from streamr2.inputs.labels import check_labels
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.kernel.builds import readable
from streamr2.kernel.limits import OVERFLOW, SURELY_SAFE_VALUE
from streamr2.kernel.threads import even_spans, in_threads, spans
from streamr2.least_squares.factor import Factor
from streamr2.least_squares.features import as_names, feature_row, features_and_sources, in_words
from streamr2.least_squares.fit import Fit, fit
from streamr2.least_squares.store import Store, counted_rows, pack_values
from streamr2.saving.layouts import Fields

PENDING_ROWS = 1024  # rows wait until there are enough for LAPACK
CHUNK_VALUES = 1 << 17
MOST_FEATURES = 5000
FLOAT_BYTES = 8
NUMBERS = np.dtype([("values", np.float64)])


@final
class LeastSquares(TakesRows, Mergeable, saved_as="LeastSquares"):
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
        self._features = as_names(features)
        if len(self._features) > MOST_FEATURES:
            raise ValueError(
                f"there are {len(self._features):,} features; the limit is {MOST_FEATURES:,}"
            )
        if not isinstance(intercept, int | np.bool_):
            raise TypeError(f"intercept is {intercept!r}; it must be True or False")
        self._intercept, self._omit = bool(intercept), omits(nan_policy)
        self._labels = (*map(in_words, self._features), "y", "weight")
        self._store = Store(Factor.empty(len(self._features) + 1))

    @property
    def features(self) -> tuple[Key, ...]:
        """The features' names."""
        return self._features

    @property
    def intercept(self) -> bool:
        """Whether fits have an intercept."""
        return self._intercept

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
        row = x if type(x) is list else feature_row(x, self._features)
        if len(row) != len(self._features):
            raise ValueError(f"x has {len(row)} values for {len(self._features)} features")
        self._hold(pack_values([*row, y, weight], self._labels, self._omit))

    def update_many(self, X: Any, y: object, weight: object = None) -> None:
        """Add a batch: an (n, k) array, or a dataframe by column name. All rows or none."""
        features, sources = features_and_sources(X, self._features)
        target = as_column(y, "y")
        length, width = len(target), len(features) + 1
        others = [target] if weight is None else [target, aligned(weight, "weight", length, "y")]
        check_labels({**sources, "y": y, "weight": weight})
        in_one = len(features) if readable(features) else 0  # a matrix is copied in one step
        for name, column in zip(self._labels, features[: 1 if in_one else None], strict=False):
            check_length(column, name, length, "y")

        def values(start: int, stop: int, rows: int) -> Floats:
            """A row for each feature, for y, and perhaps for the weights."""
            out, whole = np.ones((rows, stop - start)), stop - start == length
            if in_one:
                out[:in_one] = features[:, start:stop]
            for i, column in enumerate([*features[in_one:], *others], in_one):
                out[i] = as_floats(column if whole else column[start:stop], self._labels[i], start)
            return out

        if length < PENDING_ROWS:
            few = values(0, length, width + 1)
            counted_rows(
                few, self._labels, self._omit, 0
            )  # refuses now what would be refused later
            return self._hold(few.T.tobytes())

        # The parts are cut by the data alone, so the bits do not depend on the threads.
        step = max(CHUNK_VALUES // width, 4 * width)
        parts = 8 if length >= 16 * step else 1

        def factor_of(part: tuple[int, int]) -> Factor:
            rows = len(features) + len(others)
            factors = (self._factor_of(values(a, b, rows), a) for a, b in spans(*part, step))
            return reduce(Factor.merged, factors)

        self._absorb(reduce(Factor.merged, in_threads(factor_of, even_spans(length, parts), parts)))

    def _factor_of(self, values: Floats, first: int) -> Factor:
        """`first` numbers the rows in errors."""
        width, skipped = len(self._features) + 1, 0
        is_small = max(values.max(), -values.min()) < SURELY_SAFE_VALUE
        if not (is_small and values[width:].min(initial=1) > 0):
            counted, skipped = counted_rows(values, self._labels, self._omit, first)
            values = values.compress(counted, axis=1)
        weight = values[width] if len(values) > width else None
        with np.errstate(over="ignore", invalid="ignore"):
            return Factor.of(values[:width], weight, skipped)

    def _hold(self, rows: bytes) -> None:
        if len(self._store.pending) >= PENDING_ROWS * len(self._labels) * FLOAT_BYTES:
            self._settled()  # first, so that a call which fails here has added nothing
        self._store.pending.extend(rows)

    def _settled(self) -> Factor:
        while True:
            factor, rows = self._store.contents()
            if not rows:
                return factor
            values = np.frombuffer(rows).reshape(-1, len(self._labels)).T.copy()
            merged = factor.merged(self._factor_of(values, 0))
            if self._store.replace(factor, merged, len(rows)):
                return merged

    def _absorb(self, more: Factor) -> None:
        while True:
            factor = self._store.factor
            with np.errstate(over="ignore", invalid="ignore"):
                merged = factor.merged(more)
            if not merged.fits_floats():
                raise ValueError(OVERFLOW)
            if self._store.replace(factor, merged, 0):
                return

    def fit(self, subset: Iterable[object] | None = None) -> Fit:
        """The least-squares fit on these features, or on all. Its cost does not depend on n."""
        places = {name: i for i, name in enumerate(self._features)}
        names = self._features if subset is None else as_names(subset)
        if unknown := [name for name in names if name not in places]:
            raise ValueError(f"there is no feature {unknown[0]!r} among {self._features!r:.300}")
        return fit(self._settled(), {name: places[name] for name in names}, self._intercept)

    def __check_merge__(self, other: Self) -> None:
        check_settings(self._settings(), other._settings())

    def _settings(self) -> Fields:
        return {"features": list(self._features), "intercept": self._intercept}

    def __merge__(self, other: Self) -> None:
        self._absorb(other._settled())

    def __same_rows__(self, other: Self) -> bool:
        return self._settled().has_same_rows(other._settled())

    def __getstate__(self) -> Fields:
        factor = self._settled()
        counts = {"nan_policy": self.nan_policy, "n": factor.n, "n_skipped": factor.n_skipped}
        return self._settings() | counts | {"sums": factor.sums().view(NUMBERS)}

    def __setstate__(self, fields: Fields) -> None:
        names, sums = fields["features"], fields["sums"]["values"]
        # The sums come first: they bound the width, and memory grows with its square.
        factor = Factor.from_sums(fields["n"], fields["n_skipped"], sums, len(names) + 1)
        LeastSquares.__init__(self, names, fields["intercept"], nan_policy=fields["nan_policy"])
        self._absorb(factor)

    def __repr__(self) -> str:
        rows = counts_shown(self.n, self.n_skipped)
        return f"LeastSquares(features={len(self._features)}, {rows}, r2={self.fit().r2:.6g})"
