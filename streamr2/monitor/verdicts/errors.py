"""The third comparison: have the errors grown more than the thing predicted?

It is the method of `check`, with allowances for late labels and for the mix of segments.
"""

import numpy as np

from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.blaming import degraded_segments
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.findings import Finding
from streamr2.monitor.verdicts.hours import Series
from streamr2.monitor.verdicts.mix import Dimension, explaining_mix
from streamr2.monitor.verdicts.scanned import Degradation, Scanned, Stepped, schedule_of
from streamr2.monitor.verdicts.thresholds import (
    ALPHA,
    ARRIVAL_ALPHA,
    FEWEST_ROWS,
    HOLD_HOURS,
    WORSE,
)
from streamr2.statistics.checks import Check
from streamr2.statistics.detection.blame import Blame
from streamr2.statistics.detection.judge import Judge, Sensitivity
from streamr2.statistics.detection.steps import ratio
from streamr2.statistics.episodes import onset


class ErrorVerdicts:
    """The degradations of a model and of its segments. `window` is a caller's, in hours, or 0."""

    def __init__(self, series: Series, deliveries: Deliveries, window: int) -> None:
        self._series, self._deliveries, self._window = series, deliveries, window
        self.findings: list[Finding] = []
        self.checks: dict[int, Check] = {}  # by row
        self.mended = np.zeros(series.by_time.shape, bool)  # the hours of faults that are over
        # An alarm stays while its hours are among the latest, unless it has been accepted since.
        self._accepted = series.decided(Ruling.ERRORS_ACCEPTED, field="made")
        self._holds = deliveries.is_latest & (deliveries.came >= self._accepted[:, None])

        hours, stop = series.by_time, deliveries.stop
        schedule = schedule_of(series, hours, stop, window)
        # The days of one delivery share the chance of a false alarm, which stays as many days.
        days = max(1, deliveries.is_latest.sum() / series.clock.day)
        sensitivity = Sensitivity(alpha=ALPHA / days)
        self._dimensions = [Dimension.of(series, rows) for rows in series.dimensions.values()]
        self.mix = explaining_mix(self._dimensions, hours, deliveries.is_latest)

        model = Stepped(series, hours, [0], schedule, stop)
        model.take_out(self.mix)
        scanned = model.scanned(Judge(schedule, sensitivity, model.by_step(deliveries.awaited)))
        of_model = scanned.degradations()
        self._record(scanned, of_model)
        if self.checks[0].status != "degraded":
            of_model += self._judge_by_arrival(has_had_faults=bool(of_model))
        for dimension in self._dimensions:
            segments = Stepped(series, hours, dimension.rows, schedule, stop)
            # A segment that is alone in its dimension cannot stand out, so it has no past to judge.
            blocks = 1 if len(dimension.rows) == 1 else None
            scanned = segments.scanned(Blame(schedule, sensitivity), blocks, of_model)
            found = degraded_segments(series, dimension, scanned.degradations(), of_model)
            self._record(scanned, found)

    def _record(self, scanned: Scanned, found: list[Degradation]) -> None:
        current = {}
        for one in found:
            self.findings.append(finding := self._finding(one))
            if finding.is_current and one.episode:
                current[one.row] = one.episode
        for row in scanned.stepped.rows:
            self.checks[row] = scanned.check(row, current.get(row), bool(self._window))

    def _finding(self, degradation: Degradation) -> Finding:
        series, (row, hours, is_over, cause, is_blamed, _) = self._series, degradation
        if len(used := hours.start + np.flatnonzero(series.by_time["n"][row, hours])):
            hours = slice(int(used[0]), int(used[-1]) + 1)
        is_over = is_over or (row > 0 and _has_ended(series, row))
        self.mended[row, hours] |= is_over
        start, end = series.clock.time(hours.start), series.clock.time(hours.stop)
        is_held = bool(self._holds[row, hours].any())
        found = Finding(series.names[row], "degraded", start, end if is_over else None, cause)
        return found._replace(is_held=is_held, is_blamed=is_blamed, known_until=end)

    def _judge_by_arrival(self, has_had_faults: bool) -> list[Degradation]:
        """Slow labels land in old hours, a few in each. By their arrival they stand together."""
        series, hours = self._series, self._series.hours(lambda track: track.by_arrival)
        if not len(used := np.flatnonzero(hours["n"][0])):
            return []
        stop = int(used[-1]) + 1
        schedule = schedule_of(series, hours, stop, self._window)
        model = Stepped(series, hours, [0], schedule, stop)
        last_day = np.arange(series.clock.length) >= stop - series.clock.day
        model.take_out(explaining_mix(self._dimensions, hours, last_day, otherwise=self.mix))
        judge = Judge(schedule, Sensitivity(WORSE**2 - 1, ARRIVAL_ALPHA), sizes_only=True)
        # A fault of long standing has shown by the rows' own times too.
        scanned = model.scanned(judge, blocks=None if has_had_faults else 2)
        lasting = scanned.degradations()[-1] if scanned.found.scores.window[0, -1] else None
        held_from = max(stop - series.clock.count(HOLD_HOURS), self._accepted[0])
        if lasting and lasting.is_over and lasting.hours.stop <= held_from:
            lasting = None
        if lasting or self.checks[0].status == "not enough data":
            episode = lasting.episode if lasting else None
            self.checks[0] = scanned.check(0, episode, bool(self._window))
        if not lasting:
            return []
        # It began when the rows were predicted. An hour whose labels are still awaited may seem
        # well only because the bad ones are the slow ones.
        halfway = (self.checks[0].window.mae + self.checks[0].baseline.mae) / 2
        gains = series.by_time["sum_abs_residual"][0] - halfway * series.by_time["n"][0]
        start = onset(np.where(self._deliveries.awaited > 0, gains.clip(0), gains))
        lasting = lasting._replace(hours=slice(start, series.clock.length))
        self.findings.append(self._finding(lasting)._replace(is_held=True))
        return [lasting]


def _has_ended(series: Series, row: int) -> bool:
    """Say whether a segment's traffic has stopped, as after a rollback, which ends its fault.

    It has if it has missed many rows, going by its earlier share at the same hours of the day.
    """
    predicted = series.by_time["predicted"]
    used = np.flatnonzero(predicted[row])
    both = predicted[[row, 0], used[0] : used[-1] + 1]
    period = series.clock.day if both.shape[1] >= series.clock.day else 1
    own, whole = both[:, both.shape[1] % period :].reshape(2, -1, period).sum(1)
    later = predicted[0, used[-1] + 1 :]
    return bool(later @ np.resize(ratio(own, whole), len(later)) >= FEWEST_ROWS)
