import json
import os

import pytest
from production import MONDAY, Regime, Service
from typer.testing import CliRunner

from streamr2.cli.commands import app


@pytest.fixture
def command(address, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return lambda name, *rest: CliRunner().invoke(
        app, [name, address, *rest], catch_exceptions=False
    )


def words(result):
    return " ".join(result.stdout.split())


def test_status_leads_with_what_needs_attention_until_it_is_accepted(monitor, clock, command):
    assert (command("status").exit_code, command("status").stdout) == (
        0,
        "No recent predictions.\n",
    )
    service = Service(Regime(history=7), days=1)
    service.p += 20 * service.between(3) * (service.segment["city"] == "rome")
    service.run(monitor, clock, 9)
    monitor.predict("x", 1, "eta", "[red]\x1b\n")
    monitor.label("early", 1)
    table, overall = command("status"), json.loads(command("status", "--format", "json").stdout)[0]
    assert table.exit_code == 1
    assert words(table).startswith(
        "eta: degraded since 2027-01-11 03:00 UTC, in city=rome: mostly offset;"
    )
    assert all(
        text in words(table) for text in (r"[red]\x1b\n", "MAE bias", "wait for a prediction: 1.")
    )
    assert (overall["status"], overall["segments"], overall["waiting_labels"]) == (
        "degraded",
        ["city=rome"],
        1,
    )
    assert [
        command(*line).exit_code for line in (["accept", "eta"], ["status"], ["accept", "typo"])
    ] == [0, 0, 2]
    command("retire", "eta")
    assert words(command("status")).startswith("No recent predictions.")


def test_a_loss_needs_attention_for_a_day(monitor, clock, command):
    clock.now = MONDAY
    monitor.label("never predicted", 1)
    codes = []
    for _ in range(12):
        clock.now += 86_400
        monitor.predict(clock.now, 1)
        codes.append(command("status").exit_code)
    assert (codes.count(1), codes[-1]) == (1, 0)
    assert "Expired unmatched: 1 labels" in words(command("status"))


@pytest.mark.parametrize(
    "line",
    [
        ["status"],
        ["serve"],
        ["rows"],
        ["accept", "eta"],
        ["retire", "eta"],
        ["mute", "eta", "--for", "1h"],
    ],
)
def test_no_command_creates_a_missing_monitor(address, command, line):
    result = command(*line)
    assert (result.exit_code, os.path.exists(address)) == (2, False)
    assert "no such file" in result.stderr or "is empty" in result.stderr
