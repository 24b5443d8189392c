"""Connections that are safe across threads, forks, interrupts and signal handlers."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class SharedConnection:
    """One lazily opened connection, which threads take turns on."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self.lock = threading.RLock()  # so that a signal handler is refused, not left waiting
        self.connection: Any = None
        self.in_use = self._closed = False
        self._connect, self.number = connect, next(_numbers)
        with _registry_lock:
            _registry.add(self)

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(connection, *arguments)`. If it fails, its transaction is dropped.

        This is no context manager, since Ctrl-C can strike between one's entry and its block.
        """
        with self.lock:
            if self.in_use:
                raise RuntimeError("the monitor was called from a signal handler in mid-call")
            try:
                self.in_use = True
                if self.connection is None:
                    if self._closed:
                        raise ValueError("this monitor is closed")
                    self.connection = self._connect()
                result = work(self.connection, *arguments)
                if self._closed:
                    self.disconnect()
                return result
            except BaseException:
                self.disconnect()
                raise
            finally:
                self.in_use = False

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            connection.close()

    def close(self) -> None:
        with self.lock:
            self._closed = True
            if not self.in_use:  # else this is a signal handler, and the call under it will
                self.disconnect()

    __del__ = disconnect


# A connection must not cross a fork, so all close first and reopen on use.
_registry: weakref.WeakSet[SharedConnection] = weakref.WeakSet()
_numbers = itertools.count()
_registry_lock = threading.RLock()
_held: list[SharedConnection] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    # In order of creation, which is the order in which one is used inside another.
    _held[:] = sorted(_registry, key=lambda shared: shared.number)
    for shared in _held:
        shared.lock.acquire()
        shared.disconnect()


def _after_fork() -> None:
    while _held:
        _held.pop().lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
