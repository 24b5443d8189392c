"""A least-squares fit, read from a factor."""

import math
from typing import NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats
from streamr2.inputs.keys import Key
from streamr2.inputs.text import html_text
from streamr2.least_squares.factor import Factor, triangulate

EPSILON = float(np.finfo(float).eps)
# Shares of a column's size. Rounding in whatever made the data is taken to reach the first;
# rounding at the data's offset is believed up to the second.
DATA_ROUNDING, MOST_OFFSET_ROUNDING = 1e-12, 1e-5
BEYOND_CHANCE = 9  # plus 2 for each feature, a χ² that noise reaches about once in a thousand


class Fit(NamedTuple):
    """A least-squares fit and its scores, on `n` rows. A lower `bic` is better.

    A feature in `redundant` adds nothing to those before it, and has coefficient 0.
    """

    coefficients: dict[Key, float]
    intercept: float
    r2: float
    adjusted_r2: float
    bic: float
    n: int
    redundant: tuple[Key, ...]

    def _repr_html_(self) -> str:
        return f"<pre>{html_text(str(self))}</pre>"

    def __str__(self) -> str:
        terms = [("(intercept)", self.intercept, "")] + [
            (str(name), value, "  redundant" if name in self.redundant else "")
            for name, value in self.coefficients.items()
        ]
        width = max(len(name) for name, _, _ in terms)
        scores = f"R² {self.r2:.6g}, adjusted R² {self.adjusted_r2:.6g}, BIC {self.bic:.6g}"
        lines = (f"  {name:<{width}}  {value:12.6g}{note}" for name, value, note in terms)
        return "\n".join([f"{self.n:,} rows: {scores}", *lines])


def fit(factor: Factor, features: dict[Key, int], intercept: bool) -> Fit:
    """Regress the factor's last column on those that `features` points to."""
    if not factor.n:
        nan = math.nan
        return Fit(dict.fromkeys(features, nan), nan if intercept else 0.0, nan, nan, nan, 0, ())
    root_weight = math.sqrt(factor.weight)
    rows = (
        factor.triangle if intercept else np.vstack([factor.triangle, root_weight * factor.means])
    )
    sizes = np.asarray(np.hypot.reduce(rows, axis=0))
    scales = np.where(sizes > 0, sizes, 1)
    rows = rows / scales  # so that no feature's unit matters
    # What rounding may have put in a column: in the factor, and in the data at their offset.
    at_offset = root_weight * np.spacing(np.abs(factor.means)) / scales
    noise = EPSILON * (2 + math.sqrt(factor.n)) + np.minimum(MOST_OFFSET_ROUNDING, at_offset)
    kept = _kept(rows, [i for i in features.values() if sizes[i]], noise, factor.n)

    triangle, rank = triangulate(rows[:, [*kept, -1]]), len(kept)
    slopes = np.zeros(len(scales))
    slopes[kept] = (
        np.linalg.solve(triangle[:rank, :rank], triangle[:rank, -1]) * scales[-1] / scales[kept]
    )
    explained, left = float(np.square(triangle[:rank, -1]).sum()), float(triangle[rank, -1]) ** 2
    total = explained + left or math.nan
    n, fitted = factor.n, rank + intercept
    bic = math.nan
    if left > 1e-28 and n > fitted:  # less is only rounding
        log_variance = math.log(left / n) + 2 * math.log(scales[-1]) - factor.log_weights / n
        bic = n * (math.log(2 * math.pi) + log_variance + 1) + fitted * math.log(n)
    means = np.stack([factor.means, factor.means_low])
    at_zero = math.fsum([*means[:, -1], *(-slopes * means).flat])
    result = Fit(
        coefficients={name: float(slopes[i]) for name, i in features.items()},
        intercept=at_zero if intercept else 0.0,
        r2=explained / total,
        adjusted_r2=1 - left / total * (n - intercept) / (n - fitted) if n > fitted else math.nan,
        bic=bic,
        n=n,
        redundant=tuple(name for name, i in features.items() if i not in kept),
    )
    if intercept:
        return result
    # Features that span a constant are an intercept by another name, and are scored as one.
    centred = fit(factor, {name: i for name, i in features.items() if i in kept}, intercept=True)
    if not centred.redundant:
        return result
    return result._replace(r2=centred.r2, adjusted_r2=centred.adjusted_r2, bic=centred.bic)


def _kept(rows: Floats, columns: list[int], noise: Floats, n: int) -> list[int]:
    """The columns that add something to those before them.

    Beside one wild row, all that a real feature adds can be as small as rounding in the data.
    The two are told apart by the target, which rounding does not explain.
    """

    def left(columns: list[int]) -> float:
        return float(triangulate(rows[:, [*columns, -1]])[-1, -1]) ** 2

    kept = _independent(rows, columns.copy(), noise + DATA_ROUNDING)
    if len(kept) == len(columns):
        return kept
    more = _independent(rows, columns.copy(), noise)
    doubtful, after = len(more) - len(kept), left(more)
    gain = (left(kept) - after - noise[-1] ** 2) * max(0, n - len(more) - 1)
    return more if doubtful > 0 and gain > (BEYOND_CHANCE + 2 * doubtful) * after else kept


def _independent(rows: Floats, columns: list[int], noise: Floats) -> list[int]:
    """Drop each column that earlier ones explain, up to the noise in all of them."""
    while columns:
        triangle = triangulate(rows[:, columns])
        np.fill_diagonal(
            triangle, np.where(abs(triangle.diagonal()) > 1e-30, triangle.diagonal(), 1e-30)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            # Column j of the inverse is the combination that isolates j, scaled to leave size 1.
            explained = ~(noise[columns] @ abs(np.linalg.inv(triangle)) < 1)
        if not explained.any():
            break
        del columns[int(explained.argmax())]
    return columns
