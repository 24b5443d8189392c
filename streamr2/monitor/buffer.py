"""Holds events in memory and writes them from a thread, so that no caller waits."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Self, final

from streamr2.monitor.store.databases import database
from streamr2.monitor.store.databases.database import Row
from streamr2.monitor.store.events import RUN, Events
from streamr2.monitor.store.ledger import log
from streamr2.monitor.store.recorder import Recorder
from streamr2.saving.pickled_names import public

INTERVAL = 0.25  # seconds between writes, and between tries
IDLE_INTERVALS = 20  # after which the thread ends; the next event starts another


@public
@final
class Buffer(Recorder):
    """`predict`, `label` and their batches, checked at once and written within a second.

    It keeps them through an outage. When `capacity` rows are waiting, a call raises BufferError.
    """

    def __init__(
        self,
        write: Callable[[list[Row], int], None],
        now: Callable[[bool], float],
        omit: bool,
        capacity: int,
    ) -> None:
        self._write, self._clock, self._omit, self._capacity = write, now, omit, capacity
        self._closed = False
        self._start_afresh()
        _buffers.add(self)

    def _start_afresh(self) -> None:
        self._lock, self._writing = threading.RLock(), threading.RLock()
        self._waiting: list[Row] = []
        self._count = 0
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def _now(self) -> float:
        return self._clock(False)

    def _submit(self, events: list[Row], count: int) -> None:
        with self._lock:
            if self._closed:
                raise ValueError("this buffer's monitor is closed")
            if self._count + count > self._capacity and self._count:
                cause = self._failure or "the database is not keeping up"
                raise BufferError(f"the buffer holds {self._count:,} rows and is full: {cause}")
            self._count += count
            self._waiting += events
            is_attended = not _exited.is_set() and (self._thread or self._start_thread())
        if not is_attended:
            self.flush()

    def _start_thread(self) -> threading.Thread | None:
        # In an exit handler the main thread counts as ended, and no other is waited for.
        if threading.current_thread().is_alive():
            # Python waits for a thread that is no daemon, at its exit and a worker's.
            self._thread = threading.Thread(
                target=self._keep_writing, name="streamr2", daemon=False
            )
            try:
                self._thread.start()
            except RuntimeError:  # Python is shutting down
                self._thread = None
        return self._thread

    def _write_some(self) -> int:
        """Writes the oldest events, and returns how many rows of them. Failure keeps them."""
        with self._writing:
            rows, count = [], 0
            for row in self._waiting[:RUN]:
                rows.append(row)
                if (count := count + row[0]) >= RUN:
                    break
            if rows:
                try:
                    # Callers never wait for the server's clock, so it is read again here.
                    self._write(Events.decoded(rows).encoded(self._clock(True)), count)
                except Exception as error:
                    if self._failure is None:
                        log.warning(
                            "holding %d rows until they can be written: %s", self._count, error
                        )
                    self._failure = error
                    raise
                with self._lock:
                    del self._waiting[: len(rows)]
                    self._count, self._failure = self._count - count, None
            return len(rows)

    def _keep_writing(self) -> None:
        idle = 0
        while True:
            time.sleep(INTERVAL)
            exiting = not threading.main_thread().is_alive()
            idle = 0 if self._waiting else idle + 1
            try:
                self._drain(database.TIMEOUT if exiting else 0)
            except Exception as error:
                if not exiting:
                    continue
                log.error("exiting with %d rows unwritten: %s", self._count, error)
            with self._lock:
                if (exiting and self._failure) or (
                    not self._waiting and (exiting or idle > IDLE_INTERVALS)
                ):
                    self._thread = None
                    return

    def _drain(self, patience: float) -> None:
        deadline, rows = time.monotonic() + patience, len(self._waiting)
        while rows > 0 and self._waiting:
            try:
                rows -= self._write_some()
            except OSError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(INTERVAL)

    def flush(self) -> None:
        """Write all that waits. After 30 seconds of failure it raises OSError, and keeps it."""
        self._drain(database.TIMEOUT)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.flush()


_buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
_exited = threading.Event()


@atexit.register
def _at_exit() -> None:
    """Python has joined its threads by now, so one that was started since would be cut off."""
    _exited.set()
    for buffer in list(_buffers):
        if buffer._thread is not None:
            buffer.flush()


def _after_fork() -> None:
    for buffer in _buffers:
        buffer._start_afresh()  # the parent writes what was waiting


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
