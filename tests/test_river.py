import copy
import doctest
import math
import pickle
from datetime import datetime, timedelta
from pathlib import Path

import hostile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import P, Y, assert_exact
from river import (
    datasets,
    evaluate,
    linear_model,
    metrics,
    model_selection,
    optim,
    preprocessing,
    utils,
)

import streamr2.river
from streamr2.accumulators.stores import learning_loop
from streamr2.river import MAE, MAPE, MSE, R2, RMSE, RMSLE, SMAPE, AdjustedR2, PearsonR2

ROWS = list(zip(Y, P, strict=True))
VALUES = st.sampled_from([0.1, 0.3, 2.0, 1e14])


def model(rate=0.01):
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))


def fed(metric, rows=ROWS):
    for row in rows:
        metric.update(*row)
    return metric


@pytest.mark.parametrize(
    ("metric", "value", "bigger_is_better"),
    [
        (R2(), 121 / 131, True),
        (R2(window=4), 91 / 107, True),
        (AdjustedR2(2), 343 / 393, True),
        (AdjustedR2(1, window=4), 83 / 107, True),
        (PearsonR2(), 9075 / 9694, True),
        (MSE(), 5 / 6, False),
        (MAPE(window=2), 100 * (1 / 9 + 1 / 12) / 2, False),
        (RMSE(), (5 / 6) ** 0.5, False),
        (MAE(nan_policy="omit"), 5 / 6, False),
    ],
    ids=str,
)
def test_each_is_a_river_metric_that_clones_and_pickles(metric, value, bigger_is_better):
    assert isinstance(metric, metrics.base.RegressionMetric)
    assert metric.works_with(model())
    assert metric.bigger_is_better == bigger_is_better
    clone = fed(metric, ROWS[:3]).clone()
    assert clone.get() == 0.0
    for twin in (pickle.loads(pickle.dumps(metric)), copy.deepcopy(metric), fed(clone, ROWS[:3])):
        assert fed(twin, ROWS[3:]).get() == pytest.approx(value, rel=1e-14)


def test_progressive_validation_of_a_bundle_agrees_with_rivers_metrics():
    ours, theirs = R2() + MAE() + RMSE(), metrics.R2() + metrics.MAE() + metrics.RMSE()
    for bundle in (ours, theirs):
        evaluate.progressive_val_score(datasets.TrumpApproval(), model(), bundle)
    assert isinstance(ours, metrics.base.Metrics)
    assert ours.get() == pytest.approx(theirs.get(), rel=1e-10)


@pytest.mark.parametrize(
    "select",
    [
        model_selection.GreedyRegressor,
        lambda *a: model_selection.SuccessiveHalvingRegressor(*a, 900),
    ],
)
def test_model_selection_picks_what_it_picks_with_rivers_metric(select):
    winners = []
    for metric in (R2(), metrics.R2()):
        selector = select([model(rate) for rate in (1e-4, 0.02, 0.3)], metric)
        evaluate.progressive_val_score(datasets.TrumpApproval(), selector, MAE())
        winners.append(selector.best_model["LinearRegression"].optimizer.learning_rate)
    assert winners[0] == winners[1]


@pytest.mark.parametrize("name", ["MacroAverage", "MicroAverage", "PerOutput"])
def test_multi_output_wrappers_agree_with_rivers_metric(name):
    rows = [({"a": y, "b": 3 * p}, {"a": p, "b": 2 * y}) for y, p in ROWS]
    ours, theirs = (fed(getattr(metrics.multioutput, name)(m), rows) for m in (R2(), metrics.R2()))
    assert repr(ours) == repr(theirs)


def test_accumulators_merge_and_diagnose():
    merged = fed(R2(), ROWS[:2]).accumulator + fed(MSE(window=4)).accumulator
    assert merged.diagnose().r2 == pytest.approx(121 / 131, rel=1e-14)


@given(st.lists(st.tuples(VALUES, VALUES, st.sampled_from([0, 1, 2.5]))), st.integers(1, 5))
def test_rivers_rolling_is_exact_after_every_row(rows, size):
    window = utils.Rolling(R2, size)
    for count, (y, p, w) in enumerate(rows, 1):
        window.update(y, p, w=w)
        assert_exact(window.accumulator, rows[:count][-size:])
        window = pickle.loads(pickle.dumps(window))


@given(st.lists(st.tuples(st.integers(0, 12), VALUES, VALUES)))
def test_rivers_time_rolling_is_exact_with_ties_and_late_rows(rows):
    window, held, latest = utils.TimeRolling(R2, timedelta(days=3)), [], -1
    for day, y, p in rows:
        window.update(y, p, t=datetime(2024, 1, 1 + day))
        held.append((day, y, p))
        if day > latest:  # river drops old rows only when time moves on
            latest, held = day, [row for row in held if row[0] > day - 3]
        assert_exact(window.accumulator, [row[1:] for row in held])


@pytest.mark.parametrize("first_rows", [(1, 2, 3), (1, 1, 3)])
@pytest.mark.parametrize("carry", [lambda window: window, copy.deepcopy])
def test_rivers_rolling_carries_on_after_a_refused_row(first_rows, carry):
    window = utils.Rolling(metrics.base.Metrics, 3, metrics=[MSE(), MAE()])
    fed(window, [(y, 0) for y in first_rows])
    for _ in range(2):
        with pytest.raises(ValueError, match="missing"):
            window.update(40, None)
    for metric in fed(carry(window), [(4, 0)]).obj:
        assert_exact(metric.accumulator, [(y, 0) for y in (*first_rows[1:], 4)])


def test_a_window_of_any_size_reverts_and_the_metric_stays_small():
    rows = np.random.default_rng(0).normal(size=(300_000, 2))
    window = fed(utils.Rolling(MSE, 299_000), rows.tolist())
    assert window.get() == pytest.approx(np.mean(np.diff(rows[1000:]) ** 2), rel=1e-13)
    assert len(pickle.dumps(window.obj)) < 4000


@given(hostile.rows, hostile.rows)
def test_reverted_rows_leave_no_trace(kept, gone):
    metric = fed(R2(), gone + kept)
    for row in gone:
        metric.revert(*row)
    assert_exact(metric.accumulator, kept)
    assert_exact(pickle.loads(pickle.dumps(metric)).accumulator, kept)


@pytest.mark.parametrize("kind", [MAPE, SMAPE, RMSLE])
def test_percentage_metrics_agree_with_rivers_zeros_and_all(kind):
    rows = [(1e9, 1e-9), *ROWS, (0, 2), (0, 0), (3, 0)]
    theirs = getattr(metrics, kind.__name__)
    assert fed(kind(), rows).get() == pytest.approx(fed(theirs(), rows).get(), rel=1e-12)
    for window in (kind(window=5), utils.Rolling(kind, 5)):
        assert fed(window, rows).get() == pytest.approx(fed(theirs(), rows[-5:]).get(), rel=1e-12)


@pytest.mark.parametrize("kind", [R2, MAE, MAPE, RMSLE])
@pytest.mark.parametrize("wild", [math.inf, math.nan, -1e200])
def test_a_diverged_prediction_reads_worst_until_it_leaves(kind, wild):
    for window in (kind(window=3), utils.Rolling(kind, 3)):
        fed(window, [*ROWS, (1, wild), (2, wild), *ROWS[:2]])
        window = pickle.loads(pickle.dumps(window))
        assert window.get() == (-math.inf if kind is R2 else math.inf)
        assert fed(window, ROWS[2:3]).get() == pytest.approx(fed(kind(), ROWS[:3]).get(), 1e-13)
        with pytest.raises(ValueError, match="y_true"):
            window.update(math.inf, wild)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_diverging_candidate_does_not_end_the_search():
    wild = linear_model.LinearRegression(optim.SGD(1e150))
    selector = model_selection.GreedyRegressor([model(0.02), wild], R2())
    evaluate.progressive_val_score(datasets.TrumpApproval(), selector, MAE())
    assert selector.best_model is not wild


def test_progressive_validation_reports_each_window():
    bundle = R2() + R2(window=100) + R2(window=100).clone({"window": 10})
    *_, last = evaluate.iter_progressive_val_score(
        datasets.TrumpApproval(), model(), bundle, step=500
    )
    assert {"R2", "R2_last_100", "R2_last_10"} <= last.keys()


def test_a_row_that_was_never_added_cannot_be_reverted():
    with pytest.raises(ValueError, match="does not hold"):
        fed(R2()).revert(40, 0)


def frozen(version):
    samples = Path(__file__).with_name("saving") / "samples"
    return pickle.loads((samples / f"v{version}_river_metrics.pickle").read_bytes())


@pytest.mark.parametrize(
    ("name", "held", "value"),
    [
        ("plain", ROWS, 121 / 131),
        ("adjusted", ROWS, 343 / 393),
        ("window", ROWS[3:], 1),
        ("mape", ROWS, 100 * (1 / 2 + 1 / 5 + 1 / 7 + 1 / 9 + 1 / 12) / 6),
        ("smape_window", ROWS[3:], 200 * (1 / 15 + 1 / 17 + 1 / 23) / 3),
        ("rmsle_rolling", ROWS[3:], math.hypot(*map(math.log, (8 / 9, 10 / 9, 13 / 12))) / 3**0.5),
        ("rolling", ROWS[3:], 29 / 38),
        ("diverged", ROWS[3:], 1),
        ("refused", ROWS[3:], 1),
    ],
)
def test_a_metric_pickled_by_0_2_0_after_four_rows_carries_on(name, held, value):
    metric = frozen(2)[name]
    assert (metric.get() == math.inf) == (name == "diverged")
    assert fed(metric, ROWS[4:]).get() == pytest.approx(value, rel=1e-14)
    assert_exact(metric.accumulator, held)


@pytest.mark.parametrize("carry", [lambda window: window, copy.deepcopy])
@pytest.mark.parametrize("refusals", [0, 2])
def test_a_bundle_pickled_by_0_2_0_after_a_refused_row_carries_on(carry, refusals):
    window = carry(frozen(2)["refused_bundle"])
    for _ in range(refusals):
        with pytest.raises(ValueError, match="missing"):
            window.update(40, None)
    for count in (5, 6):
        for metric in fed(window, [ROWS[count - 1]]).obj:
            assert_exact(metric.accumulator, ROWS[count - 3 : count])


def test_the_metrics_pickled_by_0_1_0_carry_on():
    old = frozen(1)
    assert_exact(fed(old["plain"], ROWS[:2]).accumulator, ROWS + ROWS[:2])
    for name in ("window", "rolling"):
        assert_exact(fed(old[name], ROWS[:2]).accumulator, ROWS[4:] + ROWS[:2])


def refuse(metric):
    with pytest.raises(ValueError, match="missing"):
        metric.update(math.nan, 1)


@pytest.mark.parametrize(
    "refuser",
    [
        lambda metric: metric,
        lambda metric: MAE(),
        lambda metric: fed(utils.Rolling(MAE, 2)),
    ],
    ids=["itself", "another metric", "another window"],
)
@pytest.mark.parametrize("carry", [lambda metric: metric, copy.deepcopy])
def test_a_refusal_between_two_equal_reverts_changes_nothing(refuser, carry):
    metric = fed(MAE(), [(1, 9), (1, 9), (5, 5)])
    metric.revert(1, 9)
    refuse(refuser(metric))
    metric = carry(metric)
    metric.revert(1, 9)
    assert (metric.get(), metric.accumulator.n) == (0.0, 1)


def test_a_lone_metric_that_0_2_0_pickled_after_a_refusal_reverts_an_equal_row():
    metric = frozen(2)["refused_alone"]
    metric.revert(1, 9)
    assert_exact(metric.accumulator, [(5, 5)])


@given(
    st.lists(st.sampled_from([(1, 9), (1, 9), (5, 5), (math.nan, 1), (math.inf, 1)])),
    st.lists(st.sampled_from(["raise", "omit"]), min_size=1, max_size=3),
    st.integers(1, 3),
)
def test_every_member_of_a_rolling_bundle_holds_the_windows_rows(rows, policies, size):
    members = [
        kind(nan_policy=policy) for kind, policy in zip((MAE, MAPE, R2), policies, strict=False)
    ]
    window, held = utils.Rolling(metrics.base.Metrics, size, metrics=members), []
    for y, p in rows:
        held = held[1:] if len(held) == size else held
        if math.isinf(y) or (math.isnan(y) and "raise" in policies):
            with pytest.raises(ValueError, match="y_true"):
                window.update(y, p)
        else:
            window.update(y, p)
            held.append((y, p))
        for metric in window.obj:
            assert_exact(metric.accumulator, [row for row in held if not math.isnan(row[0])])
        window = pickle.loads(pickle.dumps(window))


def test_rivers_own_metric_in_a_rolling_bundle_also_survives_our_refusal():
    window = fed(utils.Rolling(metrics.base.Metrics, 2, metrics=[MAE(), metrics.MAE()]))
    refuse(window)
    assert fed(window, [(0, 5)]).get() == pytest.approx([3, 3], rel=1e-14)


def test_a_rolling_multi_output_wrapper_carries_on_after_a_refused_row():
    rows = [({"a": y, "b": y}, {"a": p, "b": p}) for y, p in ROWS]
    window = fed(utils.Rolling(metrics.multioutput.MicroAverage, 2, metric=MAE()), rows[:5])
    with pytest.raises(ValueError, match="missing"):
        window.update({"a": math.nan, "b": 1}, {"a": 1, "b": 1})
    assert_exact(fed(window, rows[5:]).obj.metric.accumulator, 2 * ROWS[4:])


def test_rivers_time_rolling_reverts_equal_rows_after_a_refusal():
    window = utils.TimeRolling(MAE, timedelta(days=2))
    for day in (1, 1, 2, 3):
        window.update(1, 9, t=datetime(2024, 1, day))
    with pytest.raises(ValueError, match="missing"):
        window.update(math.nan, 1, t=datetime(2024, 1, 4))
    window.update(5, 5, t=datetime(2024, 1, 9))
    assert_exact(window.accumulator, [(5, 5)])


def test_a_refusal_while_an_unrelated_window_reverts_leaves_that_window_alone():
    class Meddler(MSE):
        def revert(self, y_true, y_pred):
            refuse(MAE())
            super().revert(y_true, y_pred)

    window = fed(utils.Rolling(Meddler, 3))
    assert [row for row, _ in window.window] == ROWS[3:]
    assert_exact(window.accumulator, ROWS[3:])


@pytest.mark.parametrize("module", [streamr2.river, learning_loop], ids=["river", "compiled"])
def test_docstring_examples(module):
    results = doctest.testmod(module)
    assert results.attempted > 0 == results.failed
