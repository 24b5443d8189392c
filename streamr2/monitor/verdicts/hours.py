"""A model's hourly sums as arrays, with a row for each series and a column for each hour."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from streamr2.inputs.columns import Floats, Integers, Mask
from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY, EARLIEST, HOUR
from streamr2.inputs.zones import as_zone
from streamr2.kernel.state_array import StateArray
from streamr2.monitor.store.cells import Records, joined_records, states_of
from streamr2.monitor.store.history import History, Track
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.store.segments import dimension_of
from streamr2.statistics.detection.steps import mean_or_nan, median


class Clock:
    """The hours from a first one to the one that is running. A *place* is an index among them.

    Earlier hours are moved onto today's clock of the zone, so the same local time is always a whole
    number of days back. Where buckets are longer than an hour, an "hour" is a bucket.
    """

    def __init__(self, hour: int, tz: str, first: float, now: float) -> None:
        self.grid, self.now = Grid(f"{hour}s"), now
        self.first = self.grid.bucket(min(first, now))
        self.length = self.grid.bucket(now) + 1 - self.first
        self.elapsed = now % hour / hour  # the share of the running hour
        self.day, self.week = self.count(24), self.count(7 * 24)
        self._zone = as_zone(tz)
        self._offset = self._offset_at(self.length - 1)
        # Clocks change at most once a day, so only a day whose ends differ is asked hour by hour.
        ends = [*range(0, self.length, self.day), self.length - 1]
        at_ends = np.array([self._offset_at(place) for place in ends])
        offsets = np.repeat(at_ends[:-1], self.day)[: self.length]
        for changed in np.flatnonzero(np.diff(at_ends)):
            day = range(ends[changed], ends[changed + 1] + 1)
            offsets[day] = [self._offset_at(place) for place in day]
        self._moved = np.arange(self.length) + np.rint((offsets - self._offset) / hour).astype(int)

    def _offset_at(self, place: int) -> float:
        start = self.grid.start(self.first + place)
        return (start.astimezone(self._zone).utcoffset() or timedelta()).total_seconds()

    def count(self, hours: float) -> int:
        """Give the number of places in so many real hours, and at least one."""
        return max(1, round(hours * HOUR / self.grid.width))

    def places(self, seconds: Integers) -> Integers:
        """Give the places of some times. Those outside the clock get −1."""
        hours = self.grid.buckets(seconds) - self.first
        is_inside = (hours >= 0) & (hours < self.length)
        places: Integers = np.where(is_inside, self._moved[hours * is_inside], -1)
        return places

    def place_from(self, seconds: float) -> int:
        """Give the first place that starts at or after a time, or else the clock's length."""
        hour = max(self.grid.stop(max(seconds, EARLIEST)) - self.first, 0)
        return self.length if hour >= self.length else max(int(self._moved[hour]), 0)

    def time(self, place: int | np.integer) -> datetime:
        """Give the time at which a place starts."""
        return self.grid.start(self.first + int(np.searchsorted(self._moved, place)))

    def weekdays(self, places: Integers) -> Floats:
        """Give the days since Monday's midnight, on the clock of the zone."""
        thursday = 3  # the first day of 1970
        return (((self.first + places) * self.grid.width + self._offset) / DAY + thursday) % 7


class Hours:
    """One kind of cell for some series. `hours["predicted"]` is that field, by series and place."""

    def __init__(
        self, tables: Sequence[Records], places: Callable[[Integers], Integers], length: int
    ) -> None:
        """`places` gives the place of each time among all the `tables`, or −1 to leave it out."""
        self._records, self.shape = joined_records(list(tables)), (len(tables), length)
        series = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        place, self._size = places(start_of(self._records["place"])), len(tables) * length
        self._cells = np.where(place >= 0, series * length + place, self._size)
        self._fields: dict[str, Floats] = {}

    def __getitem__(self, name: str) -> Floats:
        """It serves the fields that add up. Means and spreads are in `states`."""
        if name not in self._fields:
            sums = np.bincount(self._cells, self._records[name], self._size + 1)
            self._fields[name] = sums[:-1].astype(float, copy=False).reshape(self.shape)
        return self._fields[name]

    @cached_property
    def states(self) -> StateArray:
        """All the hours of one series, then all those of the next."""
        return states_of(self._records).regrouped(self._cells, self._size)

    @cached_property
    def labelled(self) -> Floats:
        """The predictions that have met a label, even a missing one."""
        return self["n"] + self["n_skipped"]

    def states_at(self, series: int, start: int, stop: int) -> StateArray:
        first = series * self.shape[1]
        return self.states[first + max(start, 0) : first + stop]


class Series:
    """A model as a whole in row 0, and some of its segments in the rows after it."""

    def __init__(self, history: History, segments: Sequence[str], clock: Clock) -> None:
        self.history, self.clock = history, clock
        self.names: list[str | None] = [None, *segments]
        self.tracks = [history.whole, *(history.segments[name] for name in segments)]
        self.by_time = self.hours(lambda track: track.by_time)
        self.dimensions: dict[str, list[int]] = {}  # the rows of each
        for row, name in enumerate(segments, 1):
            self.dimensions.setdefault(dimension_of(name), []).append(row)

    def hours(self, table: Callable[[Track], Records]) -> Hours:
        return Hours(list(map(table, self.tracks)), self.clock.places, self.clock.length)

    def decided(self, *rulings: str, field: str = "time") -> Integers:
        """Give each row's place of the latest such decision, on itself or on its model; or 0.

        The `field` is "time" for the place from which it holds, or "made".
        """
        times: defaultdict[str | None, int] = defaultdict(lambda: EARLIEST)
        for one in self.history.decisions:
            if one.ruling in rulings:
                times[one.segment] = max(getattr(one, field), times[one.segment])
        if not times:
            return np.zeros(len(self.names), int)
        return np.array([self.clock.place_from(max(times[n], times[None])) for n in self.names])

    def since(self, *rulings: str) -> Mask:
        """Mark the hours from such a decision on. Earlier ones no longer show what is usual."""
        return np.arange(self.clock.length) >= self.decided(*rulings)[:, None]

    @cached_property
    def births(self) -> Integers:
        """The place of each row's first prediction."""
        return first_places(self.by_time["predicted"])

    @cached_property
    def is_older(self) -> Mask:
        """Whether each row was there before all these hours."""
        first = self.clock.time(0).timestamp()
        return np.array([(start_of(one.earliest["place"]) < first).any() for one in self.tracks])

    @cached_property
    def label_delays(self) -> Floats:
        """For each hour of the model, the mean places until its labels came. NaN without any."""
        return (
            mean_or_nan(self.by_time["delay"][0], self.by_time.labelled[0]) / self.clock.grid.width
        )

    @cached_property
    def usual_delays(self) -> Integers:
        """The median of those at each hour of the week, repeated over all hours."""
        week, delays = self.clock.week, self.label_delays
        weeks = np.append(delays, np.full(-len(delays) % week, np.nan)).reshape(-1, week)
        usual = median(weeks.T)[:, 0]
        usual = np.nan_to_num(usual, nan=np.nan_to_num(median(usual))[0])
        return np.resize(usual, len(delays)).astype(int)


def first_places(counts: Floats) -> Integers:
    """Give the place of each row's first count, or the rows' length where there is none."""
    return np.where(counts.any(-1), (counts > 0).argmax(-1), counts.shape[-1])


def by_day(values: Floats, day: int, first: int = 0, empty: float = 0.0) -> Floats:
    """Cut the last axis into whole days of the calendar. Its first hour has the number `first`."""
    before = first % day
    days = np.full((*values.shape[:-1], math.ceil((before + values.shape[-1]) / day) * day), empty)
    days[..., before : before + values.shape[-1]] = values
    return days.reshape(*values.shape[:-1], days.shape[-1] // day, day)
