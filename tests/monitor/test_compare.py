import numpy as np
import pytest

import streamr2 as sr

COUNT = 20_000
RNG = np.random.default_rng(0)
Y = 1e9 + RNG.normal(size=COUNT)
OLD, NEW = Y + 1.2 * RNG.normal(size=COUNT), Y + RNG.normal(size=COUNT)
IDS, CITY = np.arange(COUNT), RNG.choice(["oslo", "rome"], COUNT)
SEEN = {
    "timed out": RNG.random(COUNT) > 0.05,
    "started later": IDS > COUNT // 2,
    "a tenth": RNG.random(COUNT) < 0.1,
}


def load(monitor, now, old, new):
    times = now - 15 * IDS[::-1] - 15.01
    for model, rows, predictions, lag in (("old", old, OLD, 0), ("new", new, NEW, 0.04)):
        monitor.predict_many(
            IDS[rows], predictions[rows], model, {"city": CITY[rows]}, times[rows] + lag
        )
    monitor.label_many(IDS, Y)
    return times


@pytest.mark.parametrize("seen", SEEN.values(), ids=SEEN)
def test_models_are_compared_on_the_ids_that_both_predicted(monitor, clock, seen):
    times, since = load(monitor, clock.now, slice(None), seen), clock.now - 30 * 3600
    for rows, options in [
        (seen, {}),
        (seen & (CITY == "oslo") & (times >= since), {"since": since, "segment": {"city": "oslo"}}),
    ]:
        result = monitor.compare("old", "new", **options)
        want = [sr.score(Y[rows], predictions[rows]).mse for predictions in (OLD, NEW)]
        assert (result.n, [result.mse_a, result.mse_b]) == (
            rows.sum(),
            pytest.approx(want, rel=1e-13),
        )
    assert (monitor.compare("old", "new").winner, monitor.compare("new", "old").winner) == (
        "b",
        "a",
    )
    assert f"on {seen.sum():,} rows" in str(monitor.compare("old", "new"))


def test_divided_traffic_needs_split(monitor, clock):
    load(monitor, clock.now, ~SEEN["a tenth"], SEEN["a tenth"])
    with pytest.raises(ValueError, match=r"no labelled id in common.*split=True"):
        monitor.compare("old", "new")
    result = monitor.compare("old", "new", split=True)
    assert (result.winner, result.n) == ("b", pytest.approx(COUNT, rel=0.01))
    assert result.low < 1.44 - 1 < result.high
    with pytest.raises(ValueError, match="no model 'typo'"):
        monitor.compare("old", "typo")


def test_two_segments_are_compared_hour_by_hour(monitor, clock):
    is_canary, times = SEEN["a tenth"], clock.now - 15 * IDS[::-1] - 15.01
    segment = {"city": CITY, "version": 1 + is_canary}
    monitor.predict_many(IDS, np.where(is_canary, NEW, OLD), "eta", segment, times)
    monitor.label_many(IDS, Y)
    old, new = ("eta", "version=1"), ("eta", {"version": 2})
    result = monitor.compare(old, new, split=True)
    assert (result.winner, result.n) == ("b", pytest.approx(COUNT, rel=0.01))
    assert result.low < 1.44 - 1 < result.high
    in_oslo = monitor.compare(old, new, "2d", {"city": "oslo"}, split=True)
    assert in_oslo.n == pytest.approx(COUNT / 2 * 2 * 86_400 / (15 * COUNT), rel=0.05)
    for other, split, message in [
        (new, False, "pass split=True"),
        (old, True, "both 'eta' 'version=1'"),
        (("eta", "city=oslo"), True, "can share rows"),
        ("eta", True, "can share rows"),
        (("eta", "version=3"), True, "no segment 'version=3'"),
    ]:
        with pytest.raises(ValueError, match=message):
            monitor.compare(old, other, split=split)
