import hostile
import numpy as np
from hypothesis import given
from oracle import assert_exact

import streamr2 as sr
from streamr2.accumulators.accumulator import snapshot
from streamr2.kernel.exact import ExactSums
from streamr2.kernel.state_array import StateArray


def sums_of(rows):
    y, p, _ = hostile.columns(rows)
    return ExactSums.of_groups(y, p, np.zeros(len(y), int), 1)


@given(rows=hostile.rows, others=hostile.rows)
def test_rows_that_are_taken_out_leave_no_trace(rows, others):
    both, gone = sums_of(rows + others), sums_of(others)
    both, scale = ExactSums.decoded(both.encoded()), max(both.scale, gone.scale)
    left = ExactSums(both.at_scale(scale) - gone.at_scale(scale), scale)
    assert left.encoded() == sums_of(rows).encoded()
    assert_exact(snapshot(left.states(np.array([len(rows)]))), [row[:2] for row in rows])


@given(rows=hostile.rows)
def test_a_state_comes_back_from_its_sums(rows):
    state = StateArray.of(sr.score(*hostile.columns(rows)[:2]))
    assert_exact(snapshot(ExactSums.of_states(state).states(state["n"])), [row[:2] for row in rows])
