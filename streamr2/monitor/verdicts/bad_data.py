"""Whether the share of missing values, or of labels that equal their predictions, has jumped."""

from typing import Literal, get_args

import numpy as np

from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.hours import Hours, start_of_last_run
from streamr2.monitor.verdicts.reference import FAULTS, WEEK, Reference
from streamr2.statistics.detection.schedule import FEW_ROWS_A_DAY
from streamr2.statistics.detection.steps import sliding

Fault = Literal["missing predictions", "missing labels", "labels equal predictions"]
TIMES, PLUS = 2, 0.05  # a jump is to twice the usual share, plus this
LARGEST_SHARE = 0.85  # or to this, so that a share that is usually large can jump too
CHANCE, FEWEST = 4, 3  # standard deviations above that, and rows
SHORT_HOURS = 2


def bad_data(
    hours: Hours, deliveries: Deliveries, reference: Reference
) -> tuple[Fault, int] | None:
    """The fault, and the place of the hour in which it began."""
    counts = {"predicted": hours["predicted"], "labelled": hours.labelled, "n": hours["n"]}
    thin = counts["predicted"][-WEEK * hours.day :].sum() < FEW_ROWS_A_DAY * WEEK
    faults = zip(get_args(Fault), FAULTS.items(), reference.shares, strict=True)
    for name, (fault, whole), (worst_hour, daily) in faults:
        bad, rows = hours[fault], counts[whole]
        recent = deliveries.news.copy()
        if whole == "predicted":  # these need no label to show
            recent[deliveries.stop :] = True
        if not bad[recent].any():
            continue
        spans = {SHORT_HOURS: worst_hour, hours.day * (WEEK if thin else 1): daily}
        for length, usual in spans.items():
            share = min(TIMES * usual + PLUS, max(LARGEST_SHARE, (1 + usual) / 2))
            most, found = share * sliding(rows, length), sliding(bad, length)
            jumped = (found >= FEWEST) & (found > most + CHANCE * np.sqrt(most * (1 - share)))
            alarms = np.flatnonzero(jumped & recent & (bad > share * rows))
            if len(alarms):
                excess = (bad - share * rows)[: alarms[-1] + 1]
                return name, start_of_last_run(excess)
    return None
