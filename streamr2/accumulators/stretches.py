"""States of consecutive stretches of a log, in constant memory."""

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.batch import spans, summarise
from streamr2.accumulators.columns import Floats
from streamr2.accumulators.states import STATE, States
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
    merged: dict[float, bytearray] = {}
    for place, item in zip(places.tolist(), states, strict=True):
        merge_each(merged.setdefault(place, bytearray(len(item))), item)
    return list(map(bytes, merged.values()))


class Stretches:
    """Each item of `states` packs a square: model i, on the rows that model j has too."""

    def __init__(self, models: int) -> None:
        self.models = models
        self.states: list[bytes] = []
        self.rows = 0

    def add(self, y_true: Floats, y_preds: list[Floats], weight: Floats | None) -> None:
        self.rows += len(y_true)
        items = []
        for start, stop in spans(0, len(y_true), max(2, -(-self.rows // TARGET))):
            y, w = y_true[start:stop], None if weight is None else weight[start:stop]
            predictions = [y_pred[start:stop] for y_pred in y_preds]
            own = [_state(y, p, w) for p in predictions]
            gaps = [np.isnan(p) if self.models > 1 else None for p in predictions]
            shared = [
                np.where(gap, np.nan, y) if gap is not None and gap.any() else None for gap in gaps
            ]
            items.append(
                b"".join(
                    state if other is None else _state(other, p, w)
                    for state, p in zip(own, predictions, strict=True)
                    for other in shared
                )
            )
        self.extend(items)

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


def _state(y_true: Floats, y_pred: Floats, weight: Floats | None) -> bytearray:
    total = bytearray(STATE.itemsize)
    merge_each(total, summarise(y_true, y_pred, weight, True))
    return total
