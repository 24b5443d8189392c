"""A delivery-time service, played through a real monitor on a patched clock."""

from dataclasses import dataclass

import numpy as np

HOUR, DAY = 3600, 86_400
MONDAY = 1_799_625_600  # at midnight, UTC
CITIES = {"oslo": 0.4, "rome": 0.3, "lima": 0.15, "kyiv": 0.1, "nuuk": 0.05}
DIFFICULTY = np.array([1, 1.3, 0.7, 1.1, 1])
RMSE = 4.2  # minutes


@dataclass(frozen=True)
class Regime:
    labels: str = "streamed"  # or nightly, weekdays, mixed, slow or batch
    rate: float = 100  # rows an hour
    labelled: float = 0.97
    history: int = 28  # days
    backfill: bool = False
    seed: int = 0


class Service:
    """Every row is drawn in advance, so that a story only has to change some columns."""

    def __init__(self, regime, days=75):
        self.regime, self.rng = regime, np.random.default_rng(regime.seed)
        self.start = self.now = MONDAY - regime.history * DAY
        if regime.rate < 1:
            self.time = (
                self.start
                + 6 * HOUR
                + np.arange(0, (regime.history + days) * DAY, HOUR / regime.rate)
            )
        else:
            hours = self.start + HOUR * np.arange((regime.history + days) * 24)
            counts = self.rng.poisson(
                regime.rate * (1 - 0.7 * np.cos((hours % DAY - 3 * HOUR) / DAY * 2 * np.pi))
            )
            self.time = np.sort(np.repeat(hours, counts) + self.rng.uniform(0, HOUR, counts.sum()))
        count = len(self.time)
        city = self.rng.choice(len(CITIES), count, p=list(CITIES.values()))
        self.segment = {
            "city": np.array(list(CITIES), object)[city],
            "version": np.ones(count, int),
        }
        self.p = self.rng.uniform(15, 50, count)
        self.error = DIFFICULTY[city] * 4 * self.rng.standard_t(4, count) / 2**0.5
        self.y = np.maximum(1, self.p + self.error)
        self.chance, self.slow = self.rng.random((2, count))
        self.logged, self.lost = self.time.copy(), self.rng.random(count) > regime.labelled
        if regime.labels == "batch":
            self.logged = self.next_night(self.time)
        self.schedule_labels()

    def next_night(self, times):
        return (times - 2 * HOUR) // DAY * DAY + DAY + 2 * HOUR + 600

    def schedule_labels(self):
        ended = self.time + 60 * np.minimum(self.y, 600)
        nightly = self.next_night(ended)
        weekday = (nightly - MONDAY) // DAY % 7
        self.labelled = {
            "streamed": ended,
            "nightly": nightly,
            "batch": np.maximum(self.logged, self.next_night(self.time)),
            "weekdays": nightly + DAY * np.where(weekday >= 5, 7 - weekday, 0),
            "mixed": np.where(self.slow < 0.2, nightly, ended),
            "slow": np.where(self.slow < 0.3, ended + 8 * DAY, ended),
        }[self.regime.labels].copy()
        self.labelled[self.lost] = np.inf

    def between(self, first, last=np.inf):
        """The rows of these hours, counted from the end of the history."""
        return (self.time >= MONDAY + first * HOUR) & (self.time < MONDAY + last * HOUR)

    def run(self, monitor, clock, hours, step=1):
        """Up to so many hours after the end of the history."""
        end = MONDAY + hours * HOUR
        orders = [np.argsort(times, kind="stable") for times in (self.logged, self.labelled)]
        due = [
            times[order] for times, order in zip((self.logged, self.labelled), orders, strict=True)
        ]
        while self.now < end:
            span = self.now, min(end, self.now + step * HOUR)
            clock.now, self.now = span[1] - 1, span[1]
            rows, labels = (
                order[slice(*np.searchsorted(times, span))]
                for order, times in zip(orders, due, strict=True)
            )
            segment = {name: values[rows] for name, values in self.segment.items()}
            monitor.predict_many(rows, self.p[rows], "eta", segment, self.time[rows])
            monitor.label_many(labels, self.y[labels])
