"""Holds events in memory and writes them from a thread, so that no caller waits.

Callers take no lock: they only append to a list, and one writer at a time takes from its front. So
a signal handler can never wait for the call that it has interrupted.
"""

import atexit
import os
import queue
import sys
import threading
import time
import weakref
from contextlib import suppress
from typing import Self, final

from streamr2.inputs.durations import Duration
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.monitor.store.connect import asked_settings
from streamr2.monitor.store.databases import Address, database
from streamr2.monitor.store.databases.connections import IN_A_HANDLER, PAUSE, release_write_locks
from streamr2.monitor.store.databases.database import Row
from streamr2.monitor.store.events import RUN, Events
from streamr2.monitor.store.ledger import log
from streamr2.monitor.store.recorder import Recorder
from streamr2.monitor.store.writer import Writer
from streamr2.saving.pickled_names import public

INTERVAL = 0.25  # seconds between writes, and between tries
IDLE_INTERVALS = 20  # after which the thread ends; the next event starts another
CAPACITY = 500_000


@public
@final
class Buffer(Recorder):
    """Takes predictions and labels in a request's path, and writes them from a thread.

    Its calls never wait for the database or fail with it, and it can be made while the database is
    down. Rows are written within a second. Until then they are only in memory, so `kill -9` or a
    power cut loses them. A normal exit writes them.

    Parameters
    ----------
    path, bucket, tz, keep_rows, keep_states, wait, nan_policy
        As for `Monitor`.
    capacity
        The most rows that may wait. Past that, a call raises `BufferError`; no row is dropped.

    Raises
    ------
    ValueError
        If the URL is malformed, or a setting is impossible.

    Examples
    --------
    >>> import tempfile
    >>> from streamr2 import Buffer, Monitor
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with Buffer(f"{folder}/eta.db") as log:
    ...         log.predict("order-1", 31.0)
    ...         log.label("order-1", 35.0)
    ...     with Monitor(f"{folder}/eta.db") as monitor:
    ...         monitor.timeline().total().mae
    4.0
    """

    def __init__(
        self,
        path: Address,
        bucket: Duration | None = None,
        *,
        tz: str | None = None,
        keep_rows: Duration | None = None,
        keep_states: Duration | None = None,
        wait: Duration | None = None,
        nan_policy: NanPolicy = "omit",
        capacity: int = CAPACITY,
    ) -> None:
        asked = asked_settings(
            tz, bucket=bucket, keep_rows=keep_rows, keep_states=keep_states, wait=wait
        )
        self._start(Writer(path, asked), nan_policy, capacity, owns_writer=True)

    def _start(
        self, writer: Writer, nan_policy: NanPolicy, capacity: int, owns_writer: bool
    ) -> Self:
        if not capacity >= 1:
            raise ValueError(f"capacity is {capacity!r}; it must be a number of rows, 1 or more")
        self._writer, self._owns_writer = writer, owns_writer
        self._omit, self._capacity, self._closed = omits(nan_policy), capacity, False
        self._backlogs: dict[int, Backlog] = {}
        return self

    def _backlog(self) -> Backlog:
        """A forked child starts with an empty one, and the parent writes what was waiting.

        It goes by the process id, since uWSGI forks without running Python's hooks.
        """
        process = os.getpid()
        if process not in self._backlogs:
            self._backlogs = {process: self._backlogs.setdefault(process, Backlog(self._writer))}
        return self._backlogs[process]

    def _now(self) -> float:
        return self._writer.database.now(False)

    def _submit(self, events: list[Row], count: int) -> None:
        backlog = self._backlog()
        if not self._closed:
            backlog.add(events, count, self._capacity)
        if self._closed:  # perhaps only just, and too late for these events
            raise ValueError("this buffer or its monitor is closed")

    def flush(self) -> None:
        """Wait until every row so far is on the disk.

        Raises
        ------
        OSError
            If nothing could be written for 30 seconds. The rows are kept, and are tried again.
        """
        self._backlog().flush()

    def close(self) -> None:
        """Flush, and refuse further calls. A buffer that has no monitor releases its database."""
        self._closed = True
        self._backlog().finish()
        if self._owns_writer:
            self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close() if self._owns_writer else self.flush()


def buffer_for(writer: Writer, nan_policy: NanPolicy, capacity: int) -> Buffer:
    """Make a buffer that shares a monitor's connections."""
    return Buffer.__new__(Buffer)._start(writer, nan_policy, capacity, owns_writer=False)


def flush_all(writer: Writer) -> None:
    for backlog in _own_backlogs():
        if backlog.writer is writer:
            backlog.finish()


class Backlog:
    """The events of one buffer that wait in one process, and the thread that writes them."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.process = writer, os.getpid()
        self._waiting: list[Row] = []  # an item for each call, or for each run of a large batch
        self._items_written = self._rows_added = self._rows_written = 0
        self._writing, self._is_writing = threading.RLock(), False
        self._thread: threading.Thread | None = None
        self._wake = queue.SimpleQueue[None]()  # unlike an Event, it is safe in a signal handler
        self._failure: Exception | None = None
        self.has_given_up = False
        _backlogs.add(self)

    @property
    def _rows(self) -> int:
        return self._rows_added - self._rows_written

    def add(self, events: list[Row], count: int, capacity: int) -> None:
        if self._rows_added - self._rows_written + count > capacity and self._waiting:
            cause = self._failure or "the database is not keeping up"
            raise BufferError(f"the buffer holds {self._rows:,} rows and is full: {cause}")
        self._waiting += events
        self._rows_added += count
        if (self._thread and not _has_exited) or self._start_thread():
            return
        if _uwsgi_is_yet_to_fork():  # a database that is down must not stop the start
            with suppress(OSError):
                self._write_all(0)
        else:
            self.flush()

    def _start_thread(self) -> bool:
        # In an exit handler the main thread counts as ended, and no other is waited for.
        if _has_exited or not threading.current_thread().is_alive() or _uwsgi_is_yet_to_fork():
            return False
        # Python waits for a thread that is no daemon, at its exit and a worker's.
        thread = threading.Thread(target=self._keep_writing, name="streamr2", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # Python is shutting down
            return False
        self._thread = thread
        return True

    def _write_some(self) -> None:
        """Write the oldest events. If that fails, they stay where they are."""
        with self._writing:
            if self._is_writing:
                raise RuntimeError(IN_A_HANDLER)
            items, count = [], 0
            for item in self._waiting[:RUN]:
                items.append(item)
                if (count := count + item[0]) >= RUN:
                    break
            if not items:
                return
            try:
                self._is_writing = True
                self.writer.open()
                now = self.writer.database.now()  # callers never wait for the server's clock
                self.writer.database.append(Events.decoded(items).encoded(now))
                self._items_written += len(items)
                del self._waiting[: len(items)]
                self._rows_written, self._failure = self._rows_written + count, None
                self.writer.keep_up(count, now)
            except Exception as error:
                if self._failure is None:
                    log.warning("holding %d rows until they can be written: %s", self._rows, error)
                self._failure = error
                raise
            finally:
                self._is_writing = False

    def _keep_writing(self) -> None:
        idle, deadline = 0, None
        while True:
            with suppress(queue.Empty):
                self._wake.get(timeout=INTERVAL)
            idle, start = 0 if self._waiting else idle + 1, time.monotonic()
            with suppress(Exception):  # it has been logged, and is kept for `flush`
                self._write_all(0)
            is_ending = self.writer.is_closed or not threading.main_thread().is_alive()
            deadline = deadline or (start + database.TIMEOUT if is_ending else None)
            if self._failure and deadline and not _has_time_to_repeat(start, deadline):
                log.error("giving up with %d rows unwritten: %s", self._rows, self._failure)
                self._thread, self.has_given_up = None, True
                return
            if not self._waiting and (is_ending or idle > IDLE_INTERVALS):
                self._thread = None
                if not self._waiting:  # otherwise a caller has just come, and still saw this thread
                    return

    def _end(self) -> int:
        """Give the number of items that will have been written when all those so far are."""
        waiting = len(self._waiting)  # first, so that a write in between can only raise the sum
        return waiting + self._items_written

    def _write_all(self, patience: float) -> None:
        end, deadline = self._end(), time.monotonic() + patience
        while self._waiting and self._items_written < end:
            start = time.monotonic()
            try:
                self._write_some()
            except OSError:
                if not _has_time_to_repeat(start, deadline):
                    raise
                time.sleep(INTERVAL)

    def flush(self) -> None:
        """Wait for the thread to write the events so far, or write them here if there is none."""
        end, earlier_failure, written = self._end(), self._failure, -1
        while self._waiting and self._items_written < end:
            if self._items_written > written:  # the time limit is for failure, not for progress
                written, deadline = self._items_written, time.monotonic() + database.TIMEOUT
                release_write_locks()
                self._wake.put(None)
            thread = self._thread
            has_thread = (thread and thread.is_alive() and not _has_exited) or self._start_thread()
            if not has_thread or thread is threading.current_thread():
                return self._write_all(database.TIMEOUT)
            failure = self._failure
            if failure and failure is not earlier_failure and not isinstance(failure, OSError):
                raise failure  # such as another program's database; trying again would not help
            if time.monotonic() > deadline + 2 * INTERVAL:  # the thread's own try ends first
                raise OSError(str(failure or "the database does not answer; the rows are kept"))
            time.sleep(PAUSE)

    def finish(self) -> None:
        """Flush, and wait for the upkeep that follows, so that its connection can be closed too."""
        self.flush()
        release_write_locks()
        if self._writing.acquire(timeout=database.TIMEOUT):
            self._writing.release()


_backlogs: weakref.WeakSet[Backlog] = weakref.WeakSet()
_has_exited = False


def _own_backlogs() -> list[Backlog]:
    return [backlog for backlog in list(_backlogs) if backlog.process == os.getpid()]


def _has_time_to_repeat(start: float, deadline: float) -> bool:
    """Whether another try, as long as the one that began at `start`, would end in time."""
    return 2 * time.monotonic() - start < deadline


def _uwsgi_is_yet_to_fork() -> bool:
    """It forks without telling Python, so a thread that ran before then would hang its workers."""
    uwsgi = sys.modules.get("uwsgi")
    return bool(uwsgi and uwsgi.worker_id() == 0)


@atexit.register
def _at_exit() -> None:
    """Python has joined its threads by now, so one that was started since would be cut off."""
    global _has_exited
    _has_exited = True
    for backlog in _own_backlogs():
        if not backlog.has_given_up:
            backlog.flush()
