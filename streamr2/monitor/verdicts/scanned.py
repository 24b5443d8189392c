"""Runs the method of `check` through some of a model's hours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamr2.accumulators.timeline import timeline_of
from streamr2.inputs.columns import Floats, Integers
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.hours import Hours, Series
from streamr2.monitor.verdicts.mix import Mix
from streamr2.statistics.checks import Cause, Check, cause_of_episode, described
from streamr2.statistics.detection.history import History
from streamr2.statistics.detection.scan import Method, Scan, block_starts, scan
from streamr2.statistics.detection.schedule import Schedule, schedule_for
from streamr2.statistics.detection.steps import ratio
from streamr2.statistics.episodes import Episode


class Degradation(NamedTuple):
    """The hours in which one row's errors were too large. Until it is over, they run to the end."""

    row: int
    hours: slice
    is_over: bool
    cause: Cause
    is_blamed: bool = True  # False for a segment that only shares its model's fault
    episode: Episode | None = None  # if a scan has found it

    def overlaps(self, other: Degradation) -> bool:
        return bool(self.hours.start < other.hours.stop and other.hours.start < self.hours.stop)


def schedule_of(series: Series, hours: Hours, stop: int, window: int) -> Schedule:
    """Choose the steps and windows that suit the model. `window` is a caller's, in hours, or 0."""
    clock = series.clock
    used = np.flatnonzero(hours["n"][0] * series.since(Ruling.ERRORS_ACCEPTED)[0])
    timeline = timeline_of(clock.grid, (clock.first + used).tolist(), hours.states[used])
    duration = f"{window * clock.grid.width}s" if window else None
    # Steps that do not move with the present keep the verdicts on the past as they were.
    return schedule_for(timeline, clock.first + stop, duration)._replace(phase=0)


class Stepped:
    """Some rows' hours before the place `stop`, merged into the steps of a schedule."""

    def __init__(
        self, series: Series, hours: Hours, rows: list[int], schedule: Schedule, stop: int
    ) -> None:
        self._series, self._counts, self.rows = series, hours["n"][0], rows
        numbers = (series.clock.first + np.arange(stop)) // schedule.run
        self._step_of: Integers = numbers - numbers[0]
        length = int(self._step_of[-1]) + 1
        groups = np.full(hours.shape, -1)
        groups[rows, :stop] = np.arange(len(rows))[:, None] * length + self._step_of
        groups[~series.since(Ruling.ERRORS_ACCEPTED)] = -1
        states = hours.states.regrouped(groups.ravel(), len(rows) * length)
        self.history = History.of(schedule, np.arange(length) + numbers[0], states)

    def by_step(self, values: Floats) -> Floats:
        return np.bincount(self._step_of, values[: len(self._step_of)]).astype(float)

    def hours_of(self, steps: slice) -> slice:
        return slice(*np.searchsorted(self._step_of, [steps.start, steps.stop]).tolist())

    def take_out(self, mix: Mix) -> None:
        """Count the errors as if the segments had had their usual shares."""
        steps, counts = self.history.steps, self.by_step(self._counts)
        size, shift = (ratio(self.by_step(self._counts * part), counts) for part in mix)
        size = np.where(counts > 0, size, 1)
        # What the mix explains must not be excused a second time, as growth.
        steps = steps._replace(
            mean_error=steps.mean_error - shift * (steps.rows > 0),
            rms_true=steps.rms_true / np.maximum(size, 1),
            rms_pred=steps.rms_pred / np.maximum(size, 1),
        )
        self.history = self.history._replace(steps=steps.in_units(size))

    def scanned(
        self, method: Method, blocks: int | None = None, shared: Sequence[Degradation] = ()
    ) -> Scanned:
        """Judge all the steps, or only the last few `blocks` of them.

        The hours of `shared` faults are left out of every row's baseline.
        """
        left_out = np.zeros(self.history.length, bool)
        for fault in shared:
            left_out[self._step_of[fault.hours]] = True
        accepted = self._series.decided(Ruling.ERRORS_ACCEPTED)[self.rows]
        births = self._step_of[accepted[(accepted > 0) & (accepted < len(self._step_of))]]
        # The first hours of an older model have no baseline before them, so they count as usual.
        first = self.history.length // 3 if self._series.is_older[0] else 0
        starts = block_starts(self.history, first, set(births.tolist()))
        found = scan(self.history, method, starts[-(blocks or 0) :], left_out=left_out)
        return Scanned(self, found)


class Scanned(NamedTuple):
    stepped: Stepped
    found: Scan

    def degradations(self) -> list[Degradation]:
        history, rows = self.stepped.history, self.stepped.rows
        return [
            Degradation(
                row,
                self.stepped.hours_of(one.steps),
                one.is_over,
                cause_of_episode(history, i, one),
                episode=one,
            )
            for i, row in enumerate(rows)
            for one in self.found.episodes[i]
        ]

    def check(self, row: int, current: Episode | None, whole_window: bool) -> Check:
        place = self.stepped.rows.index(row)
        return described(self.stepped.history, self.found, place, current, whole_window)
