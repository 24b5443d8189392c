"""Appends events to a monitor's database, and does a share of its upkeep."""

import math
from functools import partial

from streamr2.monitor.store import upkeep
from streamr2.monitor.store.connect import Asked, make_ready
from streamr2.monitor.store.databases import Address, database_at
from streamr2.monitor.store.databases.connections import this_thread
from streamr2.monitor.store.databases.database import Row
from streamr2.monitor.store.events import RUN
from streamr2.monitor.store.ledger import log

UPKEEP_EVENTS, UPKEEP_SECONDS = 500, 600  # a step is due after either
RETRY_EVENTS = 100  # after finding another writer at it
SPARE_STEPS = 3  # for what other writers have left


class Writer:
    """Making one checks the address, but does not connect."""

    def __init__(self, address: Address, settings: Asked) -> None:
        self.database, self._settings = database_at(address, writable=True), settings
        self._is_open = self.is_closed = False
        self._unsettled, self._upkeep_at, self._last_upkeep = 0, UPKEEP_EVENTS, -math.inf

    def open(self) -> None:
        if not self._is_open:
            make_ready(self.database, self._settings)
            self._is_open = True

    def keep_up(self, count: int, now: float) -> None:
        """After `count` events have been appended, do any upkeep that is due."""
        self._unsettled += count
        is_due = self._unsettled >= self._upkeep_at or abs(now - self._last_upkeep) > UPKEEP_SECONDS
        if is_due and not this_thread.slots:  # a signal handler leaves it to the interrupted call
            self.tend(count, now)

    def submit(self, events: list[Row], count: int) -> None:
        if events:
            self.database.append(events)
            self.keep_up(count, now=events[0][1])

    def tend(self, count: int, now: float) -> None:
        """Do upkeep in proportion to the events written, so that it keeps pace.

        If another writer is at it, a small call passes and still owes its share. A large one waits.
        """
        owed, self._unsettled, self._last_upkeep = max(self._unsettled, UPKEEP_EVENTS), 0, now
        step = partial(upkeep.step, most=2 * min(owed, RUN), now=now)
        self._upkeep_at = UPKEEP_EVENTS
        try:
            for _ in range(1 + SPARE_STEPS + 2 * (owed // RUN)):
                more = self.database.change(step, wait=count >= RUN)
                if more is None:
                    self._unsettled, self._upkeep_at = owed, owed + RETRY_EVENTS
                if not more:
                    return
            self._last_upkeep = now - UPKEEP_SECONDS  # the next second's first call goes on
        except (OSError, ValueError) as error:  # the caller's events are stored, and reads see them
            if not self.is_closed:
                log.error("upkeep failed, and will be tried again: %s", error)

    def close(self) -> None:
        self.is_closed = True
        self.database.close()
