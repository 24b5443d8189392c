"""Fuzzes the loaders: a damaged state is refused, or else is the state that was saved."""

import copy
import json
import pickle
import re
import time
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamr2 as sr
from streamr2.evaluation.scorecard import Scorecard, sums_of
from streamr2.reports.records import pages, print_json
from streamr2.reports.scorecard_tables import print_tables
from streamr2.reports.scorecard_verdicts import Degradations
from streamr2.saving import documents

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.json"))
every_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
many = settings(max_examples=3 * settings().max_examples)
scalars = (
    st.sampled_from(
        [None, True, 0, -1, 1, 2**31, 2**62, 2**63, 10**400, 1e308, -0.0, "", "1s", "Shards"]
    )
    | st.floats()
    | st.text(max_size=3)
)
junk = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["n", "date", "datetime"]), inner)
    ),
    max_leaves=4,
)


def places(node):
    for key in (
        node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    ):
        yield node, key
        yield from places(node[key])


@contextmanager
def capped():
    """Far above what a load takes, to catch only work and memory that run away."""
    started = time.thread_time()
    tracemalloc.start()
    try:
        with suppress(ValueError):
            yield
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20e6
    assert time.thread_time() - started < 5


def assert_refused_or_whole(load, saved):
    with capped():
        assert load().to_dict() == sr.from_dict(saved).to_dict()


def blank(stored, layout):
    return ""


def damage(saved, data):
    damaged = copy.deepcopy(saved)
    spots = list(places(damaged))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(junk)
    else:
        del node[key]
    return damaged


@every_sample
@many
@given(data=st.data())
def test_any_value_replaced_or_removed(path, data):
    saved = json.loads(path.read_text())
    damaged = damage(saved, data)
    assert_refused_or_whole(lambda: sr.from_dict(damaged), saved)


@every_sample
@many
@given(data=st.data())
def test_damage_under_a_matching_checksum_is_refused_or_gives_a_usable_state(path, data):
    saved = json.loads(re.sub(r'"checksum": "\w+"', '"checksum": ""', path.read_text()))
    damaged = damage(saved, data)
    with mock.patch.object(documents, "_checksum", blank), capped():
        state = sr.from_dict(damaged)
        try:
            repr(state)
            assert pickle.loads(pickle.dumps(state)).to_dict() == state.to_dict()
            json.dumps(state.to_dict(), allow_nan=False)
            state = state.total() if isinstance(state, sr.Shards) else state
            if isinstance(state, Scorecard):
                print_tables(sums_of(state), 1, Degradations(sums_of(state)))
                print_json(pages(sums_of(state), 1))
        except ValueError as error:
            assert "overflow" in str(error)  # noqa: PT017


def test_a_few_bytes_cannot_claim_much_memory():
    wide = sr.LeastSquares(["x"]).to_dict() | {"features": list(range(5000))}
    with capped(), pytest.raises(ValueError, match="do not match its features"):
        sr.from_dict(wide)


@every_sample
@many
@given(data=st.data())
def test_any_bytes_changed_or_cut(path, tmp_path, data):
    content = path.read_bytes()
    at = data.draw(st.integers(0, len(content)))
    tail = content[at + data.draw(st.integers(0, 9)) :] if data.draw(st.integers(0, 5)) else b""
    (tmp_path / "state").write_bytes(
        content[:at] + data.draw(st.sampled_from([b"", b"7", b"-", b"e9", b"\xff"])) + tail
    )
    assert_refused_or_whole(lambda: sr.load(tmp_path / "state"), json.loads(content))


@every_sample
@given(data=st.data())
def test_any_packed_byte_of_a_pickle_changed(path, data):
    state = pickle.loads(path.with_suffix(".pickle").read_bytes())
    restore, (fields,) = state.__reduce__()
    for name, value in fields.items():
        if isinstance(value, bytes) and value:
            at = data.draw(st.integers(0, len(value) - 1))
            damaged = fields | {
                name: value[:at] + data.draw(st.binary(max_size=1)) + value[at + 1 :]
            }
            assert_refused_or_whole(lambda damaged=damaged: restore(damaged), state.to_dict())


def test_deep_nesting_is_refused_in_a_few_words():
    key, shards = [], sr.Shards().to_dict()
    for _ in range(5000):
        key, shards = [key], shards | {"names": [0], "shards": [shards]}
    for saved in (sr.Grouped().to_dict() | {"keys": [key]}, shards):
        with pytest.raises(ValueError, match="damaged") as refusal:
            sr.from_dict(saved)
        assert len(str(refusal.value)) < 500
