"""How far the labels have come, and which hours' errors are news."""

import numpy as np

from streamr2.inputs.times import HOUR
from streamr2.monitor.verdicts.hours import Hours
from streamr2.statistics.detection.steps import ratio

# An alarm stays this long after its labels came, or until the next delivery if that is later.
NEWS_SECONDS = 18 * HOUR
DELIVERY_SECONDS = 2 * HOUR  # labels that come this close together are one delivery
CHANCE = 2  # standard deviations by which an hour's labels may fall short and still be all


def _usual_share(hours: Hours, first: int) -> float:
    """Of a day's predictions that get a label: the upper quartile, as the latest are filling."""
    labelled = hours.by_day(hours.labelled[first:], len(hours) - first)
    predicted = hours.by_day(hours["predicted"][first:], len(hours) - first)
    shares = ratio(labelled, predicted)
    shares = np.sort(shares[shares > 0])
    return float(shares[3 * len(shares) // 4]) if len(shares) else 1.0


class Deliveries:
    def __init__(self, hours: Hours, now: float, first: int) -> None:
        """What is usual is learnt from the place `first` on."""
        predicted, labelled = hours["predicted"], hours.labelled
        coverage = _usual_share(hours, first)
        self.shortfall = coverage * predicted - labelled
        chance = CHANCE * np.sqrt(predicted * coverage * (1 - coverage))
        self.awaited = np.maximum(self.shortfall - chance, 0)
        self.settled = (labelled > 0) & (self.awaited == 0)
        used = np.flatnonzero(labelled)
        self.stop = int(used[-1]) + 1 if len(used) else len(hours)

        width = hours.grid.width
        delays = ratio(hours["delay"], labelled)
        latest_delays = delays[used[-7 * hours.day :]]
        self.usual_delay = int(np.median(latest_delays) // width) if len(used) else 0
        came = np.arange(hours.span.start, hours.span.stop) * width + delays
        self.last = max(0, hours.place_of(came[used].max()) - 1) if len(used) else len(hours)
        mostly_in = (labelled > 0) & (labelled >= self.awaited)
        since = now - NEWS_SECONDS
        if mostly_in.any():
            since = min(since, came[mostly_in].max() - DELIVERY_SECONDS)
        self.news = (labelled > 0) & (came >= since)
        # History that was loaded at once came too, but is not counted as having come.
        live = hours["labels_came"][max(0, hours.place_of(since) - 1) :].sum()
        later = (labelled * self.news)[::-1].cumsum()[::-1] - labelled
        self.news &= later <= live
