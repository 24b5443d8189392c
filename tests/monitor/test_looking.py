"""What helps a person who has been paged: rows, mutes, incidents and the figure."""

import json
import math
import uuid
from datetime import timedelta

import numpy as np
import pytest
from production import DAY, HOUR, MONDAY, RMSE, Regime, Service
from stories import Story
from typer.testing import CliRunner

import streamr2 as sr
from streamr2.cli.commands import app
from streamr2.monitor.store.copy import copy_monitor
from streamr2.monitor.store.history import Decided
from streamr2.monitor.store.schema import Ruling


@pytest.fixture
def command(address, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    return lambda name, *rest: CliRunner().invoke(app, [name, address, *map(str, rest)])


@pytest.fixture(scope="module")
def played():
    return []


@pytest.fixture
def paged(address, clock, played, tmp_path_factory):
    """A monitor with a past incident in all cities, and one in Rome since 03:00."""
    s = Service(Regime(rate=60, history=6), days=1)
    s.p += 15 * s.between(-40, -34) + 20 * (s.between(3) & (s.segment["city"] == "rome"))
    if not played:
        clock.now = s.start
        played.append(tmp_path_factory.mktemp("paged") / "monitor.db")
        with sr.Monitor(played[0], "1h") as monitor:
            s.run(monitor, clock, 12)
    clock.now = MONDAY + 12 * HOUR
    copy_monitor(played[0], address)
    with sr.Monitor(address) as monitor:
        yield s, monitor


def test_the_worst_rows_are_those_of_the_span_and_the_segment(paged):
    s, monitor = paged
    errors = np.where(s.labelled < MONDAY + 12 * HOUR, s.p - s.y, 0)
    for city, since, hours in (("oslo", "3d", -60), ("rome", "6h", 6), (None, "1d", -12)):
        wanted = s.between(hours) & ((s.segment["city"] == city) | (city is None))
        worst = np.argsort(-abs(errors * wanted))[:5]
        rows = monitor.rows("eta", city and {"city": city}, since, worst=5)
        assert list(rows) == ["id", "time", "segment", "y_true", "y_pred", "error"]
        assert rows["id"] == list(map(str, worst))
        assert rows["segment"] == [f"city={name}, version=1" for name in s.segment["city"][worst]]
        assert rows["time"].astype(int).tolist() == (s.time[worst] // HOUR * HOUR).tolist()
        found = [rows[name].tolist() for name in ("y_true", "y_pred", "error")]
        assert found == [part[worst].tolist() for part in (s.y, s.p, errors)]


def test_rows_says_when_the_span_is_older_than_they_are_kept(monitor, command):
    monitor.predict(1, 2)
    with pytest.warns(UserWarning, match=r"kept only for 7d \(keep_rows\)"):
        assert monitor.rows(since="8d")["id"] == []
    assert "kept only for 7d" in command("rows", "--since", "8d").stderr
    assert command("rows", "--since", "7d").output.startswith("No such rows are kept.")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "typo"}, "no model 'typo'"),
        ({"segment": "typo"}, "no segment 'typo'"),
        ({"since": "soon"}, "since is 'soon'"),
        *(({"worst": worst}, "whole number from 1") for worst in (0, 2.5, True, 10**6)),
    ],
)
def test_rows_refuses_what_it_cannot_mean(monitor, given, message):
    monitor.predict(1, 2)
    with pytest.raises(ValueError, match=message):
        monitor.rows(**given)


def test_lookup_has_a_row_for_each_model(monitor, command):
    ids = [7, uuid.UUID(int=5), "x" * 200, "=1+1\x1b[31m"]
    for row_id in ids:
        monitor.predict(row_id, 3, "b", "north")
        monitor.predict(row_id, None, "a")
        assert np.isnan(monitor.lookup(row_id)["y_true"]).tolist() == [True, True]
        monitor.label(row_id, 5)
        found = monitor.lookup(str(row_id))
        assert (found["model"], found["segment"]) == (["a", "b"], [None, "north"])
        assert found["error"].tolist() == pytest.approx([math.nan, -2], nan_ok=True)
        assert found["id"][0] == str(row_id) or found["id"][0].startswith("sha256:")
    assert monitor.lookup("unknown")["model"] == []
    assert "\x1b" not in command("rows", "--id", ids[3]).stdout
    assert "b,'=1+1" in command("rows", "--id", ids[3], "--format", "csv").stdout
    records = json.loads(command("rows", "--id", 7, "--format", "json").stdout)
    assert [(one["model"], one["error"]) for one in records] == [("a", None), ("b", -2)]
    assert command("rows", "--id", 7, "--model", "a").exit_code == 2


def test_a_mute_keeps_the_status_true_and_always_ends(paged, command, clock):
    _, monitor = paged
    assert [command(*line).exit_code for line in (["status"], ["mute", "eta"])] == [1, 2]
    assert command("mute", "eta", "--for", "30m").exit_code == 0
    health, status = monitor.report().health["eta", None], command("status")
    assert (health.status, health.muted_until.timestamp()) == ("degraded", clock.now + 1800)
    assert (status.exit_code, "(muted until 2027-01-11 12:30 UTC)" in status.stdout) == (0, True)
    clock.now += 1800
    assert command("status").exit_code == 1
    codes = []
    for duration, segment in (
        (timedelta(1), None),
        ("0s", None),
        ("1h", "city=oslo"),
        ("1h", "city=rome"),
    ):
        monitor.mute("eta", duration, segment)
        codes.append(command("status").exit_code)
    assert codes == [0, 1, 1, 0]
    assert command("mute", "eta", "--for", "0s").stdout == "eta is not muted.\n"
    for duration in (None, "forever", "-1h", "367d", math.inf):
        with pytest.raises(ValueError, match="mute"):
            monitor.mute("eta", duration)


def test_a_muted_segment_hides_no_other_alarm():
    s = Story(Regime(), 3)
    s.spoil(s.between(3) & (s.segment["city"] == "rome"), p=s.p + 3 * RMSE)
    s.labelled[s.between(30) & (s.segment["city"] == "lima")] = np.inf
    s.look(28)
    s.sums.decisions.append(Decided("city=rome", Ruling.MUTED, MONDAY + 9 * DAY, MONDAY + DAY))
    assert s.look(29).muted_until.timestamp() == MONDAY + 9 * DAY
    health = s.look(44)
    assert (health.status, health.segments) == ("labels stalled", ("city=lima",))
    assert health.muted_until is None
    assert [(one.segments, one.end) for one in s.sums.incidents()] == [
        (("city=rome",), None),
        (("city=lima",), None),
    ]


def test_a_muted_segment_hides_no_later_fault_in_another_dimension():
    s = Story(Regime(), 3)
    s.segment["vehicle"] = np.where(s.slow < 0.1, "bike", "car")
    s.p += 3 * RMSE * (s.between(3) & (s.segment["city"] == "rome"))
    s.p += 3 * RMSE * (s.between(30) & (s.slow < 0.1))
    s.look(28)
    s.sums.decisions.append(Decided("city=rome", Ruling.MUTED, MONDAY + 9 * DAY, MONDAY + DAY))
    health = s.look(54)
    assert ("vehicle=bike" in health.segments, health.muted_until) == (True, None)


def test_status_lists_the_incidents_and_draws_them(paged, command, tmp_path):
    result = command("status", "--since", "28d", "--plot", tmp_path / "out.svg")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()[-2:]]
    assert (result.exit_code, lines) == (
        1,
        [
            "eta degraded: offset all 2027-01-09 08:00 UTC 6 hours",
            "eta degraded: offset city=rome 2027-01-11 03:00 UTC goes on",
        ],
    )
    assert "eta: degraded" in (tmp_path / "out.svg").read_text("utf-8")
    whole = json.loads(command("status", "--since", "1d", "--format", "json").stdout)[0]
    assert [(one["segments"], one["end"]) for one in whole["incidents"]] == [(["city=rome"], None)]


def test_the_figure_shows_the_sums_against_a_usual_level_without_the_incidents(paged):
    s, monitor = paged
    errors, _, bias, counts = monitor.plot("eta", "city=rome", since="3d").axes
    usual, mae = (line.get_ydata() for line in errors.lines)
    step = round(72 / len(mae))
    rows = s.between(12 - 2 * step, 12 - step) & (s.segment["city"] == "rome")
    scored = rows & (s.labelled < MONDAY + 12 * HOUR)
    assert mae[-3] == pytest.approx(abs(s.p - s.y)[scored].mean())
    assert bias.lines[1].get_ydata()[-3] == pytest.approx((s.p - s.y)[scored].mean())
    assert [line.get_ydata()[-3] * step for line in counts.lines] == [rows.sum(), scored.sum()]
    assert (np.nanmax(usual) < 6, len(errors.patches)) == (True, 2)


def test_rows_looks_into_the_bucket_in_which_its_span_begins(address, clock):
    clock.now = MONDAY + 12 * HOUR
    with sr.Monitor(address, "1d") as monitor:
        monitor.predict(1, 2)
        monitor.label(1, 3)
        assert monitor.rows(since="6h")["id"] == ["1"]


def test_report_draws_a_line_for_each_city(paged):
    axes = paged[1].scorecard("eta", by="city", every="1d").plot().axes[0]
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    assert names == ["kyiv", "lima", "nuuk", "oslo", "rome"]
    assert names[np.argmin([line.get_ydata()[-1] for line in axes.lines])] == "rome"
