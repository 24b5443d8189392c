"""Updates, batches, reads, refusals, merges and reloads in any order, against a list of rows."""

import json
import math
import pickle

import hostile
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from oracle import assert_exact, decayed, last

import streamr2 as sr


class Machine(RuleBasedStateMachine):
    """The model is `rows`: a (tag, row) pair for each row counted, oldest first."""

    tags = None
    merges = True

    @initialize(size=st.integers(1, 9))
    def start(self, size):
        self.size, self.rows = size, []
        self.state = self.new()

    def arguments(self, tags, y, p, w):
        return (y, p, w) if self.tags is None else (tags, y, p, w)

    def tagged(self, data, rows):
        return [(None if self.tags is None else data.draw(self.tags), row) for row in rows]

    def feed(self, state, tagged):
        y, p, w = ([row[i] for _, row in tagged] for i in range(3))
        state.update_many(*self.arguments([tag for tag, _ in tagged], y, p, w))

    def remember(self, tagged):
        self.rows += [(tag, row) for tag, row in tagged if row[2]]

    def where(self, wanted=lambda tag: True):
        return [row for tag, row in self.rows if wanted(tag)]

    @rule(row=hostile.any_row, data=st.data())
    def update(self, row, data):
        tagged = self.tagged(data, [row])
        self.state.update(*self.arguments(tagged[0][0], *row))
        self.remember(tagged)

    @rule(rows=st.lists(hostile.any_row, max_size=14), data=st.data())
    def update_many(self, rows, data):
        tagged = self.tagged(data, rows)
        self.feed(self.state, tagged)
        self.remember(tagged)

    @rule(
        rows=st.lists(hostile.any_row, max_size=3),
        bad=st.sampled_from([math.nan, math.inf, 1e200]),
        data=st.data(),
    )
    def refuse(self, rows, bad, data):
        with pytest.raises(ValueError, match=r"y_pred|overflow"):
            self.feed(self.state, self.tagged(data, [*rows, (1, bad, 1)]))

    @precondition(lambda self: self.merges)
    @rule(rows=st.lists(hostile.any_row, max_size=6), on_the_left=st.booleans(), data=st.data())
    def merge(self, rows, on_the_left, data):
        other, tagged = self.new(), self.tagged(data, rows)
        self.feed(other, tagged)
        self.state = other + self.state if on_the_left else self.state + other
        self.remember(tagged)

    @rule(as_json=st.booleans())
    def reload(self, as_json):
        if as_json:
            self.state = sr.from_dict(json.loads(json.dumps(self.state.to_dict())))
        else:
            self.state = pickle.loads(pickle.dumps(self.state))

    @rule()
    def read(self):
        self.check()

    def teardown(self):
        if hasattr(self, "state"):
            self.check()


class RollingMachine(Machine):
    merges = False

    def new(self):
        return sr.Rolling(self.size)

    def check(self):
        assert_exact(self.state, last(self.size)(self.where()))


class DecayingMachine(Machine):
    merges = False

    def new(self):
        return sr.Decaying(self.size / 2)

    def check(self):
        assert_exact(self.state.snapshot(), decayed(self.size / 2)(self.where()), digits=10)


class GroupedMachine(Machine):
    tags = st.sampled_from([1, "1", None, (1, "a")])

    def new(self):
        return sr.Grouped()

    def check(self):
        assert set(self.state) == {tag for tag, _ in self.rows}
        for key, group in self.state.items():
            assert_exact(group, self.where(lambda tag, key=key: tag == key))


class TimelineMachine(Machine):
    tags = st.floats(-30, 30) | st.sampled_from([2e11, -6e10])

    def new(self):
        return sr.Timeline(f"{self.size}s")

    @rule(time=st.integers(-30, 30))
    def drop_before(self, time):
        self.state.drop_before(time)
        self.rows = [(t, row) for t, row in self.rows if t >= time // self.size * self.size]

    def check(self):
        assert_exact(self.state.total(), self.where())
        window = self.state.window(f"{3 * self.size}s", end=0.5)
        assert_exact(window, self.where(lambda t: -2 * self.size <= t < self.size))


class MultiOutputMachine(Machine):
    def new(self):
        return sr.MultiOutput()

    def arguments(self, tags, y, p, w):
        if isinstance(y, list):
            return list(zip(y, p, strict=True)), list(zip(p, y, strict=True)), w
        return (y, p), (p, y), w

    @rule()
    def refuse(self):
        with pytest.raises(ValueError, match="output 1"):
            self.state.update([1, 2], [1, math.nan])

    def check(self):
        assert len(self.state) == (2 if self.rows else 0)
        if self.rows:
            assert_exact(self.state[0], self.where())
            assert_exact(self.state[1], [(p, y, w) for y, p, w in self.where()])


@pytest.mark.parametrize("machine", Machine.__subclasses__(), ids=lambda m: m.__name__)
def test_any_sequence_of_calls_matches_the_rows(machine):
    quick = settings(max_examples=settings().max_examples // 3, stateful_step_count=20)
    run_state_machine_as_test(machine, settings=quick)
