"""One formula per metric. Whatever is undefined is NaN."""

from operator import index

import cython
from cython import double
from cython.cimports.libc.float import DBL_MIN
from cython.cimports.libc.math import NAN, isfinite, sqrt
from cython.cimports.streamr2.kernel.state import State, Sums, pack


@cython.cfunc
@cython.exceptval(check=False)
def over(numerator: double, denominator: double) -> double:
    # A subnormal denominator has lost its digits to underflow.
    return numerator / denominator if denominator >= DBL_MIN else NAN


@cython.cfunc
@cython.exceptval(check=False)
def clamp(value: double, low: double, high: double) -> double:
    """Hold a metric to the bounds that rounding could carry it past. NaN stays NaN."""
    return low if value < low else high if value > high else value


@cython.cfunc
@cython.exceptval(check=False)
def r2(s: Sums) -> double:
    value: double = 1 - over(s.sse, s.m2_true)
    return 0 if value > 0 and s.m2_pred == 0 else value  # no constant beats the mean


@cython.cfunc
@cython.exceptval(check=False)
def explained_variance(s: Sums) -> double:
    return clamp(over(2 * s.cross - s.m2_pred, s.m2_true), r2(s), 1)


@cython.cfunc
@cython.exceptval(check=False)
def pearson_r(s: Sums) -> double:
    # The product m2_true * m2_pred overflows and underflows long before r does.
    if s.m2_true == s.m2_pred:  # without roots, a perfect model gives exactly 1
        return clamp(over(s.cross, s.m2_true), -1, 1)
    return clamp(s.cross * (sqrt(over(1, s.m2_true)) * sqrt(over(1, s.m2_pred))), -1, 1)


@cython.cfunc
@cython.exceptval(check=False)
def pearson_r2(s: Sums) -> double:
    return clamp(pearson_r(s) ** 2, explained_variance(s), 1)


@cython.cfunc
@cython.exceptval(check=False)
def bias(s: Sums) -> double:
    return over(0 - s.sum_residual, s.weight)


@cython.cfunc
@cython.exceptval(check=False)
def rmse(s: Sums) -> double:
    mse: double = over(s.sse, s.weight)
    return sqrt(s.sse) / sqrt(s.weight) if mse < DBL_MIN else sqrt(mse)  # MSE underflows first


@cython.cfunc
@cython.exceptval(check=False)
def gain_error(s: Sums) -> double:
    """The root of the part of `sse` that the best gain would remove."""
    return (s.cross - s.m2_pred) / sqrt(s.m2_pred) if s.m2_pred >= DBL_MIN else 0


@cython.cclass
class Metrics:
    """The sums and metrics of a state."""

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        return cython.address(self.state)

    def _packed(self) -> bytes:
        return pack(self.read(), 1)

    def _still(self) -> Metrics:
        """A copy that other threads' rows cannot change between two readings."""
        still: Metrics = Metrics.__new__(Metrics)
        still.state = self.read()[0]
        return still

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

    @property
    def r2(self) -> float:
        """R², the coefficient of determination: at most 1, with no lower bound."""
        return r2(self.read().high)

    @property
    def explained_variance(self) -> float:
        """R² after the best offset."""
        return explained_variance(self.read().high)

    @property
    def pearson_r2(self) -> float:
        """r², the squared correlation: R² after the best offset and gain."""
        return pearson_r2(self.read().high)

    @property
    def pearson_r(self) -> float:
        """Pearson's correlation of actual values and predictions."""
        return pearson_r(self.read().high)

    @property
    def mse(self) -> float:
        """The mean squared error."""
        s: Sums = self.read().high
        return over(s.sse, s.weight)

    @property
    def rmse(self) -> float:
        """The root of the mean squared error."""
        return rmse(self.read().high)

    @property
    def mae(self) -> float:
        """The mean absolute error."""
        s: Sums = self.read().high
        return over(s.sum_abs_residual, s.weight)

    @property
    def bias(self) -> float:
        """The mean of y_pred − y_true: positive when the model predicts too high."""
        return bias(self.read().high)

    def adjusted_r2(self, n_features: object) -> float:
        """R² penalised for the features of an in-sample fit, the intercept not counted."""
        if not hasattr(n_features, "__index__") or n_features < 0:
            raise ValueError(f"n_features is {n_features!r}; it must be an integer, 0 or more")
        state: State = self.read()[0]
        freedom: double = state.n - index(n_features) - 1
        return 1 - over(state.high.sse, state.high.m2_true) * over(state.n - 1, freedom)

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

    def _mse_parts(self) -> tuple[float, float, float]:
        """MSE split into offset, gain and noise. Unlike R², it is defined for a constant target."""
        s: Sums = self.read().high
        offset: double = bias(s) ** 2
        gain: double = gain_error(s) ** 2 / s.weight
        return offset, gain, max(0.0, s.sse / s.weight - offset - gain)

    def _diagnosis(self) -> dict[str, float]:
        s: Sums = self.read().high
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
