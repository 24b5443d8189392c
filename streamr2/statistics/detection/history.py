"""The states of one series or several, step by step."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamr2.accumulators.timeline import Timeline, merged_runs
from streamr2.inputs.columns import Integers, Mask
from streamr2.kernel.state_array import StateArray
from streamr2.statistics.detection.schedule import Schedule
from streamr2.statistics.detection.steps import Steps


class History(NamedTuple):
    """A step's *place* is its index here, and `numbers` says which step of the schedule that is."""

    schedule: Schedule
    numbers: Integers
    states: StateArray  # all the steps of one series, then all those of the next
    steps: Steps

    @classmethod
    def of(cls, schedule: Schedule, numbers: Integers, states: StateArray) -> Self:
        return cls(schedule, numbers, states, Steps.of(states, schedule.slot_of(numbers)))

    @classmethod
    def of_timelines(cls, timelines: Sequence[Timeline], schedule: Schedule, *spans: range) -> Self:
        """Take these spans of steps from each timeline, and put them end to end."""
        parts = [
            merged_runs(timeline, schedule.bucket_of(span.start), schedule.run, len(span))
            for timeline in timelines
            for span in spans
        ]
        numbers = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        return cls.of(schedule, numbers, StateArray.joined(parts))

    @property
    def length(self) -> int:
        return len(self.numbers)

    def states_at(self, series: int, places: slice | Mask) -> StateArray:
        return self.states[series * self.length : (series + 1) * self.length][places]

    def first_bucket(self, series: int, place: int) -> int:
        """Give the start of the first step with rows, from a place on."""
        place += int((self.steps.rows[series, place:] > 0).argmax())
        return self.schedule.bucket_of(int(self.numbers[place]))

    def last_bucket(self, series: int, stop: int) -> int:
        """Give the last bucket of the last step with rows before a place."""
        stop -= int((self.steps.rows[series, :stop][::-1] > 0).argmax())
        return self.schedule.bucket_of(int(self.numbers[stop - 1]) + 1) - 1
