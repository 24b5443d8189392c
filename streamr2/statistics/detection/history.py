"""A timeline's states over a span of steps."""

from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from streamr2.accumulators.timeline import Timeline, merged_runs
from streamr2.inputs.times import HOUR
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.detection.profile import ordinary
from streamr2.statistics.detection.schedule import Schedule
from streamr2.statistics.detection.steps import Steps
from streamr2.statistics.detection.verdicts import FEWEST_STEPS, Judge, Sensitivity


class History(NamedTuple):
    """Its methods take spans in the schedule's own numbers of steps."""

    timeline: Timeline
    schedule: Schedule
    span: range
    states: StateArray
    steps: Steps

    @classmethod
    def of(cls, timeline: Timeline, schedule: Schedule, span: range) -> Self:
        states = schedule.states(timeline, span)
        return cls(timeline, schedule, span, states, Steps.of(states, schedule.slot_of(span)))

    def _places(self, span: range) -> slice:
        return slice(max(0, span.start - self.span.start), max(0, span.stop - self.span.start))

    def states_in(self, span: range) -> StateArray:
        return self.states[self._places(span)]

    def steps_in(self, span: range) -> Steps:
        return Steps._make(field[self._places(span)] for field in self.steps)

    def judge(self, baseline: range, sensitivity: Sensitivity) -> Judge | None:
        steps = self.steps_in(baseline)
        enough = np.count_nonzero(steps.rows) >= FEWEST_STEPS
        return Judge(steps, self.schedule, sensitivity) if enough else None

    def usual_states(self, baseline: range, window: range) -> StateArray:
        """The baseline's ordinary steps at the window's times of day, or else all of them."""
        steps = self.steps_in(baseline)
        kept = ordinary(steps)
        alike = kept & np.isin(steps.slot, self.schedule.slot_of(window))
        return self.states_in(baseline)[alike if alike.any() else kept]

    def first_row_from(self, step: int) -> datetime:
        """The start of the first hour with rows, from this step on."""
        rows = self.steps_in(range(step, self.span.stop)).rows
        grid, first = self.schedule.grid, self.schedule.bucket_of(step + int((rows > 0).argmax()))
        hour = max(1, HOUR // grid.width)
        hours = merged_runs(self.timeline, first, hour, max(1, self.schedule.run // hour))
        return grid.start(first + hour * int((hours["n"] > 0).argmax()))
