"""Quantiles and spreads that the methods share."""

import math

from streamr2.inputs.columns import Floats

LARGEST_EXPONENT = 700


def normal_quantile(probability: float) -> float:
    from statistics import NormalDist  # too slow to import with the package

    return NormalDist().inv_cdf(probability)


def student(z: float, freedom: float) -> float:
    """Student's t quantile from the normal one, good to 0.6% from 9 degrees of freedom on."""
    return math.sqrt(freedom * math.expm1(min(z * z / (freedom - 0.5), LARGEST_EXPONENT)))


def root_spread(centred: Floats) -> float:
    """The root of the sum of squares of values in time order, widened for their correlation."""
    size = float(abs(centred).max())
    if not size:
        return 0.0
    u = centred / size  # squares of squared errors could overflow
    squares = float(u @ u)
    rho = min(max(float(u[:-1] @ u[1:]) / squares + 1 / len(u), 0), 0.8)
    return size * math.sqrt(squares * (1 + rho) / (1 - rho))


def check_probability(name: str, value: float, low: float = 0, high: float = 1) -> None:
    if not low < value < high:
        raise ValueError(f"{name} is {value!r}; it must lie between {low:g} and {high:g}")
