"""`Monitor`: takes predictions and labels, from any thread, process or host."""

import math
import weakref
from functools import partial
from typing import Any, Self, final

from streamr2.inputs.durations import Duration, duration_seconds, keeps_time_of_day
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import DAY
from streamr2.monitor import upkeep
from streamr2.monitor.buffer import Buffer
from streamr2.monitor.databases import Address
from streamr2.monitor.databases.database import Row
from streamr2.monitor.events import RUN
from streamr2.monitor.ledger import log
from streamr2.monitor.opening import open_to_write
from streamr2.monitor.reading import MonitorReader
from streamr2.monitor.recorder import Recorder, model_name
from streamr2.monitor.verdicts import decisions
from streamr2.saving.pickled_names import public

UPKEEP_EVENTS, UPKEEP_SECONDS = 500, 600  # a step is due after either
RETRY_EVENTS = 100  # after finding another settler at work
SPARE_STEPS = 3  # for what other writers have left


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
