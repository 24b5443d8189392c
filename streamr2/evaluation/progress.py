"""A progress bar for long runs, on a terminal or in a notebook, if Rich is installed."""

import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

DELAY = 1  # seconds


class Progress(ExitStack):
    """It leaves nothing behind. Without a `total`, it never appears."""

    def __init__(self, total: int | None) -> None:
        super().__init__()
        self._total, self._appears = total, time.monotonic() + DELAY
        self._bar: Any = None

    def show(self, done: int) -> None:
        if self._total and not self._bar and time.monotonic() > self._appears:
            is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if is_watched and find_spec("rich"):
                from rich import console, progress

                bar = progress.Progress(console=console.Console(stderr=True), transient=True)
                self._bar, self._task = self.enter_context(bar), bar.add_task("scoring")
        if self._bar:
            self._bar.update(self._task, completed=done, total=self._total)
