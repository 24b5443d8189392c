"""How far a model's labels have come, and which hours' errors they have lately made known."""

from typing import NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.hours import Series, by_day
from streamr2.monitor.verdicts.thresholds import CHANCE, HOLD_HOURS
from streamr2.statistics.detection.steps import quantiles, ratio


class Deliveries(NamedTuple):
    """Each array has a value for each hour in which predictions were made."""

    stop: int  # the place after the last hour that has a label
    awaited: Floats  # the predictions whose labels are still to come
    came: Floats  # the mean place at which its labels came, or NaN
    is_latest: Mask  # its labels came in the last few hours of a stream, or in the last delivery

    @classmethod
    def of(cls, series: Series) -> Self:
        clock, hours = series.clock, series.by_time
        predicted, labelled = hours["predicted"][0], hours.labelled[0]
        # The upper quartile of the days is the usual share, since the latest are still filling.
        since = series.since(Ruling.TRAFFIC_ACCEPTED, Ruling.LABELS_ACCEPTED)[0]
        shares = ratio(*(by_day(part * since, clock.day).sum(1) for part in (labelled, predicted)))
        share = quantiles(shares[shares > 0], [0.75]).item() if shares.any() else 1
        by_chance = CHANCE * np.sqrt(predicted * share * (1 - share))
        awaited = np.maximum(share * predicted - labelled - by_chance, 0)

        came = np.arange(clock.length) + series.label_delays
        latest = came[(labelled > 0) & (labelled >= awaited)].max(initial=0)
        first = min(latest, clock.length) - clock.count(HOLD_HOURS)
        is_latest = came >= first
        # History that was loaded at once came too, but it is not counted as having come.
        later = (labelled * is_latest)[::-1].cumsum()[::-1] - labelled
        is_latest &= later <= hours["labels_came"][0, max(0, int(first)) :].sum()
        stop = int(np.flatnonzero(labelled)[-1]) + 1 if labelled.any() else clock.length
        return cls(stop, awaited, came, is_latest)
