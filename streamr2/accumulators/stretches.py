"""States of consecutive stretches of a log, in constant memory."""

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.batch import spans, summarise
from streamr2.accumulators.columns import Floats
from streamr2.accumulators.states import STATE
from streamr2.kernel.state import merge_each

TARGET = 20


def regroup(states: list[bytes], count: int) -> list[bytes]:
    """Merge neighbours into at most `count` stretches with about as many rows each.

    Each item holds one packed state per series, and the busiest series gives its size.
    """
    sizes = np.array([np.frombuffer(item, STATE)["n"].max() for item in states], float)
    if len(states) <= count or not sizes.any():
        places = np.arange(len(states)) * min(count, len(states)) // max(1, len(states))
    else:
        middles = sizes.cumsum() - sizes / 2
        places = np.minimum(count - 1, middles * count // sizes.sum())
    merged: dict[float, bytearray] = {}
    for place, item in zip(places.tolist(), states, strict=True):
        merge_each(merged.setdefault(place, bytearray(len(item))), item)
    return list(map(bytes, merged.values()))


class Stretches:
    """Each item of `states` packs one state per model."""

    def __init__(self, models: int) -> None:
        self.models = models
        self.states: list[bytes] = []
        self.rows = 0

    def add(self, y_true: Floats, y_preds: list[Floats], weight: Floats | None) -> None:
        self.rows += len(y_true)
        items = []
        for start, stop in spans(0, len(y_true), max(2, -(-self.rows // TARGET))):
            part = None if weight is None else weight[start:stop]
            totals = [bytearray(STATE.itemsize) for _ in y_preds]
            for total, y_pred in zip(totals, y_preds, strict=True):
                merge_each(total, summarise(y_true[start:stop], y_pred[start:stop], part, True))
            items.append(b"".join(totals))
        self.extend(items)

    def extend(self, states: list[bytes]) -> None:
        self.states += states
        if len(self.states) > 10 * TARGET:
            self.states = regroup(self.states, 5 * TARGET)

    def restore(self, packed: bytes) -> None:
        size = self.models * STATE.itemsize
        if len(packed) % size:
            raise ValueError("its stretches do not match its models")
        self.states = [packed[start:stop] for start, stop in spans(0, len(packed), size)]

    def series(self, index: int) -> list[Accumulator]:
        """One model's stretches, about twenty of them."""
        at = slice(index * STATE.itemsize, (index + 1) * STATE.itemsize)
        return [snapshot(item[at], True) for item in regroup(self.states, TARGET)]
