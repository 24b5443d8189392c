"""The laws that every type obeys. A type joins with one line in KINDS."""

import copy
import json
import math
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import hostile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, P, Y, assert_close, assert_errors, assert_exact, decayed, last

import streamr2 as sr
from streamr2.evaluation.job import Job
from streamr2.evaluation.options import Options
from streamr2.evaluation.scorecard import sums_of
from streamr2.inputs.columns import check_length


@dataclass
class Kind:
    name: str
    new: Callable
    read: Callable = lambda state: state  # gives the metrics of all its rows
    tag: Callable | None = None  # gives row i's key or time
    expect: Callable = lambda rows: rows  # gives the rows that it should hold
    digits: int = 13
    merges: bool = True
    arrange: Callable = lambda y, p: (y, p)  # gives the arguments of a row or a batch
    verify: Callable = assert_exact
    place: str = r"\[{}[],]"  # how an error gives a row's number

    def update(self, state, i, y, p, w=1.0):
        y, p = self.arrange(y, p)
        state.update(*([self.tag(i)] if self.tag else []), y, p, w)

    def update_many(self, state, y, p, w=None):
        y, p = self.arrange(y, p)
        state.update_many(*([list(map(self.tag, range(len(y))))] if self.tag else []), y, p, w)

    def policy(self, state):
        return state.nan_policy

    def of(self, rows, **options):
        state = self.new(**options)
        self.update_many(state, *hostile.columns(rows))
        return state

    def check(self, state, rows):
        self.verify(self.read(state), self.expect(rows), self.digits)


class TimedKind(Kind):
    """A row's time follows from its values, so that it is the same in any order and batching."""

    def update(self, state, i, y, p, w=1.0):
        state.update(y, p, w, time=time_of(y))

    def update_many(self, state, y, p, w=None):
        state.update_many(y, p, w, time=list(map(time_of, y)))


def time_of(y):
    """Some hour of two days. A multiple of six would fade the weights without any rounding."""
    return 1.7e9 + 3600 * (hash(y) % 47 if isinstance(y, float | int) and y == y else 0)


def faded(rows):
    latest = max((time_of(y) for y, _, w in rows if w), default=0)
    return [(y, p, w * 2 ** ((time_of(y) - latest) / (6 * 3600)) if w else 0) for y, p, w in rows]


class ScorecardKind(Kind):
    """A scorecard takes rows only by merging with the scorecard of a table."""

    def update(self, state, i, y, p, w=1.0):
        self.update_many(state, [y], [p], [w], first=i)

    def update_many(self, state, y, p, w=None, first=0):
        state += scorecard(y, p, w, first, self.policy(state))

    def policy(self, state):
        return sums_of(state).nan_policy


def scorecard(y=(), p=(), w=None, first=0, nan_policy="raise"):
    """Of plain columns, so that the laws need no dataframe library."""
    rows = range(first, first + len(y))
    columns = {"y_true": y, "y_pred": p, "weight": [1] * len(y) if w is None else w}
    for name, column in columns.items():
        check_length(column, name, len(y))
    columns |= {"k": [["a", "b", None][i % 3] for i in rows], "t": [i * 7919 for i in rows]}
    options = Options("y_true", ["y_pred"], "weight", ["k"], "t", "1d", [])
    return Job(options, {name: name for name in columns}, nan_policy).score([columns])


def as_vectors(y, p):
    return (y, p) if isinstance(y, list | tuple | np.ndarray) else ([y], [p])


def p_as_feature(y, p):
    return as_vectors(y, p)[1], y


def assert_fit(state, rows, digits):
    """A fit on the predictions alone has their r² as its R²."""
    exact = Exact(rows)
    assert state.n == exact.n
    want = None if exact.r2 is None else exact.pearson_r2 or 0
    assert_close("r2", state.fit().r2, want, digits=digits)


KINDS = [
    Kind("Accumulator", sr.Accumulator),
    Kind("Errors", sr.Errors, verify=assert_errors),
    Kind("Rolling", partial(sr.Rolling, 7), expect=last(7), merges=False),
    Kind("long Rolling", partial(sr.Rolling, 10**9), merges=False),
    Kind("Decaying", partial(sr.Decaying, 4.5), expect=decayed(4.5), digits=10, merges=False),
    Kind("Grouped", sr.Grouped, sr.Grouped.total, tag=lambda i: ["a", 1, None, (2, "b")][i % 4]),
    Kind("Timeline", sr.Timeline, sr.Timeline.total, tag=lambda i: i * 7919 % 2000),
    Kind(
        "MultiOutput", sr.MultiOutput, lambda m: m[0] if m else sr.Accumulator(), arrange=as_vectors
    ),
    Kind("LeastSquares", partial(sr.LeastSquares, ["p"]), arrange=p_as_feature, verify=assert_fit),
    TimedKind("Decaying by time", partial(sr.Decaying, "6h"), expect=faded, digits=10),
    ScorecardKind("Scorecard", scorecard, lambda c: sums_of(c).totals()["y_pred"], place="row {} "),
]

every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
merging_kinds = pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind.merges], ids=lambda kind: kind.name
)
PLAIN = [(y, p, 1) for y, p in zip(Y, P, strict=True)]
NAN, INF = math.nan, math.inf
MISSING = [(NAN, 1, 1), (1, None, 1), (1, 1, NAN)]
INVALID = [(INF, 1, 1), (NAN, -INF, 1), (1, 1, -1e-300), (1, 1, INF), ("1", 1, 1), (1e200, 1, 1)]


@every_kind
@given(rows=hostile.rows)
def test_row_by_row_equals_the_oracle(kind, rows):
    state = kind.new()
    for i, row in enumerate(rows):
        kind.update(state, i, *row)
    kind.check(state, rows)


@every_kind
@given(rows=hostile.rows, data=st.data())
def test_batches_equal_the_oracle(kind, each_kernel, rows, data):
    state, pieces = kind.new(), hostile.shards(data.draw, rows)
    for piece in pieces:
        kind.update_many(state, *hostile.columns(piece))
    kind.check(state, [row for piece in pieces for row in piece])


@merging_kinds
@given(rows=hostile.rows, data=st.data())
def test_any_merge_tree_equals_the_oracle(kind, each_kernel, rows, data):
    parts = [kind.of(piece) for piece in hostile.shards(data.draw, rows)]
    while len(parts) > 1:
        a, b = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(a + b)
    kind.check(parts[0], rows)


@merging_kinds
@given(rows=hostile.rows)
def test_empty_is_the_identity(kind, rows):
    state = kind.of(rows)
    for merged in (state + kind.new(), kind.new() + state, sum([state]), sr.merge([state])):
        assert merged is not state
        assert merged.to_dict() == state.to_dict()


@merging_kinds
def test_merging_changes_only_the_left_of_plus_equals(kind):
    a, b = kind.of(PLAIN[:3]), kind.of(PLAIN[3:], nan_policy="omit")
    before = a.to_dict(), b.to_dict()
    for merged in (a + b, sum([a, b]), sr.merge(iter([a, b]))):
        kind.check(merged, PLAIN)
        assert kind.policy(merged) == "raise"
    assert kind.policy(b + a) == "omit"
    assert (a.to_dict(), b.to_dict()) == before
    left = a
    left += b
    left += left
    assert left is a
    kind.check(a, PLAIN * 2)
    assert b.to_dict() == before[1]


@merging_kinds
@given(rows=hostile.rows, data=st.data())
def test_a_retry_in_another_order_is_the_same_shard(kind, rows, data):
    first, retry = kind.of(rows), kind.new()
    for i in data.draw(st.permutations(range(len(rows)))):
        kind.update(retry, i, *rows[i])
    arrivals = [("a", first), ("a", retry), ("b", kind.of(PLAIN)), (3, kind.new())]
    totals = []
    for order in (arrivals, data.draw(st.permutations(arrivals))):
        shards = sr.Shards()
        for name, state in order:
            shards.add(name, state)
        totals.append(sr.from_dict(json.loads(json.dumps(shards.to_dict()))).total(expect=3))
    assert totals[0].to_dict() == totals[1].to_dict()
    kind.check(totals[0], rows + PLAIN)
    with pytest.raises(ValueError, match="other rows"):
        shards.add("b", kind.of([*PLAIN[:-1], (12, 11 + 1e-9, 1)]))


@merging_kinds
def test_unlike_types_do_not_merge(kind):
    for other in [1.5, None, *(k.new() for k in KINDS if type(k.new()) is not type(kind.new()))]:
        with pytest.raises(TypeError, match="cannot merge"):
            kind.new() + other


@every_kind
@given(rows=hostile.rows, policy=st.sampled_from(["raise", "omit"]))
def test_saving_round_trips_bit_for_bit(kind, rows, policy):
    state = kind.of(rows, nan_policy=policy)
    saved = state.to_dict()
    twins = [
        sr.from_dict(json.loads(json.dumps(saved, allow_nan=False, sort_keys=True))),
        pickle.loads(pickle.dumps(state)),
        copy.copy(state),
        copy.deepcopy(state),
    ]
    for twin in twins:
        assert type(twin) is type(state)
        assert twin.to_dict() == saved
        kind.update(twin, 0, 1.0, 2.0)
    assert state.to_dict() == saved
    kind.update(state, 0, 1.0, 2.0)
    for twin in twins:
        assert twin.to_dict() == state.to_dict()


@every_kind
@given(rows=hostile.rows, bad=st.sampled_from(MISSING + INVALID), data=st.data())
def test_a_refused_call_changes_nothing(kind, each_kernel, rows, bad, data):
    state = kind.of(rows, nan_policy="raise" if bad in MISSING else "omit")
    before = state.to_dict()
    at = data.draw(st.integers(0, len(PLAIN)))
    with pytest.raises(ValueError, match=r"y_true|y_pred|feature|y is|weight|overflow"):
        kind.update(state, 99, *bad)
    with pytest.raises(ValueError, match=kind.place.format(at) + "|overflow"):
        kind.update_many(state, *zip(*PLAIN[:at], bad, *PLAIN[at:], strict=True))
    with pytest.raises(ValueError, match="unequal lengths"):
        kind.update_many(state, Y, P[1:])
    assert state.to_dict() == before


@every_kind
@given(rows=hostile.rows)
def test_omit_skips_and_counts_missing_rows(kind, each_kernel, rows):
    state = kind.of([*MISSING, *rows, *MISSING], nan_policy="omit")
    for row in MISSING:
        kind.update(state, 0, *row)
    kind.check(state, rows)
    assert kind.read(state).n_skipped == 9


@every_kind
def test_weight_zero_masks_a_row_whatever_it_holds(kind, each_kernel):
    padding = [(NAN, 0, 0), (INF, None, 0), (1e308, -1e308, 0), (5, 5, -0.0)]
    state = kind.of(padding + PLAIN)
    for row in padding:
        kind.update(state, 0, *row)
    kind.check(state, PLAIN)
    assert kind.read(state).n_skipped == 0


@every_kind
def test_threads_lose_no_rows(kind):
    state = kind.new()

    def feed():
        for i in range(100):
            kind.update(state, i, i, 1.0)
            kind.update_many(state, Y, P)

    threads = [threading.Thread(target=feed) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)
    assert kind.read(state).n == len(kind.expect(PLAIN[:1] * 4 * 100 * 7))


@every_kind
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_carries_on(kind):
    state = kind.of(PLAIN)
    if (child := os.fork()) == 0:
        try:
            kind.update_many(state, Y, P)
            kind.check(state, PLAIN * 2)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    kind.check(state, PLAIN)
