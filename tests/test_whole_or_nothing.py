"""A call succeeds whole or changes nothing: when memory runs out, and under signals."""

import copy
import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest

import streamr2 as sr
from streamr2.accumulators.revertible import Revertible

testcapi = pytest.importorskip("_testcapi")
Y, P = np.random.default_rng(0).normal(size=(2, 300))
KEYS = 1000 * np.arange(300)
needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no interval timers")


def filled(state, *tags, rows=slice(20)):
    state.update_many(*(tag[rows] for tag in tags), Y[rows], P[rows])
    return state


def shards(names):
    named = sr.Shards()
    for name in names:
        named.add(name, sr.score(Y, P))
    return named


def card(rows):
    table = pd.DataFrame({"y": Y[rows], "p": P[rows], "q": P[rows], "k": KEYS[rows].astype(str)})
    return sr.evaluate(table, "y", ["p", "q"], by="k")


def merging(other):
    return lambda state: state.__iadd__(other)


CALLS = {
    "Grouped batch": (filled(sr.Grouped(), KEYS), lambda g: g.update_many(KEYS, Y, P)),
    "empty Grouped batch": (sr.Grouped(), lambda g: g.update_many(KEYS, Y, P)),
    "Grouped row": (filled(sr.Grouped(), KEYS), lambda g: g.update("new", 1.0, 2.0)),
    "Grouped +=": (
        filled(sr.Grouped(), KEYS),
        merging(filled(sr.Grouped(), KEYS, rows=slice(300))),
    ),
    "Timeline batch": (filled(sr.Timeline(), KEYS), lambda t: t.update_many(KEYS, Y, P)),
    "Timeline drop": (filled(sr.Timeline(), KEYS), lambda t: t.drop_before(5000)),
    "Rolling batch": (filled(sr.Rolling(200)), lambda w: w.update_many(Y, P)),
    "Decaying batch": (filled(sr.Decaying(9)), lambda w: w.update_many(Y, P)),
    "Revertible row": (Revertible("raise"), lambda r: r.update(1.0, 2.0)),
    "MultiOutput row": (sr.MultiOutput(), lambda m: m.update(Y[:40], P[:40])),
    "Shards +=": (shards(range(3)), merging(shards(range(40)))),
    "Scorecard +=": (card(slice(20)), merging(card(slice(40)))),
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in finalisers
@pytest.mark.parametrize("name", CALLS)
def test_running_out_of_memory_changes_nothing(name):
    start, call = CALLS[name]
    done = copy.copy(start)
    call(done)
    for allocation in itertools.count():
        state = copy.copy(start)
        testcapi.set_nomemory(allocation, allocation + 1)
        try:
            call(state)
            failed = False
        except MemoryError, SystemError:  # some of NumPy's calls lose the first
            failed = True
        finally:
            testcapi.remove_mem_hooks()
        assert state.to_dict() == (start if failed else done).to_dict(), allocation
        if not failed and allocation > 1500:
            break


@contextmanager
def signalled(handler, seconds):
    previous = signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@needs_timers
def test_a_signal_handler_may_save_and_update_least_squares():
    sums, seen = sr.LeastSquares(["p"]), []

    def handler():
        seen.append(sr.from_dict(sums.to_dict()).n)
        sums.update([1.0], 2.0)

    X, y = np.tile(P, 5)[:, None], np.tile(Y, 5)
    with signalled(handler, 0.003):
        for _ in range(300):
            sums.update_many(X, y)
            sums.update_many(X[:500], y[:500])
    assert seen
    assert sums.n == 300 * 2000 + len(seen)


@needs_timers
def test_a_handler_that_predicts_during_a_batch_costs_it_nothing(tmp_path):
    stored, numbers = [], itertools.count()

    def handler():
        with suppress(RuntimeError):
            monitor.predict(name := f"inner-{next(numbers)}", 1.0)
            stored.append(name)

    with sr.Monitor(tmp_path / "m.db") as monitor:
        with signalled(handler, 0.005):
            monitor.predict_many(range(30_000), np.ones(30_000))
        names = [*range(30_000), *stored]
        monitor.label_many(names, np.ones(len(names)))
        assert monitor.timeline().n == len(names)


@needs_timers
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_leaves_a_monitor_free_for_other_threads(tmp_path):
    armed = []

    def interrupt():
        if armed:
            armed.clear()
            raise KeyboardInterrupt

    with sr.Monitor(tmp_path / "m.db") as monitor, ThreadPoolExecutor(1) as pool:
        numbers = itertools.count()
        with signalled(interrupt, 0.0003):
            for _ in range(1000):
                with suppress(KeyboardInterrupt):
                    armed.append(True)
                    while armed:  # Python drops an interrupt that strikes in a finaliser
                        monitor.predict(next(numbers), 1.0)
        pool.submit(monitor.predict, "other", 1.0).result(10)
        monitor.label("other", 3.0)
        assert monitor.timeline().total().sse == 4
