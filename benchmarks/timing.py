"""Times contenders side by side, and prints one row of the table for each race."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Work = Callable[[], object]


def sample(n: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    rng = np.random.default_rng(n)
    y = rng.normal(50, 10, n)
    return y, y + rng.normal(1, 4, n)


def best_times(contenders: dict[str, Work], rounds: int = 3) -> dict[str, float]:
    """Each contender's quickest call, over turns taken in rotation."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.12)  # BLAS and OpenMP threads spin for a while after their turn
            turn_ends, calls = time.perf_counter() + 0.1, 1
            while (start := time.perf_counter()) < turn_ends:
                for _ in range(calls):
                    work()
                best[name] = min(best[name], (time.perf_counter() - start) / calls)
                calls = max(1, int(0.005 / best[name]))
    return best


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= size or unit == "ns":
            break
    return f"{seconds / size:.3g} {unit}"


def report(work: str, ours: float, peer: str, theirs: float, goal: float | None) -> None:
    ratio = theirs / ours
    verdict = "" if goal is None else f"{goal:.2g}×" + ("" if ratio >= goal else " **missed**")
    row = [work, duration(ours), peer, duration(theirs), f"{ratio:.2f}×", verdict]
    print("|", " | ".join(row), "|", flush=True)


def race(work: str, ours: Work, peers: dict[str, Work], goal: float | None, per: int = 1) -> None:
    """Report against the fastest of the peers. One call does `per` units of the work."""
    times = best_times({"": ours, **peers})
    fastest = min(peers, key=times.__getitem__)
    report(work, times[""] / per, fastest, times[fastest] / per, goal)


def figure(work: str, value: str, goal: str) -> None:
    print(f"| {work} | {value} | | | | {goal} |", flush=True)


def ratio(ours: Work, peers: list[Work]) -> float:
    own, *others = best_times(dict(enumerate([ours, *peers])), rounds=2).values()
    return min(others) / own


def grid(title: str, ratios: dict[str, dict[str, float]]) -> None:
    """A table of ratios, in which a loss is bold."""
    names = list(next(iter(ratios.values())))
    print("\n|", " | ".join([title, *names]), "|\n|---|" + "--:|" * len(names))
    for row, values in ratios.items():
        cells = (f"{v:.1f}" if v >= 1 else f"**{v:.2f}**" for v in values.values())
        print("|", " | ".join([row, *cells]), "|")
