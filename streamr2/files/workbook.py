"""Gives a workbook's sheet as CSV, so that titles, blank rows and typed-in text follow its rules.

Calamine reads the workbook in a process of its own. It allocates every cell between a sheet's
corners, and aborts its process if it cannot, so one stray cell could otherwise end the caller.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from streamr2.files.header import HEAD_LINES, find_header
from streamr2.files.request import Request, folded, matches, places_of
from streamr2.inputs.extras import require

PROGRAM = os.path.join(os.path.dirname(__file__), "workbook_process.py")


def sheet_as_csv(path: str, request: Request, wanted: list[str]) -> Iterator[bytes]:
    require("cli", "python_calamine")
    # -P keeps this folder's `numbers` from hiding Python's own, and -S shortens the start.
    process: Any = subprocess.Popen(
        [sys.executable, "-P", "-S", PROGRAM, path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )

    keys = list(map(folded, [*request.keys, *request.times, *request.ids]))

    def receive() -> Any:
        try:
            message = pickle.load(process.stdout)
        except EOFError, pickle.UnpicklingError:
            raise ValueError(
                "a sheet is damaged, or too large for memory; delete any stray cell far from the "
                "table, or pass --sheet to read another"
            ) from None
        if isinstance(message, ValueError):
            raise message
        return message

    def pieces(name: str, most_rows: int | None = None) -> Iterator[bytes]:
        pickle.dump((name, most_rows, keys), process.stdin)
        process.stdin.flush()
        return iter(receive, None)

    def has_columns(name: str) -> bool:
        head = b"".join(pieces(name, HEAD_LINES)).decode()
        with suppress(ValueError):
            names = find_header(head, request, wanted).names
            return all(places_of(column, names) for column in wanted)
        return bool(head.strip())  # it has the header, but something else is wrong with it

    with process:
        try:
            names = chosen = receive()
            if request.sheet:
                chosen = [names[place] for place in matches(request.sheet, names)]
            elif len(names) > 1:
                chosen = list(filter(has_columns, names))
            if len(chosen) != 1:
                fault = "several sheets have the columns" if chosen else "no sheet has the columns"
                fault = "no sheet has that name" if request.sheet else fault
                raise ValueError(f"{fault}; pass --sheet with one of {chosen or names}")
            yield from pieces(chosen[0])
        finally:
            process.kill()
