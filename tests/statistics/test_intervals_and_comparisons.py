import math
import pickle

import numpy as np
import pytest
from streams import HOUR, stream, timeline_of

import streamr2 as sr

TIMES, Y, P = stream(np.random.default_rng(1), "normal", 120, "plain", 15)
LAST = TIMES >= 15 * 24 * HOUR - HOUR


@pytest.mark.parametrize(
    ("scale", "offset", "weight"), [(1e-100, 0, 1e-50), (1e100, 0, 1e50), (1, 1e9, 0.1)]
)
def test_results_do_not_depend_on_unit_offset_or_the_scale_of_weights(scale, offset, weight):
    def results(y, p, weight):
        a, b = timeline_of(TIMES, y, p, weight), timeline_of(TIMES, y, (p + y) / 2, weight)
        return sr.compare(a, b).winner, sr.interval(a.series("6h"))

    got = results(Y * scale + offset, P * scale + offset, np.full(len(Y), weight))
    assert got == ("b", pytest.approx(results(Y, P, None)[1], rel=1e-6))


def test_perfect_models_and_constant_targets_have_no_interval():
    assert math.isnan(sr.interval(timeline_of(TIMES, Y, Y).series("1d")).low)
    assert math.isnan(sr.interval(timeline_of(TIMES, 0 * Y, P).series("1d")).low)


def test_an_interval_is_a_pair_that_prints_as_a_sentence():
    days = list(timeline_of(TIMES, Y, P).series("1d").values())
    low, high = result = sr.interval([sr.Accumulator(), *days], "rmse", 0.9)
    assert (low**2, high**2) == pytest.approx(sr.interval(days, "mse", 0.9))
    assert (
        str(pickle.loads(pickle.dumps(result)))
        == f"RMSE is between {low:.4g} and {high:.4g}, with 90% confidence"
    )
    assert str(sr.interval(days[:9])).startswith("no interval")


def test_compare_needs_the_same_rows_and_a_day():
    a = timeline_of(TIMES, Y, P)
    assert sr.compare(a, timeline_of(TIMES[::-1], Y[::-1], P[::-1])).winner is None
    assert str(sr.compare(a, timeline_of(TIMES, Y, P + 1))).startswith("a is better")
    early = TIMES < 23 * HOUR
    assert str(sr.compare(*(timeline_of(TIMES, Y, p, early) for p in (Y, P)))).startswith(
        "no winner yet"
    )
    assert sr.compare(sr.Timeline(), sr.Timeline()).winner is None
    for other in (timeline_of(TIMES, Y, P, ~LAST), timeline_of(TIMES, Y + LAST, P)):
        with pytest.raises(ValueError, match="same rows, but at 1970-01-15 23:"):
            sr.compare(a, other)


def test_a_changed_interval_keeps_its_metric_and_level():
    changed = sr.interval(timeline_of(TIMES, Y, P).series("1d"), "mse", 0.9)._replace(low=0)
    assert str(changed) == f"MSE is between 0 and {changed.high:.4g}, with 90% confidence"
