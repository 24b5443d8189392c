"""What is wanted from a file, how its columns are found, and what every format offers."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.inputs.zones import Clock

MOST_NAMED = 12  # columns in a message
NOT_A_ROW = (
    "pass --comment with the text that it starts with, or --skip-footer N for each log's last lines"
)


class Request(NamedTuple):
    """The columns to read, by their roles; and then the options that say how they are written."""

    numbers: list[str]  # actual values and predictions
    weight: str | None = None
    times: tuple[str, ...] = ()  # several are the parts of one time, such as a date and an hour
    keys: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()  # several are the parts of one id
    clock: Clock = Clock()
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    quote: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    comments: tuple[str, ...] = ()
    skip_footer: int = 0
    keep_totals: bool = False
    has_header: bool = True

    @property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.numbers, self.weight])))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.numeric, *self.times, *self.keys, *self.ids]))


class Rows(NamedTuple):
    """A batch of rows. A missing number or time is NaN, and a missing key or id is null."""

    numbers: dict[str, Floats]
    seconds: Floats | None
    keys: dict[str, Any]  # Arrow arrays
    ids: Any  # Arrow text, or None if the request has no ids

    @property
    def size(self) -> int:
        return len(next(iter(self.numbers.values())))


class Format:
    """One open file. Its columns go by their places in `names`."""

    names: list[str]
    is_typed = False  # whether the file records its columns' types, so that text is meant as text
    has_lines = False  # whether --comment and --skip-footer apply
    point_is_decimal = True  # otherwise 1.234 among whole numbers may mean 1234
    advice = ""  # what to try if a column is not found

    def blocks(self, places: list[int]) -> Iterator[Any]:
        """Cut the file into pieces that can be parsed on any thread."""
        raise NotImplementedError

    def parse(self, block: Any, places: list[int], marks: dict[int, str]) -> list[Any]:
        """Give an Arrow array for each place.

        `marks` holds the decimal marks of the columns that the parser may read as floats. If one
        of those holds anything else, it raises ArrowInvalid.
        """
        return block  # type: ignore[no-any-return]

    def blank_rows(self, block: Any) -> Mask:
        """Say which rows of the block hold nothing but separators."""
        return np.zeros(1, bool)

    def edge_text(self, at_top: bool) -> str:
        """Give the text of the first rows or the last, once all the blocks have been read."""
        return ""

    def note(self) -> str:
        """Describe the lines that were passed over, if any."""
        return ""


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matches(wanted: str, names: Iterable[str]) -> list[int]:
    """Find the places of a name. Letter case and stray spaces count only to break a tie."""
    names = list(names)
    if not wanted:  # pandas writes its unnamed index first in text, and under this name in Parquet
        unnamed = [0] if names and not names[0].strip() else []
        return unnamed or matches("__index_level_0__", names)
    if exact := [i for i, name in enumerate(names) if name.strip() == wanted.strip()]:
        return exact
    return [i for i, name in enumerate(names) if folded(name) == folded(wanted)]


def repeats_a_name(names: list[str]) -> bool:
    return len(set(map(folded, names))) < len(names)


def places_of(wanted: str, names: list[str]) -> list[int]:
    """Like `matches`, but where names cannot tell the columns apart, their numbers can."""
    if found := matches(wanted, names):
        return found
    is_number = wanted.isdecimal() and 1 <= int(wanted) <= len(names)
    return [int(wanted) - 1] if is_number and repeats_a_name(names) else []


def the_place_of(wanted: str, form: Format, request: Request) -> int:
    """Find the one column that is meant, or say why there is none."""
    found = places_of(wanted, form.names)
    if len(found) == 1:
        return found[0]
    if found:
        numbers = " or ".join(str(place + 1) for place in found[:MOST_NAMED])
        raise ValueError(
            f"{len(found)} columns are named {wanted!r}; give its number instead, {numbers}"
        )
    from difflib import get_close_matches

    taken = set(map(folded, request.names))
    free = {folded(name): name for name in form.names if name.strip() and folded(name) not in taken}
    near = get_close_matches(folded(wanted), free)
    near += [name for name in free if folded(wanted) in name and len(wanted) > 2]
    listed = list(dict.fromkeys(map(free.__getitem__, near))) or form.names
    shown = ", ".join(f"{name!r:.60}" for name in listed[:MOST_NAMED])
    more = " and more" if len(form.names) > MOST_NAMED else ""
    hint = f"did you mean {shown}?" if near else f"its columns are {shown}{more}"
    raise ValueError(f"no column {wanted!r}; {hint}{form.advice}")
