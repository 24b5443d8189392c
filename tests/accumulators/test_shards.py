import pickle

import numpy as np
import pytest
from oracle import P, Y

import streamr2 as sr


def shards(*names):
    held = sr.Shards()
    for name in names:
        held.add(name, sr.score(Y, P))
    return held


def test_overlapping_partial_merges_count_each_shard_once():
    left, right = shards("a", "b"), shards("b", "c")
    union = pickle.loads(pickle.dumps(sum([left, right, left])))
    assert (list(union), union.total(expect=iter("abc")).n, len(left)) == (["a", "b", "c"], 18, 2)


def test_a_refused_union_changes_nothing():
    ours, theirs = shards("b"), shards("a")
    theirs.add("b", sr.score(P, Y))
    with pytest.raises(ValueError, match="shard 'b' came again with other rows"):
        ours += theirs
    assert list(ours) == ["b"]


def test_a_shard_is_a_copy():
    held, acc = sr.Shards(), sr.score(Y, P)
    held.add(0, acc)
    acc.update(1, 1)
    assert held.total().n == 6


@pytest.mark.parametrize(
    ("names", "expect", "message"),
    [
        ("abx", list("abc"), "missing shards: 'c'; unexpected shards: 'x'"),
        ([0, 1, 3], 4, "expected 4 shards, but there are 3: 0, 1, 3; .*missing: 2$"),
        (["p-01.csv", "p-03.csv"], 3, "missing: 'p-02.csv'$"),
        ("ab", 1, "expected 1 shards, but there are 2: 'a', 'b'$"),
        ([], 2, "there are 0"),
    ],
)
def test_total_says_which_shards_are_missing_or_unexpected(names, expect, message):
    with pytest.raises(ValueError, match=message):
        shards(*names).total(expect)


def test_unlike_states_are_refused_on_arrival():
    held = sr.Shards()
    held.add("a", sr.Timeline("1h"))
    with pytest.raises(ValueError, match="shard 'b': cannot merge: bucket is '1h' in one and '5m'"):
        held.add("b", sr.Timeline("5m"))
    for unlike in (sr.Grouped(), sr.Rolling(3), sr.Shards()):
        with pytest.raises(TypeError):
            held.add("b", unlike)
    assert "b" not in held


def test_a_name_is_found_as_it_was_given():
    shards, day = sr.Shards(), np.datetime64("2024-01-01")
    shards.add(day, sr.Accumulator())
    assert (day in shards, [1] in shards) == (True, False)
