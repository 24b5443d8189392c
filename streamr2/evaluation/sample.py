"""A bounded, repeatable sample of a log's rows, for drawing."""

import numpy as np

from streamr2.evaluation.options import LogBatch

SIZE = 3000
CANDIDATES = 4 * SIZE  # the rows that get a ticket at all, since some will lack a value


class Sample:
    """Keeps the rows with the smallest random tickets. `rows` has the columns below, in log order.

    ticket, row number or time, actual value, then each model's prediction
    """

    def __init__(self, models: int) -> None:
        self.rows = np.empty((0, 3 + models))
        self.seen = 0

    def add(self, batch: LogBatch) -> None:
        count, first = len(batch.y_true), self.seen
        random = np.random.default_rng(first)
        self.seen += count
        share = min(1, CANDIDATES / max(1, self.seen))
        rows = np.sort(random.choice(count, random.binomial(count, share), replace=False))
        tickets, actual = share * random.random(len(rows)), batch.y_true[rows]
        place = first + 1.0 + rows if batch.seconds is None else batch.seconds[rows]
        wanted = np.isfinite(actual) & np.isfinite(place)
        if batch.weight is not None:
            wanted &= batch.weight[rows] > 0
        predictions = (y_pred[rows] for y_pred in batch.y_preds)
        new = np.column_stack([tickets, place, actual, *predictions])[wanted, : self.rows.shape[1]]
        kept = np.concatenate([self.rows, new])
        self.rows = kept[np.sort(np.argsort(kept[:, 0])[:SIZE])]
