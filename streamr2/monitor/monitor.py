"""`Monitor`: takes predictions and labels, from any thread, process or host."""

import math
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial
from typing import Any, Self, final

import numpy as np

from streamr2.accumulators.timeline import Timeline, timeline_of
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import Duration, duration_seconds, keeps_time_of_day
from streamr2.inputs.grid import Grid
from streamr2.inputs.keys import natural
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import DAY, EARLIEST
from streamr2.inputs.zones import period_text
from streamr2.monitor.buffer import Buffer
from streamr2.monitor.store import upkeep
from streamr2.monitor.store.cells import states_by
from streamr2.monitor.store.comparison import compare_by_hour, compare_on_shared_ids
from streamr2.monitor.store.connect import open_to_read, open_to_write
from streamr2.monitor.store.databases import Address
from streamr2.monitor.store.databases.database import Database, Row, T
from streamr2.monitor.store.events import RUN
from streamr2.monitor.store.ledger import Ledger, log, read_settings
from streamr2.monitor.store.queries import bucket_records
from streamr2.monitor.store.recorder import Recorder, model_name
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.store.scorecard import scorecard
from streamr2.monitor.store.segments import as_segment
from streamr2.monitor.verdicts import decisions
from streamr2.monitor.verdicts.report import Counts, Report, report
from streamr2.saving.pickled_names import public
from streamr2.statistics.comparison import Comparison
from streamr2.statistics.noise import check_probability

UPKEEP_EVENTS, UPKEEP_SECONDS = 500, 600  # a step is due after either
RETRY_EVENTS = 100  # after finding another settler at work
SPARE_STEPS = 3  # for what other writers have left


class MonitorReader:
    """Every read sees every call that has returned."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._grid = Grid(f"{database.read(read_settings).width}s")

    def _read(self, work: Callable[[Ledger], T]) -> T:
        return self._database.read(lambda transaction: work(Ledger.up_to_date(transaction)))

    def close(self) -> None:
        """Release the database."""
        self._database.close()

    @property
    def bucket(self) -> timedelta:
        """The width of a bucket."""
        return timedelta(seconds=self._grid.width)

    def models(self) -> list[str]:
        """The names of the models that have predicted, in order."""
        return sorted(self._read(lambda ledger: ledger.catalogue.model_names()), key=natural)

    def segments(self, model: str = "default") -> list[str]:
        """A model's segments, in order: "city=oslo" for each value of each dimension."""
        name, series = model_name(model), self._read(lambda ledger: ledger.catalogue.series)
        return sorted(
            {part for one in series if one.model == name for part in one.segment}, key=natural
        )

    def timeline(self, model: str = "default", segment: object = None) -> Timeline:
        """A new Timeline of the labelled predictions. `segment` may leave dimensions out."""
        name, wanted = model_name(model), as_segment(segment)
        records = self._read(lambda ledger: bucket_records(ledger, name, wanted))
        buckets = self._grid.buckets(start_of(records["place"]))
        return timeline_of(self._grid, *states_by(buckets, records))

    def coverage(
        self, window: Duration, end: object = None, model: str | None = None, segment: object = None
    ) -> float:
        """The share of the window's predictions that have a label; NaN if there are none."""
        stop = self._grid.stop(self._database.now() if end is None else end)
        last = stop * self._grid.width
        first = last - self._grid.count(window, "window") * self._grid.width
        wanted = as_segment(segment)
        records = self._read(lambda ledger: bucket_records(ledger, model, wanted, first, last))
        labelled = (records["n"] + records["n_skipped"]).sum()
        return float(labelled / (records["predicted"].sum() or math.nan))

    def compare(
        self,
        champion: str,
        challenger: str,
        since: object = None,
        segment: object = None,
        split: bool = False,
        alpha: float = 0.05,
    ) -> Comparison:
        """Which has the smaller MSE, on the ids that both predicted. "a" is the champion.

        `split=True` says that traffic was divided at random, and compares them hour by hour.
        """
        check_probability("alpha", alpha, 1e-30)
        models, wanted = (model_name(champion), model_name(challenger)), as_segment(segment)
        first = EARLIEST if since is None else self._grid.stop(since) * self._grid.width
        method = compare_by_hour if split else compare_on_shared_ids
        return self._read(lambda ledger: method(ledger, models, wanted, first, alpha))

    def scorecard(
        self,
        model: str | None = None,
        by: str | Sequence[str] | None = None,
        every: Duration | None = None,
        since: object = None,
    ) -> Scorecard:
        """A model's scores, or every model's, by dimensions of the segment and by UTC period.

        `since` is a time, or a duration back from now; it is rounded up to a bucket.
        """
        if isinstance(since, str | timedelta | np.timedelta64):
            since = self._database.now() - duration_seconds(since, "since")
        first = EARLIEST if since is None else self._grid.stop(since) * self._grid.width
        name, keys = model and model_name(model), [by] if isinstance(by, str) else list(by or ())
        period = None if every is None else period_text(every, "every")
        return self._read(lambda ledger: scorecard(ledger, name, keys, period, first))

    def counts(self) -> Counts:
        """What has been refused or has expired since the monitor was made."""
        settings = self._read(lambda ledger: ledger.settings)
        return Counts(settings.refused, settings.expired_labels)

    def report(self, window: Duration | None = None, most: int | None = None) -> Report:
        """The health of each model and segment; past `most`, of the busiest."""
        now = self._database.now()
        return self._read(lambda ledger: report(ledger, now, window, most))


def reading(address: Address) -> closing[MonitorReader]:
    return closing(MonitorReader(open_to_read(address)))


@public
@final
class Monitor(Recorder, MonitorReader):
    """Pairs predictions with late labels, in an SQLite file or at a `postgresql://` URL.

    A new one has 5-minute buckets, waits 90 days for a label, and keeps raw rows for 7 days and
    states for 400. Settings that are left out stay as the database has them.
    """

    def __init__(
        self,
        path: Address,
        bucket: Duration | None = None,
        *,
        keep_rows: Duration | None = None,
        keep_states: Duration | None = None,
        wait: Duration | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        given = {"bucket": bucket, "keep_rows": keep_rows, "keep_states": keep_states, "wait": wait}
        asked = {name: duration_seconds(d, name) for name, d in given.items() if d is not None}
        if bucket is not None:
            asked["width"] = asked.pop("bucket")
        if not keeps_time_of_day(asked.get("width", DAY)):
            raise ValueError(f"bucket is {bucket!r}; it must divide a day, or be whole days")
        self._omit = omits(nan_policy)
        MonitorReader.__init__(self, open_to_write(path, asked))
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._closed = False
        self._unsettled, self._upkeep_at, self._last_upkeep = 0, UPKEEP_EVENTS, -math.inf

    def _now(self) -> float:
        return self._database.now()

    def _submit(self, events: list[Row], count: int) -> None:
        if events:
            self._database.append(events)
            self._unsettled += count
            now = events[0][1]
            if self._unsettled >= self._upkeep_at or abs(now - self._last_upkeep) > UPKEEP_SECONDS:
                self._tend(count, now)

    def _tend(self, count: int, now: float) -> None:
        """Upkeep in proportion to the events written, so that it keeps pace.

        A small call passes if another settler is at work, and still owes. A large one waits.
        """
        owed, self._unsettled, self._last_upkeep = max(self._unsettled, UPKEEP_EVENTS), 0, now
        step = partial(upkeep.step, most=2 * min(owed, RUN), now=now)
        self._upkeep_at = UPKEEP_EVENTS
        try:
            for _ in range(1 + SPARE_STEPS + 2 * (owed // RUN)):
                more = self._database.change(step, wait=count >= RUN)
                if more is None:
                    self._unsettled, self._upkeep_at = owed, owed + RETRY_EVENTS
                if not more:
                    return
            self._last_upkeep = now - UPKEEP_SECONDS  # the next second's first call goes on
        except (OSError, ValueError) as error:  # the caller's events are stored, and reads see them
            log.error("upkeep failed, and will be tried again: %s", error)

    def buffered(self, capacity: int = 500_000) -> Buffer:
        """The same calls for a request's path: they never wait for the database or fail with it."""
        if self._closed:
            raise ValueError("this monitor is closed")
        buffer = Buffer(self._submit, self._database.now, self._omit, capacity)
        self._buffers.add(buffer)
        return buffer

    def accept(self, model: str = "default") -> None:
        """Today's errors are the new normal. If the model has stalled, today's traffic is."""
        self._database.change(partial(decisions.accept, name=model_name(model), now=self._now()))

    def retire(self, model: str = "default") -> None:
        """The model's silence is meant, so reports leave it out. A new prediction revives it."""
        self._database.change(partial(decisions.retire, name=model_name(model), now=self._now()))

    def close(self) -> None:
        """Flush its buffers, and release the database. Every call that has returned is stored."""
        self._closed = True
        for buffer in list(self._buffers):
            buffer._close()
        MonitorReader.close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Monitor, nan_policy=self.nan_policy), (self._database.address,)

    def __repr__(self) -> str:
        return f"Monitor({self._database.name!r}, bucket={str(self._grid)!r})"
