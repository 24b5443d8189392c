"""How every command ends: 1 if a threshold or verdict failed, and 2 for any other failure."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import typer
from typer.core import TyperGroup

from streamr2.inputs.text import printable, without_passwords

VERDICT_FAILED, ERROR, INTERRUPTED = 1, 2, 130


class VerdictFailed(Exception):
    """The only way to exit status 1. The command has already printed what failed."""


class Commands(TyperGroup):
    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with exit_statuses():  # --help and --version print while the arguments are parsed
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        with exit_statuses():
            return super().invoke(ctx)


@contextmanager
def exit_statuses() -> Iterator[None]:
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)  # a library may turn the exception into one of its own
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except VerdictFailed:
        raise typer.Exit(VERDICT_FAILED) from None
    except typer.Exit:
        raise
    except BaseException as error:  # a panic in a Rust library is no ordinary exception
        if interrupts or isinstance(error, KeyboardInterrupt):
            raise typer.Exit(INTERRUPTED) from None
        if getattr(error, "exit_code", None) == ERROR:  # the parser's, which prints the usage
            vars(error)["message"] = without_passwords(vars(error)["message"])
            raise
        with suppress(OSError):
            print(printable(without_passwords(f"streamr2: {_cause(error)}")), file=sys.stderr)
        raise typer.Exit(ERROR) from None
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupts:
        raise typer.Exit(INTERRUPTED)


def _cause(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, ValueError | OSError | ImportError):  # these are worded for the user
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"
