import os
from contextlib import nullcontext

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import streamr2 as sr

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("default")]


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def frame(log):
    """Twenty partitions, so the tree has two levels, and every fifth empty."""
    rows = log.table.to_pandas(types_mapper=pd.ArrowDtype)
    pieces = [
        piece
        for i in range(0, 240, 60)
        for piece in (rows[:0], *(rows[j : j + 15] for j in range(i, i + 60, 15)))
    ]
    return dd.from_map(lambda piece: piece, pieces, meta=rows[:0])


def test_partitions_equal_the_oracle(log):
    log.check(lambda: frame(log))
    log.check_refusals(lambda: frame(log))


def test_a_worker_killed_mid_job_changes_nothing(log, tmp_path):
    def die_once(piece):
        if 200 in piece["id"].tolist() and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return piece

    log.check(lambda: frame(log).map_partitions(die_once, meta=frame(log)._meta))
    assert (tmp_path / "died").exists()


def test_arrays_may_have_different_or_unknown_chunks():
    y, p, w = 1e9 + np.random.default_rng(0).random((3, 1000))
    want = pytest.approx(sr.score(y, p, w).summary(), rel=1e-13)
    lazy = da.from_array(y, 300)
    assert sr.score(lazy, da.from_array(p[:, None], 70), w).summary() == want
    assert sr.score(lazy[lazy > 0], dd.from_pandas(pd.Series(p), 3), w).summary() == want
    with pytest.raises(ValueError, match="unequal lengths"):
        sr.score(lazy, lazy[1:])


SHUFFLES = {
    "shuffle": lambda f, how: f.shuffle("k", shuffle_method=how),
    "sort": lambda f, how: f.sort_values("k", shuffle_method=how),
    "merge": lambda f, how: f.merge(
        dd.from_pandas(pd.DataFrame({"k": range(50)}), 4),
        on="k",
        shuffle_method=how,
        broadcast=False,
    ),
}


@pytest.mark.parametrize("how", ["disk", "p2p"])
@pytest.mark.parametrize("step", SHUFFLES)
def test_shuffled_columns_are_paired_by_row_or_refused(step, how):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"k": rng.integers(50, size=2000), "y": rng.normal(size=2000)})
    rows["p"], rows["w"] = rows.y + 0.1 * rng.normal(size=2000), rng.random(2000)
    shuffled = SHUFFLES[step](dd.from_pandas(rows, 8), how)
    with dask.config.set(scheduler="threads") if how == "disk" else nullcontext():
        y, p, w = shuffled.y, shuffled.p, shuffled.w
        assert sr.score(y, p, w).r2 == pytest.approx(sr.score(rows.y, rows.p, rows.w).r2, rel=1e-13)
        assert sr.score(y.to_frame(), 2 * p).r2 == pytest.approx(
            sr.score(rows.y, 2 * rows.p).r2, rel=1e-13
        )
        by_row = shuffled.apply(lambda row: row.p, axis=1, meta=("p", float))
        for _ in range(3):
            assert sr.score(y, by_row).r2 == pytest.approx(sr.score(rows.y, rows.p).r2, rel=1e-13)
        for call in (
            lambda: sr.score(y.to_dask_array(), p.to_dask_array()),
            lambda: sr.score(y, rows.p),
            lambda: sr.Accumulator().update_many(y, p),
            lambda: sr.Grouped().update_many(shuffled.k, rows.y, rows.p),
            lambda: sr.MultiOutput().update_many(shuffled[["y", "w"]], shuffled[["p", "w"]]),
            lambda: sr.LeastSquares(["p"]).update_many(shuffled, rows.y),
        ):
            with pytest.raises(ValueError, match="no fixed order"):
                call()


def test_series_that_keep_their_order_are_ordinary_columns():
    rows = dd.from_pandas(pd.DataFrame({"y": [2, 4, 5, 9], "p": [3, 4, 4, 8]}), 2)
    acc = sr.Accumulator()
    acc.update_many(rows.y, rows.p)
    assert (
        acc.r2 == sr.score(rows.y, rows.p.repartition(npartitions=1)).r2 == pytest.approx(23 / 26)
    )
