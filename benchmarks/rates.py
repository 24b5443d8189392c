"""Measures how often the statistics are right, by seeded simulation: python -m benchmarks.rates"""

import itertools

import numpy as np

import streamr2 as sr
from benchmarks.timing import best_times, duration
from streamr2.statistics.incidents import incidents
from tests import streams
from tests.streams import LAWS


def span(values) -> str:
    return f"{min(values):.1%} to {max(values):.1%}"


print("| 95% intervals, over the laws | R² | MSE | MAE | bias | r |\n|---|" + "--:|" * 5)
for rows, rho in ((200, 0), (2000, 0), (2000, 0.9)):
    shares = zip(*(streams.coverage(law, rows, rho, 4000) for law in LAWS), strict=True)
    kind = f"rows with autocorrelation {rho}" if rho else "independent rows"
    print(f"| {rows:,} {kind} | {' | '.join(map(span, shares))} |", flush=True)

ties = np.concatenate([streams.hours_to_a_winner((1, 1), 100, law) for law in LAWS])
hours = np.median(streams.hours_to_a_winner((1.44, 0.56), 400))
print(f"\n`compare`: a winner in {np.isfinite(ties).mean():.1%} of {len(ties)} ties; ", end="")
print(f"MSE 17.44 and 16.56 told apart in a median of {hours:g} hours.\n")

print("| false episodes a month, over the laws | mean | worst |\n|---|--:|--:|")
cases = [(*case, False) for case in itertools.product((6, 30, 120), ("plain", "daily", "shocks"))]
for rate, pattern, weighted in [*cases, (30, "daily", True), (120, "plain", True)]:
    rates = [streams.false_episodes(law, rate, pattern, 24, weighted, every=3) for law in LAWS]
    name = f"{rate} rows an hour, {pattern}{', weighted' * weighted}"
    print(f"| {name} | {np.mean(rates):.2f} | {max(rates):.2f} |", flush=True)

for cause in ("offset", "gain", "noise"):
    seen, right = np.mean([streams.caught(law, cause, 100) for law in LAWS], axis=0)
    print(f"\nMSE doubled by {cause}: in 3 hours, {seen:.1%} caught and {right:.1%} explained.")

right, wrong = np.mean([streams.named(law, 50) for law in LAWS], axis=0)
print(f"\nOne segment of twenty is named within a day in {right:.1%}, and another in {wrong:.1%}.")

timeline = streams.timeline_of(
    *streams.stream(np.random.default_rng(0), "normal", 120, "daily", 102)
)
works = {
    "`check`": lambda: sr.check(timeline, end=102 * streams.DAY),
    "1,000 consecutive hours": lambda: incidents(timeline, range(102 * 288 - 12_000, 102 * 288)),
}
for work, seconds in best_times(works).items():
    print(f"\n{work}, on five-minute buckets: {duration(seconds)}.")
