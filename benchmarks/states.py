"""Reading, merging, saving and loading, and how time and memory grow."""

import copy
import pickle
import tempfile
import tracemalloc

import numpy as np
import torch
import torchmetrics
from river import metrics, utils

import streamr2 as sr
from benchmarks.timing import best_times, duration, race, sample

GROUPS = 7777


def fed(state, *columns):
    state.update_many(*columns)
    return state


def river_fed(metric, y, p):
    for row in zip(y.tolist(), p.tolist(), strict=True):
        metric.update(*row)
    return metric


def pickled(state):
    return lambda: pickle.loads(pickle.dumps(state))


def against_peers() -> None:
    y, p = sample(3 * GROUPS)
    acc, one = sr.score(y, p), river_fed(metrics.R2(), y, p)
    race("read `r2`", lambda: acc.r2, {"river": one.get}, 1)
    bundle = river_fed(metrics.R2() + metrics.MSE() + metrics.RMSE() + metrics.MAE(), y, p)
    race("`summary`", acc.summary, {"river, 4 metrics": bundle.get}, 1)
    left, right = torchmetrics.R2Score(), torchmetrics.R2Score()
    right.update(torch.from_numpy(p), torch.from_numpy(y))
    total = sr.Accumulator()
    race("`+=`", lambda: total.__iadd__(acc), {"torchmetrics": lambda: left.merge_state(right)}, 1)
    race("`copy`", lambda: copy.copy(acc), {"river": lambda: copy.deepcopy(one)}, 1)

    groups = fed(sr.Grouped(), np.arange(len(y)) % GROUPS, y, p)
    each = {key: river_fed(metrics.R2(), y[key::GROUPS], p[key::GROUPS]) for key in groups}
    gets = {"river": lambda: {key: metric.get() for key, metric in each.items()}}
    race(f"`to_columns`, {GROUPS:,} groups", groups.to_columns, gets, 1)
    race("the same by `items`", lambda: {key: g.r2 for key, g in groups.items()}, gets, 1)
    window = river_fed(utils.Rolling(metrics.R2, 1000), y, p)
    for name, ours, theirs in [
        ("`Accumulator`", acc, one),
        ("`Rolling(1000)`", fed(sr.Rolling(1000), y, p), window),
        (f"{GROUPS:,} groups", groups, each),
    ]:
        race(f"pickle and back, {name}", pickled(ours), {"river": pickled(theirs)}, 1)


def works(n: int, folder: str) -> dict:
    """There is a key to each hundred rows, and a shard to each thousand."""
    y, p = sample(n)
    keys = np.arange(n) % (n // 100)
    times = 300 * keys
    ys, ps = y.reshape(-1, 5), p.reshape(-1, 5)
    groups, timeline = fed(sr.Grouped(), keys, y, p), fed(sr.Timeline(), times, y, p)
    parts = [sr.score(y[i : i + 3], p[i : i + 3]) for i in range(n // 1000)]
    sr.save(groups, path := f"{folder}/{n}.json")

    def delivered():
        shards = sr.Shards()
        for name, part in enumerate(parts):
            shards.add(name, part)
        return shards.total()

    return {
        "`Accumulator`": lambda: fed(sr.Accumulator(), y, p),
        "`Rolling`": lambda: fed(sr.Rolling(n // 100), y, p).r2,
        "`Decaying`": lambda: fed(sr.Decaying(500), y, p),
        "`Grouped`": lambda: fed(sr.Grouped(), keys, y, p),
        "`Timeline`": lambda: fed(sr.Timeline(), times, y, p),
        "`MultiOutput`": lambda: fed(sr.MultiOutput(), ys, ps),
        "`LeastSquares`": lambda: fed(sr.LeastSquares(range(5)), ys, ps[:, 0]),
        "`to_columns`": groups.to_columns,
        "`series`": lambda: timeline.series("1h", "Europe/Paris"),
        "`window`": lambda: timeline.window("10000d", 3 * n),
        "`interval`": lambda: sr.interval(groups),
        "`compare`": lambda: sr.compare(timeline, timeline),
        "`check`": lambda: sr.check(timeline, end=3 * n),
        "`a + b`": lambda: groups + groups,
        "`merge`": lambda: sr.merge(parts),
        "`Shards`": delivered,
        "pickle and back": pickled(groups),
        "`save`": lambda: sr.save(groups, path),
        "`load`": lambda: sr.load(path),
    }


def peak(work) -> str:
    tracemalloc.start()
    work()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{size / 1e6:.1f} MB"


def growth() -> None:
    print("\n| work | 3M rows, 30,000 keys | ten times that | its peak memory | ten times that |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (works(n, folder) for n in (3_000_000, 30_000_000))
        for name in small:
            pair = small[name], large[name]
            times = best_times(dict(enumerate(pair)), rounds=2).values()
            print("|", " | ".join([name, *map(duration, times), *map(peak, pair)]), "|", flush=True)


def run() -> None:
    against_peers()
    growth()
