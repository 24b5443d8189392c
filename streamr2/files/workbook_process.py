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


def rows_of(sheet: Any, keys: list[str]) -> Iterator[list[Any]]:
    """Under the headings in `keys`, a cell that is merged with those below it fills them.

    pandas saves the outer levels of an index so. Numbers that are merged still count once.
    """
    if not sheet.height:
        return
    merged: dict[int, list[int]] = {}  # by row, the columns that continue the cell above
    with suppress(CalamineError):  # not every format tells its merged cells
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for number in range(top + 1, min(bottom, sheet.end[0]) + 1):
                merged.setdefault(number, []).append(left - sheet.start[1])
    # The latest value in each column of keys. Some go by number, or are the unnamed first one.
    latest: dict[int, Any] = {int(key or 1) - 1: "" for key in keys if key.isdecimal() or not key}
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        for place, value in enumerate(row) if merged else ():
            if type(value) is str and value and " ".join(value.casefold().split()) in keys:
                latest[place] = ""
            elif place in latest and place not in merged.get(number, ()):
                latest[place] = value
            elif place in latest and row.count("") < len(row):
                row[place] = latest[place]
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
        name, most_rows, keys = pickle.load(sys.stdin.buffer)
        rows = islice(rows_of(sheet_named(name, load_merged_cells=bool(keys)), keys), most_rows)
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
