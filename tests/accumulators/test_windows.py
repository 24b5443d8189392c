import math

import numpy as np
import pytest
from oracle import P, Y, assert_exact, decayed

import streamr2 as sr


def feed(state, y, p):
    for row in zip(y, p, strict=True):
        state.update(*row)
        state.r2  # noqa: B018
    return state


@pytest.mark.parametrize("outlier", [1e9, 1e14])
def test_window_forgets_an_outlier_that_has_left(outlier):
    window = feed(sr.Rolling(4), [1, outlier, *Y], [1, 1, *P])
    assert (window.r2, window.mse) == pytest.approx((91 / 107, 1), rel=1e-14)


def test_a_window_that_goes_flat_has_no_r2():
    window = feed(sr.Rolling(3), [0.3, 1.9, 0.7, 0.1, 0.1, 0.1], [0.5, 1.1, 0.9, 0.2, 0.4, 0.3])
    assert math.isnan(window.r2)


@pytest.mark.parametrize("size", [1, 2, 5, 33])
def test_the_window_is_right_after_every_row(size):
    rows = np.random.default_rng(size).normal(1e9, 1, (120, 2)).tolist()
    window = sr.Rolling(size)
    for count, row in enumerate(rows, 1):
        window.update(*row)
        assert_exact(window, rows[:count][-size:])


def test_a_batch_longer_than_the_window_leaves_its_tail():
    y, p = np.random.default_rng(0).normal(size=(2, 200_000))
    window = sr.Rolling(50)
    window.update_many(y, p)
    assert_exact(window, list(zip(y[-50:], p[-50:], strict=True)))


@pytest.mark.parametrize("gaps", [slice(0, None, 7), slice(-3000, None), slice(30, None)], ids=str)
def test_a_long_batch_with_gaps_leaves_its_last_counted_rows(gaps):
    y, p, w = np.random.default_rng(0).uniform(1, 2, (3, 5000))
    y[gaps], w[::5] = np.nan, 0
    window = sr.Rolling(50, nan_policy="omit")
    window.update_many(y, p, w)
    assert_exact(window, [row for row in zip(y, p, w, strict=True) if row[0] * row[2] > 0][-50:])
    assert window.n_skipped == np.sum(np.isnan(y) & (w > 0))


@pytest.mark.parametrize("half_life", [1e-9, 0.01, 0.7, 20, 5000, 1e300])
def test_a_long_batch_decays_as_its_rows_would(half_life):
    rng = np.random.default_rng(0)
    (y, p), w = 1e12 + rng.normal(size=(2, 70_000)), 10.0 ** rng.integers(-50, 50, 70_000)
    y[::13], w[::5], w[40_000:43_000], p[-3001] = np.nan, 0, 0, 1e80
    by_row, by_batch = (sr.Decaying(half_life, nan_policy="omit") for _ in range(2))
    for row in zip(y, p, w, strict=True):
        by_row.update(*row)
    for span in (slice(3), slice(3, None)):
        by_batch.update_many(y[span], p[span], w[span])
    assert by_batch.summary() == pytest.approx(by_row.summary(), rel=1e-10, abs=0, nan_ok=True)


def test_a_long_decay_keeps_its_digits():
    y, p = 1e12 + np.random.default_rng(0).normal(size=(2, 300_000))
    recent = feed(sr.Decaying(20), y, p)
    rows = list(zip(y[-2000:], p[-2000:], np.ones(2000), strict=True))
    assert_exact(recent, decayed(20)(rows), digits=10, n=len(y))


@pytest.mark.parametrize("half_life", [1e-9, 0.01, 3, 1e300])
def test_rows_that_decayed_to_nothing_still_save(half_life):
    recent = feed(sr.Decaying(half_life), Y, P)
    for _ in range(4000):
        recent.update(1, 1)
        assert sr.from_dict(recent.snapshot().to_dict()).n == sr.from_dict(recent.to_dict()).n


@pytest.mark.parametrize("window", [sr.Rolling(9), sr.Decaying(9)], ids=repr)
def test_a_snapshot_is_frozen_and_merges_but_a_window_does_not(window):
    before = feed(window, Y, P).snapshot()
    window.update(1, 2)
    assert (before + before).n == 12
    with pytest.raises(TypeError, match="read-only"):
        before.update(1, 2)
    for merging in (lambda parts: parts[0] + parts[1], sum, sr.merge):
        with pytest.raises(TypeError, match="snapshot"):
            merging([window, window])


@pytest.mark.parametrize(
    ("kind", "size"),
    [(sr.Rolling, 0), (sr.Rolling, 10**30), (sr.Decaying, 0), (sr.Decaying, math.nan)],
)
def test_a_bad_size_is_refused(kind, size):
    with pytest.raises(ValueError, match=r"size|half_life"):
        kind(size)


def test_a_duration_is_not_a_number_of_rows():
    with pytest.raises(ValueError, match=r"timedelta64.*number of rows"):
        sr.Rolling(np.timedelta64(5, "m"))
    assert sr.Decaying(np.timedelta64(5, "m")).half_life.total_seconds() == 300


@pytest.mark.parametrize("size", [3, 100])
def test_a_loaded_window_goes_on_with_the_same_bits(size):
    rng, window = np.random.default_rng(size), sr.Rolling(size)
    for _ in range(200):
        twin, rows = sr.from_dict(window.to_dict()), rng.random((2, rng.integers(size)))
        for state in (window, twin):
            state.update_many(*rows)
        assert twin.snapshot().to_dict() == window.snapshot().to_dict()
