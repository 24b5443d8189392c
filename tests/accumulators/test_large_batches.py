import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import hostile
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_exact

import streamr2 as sr
from streamr2.accumulators import summing
from streamr2.kernel import threads as threading


@pytest.fixture(scope="module")
def million():
    rng = np.random.default_rng(0)
    y = 1e15 + rng.integers(0, 40, 1_200_001) / 8
    return y, y + rng.integers(-3, 5, len(y)) / 8


def tallied(y, p):
    """The same rows, with equal ones folded into a weight so that the oracle stays quick."""
    pairs, counts = np.unique(y + 1j * p, return_counts=True)
    return list(zip(pairs.real.tolist(), pairs.imag.tolist(), counts.tolist(), strict=True))


@settings(max_examples=8)
@given(rows=hostile.shaped_rows(4000, 9000))
def test_batches_of_several_blocks_equal_the_oracle(each_kernel, rows):
    assert_exact(sr.score(*hostile.columns(rows)), rows)


def test_a_million_rows_keep_their_digits(each_kernel, million):
    assert_exact(sr.score(*million), tallied(*million), n=len(million[0]))


def test_a_long_stream_of_single_rows_keeps_its_digits(million):
    acc = sr.Accumulator()
    for y, p in zip(*(column.tolist() for column in million), strict=True):
        acc.update(y, p, 0.1)
    rows = [(y, p, count * Fraction(0.1)) for y, p, count in tallied(*million)]
    assert_exact(acc, rows, n=len(million[0]))


def test_a_constant_stays_constant_through_blocks_and_threads(each_kernel, million):
    weight = np.random.default_rng(0).random(len(million[1]))
    assert sr.score(np.full(len(weight), 0.1), million[1], weight).m2_true == 0


def test_the_bits_do_not_depend_on_the_number_of_threads(million, monkeypatch):
    results = []
    for threads in (1, 2, 3):
        monkeypatch.setattr(threading, "thread_limit", lambda threads=threads: threads)
        results.append(sr.score(*million).to_dict())
    assert results[0] == results[1] == results[2]


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threading.thread_limit() == 1


def test_a_bad_row_in_another_thread_is_named(million):
    p = million[1].copy()
    p[1_100_000] = np.inf
    with pytest.raises(ValueError, match=r"y_pred\[1100000\] is inf"):
        sr.score(million[0], p)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_a_fork(million):
    here = sr.score(*million)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(sr.score, million).get(60).to_dict() == here.to_dict()


def test_sums_that_overflow_only_together_are_refused():
    acc = sr.score([0, 2e153], [0, 2e153])
    with pytest.raises(ValueError, match="overflow"):  # noqa: PT012
        for _ in range(9):
            before = acc.to_dict()
            acc += acc
    assert acc.to_dict() == before


def test_callers_that_come_together_get_the_bits_of_one_alone(million):
    def bits(rows):
        groups = sr.Grouped()
        groups.update_many(np.arange(rows) % 7, *(column[:rows] for column in million))
        return sr.score(*(column[:rows] for column in million)).to_dict(), groups.to_dict()

    sizes = [40_000, 100_000, 600_000] * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(bits, sizes)) == list(map(bits, sizes))


def test_threads_raise_the_first_item_s_error_and_can_be_interrupted():
    def work(item):
        time.sleep(0.02 if item == 3 else 0)
        if item in (3, 90):
            raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 3"):
        threading.in_threads(work, range(100), 4)
    begun = []

    def interrupt(item):
        begun.append(item)
        if item == 0:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        threading.in_threads(interrupt, range(1000), 4)
    assert len(begun) < 1000
    assert threading.in_threads(abs, [-1, 2, -3], 4) == [1, 2, 3]


@pytest.fixture(params=["piles", "runs"])
def each_grouping(request, monkeypatch):
    monkeypatch.setattr(summing, "MOST_PILES", summing.MOST_PILES * (request.param == "piles"))


@settings(max_examples=25)
@given(rows=hostile.shaped_rows(0, 1500))
def test_long_groups_equal_the_oracle(each_grouping, rows):
    groups = sr.Grouped()
    groups.update_many(np.arange(len(rows)) % 2, *hostile.columns(rows))
    for key, state in groups.items():
        assert_exact(state, rows[key::2])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [1, 50, 512, 513])
def test_uneven_groups_with_gaps_keep_their_own_rows(each_kernel, million, count, weighted):
    rng = np.random.default_rng(count)
    y, p = (column[:300_000].copy() for column in million)
    keys = (count * rng.random(len(y)) ** 3).astype(int)
    weight = rng.integers(3, size=len(y)) if weighted else np.ones(len(y), int)
    p[rng.integers(len(y), size=999)] = np.nan
    groups = sr.Grouped(nan_policy="omit")
    groups.update_many(keys, y, p, weight if weighted else None)
    assert len(groups) == count
    for key in {0, count // 2, count - 1}:
        own = (keys == key) & (weight > 0)
        counted = own & ~np.isnan(p)
        rows = tallied(*(column[counted].repeat(weight[counted]) for column in (y, p)))
        assert_exact(groups[key], rows, n=int(counted.sum()))
        assert groups[key].n_skipped == own.sum() - counted.sum()
    before, y[-1] = groups.to_dict(), np.inf
    with pytest.raises(ValueError, match=r"y_true\[299999\] is inf"):
        groups.update_many(keys, y, p)
    assert groups.to_dict() == before


@settings(max_examples=25)
@given(
    columns=st.lists(hostile.shaped_rows(300, 300), min_size=3, max_size=3),
    length=st.sampled_from([1, 2, 33, 300]),
    order=st.sampled_from("CF"),
)
def test_wide_batches_equal_the_oracle(each_kernel, columns, length, order):
    picks = np.arange(35) % 3
    y, p = (np.array(columns)[picks, :length, part].T.copy(order) for part in (0, 1))
    y[0, 20], outputs = np.nan, sr.MultiOutput(nan_policy="omit")
    outputs.update_many(y, p)
    for k in (0, 1, 17, 20, 34):
        rows = columns[picks[k]][k == 20 : length]
        assert_exact(outputs[k], [(true, pred, 1) for true, pred, _ in rows])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_in_the_midst_of_shared_work_finishes_it():
    children = []

    def work(item):
        if item == 0:
            children.append(os.fork())
        time.sleep(0.001)
        return item

    is_whole = threading.in_threads(work, range(40), 4) == list(range(40))
    if children == [0]:
        os._exit(not is_whole)
    assert (is_whole, os.waitpid(children[0], 0)[1]) == (True, 0)


@pytest.mark.parametrize(
    ("first", "then"), [((0.96, 0.29), (0.84, 0.09)), ((0.41, 0.43), (0.44, 0.49))]
)
def test_a_step_between_two_levels_keeps_its_digits(each_grouping, first, then):
    """Equal terms all round the same way, and explained variance multiplies that."""
    for before, after in [(6, 14), (20, 26), (79, 147), (79, 168), (141, 64), (400, 900)]:
        y, p = np.array([first] * before + [then] * after).T
        groups, window = sr.Grouped(), sr.Rolling(len(y))
        groups.update_many([0] * len(y), y, p)
        window.update_many(y, p)
        for state in (groups[0], window):
            assert_exact(state, [(*first, before), (*then, after)], n=len(y))
