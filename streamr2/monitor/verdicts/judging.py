"""Applies each rule to a model and its segments, and says which comes first."""

import math
from datetime import datetime
from typing import cast

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY
from streamr2.monitor.store.cells import Records
from streamr2.monitor.store.history import History, Track
from streamr2.monitor.store.segments import dimension_of
from streamr2.monitor.verdicts.bad_data import bad_data
from streamr2.monitor.verdicts.blaming import blamed_in
from streamr2.monitor.verdicts.coverage import coverage_of, lost_labels
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.drift import CHANCE, SEGMENTS_CHANCE, drift
from streamr2.monitor.verdicts.errors import USUAL, Errors, has_large_errors
from streamr2.monitor.verdicts.findings import Finding, with_segments
from streamr2.monitor.verdicts.health import Health
from streamr2.monitor.verdicts.hours import Hours
from streamr2.monitor.verdicts.mix import Dimension, Mix, Part
from streamr2.monitor.verdicts.reference import Reference, reference_of
from streamr2.monitor.verdicts.silence import (
    WEEKS,
    is_unaccountably_quiet,
    labels_silence,
    predictions_silence,
)
from streamr2.statistics.checks import Cause, Check
from streamr2.statistics.detection.verdicts import Sensitivity

LONGEST_HISTORY = 130 * DAY  # that a check looks back over, at one row a day
HISTORY_WINDOWS = 20  # or so many of a given window, if that is longer
# The errors by their labels' arrival are a second look at the same rows, so it asks for more.
ARRIVALS_ALPHA = 0.00002


def judged_hours(hour: int, wait: int, now: float, window: int | None) -> range:
    """Give the hours, counted from 1970, that a model's verdict may go by."""
    stop = int(now // hour) + 1
    history = max(LONGEST_HISTORY // hour, HISTORY_WINDOWS * (window or 1))
    return range(stop - history - wait // hour, stop)


class Judging:
    """One model at one moment. `span` is the hours of its segments that `healths` needs."""

    def __init__(self, history: History, hours_read: range, now: float, window: int | None) -> None:
        self._history, self._now, self._window = history, now, window
        self._grid, start, stop = Grid(f"{history.hour}s"), hours_read.start, hours_read.stop
        self._end = stop * history.hour
        self._longest = longest = self._part(history.whole.recent, hours_read, self._reference())
        # Segments need only as much of that as the whole turns out to.
        errors = self._errors(longest)
        for_errors = errors.schedule.bucket_of(errors.history.span.start)
        for_silence = stop - (7 * WEEKS + 1) * longest.hours.day
        self.span = range(max(start, min(for_errors, for_silence)), stop)
        hours = Hours(longest.hours.records, self._grid, self.span)
        self._whole = Part(hours, self._deliveries(hours), longest.reference)

    def _part(self, records: Records, span: range, reference: Reference | None) -> Part:
        hours = Hours(records, self._grid, span)
        return Part(hours, self._deliveries(hours), reference)

    def _arrivals(self) -> Part:
        """It holds only what came live, by the hour in which it did."""
        records = self._history.arrivals.copy()
        records["labels_came"] = records["n"] + records["n_skipped"]
        return self._part(records, self.span, None)

    def _reference(self) -> Reference | None:
        history = self._history
        if history.reference:
            reference: Reference | None = Reference.from_json(history.reference)
        else:
            reference = reference_of(history.whole.earliest, self._end)
        # A stored one may be from before labels went live, or before their stall was accepted.
        if not reference or (
            reference.coverage and reference.coverage.start >= history.arrivals_from
        ):
            return reference
        return reference._replace(coverage=coverage_of(history, self._end))

    def _deliveries(self, hours: Hours) -> Deliveries:
        return Deliveries(hours, self._now, hours.place_of(self._history.arrivals_from))

    def _errors(self, part: Part) -> Errors:
        first = part.hours.place_of(self._history.errors_from)
        return Errors(part.hours, part.deliveries, first, self._window)

    def healths(self, tracks: dict[str, Track]) -> dict[str | None, Health]:
        """Of the whole, and of those of these segments that have recent rows."""
        parts = {
            name: self._part(track.recent, self.span, reference_of(track.earliest, self._end))
            for name, track in tracks.items()
        }
        parts = {name: part for name, part in parts.items() if part.hours["predicted"].any()}
        closed = {name for name, part in parts.items() if self._has_closed(part)}
        for name in closed:
            parts[name].deliveries.news[:] = False
        dimensions = self._dimensions(parts)
        mix = max((d.mix() for d in dimensions), key=self._recent_size, default=None)
        errors = self._errors(self._whole)
        check = self._checked_by_arrival_too(errors.check(USUAL, mix), mix)
        blamed: dict[str, Finding] = {}
        for dimension in dimensions:
            blamed |= blamed_in(dimension, errors, check)

        healths: dict[str | None, Health] = {}
        found: dict[str, Finding] = {}
        for name, part in parts.items():
            own = self._errors(part).check(USUAL)
            # Among many segments some always stray, so one alone must stand out from the others.
            if name in blamed:
                own = self._degraded(own, blamed[name])
            elif own.status == "degraded" and check.status != "degraded":
                own = own._replace(status="ok", cause=None, since=None)
            if name in closed:
                found[name] = Finding("not enough data")
            else:
                found[name] = self._first_finding(part, own)
            healths[name] = self._health(part, own, found[name])

        finding = self._first_finding(self._whole, check, mix)
        if (stall := self._stalled_predictions()) and stall.rank < finding.rank:
            finding = stall
        finding = with_segments(finding, found, blamed)
        # After the segments, since a stall in one of them says more about a lost share.
        if (stall := self._lost_share()) and stall.rank < finding.rank:
            finding = stall
        if finding.status == "degraded":
            check = self._degraded(check, finding)
        return {None: self._health(self._whole, check, finding)} | healths

    def _degraded(self, check: Check, finding: Finding) -> Check:
        return check._replace(
            status="degraded",
            cause=cast(Cause, finding.cause),
            since=self._time(finding.since),
            segments=finding.segments,
        )

    def _time(self, hour: int | None) -> datetime | None:
        return None if hour is None else self._grid.start(hour)

    def _dimensions(self, parts: dict[str, Part]) -> list[Dimension]:
        hours, _, reference = self._whole
        if not reference or not reference.rows:
            return []
        grouped: dict[str, dict[str, Part]] = {}
        for name, part in parts.items():
            grouped.setdefault(dimension_of(name), {})[name] = part
        kept_from = self._history.forgotten_before
        return [Dimension(own, hours, reference, kept_from) for own in grouped.values()]

    def _recent_size(self, mix: Mix) -> float:
        rows = mix.rows * self._whole.deliveries.news
        return float(rows @ mix.size / rows.sum()) if rows.any() else 1.0

    def _has_closed(self, part: Part) -> bool:
        hours, day = part.hours, part.hours.day
        if hours["labels_came"][-day:].any() or part.deliveries.awaited[-7 * day :].sum() >= 1:
            return False
        is_silent = predictions_silence(hours, 0) is not None
        return is_silent or is_unaccountably_quiet(hours["predictions_came"], day)

    def _checked_by_arrival_too(self, check: Check, mix: Mix | None) -> Check:
        """Slow labels land in old hours, a few in each. By their arrival they stand together."""
        if check.status == "degraded":
            return check
        explained = max(1, self._recent_size(mix) if mix else 1) ** 4  # of MSE, and as much again
        sensitivity = Sensitivity((1 + USUAL.min_rise) * explained - 1, ARRIVALS_ALPHA)
        errors = self._errors(self._arrivals())
        arrivals = errors.check(sensitivity, sizes_only=True)
        if arrivals.status != "degraded":
            return check
        # It began when the rows were predicted, not when their labels came.
        usual, now = arrivals.baseline, arrivals.window
        start = self._whole.hours.onset(usual.mae, (now.mae - usual.mae) * now.n)
        return arrivals._replace(since=self._time(self.span[start]))

    def _stalled_predictions(self) -> Finding | None:
        hours = self._longest.hours
        if silence := predictions_silence(hours, hours.place_of(self._history.arrivals_from)):
            if silence.in_doubt:
                return Finding("not enough data")
            return Finding("predictions stalled", since=hours.span.start + silence.start)
        if self._longest.reference and not hours["predicted"].any():  # for longer than is read
            return Finding("predictions stalled")
        return None

    def _stalled_labels(self, part: Part) -> Finding | None:
        hours, deliveries, reference = part
        silence = labels_silence(hours, deliveries, hours.place_of(self._history.arrivals_from))
        if silence and not silence.in_doubt:
            return Finding("labels stalled", since=hours.span.start + silence.start)
        has_old_rows = hours["predicted"][: len(hours) // 2].any()
        if reference and reference.rows and has_old_rows and not hours.labelled.any():
            return Finding("labels stalled")  # for longer than is read
        return Finding("not enough data") if silence else None

    def _lost_share(self) -> Finding | None:
        hours, _, reference = self._longest
        if not reference or not reference.coverage:
            return None
        start = lost_labels(hours, reference.coverage)
        return None if start is None else Finding("labels stalled", since=hours.span[start])

    def _first_finding(self, part: Part, check: Check, mix: Mix | None = None) -> Finding:
        hours, deliveries, reference = part
        if reference and (bad := bad_data(hours, deliveries, reference)):
            fault, start = bad
            return Finding("bad data", fault, hours.span[start])
        if check.since:
            return Finding("degraded", check.cause, self._grid.bucket(check.since.timestamp()))
        stall = self._stalled_labels(part)
        if stall and stall.status == "labels stalled":
            return stall
        first = hours.place_of(self._history.errors_from)
        size = mix.size if mix else 1
        chance = CHANCE if part is self._whole else SEGMENTS_CHANCE
        if reference and (drifted := drift(hours, deliveries.stop, first, reference, size, chance)):
            cause, start = drifted
            return Finding("drifted", cause, hours.span[start])
        is_quiet = any(
            is_unaccountably_quiet(hours[name], hours.day)
            for name in ("predictions_came", "labels_came")
        )
        if stall or is_quiet or has_large_errors(hours, first):
            return Finding("not enough data")
        return Finding(check.status)

    def _health(self, part: Part, check: Check, finding: Finding) -> Health:
        """Its metrics cover the last day or the last delivery, whichever is longer."""
        hours, deliveries, _ = part
        stop = deliveries.stop
        if self._window:
            if deliveries.settled.any():
                stop = int(np.flatnonzero(deliveries.settled)[-1]) + 1
            start = stop - self._window
        else:
            start = int(np.flatnonzero(deliveries.news).min(initial=stop - hours.day))
        judged = slice(max(0, start), stop)
        predicted = hours["predicted"][judged].sum()
        return Health(
            status=finding.status,
            cause=finding.cause,
            end=self._grid.start(hours.span.start + stop),
            coverage=float(hours.labelled[judged].sum() / predicted) if predicted else math.nan,
            window=snapshot(hours.states[judged]),
            check=check,
            since=self._time(finding.since),
            segments=finding.segments,
        )
