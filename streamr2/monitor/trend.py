"""One series' errors, means and counts over time, for a figure."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.inputs.times import DAY, HOUR
from streamr2.monitor.store.history import History, Track
from streamr2.monitor.store.schema import Ruling, start_of
from streamr2.monitor.verdicts.health import Incident
from streamr2.monitor.verdicts.hours import Clock, Hours
from streamr2.statistics.detection.steps import mean_or_nan, median

STEP_HOURS = (1, 2, 3, 6, 12, 24, 7 * 24)
FEWEST_POINTS, MOST_POINTS = 24, 200
STEADY_ROWS = 20  # a point with fewer would mostly show chance, so steps are widened to hold them
USUAL_DAYS, SEARCHED_DAYS = 14, 56  # the usual level is that of so many days, sought this far back


class Trend(NamedTuple):
    """Each array has a value for each step, by the time of the predictions. NaN is no value."""

    step: int  # in seconds
    times: Floats  # the middle of the part of each step that has passed
    mae: Floats
    usual_mae: Floats  # the median at that time of day, on the latest days outside incidents
    bias: Floats
    mean_pred: Floats  # of all predictions, labelled or not
    mean_true: Floats
    predictions: Floats  # an hour
    labels: Floats
    missing: Floats  # values that came as NaN
    is_one_row: Mask  # its means are the values of a single row

    @classmethod
    def of(
        cls,
        history: History,
        segment: str | None,
        first: int,
        now: float,
        incidents: Sequence[Incident],
    ) -> Self:
        track = history.segments[segment] if segment else history.whole
        clock = Clock(history.hour, history.tz, first - SEARCHED_DAYS * DAY, now)
        run = _hours_in_a_step(track, clock, first)
        count = -(-(clock.first % run + clock.length) // run)

        def step_of(places: Integers) -> Integers:
            return np.where(places >= 0, (places + clock.first % run) // run, -1)

        scored, unpaired = (
            Hours([table], lambda seconds: step_of(clock.places(seconds)), count)
            for table in (track.by_time, track.unpaired)
        )
        every, states = unpaired.states, scored.states
        every += states
        starts = np.maximum(np.arange(count) * run - clock.first % run, 0)
        edges = np.array([*(clock.time(place).timestamp() for place in starts), now])
        times, hours = (edges[:-1] + edges[1:]) / 2, np.diff(edges) / HOUR
        hours[-1] = 0  # the running step gives no rate to go by
        # The first labels of the running step are the quick ones, which are seldom typical.
        shares = mean_or_nan(scored["n"], scored["predicted"])[0]
        if shares[-1] < median(shares)[0] / 2:
            states.records[-1] = 0
        mae, accepted = states["mae"], _accepted(history, segment)
        usual = _usual(
            mae, _in_incident(edges, incidents, accepted), times, accepted, clock.day // run
        )
        missing = scored["missing_predictions"] + scored["missing_labels"]
        counts = scored["predicted"], scored.labelled, missing
        columns = (
            *(times, mae, usual, states["bias"]),
            np.where(every["n"] > 0, every["mean_pred"], np.nan),
            np.where(states["n"] > 0, states["mean_true"], np.nan),
            *(mean_or_nan(part[0], hours) for part in counts),
            (states["n"] == 1) | (every["n"] == 1),
        )
        # Before its first prediction a series has no counts, not counts of 0.
        is_shown = (edges[1:] > first) & np.logical_or.accumulate(scored["predicted"][0] > 0)
        return cls._make([run * history.hour, *(column[is_shown] for column in columns)])

    def without_single_rows(self) -> Self:
        hidden = np.where(self.is_one_row, np.nan, 1)
        return self._replace(mean_pred=self.mean_pred * hidden, mean_true=self.mean_true * hidden)


def _hours_in_a_step(track: Track, clock: Clock, first: int) -> int:
    recent = track.by_time[start_of(track.by_time["place"]) >= first]
    span = clock.length - clock.place_from(
        int(start_of(recent["place"]).min(initial=int(clock.now)))
    )
    for run in map(clock.count, STEP_HOURS):
        is_steady = recent["n"].sum() * run >= STEADY_ROWS * span
        if span <= MOST_POINTS * run and (is_steady or span < 2 * FEWEST_POINTS * run):
            break
    return run


def _accepted(history: History, segment: str | None) -> list[int]:
    """Give the times from which other errors became the usual ones."""
    return sorted(
        one.time
        for one in history.decisions
        if one.ruling == Ruling.ERRORS_ACCEPTED and one.segment in (None, segment)
    )


def _in_incident(edges: Floats, incidents: Sequence[Incident], accepted: list[int]) -> Mask:
    flagged = np.zeros(len(edges) - 1, bool)
    for incident in incidents:
        start, end = (
            incident.start.timestamp(),
            incident.end.timestamp() if incident.end else np.inf,
        )
        end = min([end, *(time for time in accepted if time > start)])
        flagged |= (edges[1:] > start) & (edges[:-1] < end)
    return flagged


def _usual(mae: Floats, flagged: Mask, times: Floats, accepted: list[int], day: int) -> Floats:
    day, era = max(day, 1), np.searchsorted(accepted, times)
    before = np.arange(len(mae))[:, None] - np.arange(day, len(mae) + day, day)
    places = before.clip(0)
    counts = (before >= 0) & ~(flagged | np.isnan(mae))[places] & (era[places] == era[:, None])
    return median(np.where(counts & (counts.cumsum(1) <= USUAL_DAYS), mae[places], np.nan))[:, 0]
