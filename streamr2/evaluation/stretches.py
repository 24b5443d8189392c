"""States of consecutive stretches of a log, in constant memory."""

import numpy as np

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.summing import summarise
from streamr2.inputs.columns import Floats
from streamr2.kernel.state_array import StateArray
from streamr2.kernel.threads import spans
from streamr2.statistics.blocks import TARGET_BLOCKS, into_blocks

MOST_STRETCHES = 10 * TARGET_BLOCKS


class Stretches:
    """Each stretch is a square of states: model i, on the rows that model j has too."""

    def __init__(self, models: int, states: StateArray | None = None) -> None:
        self.models, self.rows = models, 0
        self.states = states or StateArray(0)
        if len(self.states) % models**2:
            raise ValueError("its stretches do not match its models")

    def add(self, y_true: Floats, y_preds: list[Floats], weight: Floats | None) -> None:
        self.rows += len(y_true)
        length = max(2, -(-self.rows // TARGET_BLOCKS))

        def square(span: tuple[int, int]) -> list[StateArray]:
            rows = slice(*span)
            predictions = [y_pred[rows] for y_pred in y_preds]
            return _square(y_true[rows], predictions, None if weight is None else weight[rows])

        parts = [state for span in spans(0, len(y_true), length) for state in square(span)]
        self.states = self.followed_by(StateArray.joined(parts))

    def followed_by(self, later: StateArray) -> StateArray:
        states, square = StateArray.joined([self.states, later]), self.models**2
        too_many = len(states) > MOST_STRETCHES * square
        return into_blocks(states, MOST_STRETCHES // 2, square) if too_many else states

    def pairs(self, a: int, b: int) -> tuple[StateArray, StateArray]:
        """Two models on the rows that both have, in about twenty stretches."""
        squares = np.arange(len(self.states)).reshape(-1, self.models, self.models)
        places = squares[:, [a, b], [b, a]]
        used = places[self.states["n"][places[:, 0]] > 0]
        blocks = into_blocks(self.states[used], TARGET_BLOCKS, 2)
        return blocks[::2], blocks[1::2]

    def series(self, model: int) -> list[Accumulator]:
        """One model's stretches, about twenty of them. Every model's cover the same rows."""
        blocks = into_blocks(self.states, TARGET_BLOCKS, self.models**2)
        places = range(model * (self.models + 1), len(blocks), self.models**2)
        return [snapshot(blocks[place]) for place in places]


def _square(y_true: Floats, y_preds: list[Floats], weight: Floats | None) -> list[StateArray]:
    own = [summarise(y_true, y_pred, weight, True) for y_pred in y_preds]
    if len(own) == 1:
        return own
    # For each model that lacks predictions, the actual values of the rows that it has.
    shared: list[Floats | None] = [None] * len(own)
    for model, y_pred in enumerate(y_preds):
        if own[model]["n_skipped"][0] and (gaps := np.isnan(y_pred)).any():
            shared[model] = np.where(gaps, np.nan, y_true)
    return [
        state if true is None else summarise(true, y_pred, weight, True)
        for state, y_pred in zip(own, y_preds, strict=True)
        for true in shared
    ]
