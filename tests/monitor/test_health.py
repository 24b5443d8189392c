import json

import numpy as np
import pytest
from typer.testing import CliRunner

from streamr2.cli.commands import app

HOUR = 3600


def serve(monitor, clock, hours, delay, error=lambda hour: 0, labels_stop=np.inf, share=1.0):
    """An hour at a time. `delay(errors, hour)` gives each label's delay in hours."""
    rng, waiting = np.random.default_rng(0), np.empty((0, 3))
    for hour in range(hours):
        clock.now += HOUR
        names, (p, noise) = 100 * hour + np.arange(100), rng.normal(size=(2, 100))
        monitor.predict_many(names, p, time=clock.now - np.linspace(HOUR, 1, 100))
        noise += error(hour)
        due = np.where(rng.random(100) < share, hour + delay(noise, hour), np.inf)
        waiting = np.vstack([waiting, np.column_stack([names, p + noise, due])])
        if hour < labels_stop:
            monitor.label_many(*waiting[waiting[:, 2] <= hour, :2].T)
            waiting = waiting[waiting[:, 2] > hour]
    return monitor.report().health["default", None]


@pytest.mark.parametrize(
    ("options", "status", "hours_behind"),
    [
        ({"delay": lambda e, h: 0}, "ok", 0),
        ({"delay": lambda e, h: 0, "share": 0.3}, "ok", 0),
        ({"delay": lambda e, h: 30}, "ok", 30),
        ({"delay": lambda e, h: -h % 24}, "ok", 23),
        ({"delay": lambda e, h: 2, "labels_stop": 110}, "labels stalled", 12),
        ({"delay": lambda e, h: 0, "labels_stop": 20}, "labels stalled", 100),
        ({"delay": lambda e, h: 0, "labels_stop": 0}, "labels stalled", 0),
        # An incident that has lasted for days, and one in the middle of a nightly batch.
        ({"delay": lambda e, h: 0, "error": lambda h: 3 * (h > 60)}, "degraded", 0),
        ({"delay": lambda e, h: -h % 24, "error": lambda h: 3 * (h == 85)}, "degraded", 34),
        # An incident that also loses a third of the labels.
        (
            {"delay": lambda e, h: 999 * (h > 110) * (e > 3.4), "error": lambda h: 3 * (h > 110)},
            "degraded",
            1.5,
        ),
        # The large errors are the slow ones, so the newest hours look fine.
        ({"delay": lambda e, h: 3 * (e > 1), "error": lambda h: 2 * (h > 112)}, "degraded", 3),
    ],
)
def test_the_verdict_is_on_the_newest_settled_window(monitor, clock, options, status, hours_behind):
    health = serve(monitor, clock, 120, **options)
    assert health.status == status
    assert (clock.now - health.end.timestamp()) / HOUR == pytest.approx(hours_behind, abs=0.95)
    assert f"window ending {health.end:%Y-%m-%d %H:%M}" in str(health)


def test_a_few_very_slow_labels_are_no_stall(monitor, clock):
    health = serve(monitor, clock, 200, lambda e, h: 48 * (np.arange(100) < 6))
    assert (health.status, health.coverage) == ("ok", pytest.approx(0.94, abs=0.02))


def test_an_old_ok_does_not_outlive_the_traffic(monitor, clock):
    serve(monitor, clock, 72, lambda e, h: 0)
    clock.now += 9 * HOUR
    assert monitor.report().health["default", None].status == "not enough data"


def status(path, *options):
    return CliRunner().invoke(app, ["status", str(path), *options], catch_exceptions=False)


def test_status_names_the_cause_and_exits_1(monitor, clock, path):
    assert (status(path).exit_code, status(path).stdout) == (0, "No recent predictions.\n")
    serve(monitor, clock, 72, lambda e, h: 0, error=lambda hour: 3 * (hour == 71))
    monitor.predict("x", 1, segment="[red]\x1b\n", time=clock.now - 1)
    table, overall = status(path), json.loads(status(path, "--format", "json").stdout)[0]
    assert (table.exit_code, overall["status"], overall["cause"], overall["n"]) == (
        1,
        "degraded",
        "offset",
        100,
    )
    assert "degraded: offset" in table.stdout
    assert r"[red]\x1b\n" in table.stdout


@pytest.mark.parametrize("command", ["status", "serve"])
def test_no_command_creates_a_missing_file(path, command):
    result = CliRunner().invoke(app, [command, str(path)])
    assert (result.exit_code, "no such file" in result.stderr, path.exists()) == (2, True, False)
