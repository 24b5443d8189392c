"""Applies each rule to a model and its segments, and says which comes first."""

import math
from datetime import datetime
from typing import NamedTuple, cast

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY
from streamr2.monitor.ledger import Ledger
from streamr2.monitor.segments import dimension_of
from streamr2.monitor.series import Kind, Series
from streamr2.monitor.verdicts.bad_data import Fault, bad_data
from streamr2.monitor.verdicts.coverage import coverage_of, lost_labels
from streamr2.monitor.verdicts.deliveries import Deliveries
from streamr2.monitor.verdicts.drift import CHANCE, SEGMENTS_CHANCE, drift
from streamr2.monitor.verdicts.errors import Errors, has_large_errors
from streamr2.monitor.verdicts.health import STATUSES, Health, Status
from streamr2.monitor.verdicts.hours import Hours
from streamr2.monitor.verdicts.mix import Dimension, Mix, Part
from streamr2.monitor.verdicts.reference import Reference, reference_of
from streamr2.monitor.verdicts.silence import (
    WEEKS,
    Silence,
    is_unaccountably_quiet,
    labels_silence,
    predictions_silence,
)
from streamr2.statistics.checks import Cause, Check, cause_of
from streamr2.statistics.detection.blame import blame
from streamr2.statistics.detection.verdicts import Sensitivity

LONGEST_HISTORY = 130 * DAY  # that a check looks back over, at one row a day
# Stricter than `check`'s own, since every hour is judged, and an alarm wakes someone and stays.
USUAL = Sensitivity(alpha=0.0002)
# The errors by their labels' arrival are a second look at the same rows, so it asks for more.
ARRIVALS_ALPHA = 0.00002


class Finding(NamedTuple):
    status: Status
    cause: Cause | Fault | None = None
    since: int | None = None  # the number of an hour
    segments: tuple[str, ...] = ()

    @property
    def rank(self) -> int:
        return STATUSES.index(self.status)


def _stall(status: Status, silence: Silence, hours: Hours) -> Finding:
    if silence.in_doubt:
        return Finding("not enough data")
    return Finding(status, since=hours.span.start + silence.start)


class Judging:
    """One model at one moment. It reads a bounded stretch of its history."""

    def __init__(self, ledger: Ledger, name: str, now: float, window: int | None) -> None:
        self._ledger, self._name, self._now, self._window = ledger, name, now, window
        self._model, self._grid = ledger.catalogue.model(name), Grid(f"{ledger.hour}s")
        stop = self._grid.bucket(now) + 1
        history = max(LONGEST_HISTORY // ledger.hour, 20 * (window or 1))
        longest = self._part(
            Kind.HOURS, None, range(stop - history - ledger.settings.wait // ledger.hour, stop)
        )
        # Segments need only as much of that as the whole turns out to.
        errors = self._errors(longest)
        first = min(
            errors.schedule.bucket_of(errors.history.span.start),
            stop - (7 * WEEKS + 1) * longest.hours.day,
        )
        self._span, self._longest = range(max(first, longest.hours.span.start), stop), longest
        hours = Hours(longest.hours.records, self._grid, self._span)
        self._whole = Part(hours, self._deliveries(hours), longest.reference)

    def _part(self, kind: Kind, segment: str | None, span: range) -> Part:
        series = self._ledger.catalogue.id_of(
            Series(kind, self._name, "", () if segment is None else (segment,))
        )
        first, end = span.start * self._grid.width, span.stop * self._grid.width
        hours, reference = Hours(self._ledger.records(series, first, end), self._grid, span), None
        if kind == Kind.ARRIVALS:  # it holds only what came live, by the hour in which it did
            hours.records["labels_came"] = hours.labelled
        if segment is None and self._model.reference:
            reference = Reference.from_json(self._model.reference)
            if not reference.coverage or reference.coverage.start < self._model.arrivals_from:
                reference = reference._replace(coverage=coverage_of(self._ledger, self._name, end))
        elif kind == Kind.HOURS:
            reference = reference_of(self._ledger, series, self._model.errors_from, end)
        return Part(hours, self._deliveries(hours), reference)

    def _deliveries(self, hours: Hours) -> Deliveries:
        return Deliveries(hours, self._now, hours.place_of(self._model.arrivals_from))

    def _errors(self, part: Part) -> Errors:
        return Errors(
            part.hours, part.deliveries, part.hours.place_of(self._model.errors_from), self._window
        )

    def healths(self, names: list[str]) -> dict[str | None, Health]:
        """Of the whole, and of those of these segments that have recent rows."""
        parts = {name: self._part(Kind.HOURS, name, self._span) for name in names}
        parts = {name: part for name, part in parts.items() if part.hours["predicted"].any()}
        closed = {name for name, part in parts.items() if self._has_closed(part)}
        for name in closed:
            parts[name].deliveries.news[:] = False
        dimensions = self._dimensions(parts)
        mix = max((d.mix() for d in dimensions), key=self._recent_size, default=None)
        errors = self._errors(self._whole)
        check = self._checked_by_arrival_too(errors.check(USUAL, mix), mix)
        blamed = {
            name: found
            for d in dimensions
            for name, found in self._blamed(d, errors, check).items()
        }

        healths: dict[str | None, Health] = {}
        found: dict[str, Finding] = {}
        for name, part in parts.items():
            own = self._errors(part).check(USUAL)
            # Among many segments some always stray, so one alone must stand out from the others.
            if name in blamed:
                own = self._degraded(own, blamed[name])
            elif own.status == "degraded" and check.status != "degraded":
                own = own._replace(status="ok", cause=None, since=None)
            found[name] = (
                Finding("not enough data") if name in closed else self._first_finding(part, own)
            )
            healths[name] = self._health(part, own, found[name])

        finding = self._first_finding(self._whole, check, mix)
        if (stall := self._stalled_predictions()) and stall.rank < finding.rank:
            finding = stall
        worst = min(found.values(), key=lambda one: one.rank, default=finding)
        if blamed and finding.rank >= STATUSES.index("degraded") <= worst.rank:
            finding = next(iter(blamed.values()))._replace(segments=tuple(blamed))
        elif worst.rank < min(finding.rank, STATUSES.index("not enough data")):
            finding = worst._replace(
                segments=tuple(n for n, one in found.items() if one.status == worst.status)
            )
        if finding.status == "degraded":
            check = self._degraded(check, finding)
        return {None: self._health(self._whole, check, finding)} | healths

    def _degraded(self, check: Check, finding: Finding) -> Check:
        cause, since = cast(Cause, finding.cause), self._time(finding.since)
        return check._replace(
            status="degraded", cause=cause, since=since, segments=finding.segments
        )

    def _time(self, hour: int | None) -> datetime | None:
        return None if hour is None else self._grid.start(hour)

    def _dimensions(self, parts: dict[str, Part]) -> list[Dimension]:
        grouped: dict[str, dict[str, Part]] = {}
        for name, part in parts.items():
            grouped.setdefault(dimension_of(name), {})[name] = part
        reference = self._whole.reference
        return [
            Dimension(own, self._whole.hours, reference, self._model.forgotten_before)
            for own in grouped.values()
            if reference and reference.rows
        ]

    def _recent_size(self, mix: Mix) -> float:
        rows = mix.rows * self._whole.deliveries.news
        return float(rows @ mix.size / rows.sum()) if rows.any() else 1.0

    def _has_closed(self, part: Part) -> bool:
        hours = part.hours
        silent = predictions_silence(hours, 0) or is_unaccountably_quiet(
            hours["predictions_came"], hours.day
        )
        return (
            bool(silent)
            and not hours["labels_came"][-hours.day :].any()
            and part.deliveries.awaited[-7 * hours.day :].sum() < 1
        )

    def _checked_by_arrival_too(self, check: Check, mix: Mix | None) -> Check:
        """Slow labels land in old hours, a few in each. By their arrival they stand together."""
        if check.status == "degraded":
            return check
        explained = max(1, self._recent_size(mix) if mix else 1) ** 4  # of MSE, and as much again
        sensitivity = Sensitivity((1 + USUAL.min_rise) * explained - 1, ARRIVALS_ALPHA)
        arrivals = self._errors(self._part(Kind.ARRIVALS, None, self._span)).check(
            sensitivity, sizes_only=True
        )
        if arrivals.status != "degraded":
            return check
        # It began when the rows were predicted, not when their labels came.
        hours, usual, now = self._whole.hours, arrivals.baseline, arrivals.window
        start = hours.onset(usual.mae, (now.mae - usual.mae) * now.n)
        return arrivals._replace(since=self._time(hours.span[start]))

    def _blamed(self, dimension: Dimension, errors: Errors, whole: Check) -> dict[str, Finding]:
        """Worst first."""
        names, parts = list(dimension.parts), list(dimension.parts.values())
        schedule, first = errors.schedule, self._whole.hours.place_of(self._model.errors_from)
        starts = {name: self._span[start] for name, start in dimension.worse_newcomers().items()}
        timelines = [part.hours.timeline(first) for part in parts]
        if errors.baseline and len(parts) > 1:
            searched = range(errors.baseline.stop - schedule.onset_search, errors.stop)
            news = np.array(
                [errors.by_step(part.deliveries.news)[-len(searched) :] > 0 for part in parts]
            )
            before, now = (
                schedule.steps_of_each(timelines, span)
                for span in (errors.baseline, searched[-news.shape[1] :])
            )
            blamed = blame(before, now, schedule, errors.shared(USUAL), news)
            if blamed and whole.since:
                began = self._whole.hours.place_of(whole.since.timestamp())
                if not dimension.spares_the_rest({names[b.segment] for b in blamed}, first, began):
                    blamed = []
            for one in blamed:
                starts.setdefault(
                    names[one.segment],
                    schedule.bucket_of(errors.stop - news.shape[1] + one.run.start),
                )
        found = {}
        for name, start in starts.items():
            hours, place = dimension.parts[name].hours, max(0, start - self._span.start)
            place += int((hours["n"][place:] > 0).argmax())
            usual = snapshot(hours.states[first:place])
            usual = usual if usual.n else snapshot(self._whole.hours.states[first:place])
            found[name] = Finding(
                "degraded", cause_of(snapshot(hours.states[place:]), usual), self._span[place]
            )
        return found

    def _stalled_predictions(self) -> Finding | None:
        hours = self._longest.hours
        if silence := predictions_silence(hours, hours.place_of(self._model.arrivals_from)):
            return _stall("predictions stalled", silence, hours)
        if self._longest.reference and not hours["predicted"].any():  # for longer than is read
            return Finding("predictions stalled")
        return None

    def _first_finding(self, part: Part, check: Check, mix: Mix | None = None) -> Finding:
        hours, deliveries, reference = part
        if reference and (bad := bad_data(hours, deliveries, reference)):
            return Finding("bad data", bad[0], hours.span[bad[1]])
        if check.since:
            return Finding("degraded", check.cause, self._grid.bucket(check.since.timestamp()))
        silence = labels_silence(hours, deliveries, hours.place_of(self._model.arrivals_from))
        if silence and not silence.in_doubt:
            return _stall("labels stalled", silence, hours)
        if (
            reference
            and reference.rows
            and hours["predicted"][: len(hours) // 2].any()
            and not hours.labelled.any()
        ):
            return Finding("labels stalled")  # for longer than is read
        if reference and reference.coverage:
            start = lost_labels(self._longest.hours, reference.coverage)
            if start is not None:
                return Finding("labels stalled", since=self._longest.hours.span[start])
        first = hours.place_of(self._model.errors_from)
        size, chance = mix.size if mix else 1, CHANCE if part is self._whole else SEGMENTS_CHANCE
        if reference and (drifted := drift(hours, deliveries.stop, first, reference, size, chance)):
            return Finding("drifted", drifted[0], hours.span[drifted[1]])
        if silence or any(
            is_unaccountably_quiet(hours[name], hours.day)
            for name in ("predictions_came", "labels_came")
        ):
            return Finding("not enough data")
        return Finding("not enough data" if has_large_errors(hours, first) else check.status)

    def _health(self, part: Part, check: Check, finding: Finding) -> Health:
        """Its metrics cover the last day or the last delivery, whichever is longer."""
        hours, deliveries, _ = part
        stop = deliveries.stop
        if self._window:
            stop = (
                int(np.flatnonzero(deliveries.settled)[-1]) + 1
                if deliveries.settled.any()
                else stop
            )
            start = stop - self._window
        else:
            start = int(np.append(np.flatnonzero(deliveries.news), stop - hours.day).min())
        judged = slice(max(0, start), stop)
        coverage = float(
            hours.labelled[judged].sum() / (hours["predicted"][judged].sum() or math.nan)
        )
        end, window = self._grid.start(hours.span.start + stop), snapshot(hours.states[judged])
        return Health(
            finding.status,
            finding.cause,
            end,
            coverage,
            window,
            check,
            self._time(finding.since),
            finding.segments,
        )
