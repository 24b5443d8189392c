"""Plays a simulated service to the verdicts, straight into hourly sums or through a real monitor.

Hours count from a Monday's midnight, at which the service's history ends.
"""

import os
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial

import numpy as np
from production import DAY, HOUR, MONDAY, Service

from streamr2.monitor.histories import read_histories
from streamr2.monitor.store.changes import LIVE
from streamr2.monitor.store.history import FIRST_DAYS, History, Track
from streamr2.monitor.store.schema import CELL, TALLIES, Ruling, place_of, start_of
from streamr2.monitor.verdicts.decisions import acceptances, retirement
from streamr2.monitor.verdicts.incidents import concerning, incidents
from streamr2.monitor.verdicts.judging import Question, Verdicts
from streamr2.monitor.verdicts.thresholds import SEGMENT_ARRIVAL_DAYS

# `FIRST_SEED=5 pytest` plays each story on five other seeds.
SEEDS = [int(os.environ.get("FIRST_SEED", "0")) + i for i in range(5)]
POWERS = ["y", "p", "yy", "pp", "yp", "size", "square"]
FIELDS = [*TALLIES, *POWERS]


class Sums:
    """A service's cells, kept as plain sums. `test_verdicts.py` holds them to a real monitor's."""

    def __init__(self, service, tz="UTC"):
        self._service, self._tz, self.decisions = service, tz, []
        self._first, self._until = service.start // HOUR, -np.inf
        self._hours = int(service.time.max() - service.start) // HOUR + 400 * 24
        self._cells = defaultdict(lambda: np.zeros((len(FIELDS), self._hours)))

    def advance(self, now):
        s = self._service
        loaded = MONDAY - 1 if s.regime.backfill else -np.inf
        logged, labelled = np.maximum(s.logged, loaded), np.maximum(s.labelled, loaded)
        met = np.maximum(logged, labelled)
        made, came, paired = (
            np.flatnonzero((times > self._until) & (times <= now))
            for times in (logged, labelled, met)
        )
        self._until = self.now = now
        self._add("labels", came, labelled, labels_came=1, missing_predictions=1)
        self._add("labels", paired, labelled, missing_predictions=-1)
        self._add("by_time", made, s.time, predicted=1, missing_predictions=np.isnan(s.p[made]))
        live = made[logged[made] - s.time[made] <= LIVE]
        self._add("by_time", live, logged, predictions_came=1)
        for rows, sign in ((made, 1), (paired[~np.isnan(s.y[paired])], -1)):
            rows = rows[~np.isnan(s.p[rows])]
            p = s.p[rows]
            self._add("unpaired", rows, s.time, n=sign, p=sign * p, pp=sign * p * p)
        live = paired[logged[paired] - s.time[paired] <= LIVE]
        self._add("by_time", live, met, labels_came=1)
        for kind, rows, times in (("by_time", paired, s.time), ("by_arrival", live, met)):
            counts = ~np.isnan(s.y[rows] + s.p[rows])
            y, p = (np.where(counts, values[rows], 0) for values in (s.y, s.p))
            terms = [y, p, y * y, p * p, y * p, abs(y - p), (y - p) ** 2]
            self._add(kind, rows, times, **dict(zip(POWERS, terms, strict=True)))
            missing, delay = np.isnan(s.y[rows]), met[rows] - times[rows] // HOUR * HOUR
            self._add(kind, rows, times, n=counts, n_skipped=~counts)
            self._add(kind, rows, times, missing_labels=missing, delay=delay)

    def _add(self, kind, rows, times, **terms):
        hours, parts = (times[rows] // HOUR).astype(int) - self._first, {None: slice(None)}
        for dimension, column in self._service.segment.items() if kind != "labels" else ():
            values = column[rows]
            parts |= {f"{dimension}={one}": values == one for one in set(values.tolist())}
        for name, part in parts.items():
            for field, term in terms.items():
                sums = np.bincount(hours[part], np.broadcast_to(term, len(rows))[part])
                self._cells[kind, name][FIELDS.index(field), : len(sums)] += sums

    def _records(self, kind, name):
        cells = self._cells[kind, name][:, : int(self.now // HOUR) + 1 - self._first]
        used = np.flatnonzero(cells[: len(TALLIES)].any(0))
        sums, records = dict(zip(FIELDS, cells[:, used], strict=True)), np.zeros(len(used), CELL)
        n = np.maximum(sums["n"], 1)
        y, p = sums["y"] / n, sums["p"] / n
        records["place"] = place_of(1, (self._first + used) * HOUR)
        for field, values in {
            **{tally: sums[tally] for tally in TALLIES},
            **{"weight": sums["n"], "mean_true": y, "mean_pred": p},
            "m2_true": (sums["yy"] - n * y * y).clip(0),
            "m2_pred": (sums["pp"] - n * p * p).clip(0),
            "cross": sums["yp"] - n * y * p,
            "sse": sums["square"],
            "sum_residual": n * (y - p),
            "sum_abs_residual": sums["size"],
        }.items():
            records[field] = values
        return records

    def history(self):
        def track(name):
            tables = [self._records(kind, name) for kind in Track._fields[:3]]
            if name:
                first = (self.now // HOUR + 1) * HOUR - SEGMENT_ARRIVAL_DAYS * DAY
                tables[1] = tables[1][start_of(tables[1]["place"]) >= first]
            accepted = [
                one.time
                for one in self.decisions
                if one.ruling == Ruling.ERRORS_ACCEPTED and one.segment in (None, name)
            ]
            later = tables[0]["place"] >= place_of(1, max(accepted, default=0))
            return Track(*tables, tables[0][later][: FIRST_DAYS * 24])

        names = sorted({name for _, name in self._cells if name})
        segments, labels = {name: track(name) for name in names}, self._records("labels", None)
        return History(HOUR, self._tz, track(None), segments, labels, self.decisions)

    def healths(self):
        return Verdicts(self.history(), Question(self.now)).healths()

    def incidents(self):
        findings = Verdicts(self.history(), Question(self.now)).findings
        return incidents("eta", concerning(findings, None), datetime.fromtimestamp(self.now, UTC))

    def accept(self, segment=None):
        self.decisions += acceptances(self.history(), self.now, segment)

    def retire(self, segment=None):
        self.decisions += retirement(segment, int(self.now))


class Recorded:
    """The same calls on a real monitor, whose clock is patched."""

    def __init__(self, service, monitor, clock, step=1):
        self._service, self.monitor, self._clock, self._step = service, monitor, clock, step

    def advance(self, now):
        if self._service.regime.backfill:
            self._service.run(self.monitor, self._clock, 0, np.inf)
        self._service.run(self.monitor, self._clock, (now + 1 - MONDAY) / HOUR, self._step)

    def history(self):
        read = partial(read_histories, models=["eta"], question=Question(self._clock.now))
        return self.monitor._read(read)[0]["eta"]

    def healths(self):
        return {segment: one for (_, segment), one in self.monitor.report().health.items()}

    def incidents(self):
        return self.monitor.incidents("eta")

    def accept(self, segment=None):
        self.monitor.accept("eta", segment)

    def retire(self, segment=None):
        self.monitor.retire("eta", segment)


class Story(Service):
    """Change its columns to tell a story, and then look at the verdicts as time goes on."""

    def __init__(self, regime, days=35, tz="UTC"):
        super().__init__(regime, days)
        self.tz, self.sums = tz, None

    def look(self, hours):
        self.sums = self.sums or Sums(self, self.tz)
        self.sums.advance(MONDAY + hours * HOUR - 1)
        self.healths = self.sums.healths()
        return self.healths[None]

    def statuses(self, first, last, every=1):
        return [self.look(hours).status for hours in np.arange(first, last + 0.01, every)]

    def spoil(self, rows, y=None, p=None):
        """Labels follow their trips' ends."""
        self.y, self.p = (
            np.where(rows, old if new is None else new, old)
            for old, new in ((self.y, y), (self.p, p))
        )
        self.schedule_labels()

    def drop(self, rows):
        self.logged[rows] = self.labelled[rows] = np.inf

    @property
    def days(self):
        """Each row's days since the end of the history."""
        return (self.time - MONDAY) / DAY


def hour_of(time):
    return (time.timestamp() - MONDAY) / HOUR
