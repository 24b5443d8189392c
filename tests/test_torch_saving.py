"""Checkpoints and pickles of the torch metrics, today's and those that 0.2.0 wrote."""

import pickle
from pathlib import Path

import pytest
import torch
from oracle import Exact, P, Y, assert_close

import streamr2.torch as ours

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
