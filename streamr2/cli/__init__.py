"""The `streamr2` command."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress

from streamr2.inputs.extras import require


class WithoutPandas:
    """PyArrow imports pandas if it can, which would double the start-up time."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the streamr2 command does not use pandas", name=name)


def main() -> None:
    """`exits` gives the commands their statuses. This covers what can fail around them."""
    if sys.stderr is None:  # print would fall back on standard output
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        with suppress(OSError):
            print(f"streamr2: {error}", file=sys.stderr, flush=True)
        os._exit(2)  # a normal exit would try to flush standard output again


def _run() -> None:
    require("cli", "isal", "matplotlib", "pyarrow", "python_calamine", "rich", "typer")
    if sys.stdout is None:
        raise OSError("standard output is closed; send it to a file instead")
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when the reader has gone
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    sys.meta_path.insert(0, WithoutPandas())
    from streamr2.cli.commands import app

    try:
        app(prog_name="streamr2")
    finally:
        gc.freeze()  # or Python would search all objects for garbage as it exits
        sys.stderr.flush()
        try:
            sys.stdout.flush()  # while a failure can still be reported
        except OSError as error:
            raise OSError(f"cannot write to standard output: {error}") from None
