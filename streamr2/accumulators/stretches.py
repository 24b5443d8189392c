"""States of consecutive stretches of a log, in constant memory."""

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.batch import spans, summarise
from streamr2.accumulators.columns import Floats
from streamr2.accumulators.states import STATE, States, merged
from streamr2.kernel.state import merge_each

TARGET = 20


def regroup(states: list[bytes], count: int) -> list[bytes]:
    """Merge neighbours into at most `count` stretches with about as many rows each.

    Each item holds one packed state per series, and the busiest series gives its size.
    """
    if not states:
        return []
    counts = np.frombuffer(b"".join(states), STATE)["n"]
    sizes = counts.reshape(len(states), -1).max(axis=1).astype(float)
    places = np.arange(len(states)) * min(count, len(states)) // len(states)
    if len(states) > count and sizes.any():
        by_rows = np.minimum(count - 1, (sizes.cumsum() - sizes / 2) * count // sizes.sum())
        if len(set(by_rows)) >= 0.7 * count:  # else one huge item would leave too few
            places = by_rows
    stretches: dict[float, bytearray] = {}
    for place, item in zip(places.tolist(), states, strict=True):
        merge_each(stretches.setdefault(place, bytearray(len(item))), item)
    return list(map(bytes, stretches.values()))


class Stretches:
    """Each item of `states` packs a square: model i, on the rows that model j has too."""

    def __init__(self, models: int) -> None:
        self.models = models
        self.states: list[bytes] = []
        self.rows = 0

    def add(self, y_true: Floats, y_preds: list[Floats], weight: Floats | None) -> None:
        self.rows += len(y_true)
        for start, stop in spans(0, len(y_true), max(2, -(-self.rows // TARGET))):
            predictions = [y_pred[start:stop] for y_pred in y_preds]
            weights = None if weight is None else weight[start:stop]
            self.extend([_square(y_true[start:stop], predictions, weights)])

    def extend(self, states: list[bytes]) -> None:
        self.states += states
        if len(self.states) > 10 * TARGET:
            self.states = regroup(self.states, 5 * TARGET)

    def restore(self, packed: bytes) -> None:
        size = self.models**2 * STATE.itemsize
        if len(packed) % size:
            raise ValueError("its stretches do not match its models")
        self.states = [packed[start:stop] for start, stop in spans(0, len(packed), size)]

    def pairs(self, a: int, b: int) -> States:
        """Two models on the rows that both have, in about twenty stretches: shape (n, 2)."""
        squares = np.frombuffer(b"".join(self.states), STATE).reshape(-1, self.models, self.models)
        items = [pair.tobytes() for pair in squares[:, [a, b], [b, a]] if pair["n"][0]]
        return np.frombuffer(b"".join(regroup(items, TARGET)), STATE).reshape(-1, 2)

    def series(self, model: int) -> list[Accumulator]:
        """One model's stretches, about twenty of them. Every model's cover the same rows."""
        first = model * (self.models + 1) * STATE.itemsize
        return [
            snapshot(item[first : first + STATE.itemsize], True)
            for item in regroup(self.states, TARGET)
        ]


def _square(y_true: Floats, y_preds: list[Floats], weight: Floats | None) -> bytes:
    own = [merged(summarise(y_true, y_pred, weight, True)) for y_pred in y_preds]
    if len(own) == 1:
        return bytes(own[0])
    shared = [
        np.where(gap, np.nan, y_true) if gap.any() else None for gap in map(np.isnan, y_preds)
    ]
    return b"".join(
        state if true is None else merged(summarise(true, y_pred, weight, True))
        for state, y_pred in zip(own, y_preds, strict=True)
        for true in shared
    )
