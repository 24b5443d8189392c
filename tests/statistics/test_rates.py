"""Quick versions of benchmarks/rates.py. Their bounds allow for the fewer rounds."""

import numpy as np
import pytest
import streams


@pytest.mark.parametrize("law", streams.LAWS)
@pytest.mark.parametrize(("rows", "rho"), [(200, 0), (2000, 0.9)])
def test_intervals_cover(law, rows, rho):
    r2, mse, *others = streams.coverage(law, rows, rho, 300)
    assert 0.89 <= r2 <= 0.995
    assert mse >= 0.85
    assert all(0.89 <= share <= 0.995 for share in others)


def test_ties_seldom_have_a_winner_and_a_real_lead_soon_has():
    assert np.isfinite(streams.hours_to_a_winner((1, 1), 12)).sum() <= 2
    assert 24 <= np.median(streams.hours_to_a_winner((1.44, 0.56), 25)) <= 32


def test_false_alarms_are_rare():
    cases = zip(streams.LAWS, (6, 30, 120, 120), ("plain", "daily", "shocks", "plain"), strict=True)
    assert np.mean([streams.false_episodes(*case, 8, every=4) for case in cases]) <= 0.5


@pytest.mark.parametrize("cause", ["offset", "gain", "noise"])
def test_a_doubled_mse_is_caught_within_three_hours_and_explained(cause):
    assert np.mean([streams.caught(law, cause, 10)[1] for law in streams.LAWS]) >= 0.9


def test_one_segment_of_twenty_is_named_and_no_other():
    assert [list(streams.named(law, 2)) for law in streams.LAWS] == [[1, 0]] * 4
