import hostile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import P, Y, assert_exact

import streamr2 as sr
from streamr2.accumulators.accumulator import snapshot
from streamr2.kernel.metrics import METRICS, PROPERTIES
from streamr2.kernel.state_array import StateArray


def states_of(pieces):
    return StateArray.joined([StateArray.of(sr.score(*hostile.columns(rows))) for rows in pieces])


@given(rows=hostile.rows, data=st.data())
def test_regrouping_equals_the_oracle(rows, data):
    pieces = hostile.shards(data.draw, rows)
    groups = [data.draw(st.integers(-1, 2)) for _ in pieces]
    regrouped = states_of(pieces).regrouped(groups, 3)
    for group in range(3):
        own = [row for piece, g in zip(pieces, groups, strict=True) if g == group for row in piece]
        assert_exact(snapshot(regrouped[group]), own)


@given(rows=hostile.rows, data=st.data())
def test_a_vector_holds_what_each_state_reads(rows, data):
    states = states_of(hostile.shards(data.draw, rows))
    each = [snapshot(states[i]) for i in range(len(states))]
    for name in (*PROPERTIES, "n", "sse"):
        np.testing.assert_array_equal(states[name], [getattr(state, name) for state in each])
    np.testing.assert_array_equal(states.adjusted_r2(1), [state.adjusted_r2(1) for state in each])


def test_scaling_changes_the_weights():
    rows = list(zip(Y, P, [1] * 6, strict=True))
    scaled = states_of([rows[:3], rows[3:]]).scaled([0.5, 4])
    assert_exact(snapshot(scaled), zip(Y, P, [0.5] * 3 + [4] * 3, strict=True))


def test_indexing_copies_and_stays_in_range():
    states = states_of([[(1, 2, 1)] * n for n in (1, 2, 3)])
    assert [list(states[i]["n"]) for i in (-1, slice(1, None), states["n"] != 2)] == [
        [3],
        [2, 3],
        [1, 3],
    ]
    states[0].records[0] = 0
    assert states["n"][0] == 1
    with pytest.raises(IndexError):
        states[3]


def test_records_of_another_layout_are_read_by_name():
    states = StateArray.of(sr.score(Y, P))
    names = [name for name in reversed(states.records.dtype.names) if name != "n_skipped"]
    other = states.records[names].astype([(name, ">f8") for name in names])
    assert StateArray.from_records(other).records == states.records


def test_every_type_has_every_metric_of_the_table():
    for state in (sr.Accumulator(), sr.Rolling(3), sr.Decaying(3)):
        assert all(hasattr(state, name) for name in METRICS)
