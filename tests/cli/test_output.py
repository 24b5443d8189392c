import csv
import io
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from oracle import P, Y

import streamr2 as sr
from streamr2.evaluation.sample import SIZE
from streamr2.plot import plot

LOG = "t,k,y,p,q\n" + "".join(
    f"2024-01-0{1 + i // 3},{'ab'[i % 2]},{y},{p},6\n"
    for i, (y, p) in enumerate(zip(Y, P, strict=True))
)
HOSTILE = ["[bold]x[/]", "\x1b[2J", "=1+1", r"$\bad{$", ":smile:", "_hidden", "-5"]
COMMAND = [sys.executable, "-m", "streamr2", "score", "--true", "y", "--pred", "p"]


def test_json_and_csv_have_a_full_precision_record_per_model_group_and_period(cli):
    options = [
        cli.write("log", LOG),
        "--pred",
        "q",
        "--by",
        "k",
        "--time",
        "t",
        "--every",
        "1d",
        "--n-features",
        "0",
    ]
    records = cli.records(*options)
    cell = {"model": "p", "group": "a", "period": "2024-01-01T00:00:00+00:00"}
    assert (cell | sr.score([2, 5], [3, 4]).summary(0)).items() <= records[0].items()
    assert (len(records), records[1]["r2"]) == (8, None)
    rows = list(csv.DictReader(io.StringIO(cli.score(*options, "--format", "csv").stdout)))
    assert rows == [{k: "" if v is None else str(v) for k, v in r.items()} for r in records]


def test_the_table_fits_80_columns_and_ends_with_the_diagnosis(cli):
    rng = np.random.default_rng(0)
    rows = (
        f"{'long name ' * 5}{i % 3000},{y},{p}\n"
        for i, (y, p) in enumerate(rng.normal(0, 1e7, (9000, 2)))
    )
    lines = cli.score(
        cli.write("log", "k,y,p\n" + "".join(rows)), "--by", "k", "--n-features", "1"
    ).stdout.splitlines()
    assert "30 lowest R² of 3,000" in lines[0]
    assert max(map(len, lines)) <= 80
    assert len(lines) < 150
    assert "…" not in "".join(lines)
    assert "would lift R²" in " ".join(lines[-3:]).replace("  ", " ")


@pytest.mark.parametrize(
    ("content", "bar", "status"), [(LOG, "0.92", 0), (LOG, "0.93", 1), ("y,p\n1,1\n", "-9", 1)]
)
def test_fail_under(cli, content, bar, status):
    result = cli.score(cli.write("log", content), f"--fail-under={bar}")
    assert (result.exit_code, bool(result.stderr), "RMSE" in result.stdout) == (
        status,
        status,
        True,
    )


def test_names_from_the_data_stay_text(cli):
    cli.write("log", "k,y,p\n" + "".join(f"{name},{i},2\n" for name in HOSTILE for i in (1, 2)))
    shown = cli.score("log", "--by", "k", "--plot", "out.svg").stdout
    assert "\x1b" not in shown
    assert all(name.replace("\x1b", r"\x1b") in shown for name in HOSTILE)
    assert "<svg" in (cli.folder / "out.svg").read_text()
    cells = {
        row[1]
        for row in csv.reader(io.StringIO(cli.score("log", "--by", "k", "--format", "csv").stdout))
    }
    assert {"'=1+1", "-5"} <= cells


@pytest.mark.parametrize(
    "content", [LOG, "t,k,y,p,q\n", "t,k,y,p,q\n0001-01-01,a,1,1,\n9999-12-31,,1,1,\n"]
)
@pytest.mark.parametrize("options", [[], ["--time", "t", "--every", "1d"]])
def test_any_log_can_be_drawn(cli, content, options):
    assert (
        cli.score(cli.write("log", content), "--pred", "q", *options, "--plot", "out.png").exit_code
        == 0
    )
    assert (cli.folder / "out.png").read_bytes().startswith(b"\x89PNG")


def test_python_draws_a_bounded_repeatable_sample_with_numbers_from_all_rows():
    y, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    first, again = (plot(y, {"_$model$": y + noise}) for _ in range(2))
    points = first.axes[1].collections[0].get_offsets()
    assert len(points) == SIZE
    assert np.array_equal(points, again.axes[1].collections[0].get_offsets())
    assert sum(bar.get_width() for bar in first.axes[3].patches) == pytest.approx(
        1 - sr.score(y, y + noise).r2
    )
    assert len(first.legends[0].texts) == 2
    assert first._repr_png_().startswith(b"\x89PNG")


def test_help_has_an_example_and_version_works(cli):
    assert "streamr2 score log.csv --true" in cli("--help").stdout
    assert "streamr2 score log.csv --true" in cli("score", "--help").stdout
    assert cli("--version").stdout == f"streamr2 {sr.__version__}\n"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
class TestAsAProcess:
    def test_a_closed_pipe_is_quiet(self, cli):
        cli.write("log", "k,y,p\n" + "".join(f"{i},1,2\n" for i in range(5000)))
        command = [*COMMAND, "log", "--by", "k", "--format", "csv"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.close()
            assert process.stderr.read() == b""
        assert process.returncode == -signal.SIGPIPE

    def test_ctrl_c_is_quiet_and_leaves_no_copy_of_the_input(self, cli):
        environment = os.environ | {"TMPDIR": str(cli.folder)}
        with subprocess.Popen(
            [*COMMAND, "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
        ) as process:
            deadline = time.monotonic() + 60
            while not list(cli.folder.glob("*/copy")) and time.monotonic() < deadline:
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert process.stderr.read() == b""
        assert (process.returncode, os.listdir(cli.folder)) == (130, [])
