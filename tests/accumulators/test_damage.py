"""Fuzzes the loaders: a damaged state is refused, or else is the state that was saved."""

import copy
import json
import pickle
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamr2 as sr
import streamr2.river

SAMPLES = sorted(Path(__file__).with_name("saved").glob("*.json"))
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


def assert_refused_or_whole(load, saved):
    tracemalloc.start()
    try:
        restored = load()
    except ValueError:
        return
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6
    assert restored.to_dict() == saved


@every_sample
@many
@given(data=st.data())
def test_any_value_replaced_or_removed(path, data):
    saved = json.loads(path.read_text())
    damaged = copy.deepcopy(saved)
    spots = list(places(damaged))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(junk)
    else:
        del node[key]
    assert_refused_or_whole(lambda: sr.from_dict(damaged), saved)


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
