"""`check`, for a series whose labels come late, in batches or not at all."""

import math
from typing import Any

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.hours import Hours
from streamr2.monitor.verdicts.mix import Mix
from streamr2.statistics.checks import Check, degraded_check, ok_check
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.schedule import FEW_ROWS_A_DAY, schedule_for
from streamr2.statistics.detection.verdicts import FEWEST_ROWS, Sensitivity, bad_run

# Stricter than `check`'s own, since every hour is judged, and an alarm wakes someone and stays.
USUAL = Sensitivity(alpha=0.0002)
# A large error and a gross one, in MAEs of a series' older half. Both are past this quantile of it.
LARGE, GROSS, RARELY = 3, 5, 0.95


def has_large_errors(hours: Hours, first: int) -> bool:
    """Whether a thin series may have a fault that `check` needs more rows to be sure of."""
    rows = hours["n"]
    used = first + np.flatnonzero(rows[first:])
    if len(used) < 2 * FEWEST_ROWS:
        return False
    days = (used[-1] + 1 - used[0]) / hours.day
    if rows[used].sum() >= FEW_ROWS_A_DAY * days:
        return False
    maes = hours["sum_abs_residual"][used] / rows[used]
    older, latest = maes[: len(maes) // 2], maes[-FEWEST_ROWS:]
    rare = latest > np.quantile(older, RARELY)
    large = rare & (latest > LARGE * older.mean())
    gross = rare & (latest > GROSS * older.mean())
    # One alone may be a wild label.
    return bool(large[-2:].all() or gross.sum() >= 2 or large.sum() >= 3)


class Errors:
    """Every hour whose labels are news is judged, against the weeks before the first of them."""

    def __init__(
        self, hours: Hours, deliveries: Deliveries, first: int, window: int | None
    ) -> None:
        """Errors count from the place `first` on. `window` is in hours."""
        self.hours, self.deliveries, self.first = hours, deliveries, first
        timeline = hours.timeline(first)
        end = hours.span.start + deliveries.stop
        duration = None if window is None else f"{window * hours.grid.width}s"
        self.schedule = schedule = schedule_for(timeline, end, duration)
        self.stop = schedule.step_of(end)
        news = hours.span.start + first + np.flatnonzero(deliveries.news[first:])
        self.first_news = schedule.step_of(int(news[0])) if len(news) else self.stop - 1
        steps = range(self.first_news - schedule.history, self.stop)
        self.history = History.of(timeline, schedule, steps)
        before_news = self._baseline_of(self.first_news)
        newest = self._baseline_of(self.stop - 1)
        self.baseline = before_news if 2 * len(before_news) > len(newest) else newest

    def _baseline_of(self, step: int) -> range:
        rows, start = self.history.steps.rows, self.history.span.start
        return self.schedule.baselines(rows, start, range(step, step + 1))[0]

    def by_step(self, values: Any) -> Any:
        """Hourly values summed over each step of the history."""
        span, steps = self.hours.span, self.history.span
        hours: Any = np.arange(span.start, span.stop)
        places: Any = self.schedule.step_of(hours) - steps.start
        inside = (places >= 0) & (places < len(steps))
        return np.bincount(places[inside], values[inside], len(steps))

    def shared(self, sensitivity: Sensitivity) -> Sensitivity:
        """The days of one delivery share the chance of a false alarm, which stays as many days."""
        days = max(1, self.deliveries.news.sum() / self.hours.day)
        return sensitivity._replace(alpha=sensitivity.alpha / days)

    def check(
        self, sensitivity: Sensitivity, mix: Mix | None = None, sizes_only: bool = False
    ) -> Check:
        history, span = self.history, self.history.span
        if mix:
            history = history._replace(steps=mix.taken_out(history.steps, self.by_step))
        judge = history.judge(self.baseline, self.shared(sensitivity))
        length = max(judge.limits if judge else (), default=self.schedule.longest)
        window = range(min(self.first_news, self.stop - length), self.stop)
        now = snapshot(history.states_in(window))
        if judge is None or not judge.can_judge(now.n):
            usual = snapshot(history.states_in(self.baseline))
            return Check("not enough data", None, math.nan, now, usual)
        relative = judge.profile.relative(history.steps)
        scores = judge.scores(relative, self.by_step(self.deliveries.awaited), sizes_only)
        detectable = judge.detectable_rise(now.n)
        news = self.by_step(self.deliveries.news) > 0
        alarms = np.flatnonzero((scores.value > 1) & news)
        # The newest alarm may only be the echo of an incident that is over.
        strongest = alarms[np.argsort(scores.value[alarms])[-1:]]
        for alarm in dict.fromkeys([*alarms[-1:], *strongest]):
            evidence = judge.evidence(relative, scores, alarm)[: alarm + 1]
            run = bad_run(evidence, scores.length[alarm])
            few_since = history.steps.rows[run.stop :].sum() < FEWEST_ROWS  # too few to show that
            if few_since or news[run.start : run.stop].any():
                bad = span[run.start : run.stop]
                return degraded_check(
                    history, self.baseline, history, bad, bad[-length:], detectable
                )
        return ok_check(history, self.baseline, now, window[-length:], detectable)
