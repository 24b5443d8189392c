import json
import math
from datetime import UTC, datetime, timedelta

import hostile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, assert_close, assert_exact

import streamr2 as sr

NAMES = ["r2", "pearson_r", "mse", "mae"]
SPANS = [{}, {"window": 1}, {"window": 3}, {"window": 20}, {"half_life": 4.5}, {"half_life": 0.3}]


def assert_reads(found, row, want, digits=13):
    for name in NAMES:
        value = getattr(want, name)
        value = None if value is None or value != value else value
        assert_close(name, found[name][row], value, value if name[0] == "m" else None, digits)


def new(span):
    kind = sr.Rolling if "window" in span else sr.Decaying if span else sr.Accumulator
    return kind(*span.values(), nan_policy="omit")


@pytest.mark.parametrize("span", SPANS, ids=str)
@given(rows=hostile.rows, data=st.data())
def test_a_curve_is_what_the_row_by_row_types_read(span, rows, data):
    gaps = data.draw(st.lists(st.sampled_from([(math.nan, 1, 1), (1e300, 2, 0)]), max_size=2))
    rows = data.draw(st.permutations([*rows, *gaps]))
    keys = data.draw(st.none() | st.just([row % 3 == 0 for row in range(len(rows))]))
    found = sr.curve(*hostile.columns(rows), by=keys, metrics=NAMES, nan_policy="omit", **span)
    states = {key: new(span) for key in (False, True)}
    for place, row in enumerate(rows):
        state = states[bool(keys and keys[place])]
        state.update(*row)
        assert_reads(found, place, state, 10 if "half_life" in span else 13)


@pytest.mark.parametrize("window", [None, 10, 1000, 100_000])
def test_long_curves_keep_their_digits_and_forget_outliers(window):
    rng = np.random.default_rng(0)
    y = 1.7e9 + rng.normal(size=500_000)
    y[::131_072], y[200_000:201_500] = 1e14, 0.1
    p = y + 0.1
    found = sr.curve(y, p, window=window, metrics=NAMES)
    for row in (5, 65_536, 131_072, 131_082, 201_400, 262_143, 400_000, 499_999):
        held = slice(max(0, row + 1 - (window or len(y))), row + 1)
        assert_reads(found, row, sr.score(y[held], p[held]))
    assert math.isnan(found["r2"][201_400]) == (window in (10, 1000))


@given(rows=hostile.rows, data=st.data())
def test_spans_of_time(rows, data):
    steps = st.lists(st.sampled_from([0, 1, 2, 7]), min_size=len(rows), max_size=len(rows))
    times = 1.7e9 + np.cumsum(data.draw(steps))
    rolling, decayed = (
        sr.curve(*hostile.columns(rows), time=times, metrics=NAMES, **{span: "3s"})
        for span in ("window", "half_life")
    )
    for row, now in enumerate(times):
        past = list(zip(rows[: row + 1], times, strict=False))
        assert_reads(rolling, row, Exact([values for values, time in past if time > now - 3]))
        faded = [(y, p, w * 2 ** ((time - now) / 3)) for (y, p, w), time in past]
        assert_reads(decayed, row, Exact(faded), 10)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": "1h", "time": [5, 9, 4], "by": "aba"}, r"time\[2\] goes back"),
        ({"window": "1h"}, "needs `time`"),
        ({"window": 0}, "1 or more"),
        ({"window": 2, "half_life": 2}, "not both"),
        ({"metrics": ["mape"]}, "no metric"),
    ],
)
def test_a_refusal_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        sr.curve(
            [1, 2, 3], [1, 2, 3], **{n: list(v) if n == "by" else v for n, v in options.items()}
        )


@given(rows=hostile.rows, data=st.data())
def test_decay_by_time_in_any_order_and_any_parts(rows, data):
    times = [1.7e9 + data.draw(st.integers(0, 40 * 60)) / 4 for _ in rows]
    first, second = sr.Decaying("1m"), sr.Decaying(timedelta(seconds=60))
    cut = data.draw(st.integers(0, len(rows)))
    for row, time in zip(rows[:cut], times, strict=False):
        first.update(*row, time=datetime.fromtimestamp(time, UTC))
    stamps = (np.array(times[cut:]) * 1000).astype("M8[ms]")
    second.update_many(*hostile.columns(rows[cut:]), time=stamps)
    merged = sr.from_dict(json.loads(json.dumps(sr.merge([first, second]).to_dict())))
    now = max((time for row, time in zip(rows, times, strict=True) if row[2]), default=0)
    faded = [
        (y, p, w and w * 2 ** ((t - now) / 60)) for (y, p, w), t in zip(rows, times, strict=True)
    ]
    assert_exact(merged, faded, 10)


def test_years_of_silence_neither_overflow_nor_underflow():
    rows = [(1e9, 0, 0.0), (1, 2, 1e9), (3, 5, 1e9), (-1e9, 0, 5.0), (1, 1, None)]
    alone, batch = (sr.Decaying("1s", nan_policy="omit") for _ in range(2))
    for y, p, time in rows:
        alone.update(y, p, time=time)
    y, p, times = zip(*rows, strict=True)
    batch.update_many(y, p, time=times)
    for state in (alone, batch, sr.from_dict(alone.to_dict())):
        assert (state.n, state.n_skipped, state.weight, state.r2) == (4, 1, 2, -1.5)
    with pytest.raises(ValueError, match="half_life"):
        alone + sr.Decaying("2s")


@pytest.mark.parametrize("seconds", [3, 5000, 90_000])
def test_long_curves_by_time_do_not_show_where_they_were_cut(seconds):
    rng = np.random.default_rng(0)
    times, (y, p) = rng.integers(0, 3, 400_000).cumsum(), rng.normal(size=(2, 400_000))
    stamps = (1000 * times).astype("M8[ms]")
    found = sr.curve(y, p, window=f"{seconds}s", time=stamps, metrics=NAMES)
    for row in (65_535, 65_536, 131_072, 131_073, 393_216, 399_999):
        held = slice(np.searchsorted(times, times[row] - seconds, "right"), row + 1)
        assert_reads(found, row, sr.score(y[held], p[held]))
