"""One formula per metric, and the table of them all. Whatever is undefined is NaN."""

from operator import index

import cython
from cython import double
from cython.cimports.libc.float import DBL_MIN
from cython.cimports.libc.math import NAN, fabs, hypot, isfinite, sqrt
from cython.cimports.streamr2.kernel.state import State, Sums


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def over(numerator: double, denominator: double) -> double:
    # A subnormal denominator has lost its digits to underflow.
    return numerator / denominator if denominator >= DBL_MIN else NAN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def clamp(value: double, low: double, high: double) -> double:
    """Hold a metric to the bounds that rounding could carry it past. NaN stays NaN."""
    return low if value < low else high if value > high else value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def r2(s: cython.pointer[Sums]) -> double:
    value: double = 1 - over(s.sse, s.m2_true)
    return 0 if value > 0 and s.m2_pred == 0 else value  # no constant beats the mean


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def explained_variance(s: cython.pointer[Sums]) -> double:
    return clamp(over(2 * s.cross - s.m2_pred, s.m2_true), r2(s), 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pearson_r(s: cython.pointer[Sums]) -> double:
    # The product m2_true * m2_pred overflows and underflows long before r does.
    if s.m2_true == s.m2_pred:  # without roots, a perfect model gives exactly 1
        return clamp(over(s.cross, s.m2_true), -1, 1)
    return clamp(s.cross * (sqrt(over(1, s.m2_true)) * sqrt(over(1, s.m2_pred))), -1, 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pearson_r2(s: cython.pointer[Sums]) -> double:
    return clamp(pearson_r(s) ** 2, explained_variance(s), 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def bias(s: cython.pointer[Sums]) -> double:
    return over(0 - s.sum_residual, s.weight)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def mae(s: cython.pointer[Sums]) -> double:
    return over(s.sum_abs_residual, s.weight)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def mse(s: cython.pointer[Sums]) -> double:
    return over(s.sse, s.weight)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rmse(s: cython.pointer[Sums]) -> double:
    # MSE underflows first.
    return sqrt(s.sse) / sqrt(s.weight) if mse(s) < DBL_MIN else sqrt(mse(s))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def over_mean(value: double, s: cython.pointer[Sums]) -> double:
    return value / s.mean_true if fabs(s.mean_true) >= DBL_MIN else NAN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def relative_bias(s: cython.pointer[Sums]) -> double:
    return over_mean(bias(s), s)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cv_rmse(s: cython.pointer[Sums]) -> double:
    return over_mean(rmse(s), s)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def kge(s: cython.pointer[Sums]) -> double:
    spread: double = sqrt(s.m2_pred) * sqrt(over(1, s.m2_true))
    return 1 - hypot(hypot(pearson_r(s) - 1, spread - 1), relative_bias(s))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def concordance(s: cython.pointer[Sums]) -> double:
    return clamp(over(2 * s.cross, s.m2_true + s.m2_pred - s.sum_residual * bias(s)), -1, 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def gain_error(s: cython.pointer[Sums]) -> double:
    """The root of the part of `sse` that the best gain would remove."""
    return (s.cross - s.m2_pred) / sqrt(s.m2_pred) if s.m2_pred >= DBL_MIN else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def adjusted(state: cython.pointer[State], n_features: double) -> double:
    freedom: double = state.n - n_features - 1
    return 1 - over(state.high.sse, state.high.m2_true) * over(state.n - 1, freedom)


@cython.cclass
class Metric:
    """A line of the table. In a class it is also the property that reads the metric."""

    def __get__(self, reader: StateReader | None, owner: object):
        return self if reader is None else self.formula(cython.address(reader.read().high))


@cython.cfunc
def define(name: str, title: str, best: str, formula: Formula, meaning: str) -> cython.int:
    metric: Metric = Metric()
    metric.name, metric.title, metric.best, metric.formula = name, title, best, formula
    metric.__doc__ = meaning
    METRICS[name] = metric
    return 0


METRICS = {}
define(
    "r2", "R²", "highest", r2, "The coefficient of determination: at most 1, and unbounded below."
)
define("pearson_r", "r", "highest", pearson_r, "The correlation of actual values and predictions.")
define("pearson_r2", "r²", "highest", pearson_r2, "R² after the best offset and gain.")
define("explained_variance", "expl. var.", "highest", explained_variance, "R² less any offset.")
define("mse", "MSE", "lowest", mse, "The mean squared error.")
define("rmse", "RMSE", "lowest", rmse, "The root of the mean squared error.")
define("mae", "MAE", "lowest", mae, "The mean absolute error.")
define("bias", "bias", "zero", bias, "The mean of y_pred − y_true: positive when it is too high.")
define("kge", "KGE", "highest", kge, "The Kling-Gupta efficiency of 2009: at most 1.")
define("concordance", "concordance", "highest", concordance, "Lin's agreement, from −1 to 1.")
define("relative_bias", "rel. bias", "zero", relative_bias, "The bias over the mean of y_true.")
define("cv_rmse", "CV(RMSE)", "zero", cv_rmse, "RMSE over the mean of y_true.")
# Those without a formula here take an argument.
define("adjusted_r2", "adj. R²", "highest", cython.NULL, "R² penalised for the features.")

PROPERTIES = tuple(name for name in METRICS if cython.cast(Metric, METRICS[name]).formula)


@cython.cclass
class StateReader:
    """The sums of a state, and the metrics that take an argument."""

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        return cython.address(self.state)

    @property
    def n(self) -> int:
        """The number of rows counted."""
        return self.read().n

    @property
    def n_skipped(self) -> int:
        """The number of rows skipped for a missing value."""
        return self.read().n_skipped

    @property
    def weight(self) -> float:
        """The total weight of the rows counted."""
        return self.read().high.weight

    @property
    def mean_true(self) -> float:
        """The mean of the actual values."""
        state = self.read()
        return state.high.mean_true if state.n else NAN

    @property
    def mean_pred(self) -> float:
        """The mean of the predictions."""
        state = self.read()
        return state.high.mean_pred if state.n else NAN

    @property
    def m2_true(self) -> float:
        """The centred sum of squares of the actual values."""
        return self.read().high.m2_true

    @property
    def m2_pred(self) -> float:
        """The centred sum of squares of the predictions."""
        return self.read().high.m2_pred

    @property
    def cross(self) -> float:
        """The centred cross-product of actual values and predictions."""
        return self.read().high.cross

    @property
    def sse(self) -> float:
        """The sum of squared residuals."""
        return self.read().high.sse

    @property
    def sum_residual(self) -> float:
        """The sum of y_true − y_pred."""
        return self.read().high.sum_residual

    @property
    def sum_abs_residual(self) -> float:
        """The sum of |y_true − y_pred|."""
        return self.read().high.sum_abs_residual

    def adjusted_r2(self, n_features: object) -> float:
        """R² penalised for the features of an in-sample fit, the intercept not counted."""
        count: double = feature_count(n_features)
        return adjusted(self.read(), count)

    def pinball(self, q: object) -> float:
        """The mean quantile loss, for predictions of the `q` quantile. At 0.5 it is half of MAE."""
        level: double = fraction(q)
        high, low = self.read().high, self.read().low
        twice_under: double = high.sum_abs_residual + high.sum_residual
        twice_under += low.sum_abs_residual + low.sum_residual
        twice_over: double = high.sum_abs_residual - high.sum_residual
        twice_over += low.sum_abs_residual - low.sum_residual
        return over(level * max(0, twice_under) + (1 - level) * max(0, twice_over), 2 * high.weight)

    def r2_against(self, baseline: object) -> float:
        """R² against always predicting `baseline`, such as the training mean or 0."""
        try:
            constant: double = baseline
        except TypeError:
            constant = NAN
        if not isfinite(constant):
            raise ValueError(f"baseline is {baseline!r:.60}; it must be one finite number")
        state = self.read()
        gap: double = (state.high.mean_true - constant) + state.low.mean_true
        return 1 - over(state.high.sse, state.high.m2_true + state.high.weight * gap * gap)


class Metrics(StateReader):
    """Has each metric of the table as a property."""

    __slots__ = ()


for name in PROPERTIES:
    setattr(Metrics, name, METRICS[name])


def feature_count(n_features: object) -> int:
    if not hasattr(n_features, "__index__") or n_features < 0:
        raise ValueError(f"n_features is {n_features!r}; it must be an integer, 0 or more")
    return index(n_features)


def fraction(q: object) -> float:
    if not hasattr(q, "__float__") or not 0 <= q <= 1:
        raise ValueError(f"q is {q!r:.60}; it must be a number from 0 to 1, such as 0.9")
    return float(q)


def still(reader: StateReader) -> StateReader:
    """A copy that other threads' rows cannot change between two readings."""
    copy: StateReader = Metrics()
    copy.state = reader.read()[0]
    return copy


def mse_parts(reader: StateReader) -> tuple[float, float, float]:
    """MSE split into offset, gain and noise. Unlike R², it is defined for a constant target."""
    sums: Sums = reader.read().high
    s = cython.address(sums)
    offset: double = bias(s) ** 2
    gain: double = gain_error(s) ** 2 / s.weight
    return offset, gain, max(0.0, s.sse / s.weight - offset - gain)


def diagnosis_fields(reader: StateReader) -> dict[str, float]:
    sums: Sums = reader.read().high
    s = cython.address(sums)
    varies: cython.bint = s.m2_pred >= DBL_MIN
    per_spread: double = sqrt(over(1, s.m2_true))
    defined: double = 0 * per_spread  # NaN where R² is, else 0
    gain: double = (s.cross / s.m2_pred if varies else 0) + defined
    # The first two losses are squares: as differences of metrics they could go negative.
    return {
        "r2": r2(s),
        "offset_loss": (s.sum_residual / sqrt(s.weight) * per_spread) ** 2,
        "gain_loss": (gain_error(s) * per_spread) ** 2,
        "noise_loss": (1 - pearson_r2(s) if varies else 1) + defined,
        "gain": gain,
        "offset": s.mean_true - gain * s.mean_pred,
        "bias": bias(s),
        "rmse": rmse(s),
        "mean_true": s.mean_true,
    }
