import contextlib
import json
import os
import pickle
from pathlib import Path

import pytest
from oracle import P, Y

import streamr2 as sr
import streamr2.river

SAMPLES = Path(__file__).with_name("saved")


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_frozen_samples_open_whole(path):
    saved = json.loads(path.read_text())
    assert sr.load(path).to_dict() == saved
    assert pickle.loads(path.with_suffix(".pickle").read_bytes()).to_dict() == saved


def test_the_frozen_accumulator_means_what_it_meant():
    acc = sr.load(SAMPLES / "v1_accumulator.json")
    assert (acc.n, acc.n_skipped, acc.r2) == pytest.approx((6, 1, 121 / 131), rel=1e-14)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": "other"}, "not a saved streamr2 state"),
        ({"version": 2}, "upgrade streamr2"),
        ({"version": "1"}, "its version is '1'"),
        ({"type": "Tree"}, "'Tree' is unknown"),
        ({"nan_policy": "x"}, "nan_policy"),
        ({"nan_policy": "omit"}, "checksum"),
        ({"extra": 1}, "unknown field 'extra'"),
        ({"state": None}, "expected the fields"),
        ({"state": {}}, "no field 'n'"),
    ],
)
def test_a_damaged_or_newer_document_is_refused(change, reason):
    with pytest.raises(ValueError, match=reason):
        sr.from_dict(sr.score(Y, P).to_dict() | change)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"n": -1}, "negative"),
        ({"n": 0}, "no rows"),
        ({"n": 1}, "single row"),
        ({"n": 7}, "checksum"),
        ({"n": 6.5}, "not an integer"),
        ({"n": 10**30}, "too large"),
        ({"sse": "5"}, "not a number"),
        ({"sse": float("nan")}, "not finite"),
        ({"sse": 50.0}, "contradicts"),
        ({"weight": 0}, "no weight"),
        ({"m2_true": -65.5}, "negative"),
        ({"cross": 99.0}, "correlation"),
        ({"sum_residual": 9.0}, "bias exceeds"),
        ({"sum_abs_residual": 9.0}, "MAE exceeds"),
        ({"mean_true_low": 0.5}, "low part"),
    ],
)
def test_an_impossible_state_is_refused(change, reason):
    saved = sr.score(Y, P).to_dict()
    saved["state"] |= change
    with pytest.raises(ValueError, match=reason):
        sr.from_dict(saved)


def test_a_pickle_passes_the_same_checks():
    restore, (saved,) = sr.score(Y, P).__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        restore(saved | {"version": 9})
    with pytest.raises(ValueError, match="damaged"):
        restore(saved | {"state": saved["state"][:-3]})


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e-161, 1e-150, 1e150])
@pytest.mark.parametrize("weight", [1e-320, 1e-100, 1, 1e100, 1e300])
def test_whatever_is_accepted_beyond_the_limits_loads_again(scale, weight):
    acc = sr.Accumulator()
    for y, p in zip(Y, P, strict=True):
        with contextlib.suppress(ValueError):
            acc.update(y * scale, p * scale, weight)
            acc.update_many([y * scale, p * scale], [p * scale, 0], [weight, weight])
    assert sr.from_dict(acc.to_dict()).to_dict() == acc.to_dict()


@pytest.mark.parametrize("content", [b"", b'{"format": "stre', b"\xff\x00\x01", b"[" * 100_000])
def test_a_file_that_is_not_json_is_named(tmp_path, content):
    (tmp_path / "state.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"state\.json is damaged"):
        sr.load(tmp_path / "state.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    sr.save(sr.score(Y, P), tmp_path / "state.json")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*state\.json"):
        sr.save(sr.Accumulator(), tmp_path / "state.json")
    assert os.listdir(tmp_path) == ["state.json"]
    assert sr.load(tmp_path / "state.json").n == 6


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_saving_again_keeps_the_mode_and_follows_a_link(tmp_path):
    (tmp_path / "state.json").touch(mode=0o600)
    (tmp_path / "link").symlink_to("state.json")
    sr.save(sr.score(Y, P), tmp_path / "link")
    assert sr.load(tmp_path / "state.json").n == 6
    assert (tmp_path / "state.json").stat().st_mode & 0o777 == 0o600
