"""Every metric from its definition, in exact rational arithmetic."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

Y = [2, 4, 5, 7, 9, 12]
P = [3, 4, 4, 8, 8, 11]


def root(value):
    return Fraction((Decimal(value.numerator) / value.denominator).sqrt())


def ratio(top, bottom):
    return top / bottom if bottom else None


def complement(value):
    return None if value is None else 1 - value


class Exact:
    """Rows are (y_true, y_pred) or (y_true, y_pred, weight). Undefined is None."""

    def __init__(self, rows):
        rows = [(*row, 1)[:3] for row in rows]
        self.rows = [tuple(map(Fraction, row)) for row in rows if row[2]]
        self.n = len(self.rows)
        self.weight = self.sum(lambda y, p: 1)
        self.mean_true = ratio(self.sum(lambda y, p: y), self.weight) or 0
        self.mean_pred = ratio(self.sum(lambda y, p: p), self.weight) or 0
        self.m2_true = self.sum(lambda y, p: y * y) - self.weight * self.mean_true**2
        self.m2_pred = self.sum(lambda y, p: p * p) - self.weight * self.mean_pred**2
        self.cross = self.sum(lambda y, p: y * p) - self.weight * self.mean_true * self.mean_pred
        self.sse = self.sum(lambda y, p: (y - p) ** 2)

        self.r2 = complement(ratio(self.sse, self.m2_true))
        self.pearson_r2 = ratio(self.cross**2, self.m2_true * self.m2_pred)
        self.pearson_r = self.pearson_r2 and root(self.pearson_r2) * (1 if self.cross > 0 else -1)
        self.mse = ratio(self.sse, self.weight)
        self.rmse = self.mse and root(self.mse)
        self.mae = ratio(self.sum(lambda y, p: abs(y - p)), self.weight)
        self.bias = ratio(self.sum(lambda y, p: p - y), self.weight)
        centred_sse = self.sse - self.weight * (self.bias or 0) ** 2
        self.explained_variance = complement(ratio(centred_sse, self.m2_true))

        if self.n:
            self.concordance = ratio(2 * self.cross, self.sse + 2 * self.cross)
            self.relative_bias = ratio(self.bias, self.mean_true)
            self.cv_rmse = ratio(self.rmse, self.mean_true)

    @property
    def kge(self):
        if self.pearson_r is None or not self.mean_true:
            return None
        spread = root(self.m2_pred / self.m2_true)
        return 1 - root((self.pearson_r - 1) ** 2 + (spread - 1) ** 2 + self.relative_bias**2)

    def pinball(self, q):
        q = Fraction(q)
        return ratio(self.sum(lambda y, p: max(q * (y - p), (q - 1) * (y - p))), self.weight)

    def sum(self, term):
        return sum((w * term(y, p) for y, p, w in self.rows), Fraction(0))

    def adjusted_r2(self, n_features):
        if self.r2 is None or self.n - n_features - 1 < 1:
            return None
        return 1 - (1 - self.r2) * (self.n - 1) / (self.n - n_features - 1)

    def r2_against(self, baseline):
        return complement(ratio(self.sse, self.sum(lambda y, p: (y - Fraction(baseline)) ** 2)))


def assert_close(name, got, want, scale=None, digits=13):
    if want is None:
        assert math.isnan(got), f"{name} is {got}, but is undefined"
    elif abs(want) > Fraction(10) ** 308:
        assert abs(got) > 1e307, f"{name} is {got}, but is beyond a float"
    else:
        scale = max(1, abs(want)) if scale is None else scale
        assert math.isfinite(got), f"{name} is {got}, not {float(want)}"
        assert abs(Fraction(got) - want) <= scale / Fraction(10**digits), (
            f"{name} is {got!r}, not {float(want)!r}"
        )


def assert_exact(state, rows, digits=13, n=None):
    """Pass `n` where the weights of `rows` stand for repeats."""
    exact = Exact(rows)
    exact.n = n or exact.n
    assert state.n == exact.n
    for name in ("r2", "pearson_r", "pearson_r2", "explained_variance"):
        assert_close(name, getattr(state, name), getattr(exact, name), digits=digits)
    for name in ("mse", "rmse", "mae", "weight", "sse", "m2_true", "m2_pred"):
        want = getattr(exact, name)
        assert_close(name, getattr(state, name), want, want, digits)
    assert_close("bias", state.bias, exact.bias, exact.rmse, digits)
    assert_close("adjusted_r2", state.adjusted_r2(2), exact.adjusted_r2(2), digits=digits)
    for baseline in (0.0, float(exact.mean_true)):
        want = exact.r2_against(baseline)
        assert_close("r2_against", state.r2_against(baseline), want, digits=digits)


def log_gap(y, p):
    share = (1 + y) / (1 + p)
    if abs(share - 1) < 1e-20:
        return share - 1
    with localcontext(prec=60):
        return Fraction((Decimal(share.numerator) / share.denominator).ln())


def assert_errors(state, rows, digits=13):
    exact = Exact(rows)
    assert state.n == exact.n
    trues, weight = [y for y, _, _ in exact.rows], exact.weight
    has_log = exact.n and all(min(y, p) > -1 for y, p, _ in exact.rows)
    want = {
        "mape": ratio(exact.sum(lambda y, p: abs(1 - p / y)), weight) if all(trues) else None,
        "smape": ratio(exact.sum(lambda y, p: 2 * abs(y - p) / (abs(y) + abs(p) or 1)), weight),
        "wape": ratio(exact.sum(lambda y, p: abs(y - p)), exact.sum(lambda y, p: abs(y))),
        "rmsle": root(exact.sum(lambda y, p: log_gap(y, p) ** 2) / weight) if has_log else None,
        "max_error": max((abs(y - p) for y, p, _ in exact.rows), default=None),
    }
    for name, value in want.items():
        assert_close(name, getattr(state, name), value, value, digits)


def last(size):
    """Gives the rows that a Rolling of this size should hold."""
    return lambda rows: [row for row in rows if row[2]][-size:]


def decayed(half_life):
    """Gives the rows with the weights that a Decaying should give them."""

    def weigh(rows):
        newest_first = enumerate(row for row in reversed(rows) if row[2])
        return [
            (y, p, Fraction(w) * Fraction(0.5 ** (age / half_life)))
            for age, (y, p, w) in newest_first
        ]

    return weigh
