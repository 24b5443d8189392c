"""How far the labels have come, and which hours' errors are news."""

import numpy as np

from streamr2.inputs.times import HOUR
from streamr2.monitor.verdicts.hours import Hours
from streamr2.statistics.detection.steps import ratio

# An alarm stays this long after its labels came, or until the next delivery if that is later.
NEWS_SECONDS = 18 * HOUR
DELIVERY_SECONDS = 2 * HOUR  # labels that come this close together are one delivery
CHANCE = 2  # standard deviations by which an hour's labels may fall short and still be all


class Deliveries:
    def __init__(self, hours: Hours, now: float, first: int) -> None:
        """What is usual is learnt from the place `first` on."""
        predicted, labelled = hours["predicted"], hours.labelled
        shares = ratio(
            *(hours.by_day(counts[first:], len(hours) - first) for counts in (labelled, predicted))
        )
        # The upper quartile, since the latest days are still filling.
        self.coverage = (
            float(np.sort(shares[shares > 0])[3 * np.count_nonzero(shares) // 4])
            if shares.any()
            else 1.0
        )
        self.shortfall = self.coverage * predicted - labelled
        chance = CHANCE * np.sqrt(predicted * self.coverage * (1 - self.coverage))
        self.awaited = np.maximum(self.shortfall - chance, 0)
        self.settled = (labelled > 0) & (self.awaited == 0)
        used = np.flatnonzero(labelled)
        self.stop = int(used[-1]) + 1 if len(used) else len(hours)

        width = hours.grid.width
        delays = ratio(hours["delay"], labelled)
        self.usual_delay = (
            int(np.median(delays[used[-7 * hours.day :]]) // width) if len(used) else 0
        )
        came = np.arange(hours.span.start, hours.span.stop) * width + delays
        self.last = max(0, hours.place_of(came[used].max()) - 1) if len(used) else len(hours)
        mostly_in = (labelled > 0) & (labelled >= self.awaited)
        latest = came[mostly_in].max(initial=-np.inf)
        since = (
            min(now - NEWS_SECONDS, latest - DELIVERY_SECONDS)
            if mostly_in.any()
            else now - NEWS_SECONDS
        )
        self.news = (labelled > 0) & (came >= since)
        # History that was loaded at once came too, but is not counted as having come.
        live = hours["labels_came"][max(0, hours.place_of(since) - 1) :].sum()
        later = (labelled * self.news)[::-1].cumsum()[::-1] - labelled
        self.news &= later <= live
