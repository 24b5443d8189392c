"""Seeded simulations of the statistics. The tests run a few rounds, and the benchmark many."""

import math

import numpy as np
from scipy.signal import lfilter

import streamr2 as sr

HOUR, DAY = 3600, 86_400
LOGNORMAL_MEAN = math.exp(0.18)
LAWS = {  # each has mean 0 and variance 1
    "normal": lambda rng, n: rng.normal(size=n),
    "gamma": lambda rng, n: (rng.gamma(4, size=n) - 4) / 2,
    "lognormal": lambda rng, n: (
        (rng.lognormal(0, 0.6, n) / LOGNORMAL_MEAN - 1) / math.sqrt(math.expm1(0.36))
    ),
    "t(4)": lambda rng, n: rng.standard_t(4, n) / math.sqrt(2),
}


def series(rng, law, n, rho):
    """An AR(rho) series of unit variance."""
    return lfilter([math.sqrt(1 - rho**2)], [1, -rho], LAWS[law](rng, n + 100))[100:]


def coverage(law, rows, rho, rounds):
    """How often the 95% intervals hold the true R² of 0.8, and the true MSE of 1."""
    rng, hits = np.random.default_rng(0), np.zeros(2)
    for _ in range(rounds):
        p = 2 * series(rng, "normal", rows, rho)
        blocks = sr.Grouped()
        blocks.update_many(np.arange(rows) * 20 // rows, p + series(rng, law, rows, rho), p)
        (r2_low, r2_high), (low, high) = sr.interval(blocks, "r2"), sr.interval(blocks, "mse")
        hits += r2_low <= 0.8 <= r2_high, low <= 1 <= high
    return hits / rounds


def hours_to_a_winner(own_variances, rounds, law="normal"):
    """Looking every hour for 14 days; infinite where none was named."""
    rng, found = np.random.default_rng(0), []
    for _ in range(rounds):
        timelines = sr.Timeline("1h"), sr.Timeline("1h")
        found.append(math.inf)
        for hour in range(336):
            n = rng.poisson(120)
            y = 4 * LAWS[law](rng, n)
            for timeline, variance in zip(timelines, own_variances, strict=True):
                timeline.update_many(
                    np.full(n, hour * HOUR), y, math.sqrt(variance) * LAWS[law](rng, n)
                )
            if sr.compare(*timelines).winner:
                found[-1] = hour + 1
                break
    return np.array(found)


def stream(rng, law, rate, pattern, days):
    """Times, actual values and predictions, with `rate` rows an hour in five-minute buckets."""
    starts = np.arange(days * 288) * 300
    angle, volume, scale, bias = (
        2 * np.pi * starts / DAY,
        *np.ones((2, len(starts))),
        np.zeros(len(starts)),
    )
    if pattern == "daily":
        volume, scale = 1 + 0.8 * np.sin(angle), 1 + 0.3 * np.sin(angle + 1)
    if pattern == "shocks":
        bias = 0.3 * series(rng, "normal", len(starts), 0.9)
        scale = np.exp(0.15 * series(rng, "normal", len(starts), 0.9))
    bucket = np.repeat(np.arange(len(starts)), rng.poisson(rate / 12 * volume))
    p = rng.normal(0, 2, len(bucket))
    return starts[bucket], p + bias[bucket] + scale[bucket] * LAWS[law](rng, len(bucket)), p


def timeline_of(*columns):
    timeline = sr.Timeline("5m")
    timeline.update_many(*columns)
    return timeline


def false_alarms(law, rate, pattern, rounds, weighted=False):
    """The share of a week's hourly checks that say degraded; and the same for a 3σ band on RMSE."""
    rng, ours, band = np.random.default_rng(0), [], []
    for _ in range(rounds):
        times, y, p = stream(rng, law, rate, pattern, 21)
        timeline = timeline_of(times, y, p, rng.exponential(size=len(y)) if weighted else None)
        rmse = np.array([timeline.window("1h", (hour + 1) * HOUR).rmse for hour in range(21 * 24)])
        for hour in range(336, len(rmse)):
            ours.append(sr.check(timeline, end=(hour + 1) * HOUR).status == "degraded")
            past = rmse[hour - 336 : hour]
            band.append(rmse[hour] > np.nanmean(past) + 3 * np.nanstd(past))
    return np.mean(ours), np.mean(band)


def caught(law, cause, rounds):
    """The share of hours caught once an offset or a gain doubles MSE; and with that cause."""
    rng, results = np.random.default_rng(0), []
    for _ in range(rounds):
        times, y, p = stream(rng, law, 120, "plain", 18)
        timeline = timeline_of(
            times, y, np.where(times < 14 * DAY, p, p + 1 if cause == "offset" else 1.5 * p)
        )
        ends = range(14 * DAY + HOUR, 18 * DAY + 1, HOUR)
        results += [sr.check(timeline, baseline=(0, 14 * DAY), end=end).cause for end in ends]
    return np.mean([r is not None for r in results]), np.mean([r == cause for r in results])
