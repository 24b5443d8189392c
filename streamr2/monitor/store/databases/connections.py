"""A pool of connections that is safe across threads, forks, interrupts and signal handlers."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from streamr2.monitor.store.databases import database

CONNECTIONS = 4  # at most, for the threads of one process
PAUSE = 0.001  # seconds between tries
IN_A_HANDLER = (
    "the monitor was called from a signal handler, and would wait for the interrupted call"
)


class Connection(Protocol):
    deadline: float | None  # by `time.monotonic`, for the first answer to the present call

    @property
    def in_transaction(self) -> bool: ...

    def close(self) -> None: ...

    def abort(self) -> None:
        """End the transaction of an interrupted call, which then fails with the driver's error."""

    def abandon(self) -> None:
        """Close a copy that came through a fork, without disturbing the parent's."""


class Slot:
    """The place of one connection, which is opened when it is first needed."""

    def __init__(self) -> None:
        self.lock, self.process = threading.RLock(), os.getpid()
        self.connection: Connection | None = None
        self.locked_database: str | None = None  # whose write lock the present call may hold
        self.was_aborted = False

    @property
    def holds_write_lock(self) -> bool:
        may_hold = self.locked_database and not self.was_aborted
        return bool(may_hold and self.connection and self.connection.in_transaction)

    def disconnect(self, this_process: Callable[[], int] = os.getpid) -> None:
        """The default argument still works while Python clears its modules at exit."""
        connection, self.connection = self.connection, None
        if connection is not None:
            connection.close() if self.process == this_process() else connection.abandon()

    __del__ = disconnect


class ThisThread(threading.local):
    # The slots of the calls that are running. There is a second only in a signal handler or a copy.
    slots: tuple[Slot, ...] = ()


this_thread = ThisThread()


class Pool:
    """`can_retry` is given a driver's error, and whether the connection had been used before."""

    def __init__(
        self,
        name: str,
        connect: Callable[[float], Connection],
        driver_error: type[Exception],
        can_retry: Callable[[Any, bool], bool],
        survives_fork: bool,
    ) -> None:
        self._name, self._connect, self.survives_fork = name, connect, survives_fork
        self._driver_error, self._can_retry = driver_error, can_retry
        self.slots, self.is_closed = [Slot() for _ in range(CONNECTIONS)], False
        notice_fork()
        key = id(self)
        _pools[key] = weakref.ref(self, lambda _: _pools.pop(key, None))

    def run[T](self, work: Callable[..., T], *arguments: Any, takes_write_lock: bool = False) -> T:
        """Call `work(connection, *arguments)`, which must be safe to repeat.

        If it fails, its connection is closed, and its transaction with it. This is no context
        manager, since Ctrl-C can strike between the entry to one and its block.
        """
        notice_fork()
        if self.is_closed:
            raise ValueError("this monitor is closed")
        outer, deadline = this_thread.slots, time.monotonic() + database.TIMEOUT
        locked = outer and [slot.locked_database for slot in outer if slot.holds_write_lock]
        if takes_write_lock and self._name in locked:
            raise RuntimeError(IN_A_HANDLER)
        while True:
            slot = self._free_slot(outer, deadline)
            try:
                this_thread.slots = (*outer, slot)
                slot.locked_database = self._name if takes_write_lock else None
                slot.was_aborted, was_open = False, slot.connection is not None
                slot.connection = connection = slot.connection or self._connect(deadline)
                connection.deadline = deadline
                result = work(connection, *arguments)
                if self.is_closed or slot.was_aborted:
                    slot.disconnect()
                return result
            except BaseException as error:
                slot.disconnect()
                if (
                    not isinstance(error, self._driver_error)
                    or time.monotonic() + 50 * PAUSE > deadline
                ):
                    raise
                if not (slot.was_aborted or self._can_retry(error, was_open)):
                    raise
            finally:
                this_thread.slots = outer
                slot.lock.release()
            time.sleep(PAUSE)

    def _free_slot(self, own: tuple[Slot, ...], deadline: float) -> Slot:
        """Give a slot whose lock this thread has taken."""
        slots = [slot for slot in self.slots if slot not in own] if own else self.slots
        if not slots:
            raise RuntimeError(IN_A_HANDLER)
        while time.monotonic() <= deadline:
            for slot in slots:
                if slot.lock.acquire(blocking=False):
                    break
            else:
                slot = slots[threading.get_native_id() % len(slots)]
                if not slot.lock.acquire(timeout=50 * PAUSE):
                    continue
            if (
                self.survives_fork
                or not _forks
                or max(_forks.copy().values(), default=0) < time.monotonic()
            ):
                return slot
            slot.lock.release()
            time.sleep(PAUSE)
        raise OSError(f"{self._name}: the database stays busy; this call changed nothing")

    def disconnect_idle(self) -> bool:
        """Return whether no other thread is using a connection."""
        notice_fork()
        are_all_idle = True
        for slot in (slot for slot in self.slots if slot not in this_thread.slots):
            if not slot.lock.acquire(blocking=False):
                are_all_idle = False
                continue
            try:
                slot.disconnect()
            finally:
                slot.lock.release()
        return are_all_idle

    def close(self) -> None:
        """It waits for nothing. A call that is running closes its connection when it ends."""
        self.is_closed = True
        self.disconnect_idle()


def release_write_locks() -> None:
    """Let a signal handler wait for other writers. The interrupted call starts again afterwards."""
    for slot in this_thread.slots:
        if slot.holds_write_lock and slot.connection:
            slot.was_aborted = True
            slot.connection.abort()


_pools: dict[int, weakref.ref[Pool]] = {}
_process = os.getpid()
_fork_locks: dict[int, threading.RLock] = {}  # by process, since a child may inherit one held
# For each thread that is forking, the time until which no call may start on an SQLite connection.
# Unlike a lock, this cannot stay held when a signal interrupts one of the hooks below.
_forks: dict[int, float] = {}
FORK_SECONDS = 0.5


def _live_pools() -> list[Pool]:
    return [pool for reference in list(_pools.values()) if (pool := reference())]


def notice_fork() -> None:
    """Drop the parent's connections. It goes by the process id, as uWSGI forks without any hook.

    All pools do so together, since SQLite's connections to a file share a record of its locks.
    """
    global _process
    if _process != os.getpid():
        with _fork_locks.setdefault(os.getpid(), threading.RLock()):
            for pool in _live_pools() if _process != os.getpid() else ():
                inherited, pool.slots = pool.slots, [Slot() for _ in pool.slots]
                for slot in inherited:
                    slot.disconnect()
            _forks.clear()
            _process = os.getpid()


def _before_fork() -> None:
    """A child cannot safely close an SQLite connection that was in use, so wait for those calls."""
    deadline = time.monotonic() + database.TIMEOUT
    while (now := time.monotonic()) < deadline:
        _forks[threading.get_ident()] = now + FORK_SECONDS
        are_idle = [pool.disconnect_idle() for pool in _live_pools() if not pool.survives_fork]
        if all(are_idle) and time.monotonic() < now + FORK_SECONDS / 2:
            return
        time.sleep(PAUSE)


def _after_fork() -> None:
    _forks.pop(threading.get_ident(), None)
    notice_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
