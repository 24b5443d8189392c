"""A program that gives a workbook's sheets as CSV. See `workbook` for why it runs apart.

It sends the names of the sheets, and then answers each request with pieces of text and None. All
messages are pickles, and a failure is sent as a ValueError. It imports nothing from streamr2, so
that it starts quickly.
"""

import csv
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

ROWS_IN_A_PIECE = 20_000


def send(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def rows_of(sheet: Any, headings: list[str]) -> Iterator[list[Any]]:
    """A cell that is merged with those below it gives them its value, unless it is a heading."""
    if not sheet.height:
        return
    merged: dict[int, list[int]] = {}  # by row, the columns that continue the cell above
    with suppress(CalamineError):  # not every format tells its merged cells
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for number in range(top + 1, min(bottom, sheet.end[0]) + 1):
                merged.setdefault(number, []).append(left - sheet.start[1])
    above: list[Any] = []
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        for place in merged.get(number, ()):
            if 0 <= place < len(above) and str(above[place]).strip().casefold() not in headings:
                row[place] = above[place]
        above = row
        yield [int(v) if type(v) is float and v.is_integer() and abs(v) < 1e16 else v for v in row]


def serve(path: str) -> None:
    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
    except CalamineError:
        raise ValueError(
            "this is a damaged workbook, or another archive or document; if it is an archive, "
            "unpack it"
        ) from None
    sheet_named = lru_cache(maxsize=1)(book.get_sheet_by_name)
    send(book.sheet_names)
    while True:
        name, most_rows, headings = pickle.load(sys.stdin.buffer)
        rows = islice(rows_of(sheet_named(name), headings), most_rows)
        while piece := list(islice(rows, ROWS_IN_A_PIECE)):
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(piece)
            send(text.getvalue().encode())
        send(None)


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except ValueError as error:
        send(error)
    except BaseException as error:  # calamine's panics are no ordinary exceptions
        send(ValueError(f"a sheet is damaged, or has a stray cell far from its table: {error}"))
