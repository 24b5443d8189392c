import shlex
import subprocess
import sys

import pytest

import streamr2 as sr

SCORE = "score log --true y --pred p --fail-under 0.99"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("redirect", [">&-", ">/dev/full"])
@pytest.mark.parametrize(
    "command",
    [SCORE, f"{SCORE} --format json", f"{SCORE} --format csv", "--version", "status m.db"],
)
def test_output_that_cannot_be_written_is_status_2(cli, command, redirect):
    cli.write("log", "y,p\n2,3\n4,4\n5,4\n")
    sr.Monitor("m.db").close()
    line = f"{shlex.quote(sys.executable)} -m streamr2 {command} {redirect}"
    result = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)


def test_a_monitor_is_named_where_a_log_or_a_state_belongs(cli):
    sr.Monitor("m.db").close()
    assert "streamr2 status" in cli.refusal("m.db")
    assert "streamr2 status" in cli("merge", "m.db").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_an_error_that_cannot_be_printed_is_still_status_2(cli):
    line = f"{shlex.quote(sys.executable)} -m streamr2 {SCORE} 2>/dev/full"
    assert subprocess.run(line, shell=True).returncode == 2


@pytest.mark.parametrize(
    "error",
    [KeyError("x"), EOFError(), MemoryError(), BrokenPipeError(), SystemExit(1), BaseException()],
)
@pytest.mark.parametrize("command", [SCORE, "status m.db"])
def test_no_failure_passes_for_a_verdict(cli, monkeypatch, error, command):
    def fail(*arguments, **options):
        raise error

    cli.write("log", "y,p\n2,3\n4,4\n5,4\n")
    sr.Monitor("m.db").close()
    monkeypatch.setattr("rich.console.Console.print", fail)
    result = cli(*command.split())
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert result.stderr.startswith("streamr2: ")
