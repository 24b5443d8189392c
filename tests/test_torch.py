import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchmetrics

import streamr2 as sr
import streamr2.torch as ours

GENERATOR = torch.Generator().manual_seed(0)
Y = torch.randn(60, 3, generator=GENERATOR) * torch.tensor([1, 2, 5])
P = Y + torch.randn(60, 3, generator=GENERATOR) + 0.3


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
    found = ours.R2Score(multioutput="raw_values")(p.requires_grad_(), y, mask)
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
