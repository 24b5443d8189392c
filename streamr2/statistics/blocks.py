"""Merges neighbouring states into a few blocks, which are nearer to independent than rows."""

import numpy as np

from streamr2.kernel.state_array import StateArray

TARGET_BLOCKS = 20
LEAST_SHARE_LEFT = 0.7  # of the blocks asked for; one huge item could otherwise leave too few


def into_blocks(states: StateArray, count: int, width: int = 1) -> StateArray:
    """At most `count` blocks with about as many rows each.

    An item is `width` consecutive states, one for each series. Its busiest gives its size.
    """
    sizes = states["n"].reshape(-1, width).max(axis=1).astype(float)
    items = len(sizes)
    if items <= count:
        return states
    places = np.arange(items) * count // items
    if sizes.any():
        by_rows = np.minimum(count - 1, (sizes.cumsum() - sizes / 2) * count // sizes.sum())
        distinct, numbered = np.unique(by_rows, return_inverse=True)
        if len(distinct) >= LEAST_SHARE_LEFT * count:
            places = numbered
    groups = places[:, None] * width + np.arange(width)
    return states.regrouped(groups.ravel(), int(places[-1] + 1) * width)
