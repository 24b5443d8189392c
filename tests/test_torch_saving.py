"""Checkpoints and pickles of the torch metrics, today's and those that 0.2.0 wrote."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
from oracle import Exact, P, Y, assert_close
from torch.distributed import checkpoint
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torchmetrics.wrappers import Running

import streamr2.torch as ours

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

SAMPLES = Path(__file__).with_name("torch_samples")
TRUE, PRED = torch.tensor(Y, dtype=torch.float32), torch.tensor(P, dtype=torch.float32)
TRUES = torch.stack([TRUE, PRED, TRUE * TRUE], 1)
PREDS = torch.stack([PRED, 2 * TRUE, PRED * PRED], 1)
# The frozen samples hold the first four rows, except for those whose names say they are empty.
FROZEN = {
    "empty": (ours.R2Score, {}, lambda exact: exact.r2),
    "empty_several": (ours.MeanAbsoluteError, {"num_outputs": 3}, lambda exact: exact.mae),
    "r2": (ours.R2Score, {"adjusted": 2}, lambda exact: exact.adjusted_r2(2)),
    "rmse": (ours.MeanSquaredError, {"squared": False}, lambda exact: exact.rmse),
    "mae": (ours.MeanAbsoluteError, {}, lambda exact: exact.mae),
    "r2_several": (ours.R2Score, {"multioutput": "raw_values"}, lambda exact: exact.r2),
    "explained_several": (
        ours.ExplainedVariance,
        {"multioutput": "raw_values"},
        lambda exact: exact.explained_variance,
    ),
    "pearson_several": (ours.PearsonCorrCoef, {"num_outputs": 3}, lambda exact: exact.pearson_r),
}


def fresh_model():
    model = torch.nn.ModuleDict()
    for name, (kind, options, _) in FROZEN.items():
        model[name] = kind(**options)
        model[name].persistent(True)
    return model


def columns_of(name):
    return (PREDS, TRUES) if "several" in name else (PRED, TRUE)


def assert_carries_on(metrics):
    for name, (_, _, read) in FROZEN.items():
        preds, target = columns_of(name)
        first = 0 if name.startswith("empty") else 4
        metrics[name](preds[first:], target[first:])
        found = metrics[name].compute()
        assert found.shape == preds.shape[1:]
        for got, y, p in zip(
            found.view(-1), target.view(6, -1).T, preds.view(6, -1).T, strict=True
        ):
            assert_close(name, got.item(), read(Exact(zip(y.tolist(), p.tolist(), strict=True))))


def from_state_dict_of_0_2_0():
    model = fresh_model()
    model.load_state_dict(torch.load(SAMPLES / "v2_state_dict.pt"))
    return model


def from_pickle_of_0_2_0():
    return torch.nn.ModuleDict(pickle.loads((SAMPLES / "v2_metrics.pickle").read_bytes()))


@pytest.mark.parametrize("load", [from_state_dict_of_0_2_0, from_pickle_of_0_2_0])
def test_what_0_2_0_saved_loads_and_carries_on(load):
    assert_carries_on(load())


def used_model():
    model = fresh_model()
    for name, metric in model.items():
        if not name.startswith("empty"):
            metric(*(column[:4] for column in columns_of(name)))
    return model


@pytest.mark.parametrize("source", [used_model, from_state_dict_of_0_2_0, from_pickle_of_0_2_0])
def test_a_distributed_checkpoint_loads_into_a_fresh_model(source, tmp_path):
    checkpoint.save({"model": source()}, checkpoint_id=tmp_path)
    checkpoint.load({"model": (model := fresh_model())}, checkpoint_id=tmp_path)
    assert_carries_on(model)


def test_a_distributed_checkpoint_saved_in_the_background_loads_too(tmp_path):
    checkpoint.async_save(used_model().state_dict(), checkpoint_id=tmp_path).result()
    saved = (model := fresh_model()).state_dict()
    checkpoint.load(saved, checkpoint_id=tmp_path)
    model.load_state_dict(saved)
    for tensor in saved.values():
        tensor.zero_()
    assert_carries_on(model)


def test_a_distributed_checkpoint_of_0_2_0_loads_once_it_is_converted(tmp_path):
    checkpoint.save(torch.load(SAMPLES / "v2_state_dict.pt"), checkpoint_id=tmp_path / "old")
    dcp_to_torch_save(tmp_path / "old", tmp_path / "old.pt")
    (model := fresh_model()).load_state_dict(torch.load(tmp_path / "old.pt"))
    assert_carries_on(model)


def test_a_distributed_checkpoint_holds_a_running_window(tmp_path):
    saved, loaded = (Running(ours.MeanAbsoluteError(3), window=2) for _ in range(2))
    for running in (saved, loaded):
        running.persistent(True)
    saved.update(PREDS, TRUES)
    checkpoint.save({"running": saved}, checkpoint_id=tmp_path)
    checkpoint.load({"running": loaded}, checkpoint_id=tmp_path)
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert loaded.compute().equal(saved.compute())


def test_a_state_dict_is_all_tensors_and_is_saved_without_our_classes():
    saved = {name: t.cpu().clone() for name, t in copy.deepcopy(used_model().state_dict()).items()}
    torch.save(saved, file := io.BytesIO())
    assert b"streamr2" not in file.getvalue()
    (model := fresh_model()).load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_carries_on(model)


def test_a_checkpoint_keeps_the_shape_of_the_outputs_and_replaces_a_cached_result():
    saved, loaded = ours.ExplainedVariance("raw_values"), ours.ExplainedVariance("raw_values")
    saved.persistent(True)
    want = saved(PREDS.view(3, 2, 3), TRUES.view(3, 2, 3))
    loaded.update(PRED, TRUE)
    loaded.compute()
    loaded.load_state_dict(saved.state_dict())
    assert loaded.compute().equal(want)


@pytest.mark.parametrize(
    ("metric", "change", "reason"),
    [
        (ours.PearsonCorrCoef(2), lambda sums: sums, "outputs of shape"),
        (ours.PearsonCorrCoef(3), lambda sums: sums[:, :10], "not a metric's sums"),
        (ours.R2Score(), lambda sums: sums[:, :10], "not a metric's sums"),
        (ours.R2Score(), lambda sums: sums.double(), "converted to torch.float64"),
    ],
)
def test_sums_that_do_not_fit_are_refused_at_loading(metric, change, reason):
    with pytest.raises(ValueError, match=reason):
        metric.load_state_dict({"sums": change(used_model()["r2_several"].sums)})


def test_a_new_pickle_names_only_the_public_module():
    model = used_model()
    model["mae"](PRED[:0].requires_grad_(), TRUE[:0])
    assert b"streamr2.torch." not in pickle.dumps(model)
    assert_carries_on(pickle.loads(pickle.dumps(model)))
