"""A bounded, repeatable sample of a log's rows, for drawing."""

import numpy as np

from streamr2.evaluation.scorecard import LogBatch

SIZE = 3000


class Sample:
    """Keeps the rows with the smallest random tickets. `rows` has the columns below, in log order.

    ticket, row number or time, actual value, then each model's prediction
    """

    def __init__(self, models: int) -> None:
        self.rows = np.empty((0, 3 + models))
        self.seen = 0

    def add(self, batch: LogBatch) -> None:
        count = len(batch.y_true)
        tickets = np.random.default_rng(self.seen).random(count)
        place = self.seen + np.arange(1.0, count + 1) if batch.seconds is None else batch.seconds
        self.seen += count
        wanted = np.isfinite(batch.y_true) & np.isfinite(place)
        if batch.weight is not None:
            wanted &= batch.weight > 0
        if len(self.rows) == SIZE:
            wanted &= tickets < self.rows[:, 0].max()
        new = np.column_stack([c[wanted] for c in (tickets, place, batch.y_true, *batch.y_preds)])
        rows = np.concatenate([self.rows, new])
        self.rows = rows[np.sort(np.argsort(rows[:, 0])[:SIZE])]
