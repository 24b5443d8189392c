"""Workers score their own shards. One is delivered twice, and still counts once."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import streamr2 as sr


def score_shard(number):
    y, error = np.random.default_rng(number).normal(size=(2, 100_000))
    return number, sr.score(y, y + error / 2)


if __name__ == "__main__":
    shards = sr.Shards()
    with ProcessPoolExecutor(2) as pool:
        for number, state in pool.map(score_shard, [0, 1, 2, 3, 2]):
            shards.add(number, state)
    print(shards.total(expect=range(4)))
