import doctest
import inspect
import io
import math
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
import torch
import torchmetrics
from matplotlib import pyplot
from oracle import Exact, assert_close, assert_exact
from torchmetrics import wrappers

import streamr2 as sr
import streamr2.torch as ours
from streamr2.torch import base

GENERATOR = torch.Generator().manual_seed(0)
Y = torch.randn(60, 3, generator=GENERATOR) * torch.tensor([1, 2, 5])
P = Y + torch.randn(60, 3, generator=GENERATOR) + 0.3
every_class = pytest.mark.parametrize("name", ours.__all__)
# Each case has a class, its options, the shape of one row, and the oracle's name for its values.
CASES = [
    ("R2Score", {}, (), "r2"),
    ("R2Score", {"adjusted": 2}, (3,), None),
    ("R2Score", {"multioutput": "raw_values"}, (3,), "r2"),
    ("R2Score", {"multioutput": "raw_values"}, (1,), "r2"),
    ("R2Score", {"multioutput": "variance_weighted"}, (3,), None),
    ("ExplainedVariance", {}, (), "explained_variance"),
    ("ExplainedVariance", {}, (2, 3), None),
    ("ExplainedVariance", {"multioutput": "raw_values"}, (2, 3), "explained_variance"),
    ("ExplainedVariance", {"multioutput": "raw_values"}, (1, 3), "explained_variance"),
    ("ExplainedVariance", {"multioutput": "raw_values"}, (1, 1), "explained_variance"),
    ("ExplainedVariance", {"multioutput": "variance_weighted"}, (2, 3), None),
    ("PearsonCorrCoef", {}, (), "pearson_r"),
    ("PearsonCorrCoef", {}, (1,), "pearson_r"),
    ("PearsonCorrCoef", {"num_outputs": 3}, (3,), "pearson_r"),
    ("MeanSquaredError", {}, (2, 3), "mse"),
    ("MeanSquaredError", {"squared": False, "num_outputs": 3}, (3,), "rmse"),
    ("MeanAbsoluteError", {}, (2, 3), "mae"),
    ("MeanAbsoluteError", {"num_outputs": 3}, (3,), "mae"),
]
every_case = pytest.mark.parametrize(("name", "options", "row", "oracle"), CASES, ids=str)


def both(name, **options):
    return getattr(ours, name)(**options), getattr(torchmetrics, name)(**options)


def batch_of(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    target, noise = torch.randn(2, *shape, generator=generator, dtype=torch.float64)
    return target + noise / 2 + 0.3, target


def rows_of(preds, target, *weight):
    return list(zip(*(t.flatten().tolist() for t in (target, preds, *weight)), strict=True))


def assert_values(found, preds, target, oracle):
    """Each value is checked against the exact one of its own column."""
    columns = (tensor.reshape(-1, found.numel()).T for tensor in (preds, target))
    for got, p, y in zip(found.flatten().tolist(), *columns, strict=True):
        assert_close(oracle, got, getattr(Exact(rows_of(p, y)), oracle))


@pytest.fixture
def figures():
    with matplotlib.rc_context({"backend": "agg"}):
        yield
    pyplot.close("all")


@pytest.mark.parametrize(
    ("name", "options", "columns"),
    [
        ("R2Score", {}, 0),
        ("R2Score", {"adjusted": 2}, slice(3)),
        ("R2Score", {"multioutput": "raw_values"}, slice(3)),
        ("ExplainedVariance", {"multioutput": "variance_weighted"}, slice(3)),
        ("PearsonCorrCoef", {}, 0),
        ("PearsonCorrCoef", {"num_outputs": 3}, slice(3)),
        ("MeanSquaredError", {"squared": False}, slice(3)),
        ("MeanAbsoluteError", {"num_outputs": 3}, slice(3)),
    ],
)
def test_each_agrees_with_torchmetrics(name, options, columns):
    mine, theirs = (getattr(module, name)(**options) for module in (ours, torchmetrics))
    for _ in range(2):
        for batch in zip(P[:, columns].split(25), Y[:, columns].split(25), strict=True):
            torch.testing.assert_close(mine(*batch).float(), theirs(*batch))
        torch.testing.assert_close(mine.clone().compute().float(), theirs.compute())
        mine.reset()
        theirs.reset()


def test_a_collection_shares_one_state():
    metrics = torchmetrics.MetricCollection([ours.R2Score(), ours.MeanSquaredError()])
    for rows in (slice(1), slice(1, 30), slice(30, 60)):
        metrics.update(P[rows, 0], Y[rows, 0])
        want = sr.score(Y[: rows.stop, 0], P[: rows.stop, 0])
        assert metrics.compute()["MeanSquaredError"].item() == pytest.approx(want.mse, rel=1e-13)
    assert metrics["R2Score"].compute().item() == pytest.approx(want.r2, rel=1e-13)
    assert len(metrics.compute_groups) == 1


def test_no_precision_rounds_the_state_and_a_checkpoint_keeps_it():
    y, p = 1.7e9 + Y[:, 0].double(), 1.7e9 + P[:, 0].double()
    model = torch.nn.Sequential(metric := ours.R2Score())
    metric.persistent(True)
    metric.update(p[:30], y[:30])
    model.half().to(torch.bfloat16).to("cpu")
    metric.set_dtype(torch.half)
    torch.save(model.state_dict(), file := io.BytesIO())
    loaded = torch.nn.Sequential(ours.R2Score())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    loaded[0].update(p[30:], y[30:])
    assert loaded[0].compute().item() == pytest.approx(sr.score(y, p).r2, rel=1e-13)


def test_a_mask_over_sequences_in_half_precision():
    y, p = Y.bfloat16().reshape(6, 10, 3), P.bfloat16().reshape(6, 10, 3)
    mask = torch.arange(10).expand(6, 10) < 7
    p[~mask] = torch.nan
    found = ours.R2Score(multioutput="raw_values", num_outputs=3)(p.requires_grad_(), y, mask)
    want = [sr.score(y[mask][:, k].double(), p[mask][:, k].detach().double()).r2 for k in range(3)]
    assert found.tolist() == pytest.approx(want, rel=1e-13)


def test_a_batch_of_another_shape_is_refused():
    (metric := ours.R2Score()).update(P, Y)
    with pytest.raises(RuntimeError, match="shape"):
        metric.update(P[:, :1], Y[:, 0])
    with pytest.raises(ValueError, match="outputs"):
        metric.update(P[:, :2], Y[:, :2])


def test_lightning_on_two_processes_logs_the_value_of_all_the_rows(tmp_path):
    script = Path(__file__).parents[1] / "examples" / "lightning_module.py"
    output = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True, timeout=300)
    logged, direct = map(float, re.findall(r"R² (\S+)", output))
    assert logged == pytest.approx(direct, abs=2e-5)


def test_a_refused_batch_loses_no_earlier_row():
    metric, y = ours.MeanSquaredError(), Y[:, 0].round()
    metric(y + 1, y)
    with pytest.raises(ValueError, match=r"preds\[0\] is NaN; mask it"):
        metric(y * torch.nan, y)
    metric(y, y)
    assert metric.compute().item() == 0.5


@every_class
def test_constructor_and_class_attributes_are_the_originals(name):
    mine, theirs = getattr(ours, name), getattr(torchmetrics, name)
    signatures = [
        [
            (argument.name, argument.default)
            for argument in inspect.signature(kind).parameters.values()
            if argument.kind != argument.KEYWORD_ONLY
        ]
        for kind in (mine, theirs)
    ]
    assert signatures[0] == signatures[1]
    for setting in (
        "is_differentiable",
        "higher_is_better",
        "plot_lower_bound",
        "plot_upper_bound",
    ):
        assert getattr(mine, setting) == getattr(theirs, setting)
        with pytest.raises(RuntimeError, match="const"):
            setattr(mine(), setting, None)
    assert repr(mine()) == repr(theirs())
    assert mine().state_dict() == {}


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("R2Score", "adjusted", -1),
        ("R2Score", "adjusted", 1.5),
        ("R2Score", "multioutput", "mean"),
        ("R2Score", "num_outputs", 0),
        ("R2Score", "unknown", 1),
        ("ExplainedVariance", "multioutput", "mean"),
        ("PearsonCorrCoef", "num_outputs", 0.5),
        ("MeanSquaredError", "squared", 0),
        ("MeanSquaredError", "num_outputs", 0),
        ("MeanAbsoluteError", "num_outputs", 2.0),
    ],
)
def test_a_bad_option_is_a_value_error_that_names_it(name, option, value):
    for module in (ours, torchmetrics):
        with pytest.raises(ValueError, match=option):
            getattr(module, name)(**{option: value})


@every_case
def test_results_have_the_originals_shape_and_the_exact_value(name, options, row, oracle):
    mine, theirs = both(name, **options)
    theirs.set_dtype(torch.float64)
    preds, target = batch_of(24, *row)
    for batch in zip(preds.split(8), target.split(8), strict=True):
        torch.testing.assert_close(mine(*batch), theirs(*batch), rtol=1e-12, atol=0)
        mine = pickle.loads(pickle.dumps(mine))
    mine.update(preds[:0], target[:0])
    torch.testing.assert_close(mine.compute(), theirs.compute(), rtol=1e-12, atol=0)
    assert type(mine.compute()) is torch.Tensor
    if oracle:
        assert_values(mine.compute(), preds, target, oracle)


@pytest.mark.parametrize(
    ("name", "options", "shapes", "kind"),
    [
        *[(name, {}, [(8,), (4,)], RuntimeError) for name in ours.__all__],
        ("R2Score", {}, [(4, 5, 6)] * 2, ValueError),
        ("R2Score", {}, [(4, 5, 1)] * 2, ValueError),
        ("PearsonCorrCoef", {}, [(8, 3)] * 2, ValueError),
        ("PearsonCorrCoef", {}, [(4, 5, 6)] * 2, ValueError),
        ("PearsonCorrCoef", {"num_outputs": 2}, [(8, 3)] * 2, ValueError),
        ("MeanSquaredError", {"num_outputs": 2}, [(8, 3)] * 2, RuntimeError),
        ("MeanAbsoluteError", {"num_outputs": 2}, [(8, 3)] * 2, RuntimeError),
    ],
    ids=str,
)
def test_a_shape_that_the_original_refuses_raises_the_same_type(name, options, shapes, kind):
    mine, theirs = both(name, **options)
    with pytest.raises(kind):
        theirs(*map(torch.ones, shapes))
    with pytest.raises(kind, match="shape"):
        mine(*map(torch.ones, shapes))
    assert not mine.update_called


@pytest.mark.parametrize(
    ("name", "oracle"), [("R2Score", "r2"), ("ExplainedVariance", "explained_variance")]
)
@pytest.mark.parametrize("outputs", [1, 6])
def test_num_outputs_says_how_to_read_images(name, oracle, outputs):
    metric = getattr(ours, name)(multioutput="raw_values", num_outputs=outputs)
    found = metric(*(batch := batch_of(4, 5, 6)))
    assert found.numel() == outputs
    assert_values(found, *batch, oracle)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("PearsonCorrCoef", "pearson_r"), ("MeanSquaredError", "mse"), ("MeanAbsoluteError", "mae")],
)
def test_a_vector_as_long_as_num_outputs_is_one_row(name, oracle):
    metric = getattr(ours, name)(num_outputs=3)
    for row in zip(P, Y, strict=True):
        assert metric(*row).shape == (3,)
    assert_values(metric.compute(), P, Y, oracle)
    with pytest.raises(ValueError, match="num_outputs is 3"):
        metric.update(P[:, 0], Y[:, 0])


@every_class
@pytest.mark.parametrize("argument", ["preds", "target", "weight"])
def test_a_complex_tensor_is_refused(name, argument):
    batch = {"preds": P[:, 0], "target": Y[:, 0], "weight": torch.ones(60)}
    with pytest.raises(ValueError, match=f"{argument} is torch.complex64"):
        getattr(ours, name)().update(**batch | {argument: batch[argument] + 1j})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32, torch.uint8])
def test_any_real_dtype_and_layout_is_scored_exactly(dtype):
    preds, target = ((10 * tensor).abs().to(dtype).T for tensor in (P, Y))
    assert_values(ours.MeanSquaredError()(preds, target), preds, target, "mse")


@pytest.mark.parametrize("options", [{}, {"num_outputs": 1}, {"num_outputs": 3}], ids=str)
@pytest.mark.parametrize("dimensions", range(4))
def test_a_weight_spreads_over_the_dimensions_that_it_lacks(options, dimensions):
    preds, target = batch_of(4, 2, 3)
    weight = batch_of(*preds.shape[:dimensions], seed=1)[0].abs()
    (metric := ours.ExplainedVariance(**options)).update(preds, target, weight)
    spread = weight[(..., *[None] * (3 - dimensions))].expand_as(preds)
    outputs = [metric.accumulator] if options == {"num_outputs": 1} else list(metric.accumulator)
    assert len(outputs) == options.get("num_outputs", 6)
    for k, output in enumerate(outputs):
        assert_exact(
            output, rows_of(*(t.reshape(-1, len(outputs))[:, k] for t in (preds, target, spread)))
        )
    with pytest.raises(ValueError, match="weight has shape"):
        metric.update(preds, target, torch.ones(3))


@pytest.mark.parametrize(
    ("metric", "preds", "target"),
    [
        (ours.R2Score(), [5, 5], [5, 5]),
        (ours.R2Score(), [4, 6], [5, 5]),
        (ours.R2Score(), [4], [5]),
        (ours.R2Score(adjusted=2), [1, 2, 4], [1, 2, 3]),
        (ours.ExplainedVariance(), [5, 5], [5, 5]),
        (ours.PearsonCorrCoef(), [5, 5], [1, 2]),
        (ours.MeanSquaredError(), [], []),
    ],
    ids=str,
)
def test_an_undefined_value_is_nan(metric, preds, target):
    assert metric(torch.tensor(preds), torch.tensor(target)).isnan()


@every_case
def test_forward_has_the_originals_gradient(name, options, row, oracle):
    mine, theirs = both(name, **options)
    batch = [tensor.requires_grad_() for tensor in batch_of(8, *row)]
    gradients = []
    for metric in (mine, theirs.set_dtype(torch.float64)):
        metric(*batch_of(8, *row, seed=1))
        gradients.append(torch.autograd.grad(metric(*batch).exp().sum(), batch))
    torch.testing.assert_close(*gradients, rtol=1e-10, atol=1e-13)
    assert not mine.clone().compute().requires_grad
    with torch.no_grad():
        assert not mine(*batch).requires_grad


@every_case
def test_weighted_gradients_of_two_orders_match_finite_differences(name, options, row, oracle):
    weight = batch_of(5, seed=1)[0].abs() + 0.1
    batch = [tensor.requires_grad_() for tensor in (*batch_of(5, *row), weight)]
    metric = getattr(ours, name)(**options)
    assert torch.autograd.gradcheck(metric, batch, fast_mode=True)
    assert torch.autograd.gradgradcheck(metric, batch, fast_mode=True)


def test_a_gradient_counts_once_where_the_target_is_computed_from_the_predictions():
    preds = torch.tensor([1.0, 2.0], requires_grad=True)
    ours.MeanSquaredError()(preds, 3 * preds).backward()
    assert preds.grad.tolist() == [4, 8]


def test_masked_values_and_undefined_outputs_get_a_gradient_of_zero():
    preds = torch.tensor([[1.0, 1], [2, 2], [math.nan, 3]], requires_grad=True)
    target = torch.tensor([[0.0, 7], [2, 7], [1, 7]])
    ours.R2Score(multioutput="variance_weighted")(preds, target, torch.tensor([1, 1, 0])).backward()
    assert preds.grad.tolist() == [[-1, 0], [0, 0], [0, 0]]


@pytest.mark.filterwarnings("ignore:::torch")  # The compiler warns where it has to break its graph.
def test_a_compiled_step_gives_the_exact_value_and_a_gradient():
    metric, (preds, target) = ours.R2Score(multioutput="raw_values"), batch_of(8, 3)
    step = torch.compile(lambda rows: metric(preds[rows], target[rows]), backend="eager")
    preds.requires_grad_()
    for rows in (slice(4), slice(4, 8)):
        assert_values(found := step(rows), preds[rows], target[rows], "r2")
        assert found.requires_grad
    assert_values(metric.compute(), preds, target, "r2")


@every_class
def test_a_metric_stays_a_key_of_a_dict(name):
    labels = {(metric := getattr(ours, name)()): "mine", metric.clone(): "the clone's"}
    metric(P[:, 0], Y[:, 0])
    assert labels[metric] == "mine"


def test_no_precision_rounds_a_cached_result_and_the_device_follows_the_model():
    (metric := ours.R2Score()).update(P[:, 0], Y[:, 0])
    metric.compute()
    assert_values(metric.to(torch.half).compute(), P[:, 0], Y[:, 0], "r2")
    assert metric.to("meta")(P[:, 0], Y[:, 0]).device.type == "meta"
    assert metric.accumulator.n == 120


def drawn(axes):
    points = [value for line in axes.lines for value in line.get_ydata().ravel().tolist()]
    return (axes.get_ylabel(), [text.get_text() for text in axes.texts]), [
        *points,
        *axes.get_ylim(),
    ]


@pytest.mark.usefixtures("figures")
@pytest.mark.parametrize("steps", [False, True])
def test_plots_are_the_originals(steps):
    pictures = []
    for module in (ours, torchmetrics):
        metrics = torchmetrics.MetricCollection([getattr(module, name)() for name in ours.__all__])
        metrics.set_dtype(torch.float64)
        values = [metrics(P[:, k].double(), Y[:, k].double()) for k in range(3)]
        plots = [*metrics.plot(values if steps else None), metrics["R2Score"].plot()]
        pictures.append([drawn(axes) for _, axes in plots])
    for (words, numbers), (their_words, their_numbers) in zip(*pictures, strict=True):
        assert (words, numbers) == (their_words, pytest.approx(their_numbers, rel=1e-12))


WRAPPERS = {
    "bootstrap": lambda metric: wrappers.BootStrapper(metric, raw=True, quantile=0.5),
    "bootstrap with a tensor": lambda metric: wrappers.BootStrapper(
        metric, quantile=torch.tensor([0.05, 0.95])
    ),
    "bootstrap of a sum": lambda metric: wrappers.BootStrapper(
        metric + 1, quantile=torch.tensor([0.05, 0.95])
    ),
    "min and max": wrappers.MinMaxMetric,
    "arithmetic": lambda metric: abs(5 - 2 * metric) ** 0.5 + metric.clone(),
    "each output": lambda metric: wrappers.MultioutputWrapper(metric, 1),
    "collection": lambda metric: torchmetrics.MetricCollection({"a": metric, "b": metric.clone()}),
}


@every_class
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_give_what_they_give_around_the_original(name, wrapper):
    results = []
    for metric in map(WRAPPERS[wrapper], both(name)):
        torch.manual_seed(0)
        metric.update(P[:20, :1], Y[:20, :1])
        results.append([metric.compute(), metric(P[20:, :1], Y[20:, :1]), metric.compute()])
    torch.testing.assert_close(*results, check_dtype=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_only_a_bootstraps_own_results_take_the_dtype_of_its_quantiles(dtype):
    metric = ours.R2Score()
    bootstrap = wrappers.BootStrapper(metric, quantile=torch.tensor([0.5], dtype=dtype))
    assert bootstrap(P, Y)["quantile"].dtype == dtype
    assert metric(P, Y).dtype == metric.compute().dtype == torch.float64


@every_case
def test_running_holds_the_last_batches(name, options, row, oracle):
    running = wrappers.Running(getattr(ours, name)(**options), window=2).set_dtype(torch.half)
    preds, target = batch_of(24, *row)
    for end in (8, 16, 24):
        running(preds[end - 8 : end], target[end - 8 : end])
        rows = slice(max(0, end - 16), end)
        alone = getattr(ours, name)(**options)(preds[rows], target[rows])
        torch.testing.assert_close(running.compute(), alone, rtol=1e-13, atol=0)


def test_sums_that_a_wrapper_has_converted_are_refused():
    (running := wrappers.Running(ours.R2Score())).update(P, Y)
    with pytest.raises(ValueError, match="set_dtype"):
        running.set_dtype(torch.float64).compute()


def test_a_tracker_finds_the_best_epoch_and_classwise_names_the_outputs():
    tracker = wrappers.MetricTracker(ours.MeanAbsoluteError())
    for offset in (3, 1, 2):
        tracker.increment()
        tracker.update(Y.round() + offset, Y.round())
    assert tracker.best_metric(return_step=True) == (1, 1)
    named = wrappers.ClasswiseWrapper(ours.R2Score(multioutput="raw_values"), list("abc"))
    named.to(torch.half).update(P, Y)
    assert list(named.compute()) == ["r2score_a", "r2score_b", "r2score_c"]
    assert_values(torch.stack(list(named.compute().values())), P, Y, "r2")


def test_merge_state_takes_a_metric_of_its_class_or_its_state():
    total, part = ours.R2Score(multioutput="raw_values"), ours.R2Score()
    total.merge_state(part)
    part.update(P[:20], Y[:20])
    total.merge_state(part)
    total.update(P[20:], Y[20:])
    total.merge_state(part.metric_state)
    for wrong in (ours.MeanSquaredError(), torchmetrics.R2Score(), {}, 3):
        with pytest.raises(ValueError, match="cannot merge"):
            total.merge_state(wrong)
    assert_values(total.compute(), torch.cat([P, P[:20]]), torch.cat([Y, Y[:20]]), "r2")
    assert part.accumulator[0].n == 20


class CountedR2(ours.R2Score):
    def __init__(self):
        super().__init__()
        self.add_state("batches", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, preds, target):
        for half in zip(preds.chunk(2), target.chunk(2), strict=True):
            super().update(*half)
        self.batches += 1


def test_a_subclass_keeps_its_own_state_and_its_gradient():
    metric, (preds, target) = CountedR2(), batch_of(8)
    for _ in range(3):
        metric(preds, target)
    assert metric.batches == 3
    assert_exact(metric.accumulator, 3 * rows_of(preds, target))
    assert torch.autograd.gradcheck(metric, (preds.requires_grad_(), target))


def test_the_accumulator_is_a_snapshot():
    metric = ours.MeanSquaredError()
    assert metric.accumulator.n == 0
    metric.update(P, Y)
    snapshot = metric.accumulator
    metric.update(P, Y)
    assert_exact(snapshot, rows_of(P, Y))
    with pytest.raises(TypeError, match="read-only"):
        snapshot.update(1, 2)

    several = ours.MeanSquaredError(num_outputs=3)
    several.update(P, Y, torch.tensor([1, 0, 1]).expand(60, 3))
    several.accumulator.update([1, 2, 3], [1, 2, 3])
    assert isinstance(several.accumulator, sr.MultiOutput)
    assert [output.n for output in several.accumulator] == [60, 0, 60]


def check_one_rank(rank, meeting_place):
    torch.distributed.init_process_group("gloo", meeting_place, rank=rank, world_size=2)
    for name, options, row, _ in CASES:
        preds, target = batch_of(12, *row)
        want = getattr(ours, name)(**options)(preds.requires_grad_(), target)
        (gradient,) = torch.autograd.grad(want.sum(), preds)
        for shares in ([slice(0), slice(12)], [slice(5), slice(5, 12)]):
            metric, mine = getattr(ours, name)(**options), shares[rank]
            if mine.stop:
                metric.update(preds[mine], target[mine])
            torch.testing.assert_close(metric.compute(), want, rtol=1e-13, atol=0)
        found = getattr(ours, name)(**options, dist_sync_on_step=True)(preds[mine], target[mine])
        torch.testing.assert_close(found, want, rtol=1e-13, atol=0)
        (own,) = torch.autograd.grad(found.sum(), preds)
        torch.testing.assert_close(own[mine], gradient[mine], rtol=1e-12, atol=1e-15)
    (counted := CountedR2()).update(P, Y)
    with counted.sync_context():
        assert (counted.batches, counted.accumulator[0].n) == (2, 120)
    assert (counted.batches, counted.accumulator[0].n) == (1, 60)
    torch.distributed.destroy_process_group()


def test_two_processes_agree_with_one_even_if_one_has_no_rows(tmp_path):
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "PYTHONPATH": str(Path(__file__).parent),
    }
    code = "import sys, test_torch; test_torch.check_one_rank(int(sys.argv[1]), sys.argv[2])"
    meeting_place = (tmp_path / "meet").as_uri()
    ranks = [
        subprocess.Popen([sys.executable, "-c", code, rank, meeting_place], env=environment)
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.usefixtures("figures")
@pytest.mark.parametrize("module", [ours, base], ids=["classes", "methods"])
def test_docstring_examples(module):
    results = doctest.testmod(module)
    assert results.attempted > 0 == results.failed
