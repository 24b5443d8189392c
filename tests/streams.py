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
    """How often the 95% intervals hold each metric's true value."""
    rng = np.random.default_rng(0)
    mae = abs(series(np.random.default_rng(1), law, 4_000_000, rho)).mean()
    truth = {"r2": 0.8, "mse": 1, "mae": mae, "bias": 0, "pearson_r": 0.8**0.5}
    hits = np.zeros(len(truth))
    for _ in range(rounds):
        p = 2 * series(rng, "normal", rows, rho)
        blocks = sr.Grouped()
        blocks.update_many(np.arange(rows) * 20 // rows, p + series(rng, law, rows, rho), p)
        states = list(blocks.values())
        bounds = np.array([sr.interval(states, metric) for metric in truth])
        hits += (bounds[:, 0] <= list(truth.values())) & (list(truth.values()) <= bounds[:, 1])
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


def episodes(alarms):
    """Among hourly looks; alarms up to a day apart are one episode."""
    return int((np.diff(np.flatnonzero(alarms), prepend=-99) > 24).sum())


def false_episodes(law, rate, pattern, rounds, weighted=False, every=1):
    """A month, looking every so many hours through the third week of each round."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(rounds):
        times, y, p = stream(rng, law, rate, pattern, 21)
        timeline = timeline_of(times, y, p, rng.exponential(size=len(y)) if weighted else None)
        ends = range(14 * DAY + HOUR, 21 * DAY + 1, every * HOUR)
        alarms = [sr.check(timeline, end=end).status == "degraded" for end in ends]
        found += episodes(np.repeat(alarms, every))
    return found / (rounds * 7 / 30.4)


def caught(law, cause, rounds, pattern="plain"):
    """The share of runs caught within three hours of MSE doubling; and with that cause."""
    rng, causes = np.random.default_rng(0), []
    for _ in range(rounds):
        times, y, p = stream(rng, law, 120, pattern, 15)
        start = 14 * DAY + HOUR * int(rng.integers(20))
        wrong, noise = times >= start, LAWS[law](rng, len(y))
        spoiled = {
            "offset": (y, p + wrong),
            "gain": (y, p + wrong * p / 2),
            "noise": (y + wrong * noise, p),
        }
        timeline = timeline_of(times, *spoiled[cause])
        found = (sr.check(timeline, end=start + hours * HOUR).cause for hours in (1, 2, 3))
        causes.append(next(filter(None, found), None))
    return np.mean([one is not None for one in causes]), causes.count(cause) / rounds


def segmented(times, y, p, segment):
    parts = {
        name: timeline_of(*(c[segment == name] for c in (times, y, p)))
        for name in np.unique(segment).tolist()
    }
    return timeline_of(times, y, p), parts


def named(law, rounds):
    """One of twenty unequal segments is off by 2 RMSE: how often a day names it; and another."""
    rng, results, shares = np.random.default_rng(0), [], 1 / np.arange(2, 22)
    for _ in range(rounds):
        times, y, p = stream(rng, law, 120, "daily", 30)
        segment, wrong = rng.choice(20, len(y), p=shares / shares.sum()), int(rng.integers(20))
        start = 28 * DAY + HOUR * int(rng.integers(20))
        whole, parts = segmented(times, y, p + 2 * (segment == wrong) * (times >= start), segment)
        ends = range(start + 3 * HOUR, start + DAY + 1, 3 * HOUR)
        names = {n for end in ends for n in sr.check(whole, end=end, segments=parts).segments}
        results.append((wrong in names, bool(names - {wrong})))
    return np.mean(results, axis=0)
