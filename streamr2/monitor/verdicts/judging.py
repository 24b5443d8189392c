"""Runs the comparisons on a model and its segments, and says which finding comes first."""

import math
from collections import defaultdict
from datetime import timedelta
from itertools import chain
from operator import call
from typing import NamedTuple, cast

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.times import DAY, EARLIEST, EPOCH, LATEST
from streamr2.kernel.threads import in_threads, thread_limit
from streamr2.monitor.store.history import Decided, History
from streamr2.monitor.store.schema import Ruling, start_of
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.drift import drifts
from streamr2.monitor.verdicts.errors import ErrorVerdicts
from streamr2.monitor.verdicts.findings import ALARMS, Finding, is_current, runs_of_alarms
from streamr2.monitor.verdicts.health import Health
from streamr2.monitor.verdicts.hours import Clock, Series
from streamr2.monitor.verdicts.incidents import blamed, concerning, incident_of
from streamr2.monitor.verdicts.signs import bad_data
from streamr2.monitor.verdicts.stalls import stalls
from streamr2.monitor.verdicts.thresholds import MODEL_DAYS, SEGMENT_DAYS
from streamr2.statistics.checks import Cause
from streamr2.statistics.detection.schedule import BASELINE_WINDOWS, LONGER_WINDOWS

SEGMENTS_FOR_THREADS = 20


class Question(NamedTuple):
    """What is asked about a model. Times and durations are in seconds."""

    now: float
    window: int = 0  # a caller's own, if any
    since: int = LATEST  # the past is wanted from then on
    is_past: bool = False  # `now` is an earlier moment, at which all alarms were ended


def model_from(question: Question) -> int:
    """Give the time from which a model's sums are needed."""
    span = max(MODEL_DAYS * DAY, 2 * BASELINE_WINDOWS * question.window)
    return min(int(question.now) - span, question.since - SEGMENT_DAYS * DAY)


def segments_from(history: History, question: Question) -> int:
    """Give the time from which its errors are judged, and the sums of its segments are needed.

    That is half as long again as a baseline, before the last hour that has a label.
    """
    records, now = history.whole.by_time, int(question.now)
    starts = start_of(records["place"])
    labelled = np.sort(starts[(records["n"] > 0) & (starts <= now)])
    last = labelled[-1] if len(labelled) else now
    span = max(SEGMENT_DAYS * DAY, 3 * BASELINE_WINDOWS * question.window // 2)
    # A thin series has longer steps, and so needs a number of them.
    steps = labelled[-3 * BASELINE_WINDOWS * max(LONGER_WINDOWS) // 2 :]
    first = min(int(steps.min(initial=last - span)), question.since - span // 3)
    return max(first - first % (7 * DAY), int(starts.min(initial=now)))


class Verdicts:
    """All that is found in one model's history at one moment."""

    def __init__(self, history: History, question: Question) -> None:
        now, first = question.now, segments_from(history, question)
        oldest = min(first, int(start_of(history.whole.by_time["place"]).min(initial=first)))
        model = Series(history, [], Clock(history.hour, history.tz, oldest, now))
        active = [
            name for name, track in history.segments.items() if track.by_time["predicted"].any()
        ]
        self._series = recent = Series(history, active, Clock(history.hour, history.tz, first, now))
        self._window = math.ceil(question.window / history.hour)
        self._deliveries = deliveries = Deliveries.of(recent)
        self._retired = {one.segment for one in history.decisions if one.ruling == Ruling.RETIRED}
        self._mutes = _mutes(history.decisions)

        def of_errors() -> list[Finding]:
            errors = ErrorVerdicts(recent, deliveries, self._window)
            self._checks = errors.checks
            return [
                *errors.findings,
                *drifts(recent, errors.mix.size, errors.mended, deliveries.stop),
            ]

        def of_the_rest() -> list[Finding]:
            return [*stalls(model, recent), *bad_data(model, recent)]

        # NumPy lets go of the GIL, so with many segments the two halves run side by side.
        threads = thread_limit() if len(active) >= SEGMENTS_FOR_THREADS else 1
        found = chain(*in_threads(call, [of_errors, of_the_rest], threads))
        self.findings = [
            one for one in found if not one.segment or one.segment not in self._retired
        ]
        if question.is_past:
            then = EPOCH + timedelta(seconds=int(now))
            self.findings = [
                one._replace(end=one.end or then, is_held=False) for one in self.findings
            ]

    def healths(self) -> dict[str | None, Health]:
        """Give the verdict on the model, and on each segment that is in use."""
        by_series: dict[str | None, list[Finding]] = {name: [] for name in self._series.names}
        for finding in self.findings:
            by_series[finding.segment].append(finding)
        by_series[None] = concerning(self.findings, None)
        return {
            name: self._health(row, by_series[name])
            for row, name in enumerate(self._series.names)
            if not row or name not in self._retired
        }

    def _health(self, row: int, findings: list[Finding]) -> Health:
        """Its metrics cover the last day or the last delivery, whichever is longer."""
        clock, hours, deliveries = self._series.clock, self._series.by_time, self._deliveries
        stop = deliveries.stop
        if self._window:
            is_complete = (hours.labelled[0] > 0) & (deliveries.awaited == 0)
            stop = int(np.flatnonzero(is_complete)[-1]) + 1 if is_complete.any() else stop
            start = max(0, stop - self._window)
        else:
            start = max(0, int(np.flatnonzero(deliveries.is_latest).min(initial=stop - clock.day)))
        predicted = hours["predicted"][row, start:stop].sum()
        check, runs = self._checks[row], list(filter(is_current, runs_of_alarms(findings)))
        alarms = [run for run in runs if run[0].status in ALARMS]
        # An alarm that pages someone comes before one in a muted segment.
        alarms.sort(key=lambda run: self._mute_of(run) > clock.now)
        until = max(self._mutes[None], self._mutes[self._series.names[row]])
        until = max(until, min(map(self._mute_of, alarms), default=until))
        # The last whole hour is the one before the hour that is running.
        came = (hours[name][row, -2:-1].sum() for name in ("predictions_came", "labels_came"))
        health = Health(
            check.status,
            None,
            clock.time(stop),
            float(hours.labelled[row, start:stop].sum() / (predicted or math.nan)),
            snapshot(hours.states_at(row, start, stop)),
            check,
            muted_until=EPOCH + timedelta(seconds=until) if until > clock.now else None,
            came_last_hour=(int(next(came)), int(next(came))),
        )
        if not alarms:
            return health._replace(status=runs[0][0].status) if runs else health
        run = alarms[0]
        incident = incident_of("", run, clock.time(clock.length))
        segments = () if row else blamed([one for one in run if one.is_current])
        if run[0].status == "degraded":
            cause = cast(Cause, incident.cause)
            check = check._replace(
                status="degraded", cause=cause, since=incident.start, segments=segments
            )
        return health._replace(
            status=incident.status,
            cause=incident.cause,
            since=incident.start,
            segments=segments,
            check=check,
        )

    def _mute_of(self, run: list[Finding]) -> int:
        """Give the time until which all the segments to blame for an alarm are muted."""
        names = blamed([one for one in run if one.is_current])
        return min((self._mutes[name] for name in names), default=EARLIEST)


def _mutes(decisions: list[Decided]) -> defaultdict[str | None, int]:
    """Give the end of each mute. Ending the model's ends those of its segments too."""
    mutes: defaultdict[str | None, int] = defaultdict(lambda: EARLIEST)
    for one in decisions:
        if one.ruling == Ruling.MUTED:
            if not one.segment and one.time == one.made:
                mutes.clear()
            mutes[one.segment] = one.time
    return mutes
