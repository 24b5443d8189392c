import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import P, Y, assert_exact

import streamr2 as sr
from streamr2.kernel.state_array import RECORD
from streamr2.saving import documents, fields, layouts

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_frozen_samples_open_whole(path):
    saved = json.loads(path.read_text())
    state = sr.load(path)
    assert pickle.loads(path.with_suffix(".pickle").read_bytes()).to_dict() == state.to_dict()
    if (saved["type"], saved["version"]) == ("Revertible", 1):  # its rows become exact sums
        assert_exact(state, list(zip(*saved["rows"].values(), strict=True)))
        assert state.n_skipped == saved["state"]["n_skipped"]
    else:
        assert state.to_dict() == saved


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("v1_*.json")), ids=lambda path: path.stem)
def test_a_new_field_leaves_every_version_1_sample_loading(path, monkeypatch):
    """A later release: every state has one more sum, and every type one more field."""
    wider = np.dtype([("sum_cubes", "<f8"), *layouts.STATE_1.descr])
    saved, upgraded = sr.load(path).to_dict(), []

    def widened(kind):
        if not isinstance(kind, fields.States):
            return kind
        later = type(kind)(wider)
        later.store = lambda states: later._by_name(
            {name: states.records[name] + 0 for name in kind.names}
            | {"sum_cubes": [0] * len(states)}
        )
        later.restore = lambda stored: kind.restore(stored[list(kind.names)])
        return later

    def upgrade(old):
        upgraded.append(old)
        return old | {"note": "upgraded"}

    for name, versions in layouts.LAYOUTS.items():
        newest = max(versions)
        layout = {field: widened(kind) for field, kind in versions[newest].items()}
        monkeypatch.setitem(versions, newest + 1, layout | {"note": layouts.PLAIN})
        monkeypatch.setitem(layouts.UPGRADES, (name, newest), upgrade)
    for cls in documents._types.values():
        monkeypatch.setattr(
            cls, "__getstate__", lambda self, old=cls.__getstate__: old(self) | {"note": "new"}
        )

    states = [sr.load(path), pickle.loads(path.with_suffix(".pickle").read_bytes())]
    again = [state.to_dict() for state in states]
    assert upgraded
    assert all(new["version"] > 1 and new["checksum"] != saved["checksum"] for new in again)
    states += map(sr.from_dict, again)
    monkeypatch.undo()
    assert [state.to_dict() for state in states] == [saved] * 4


def test_the_newest_layouts_hold_every_field_of_a_state():
    for versions in layouts.LAYOUTS.values():
        for kind in versions[max(versions)].values():
            assert not isinstance(kind, fields.States) or set(kind.names) == set(RECORD.names)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_a_sample_survives_other_json_tools(path):
    def whole_without_a_point(text):
        return (
            int(float(text))
            if float(text).is_integer() and abs(float(text)) < 1e15
            else float(text)
        )

    saved = json.loads(path.read_text())
    rewritten = json.loads(json.dumps(saved, sort_keys=True), parse_float=whole_without_a_point)
    assert sr.from_dict(rewritten).to_dict() == sr.load(path).to_dict()


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*")), ids=lambda path: path.name)
def test_every_sample_loads_with_nothing_imported_first(path, tmp_path):
    load = (
        "pickle.load(open(sys.argv[1], 'rb'))"
        if path.suffix == ".pickle"
        else "__import__('streamr2').load(sys.argv[1])"
    )
    subprocess.run(
        [sys.executable, "-c", f"import pickle, sys; {load}", path], cwd=tmp_path, check=True
    )


def test_pickled_results_and_names_still_load():
    old = pickle.loads((SAMPLES / "v1_results.pickle").read_bytes())
    assert old["diagnosis"] == pytest.approx(sr.score(Y, P).diagnose(), rel=1e-14)
    assert (type(old["fit"]), old["fit"].r2) == (sr.Fit, pytest.approx(sr.score(Y, P).pearson_r2))
    assert str(old["interval"]) == "MSE is between 0.6921 and 1.659, with 90% confidence"
    assert (type(old["comparison"]), old["check"].window.n) == (sr.Comparison, 6)
    health = old["report"].health["eta", None]
    assert (health.window.n, old["report"].counts.refused) == (6, 0)
    assert str(health).startswith("not enough data")
    assert all(value is getattr(sr, name) for name, value in old["names"].items())


def test_a_pickled_monitor_still_opens_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES.parents[1] / "monitor" / "v1.db", "frozen.db")
    with pickle.loads((SAMPLES / "v1_monitor.pickle").read_bytes()) as monitor:
        assert (monitor.nan_policy, monitor.timeline("eta").n) == ("omit", 5)


def test_new_pickles_name_no_inner_module():
    assert b"streamr2." not in pickle.dumps([getattr(sr, name) for name in sr.__all__])


def test_a_monitor_is_not_taken_for_a_saved_state():
    with pytest.raises(ValueError, match="SQLite database; if it is a monitor's"):
        sr.load(SAMPLES.parents[1] / "monitor" / "v1.db")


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
