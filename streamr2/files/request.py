"""What is wanted from a file, how it is found there, and what every format offers."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamr2.inputs.columns import Mask

MOST_NAMED = 12


class Request(NamedTuple):
    """Columns by what they are read as; and then what the user has settled."""

    numbers: list[str]  # actual values and predictions
    weight: str | None = None
    time: str | None = None
    keys: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    quote: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    has_header: bool = True
    tz: str = "UTC"  # whose calendar a date without a time of day belongs to

    @property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.numbers, self.weight])))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.numeric, self.time, *self.keys])))


class Format:
    """One file, whose form has been settled."""

    names: list[str]
    point_is_decimal = True  # else 1.234 among whole numbers may be 1234
    advice = ""  # for a column that is not found

    def blocks(self, places: list[int]) -> Iterator[Any]:
        """Pieces that can be parsed apart, on any thread, for the columns at these places."""
        raise NotImplementedError

    def parse(self, block: Any, places: list[int], marks: dict[int, str]) -> list[Any]:
        """Arrow arrays. Those with a decimal mark may come as floats, or raise ArrowInvalid."""
        return block  # type: ignore[no-any-return]

    def are_no_rows(self, block: Any, doubtful: Mask) -> Mask:
        """Which of these rows, that have no number in them, are blank lines or comments."""
        return np.zeros_like(doubtful)

    def note(self) -> str:
        """The lines that were passed over."""
        return ""


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matches(wanted: str, names: Iterable[str]) -> list[int]:
    """Where `wanted` stands; letter case and stray spaces count only to break a tie."""
    names = list(names)
    if exact := [i for i, name in enumerate(names) if name.strip() == wanted.strip()]:
        return exact
    return [i for i, name in enumerate(names) if folded(name) == folded(wanted)]


def place_of(wanted: str, names: list[str], request: Request, advice: str) -> int:
    found = matches(wanted, names)
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {wanted!r}; rename all but one")
    if found:
        return found[0]
    from difflib import get_close_matches

    taken = set(map(folded, request.names))
    free = {folded(name): name for name in names if name.strip() and folded(name) not in taken}
    near = get_close_matches(folded(wanted), free)
    near += [name for name in free if folded(wanted) in name and len(wanted) > 2]
    listed = list(dict.fromkeys(map(free.__getitem__, near))) or names
    shown = ", ".join(f"{name!r:.60}" for name in listed[:MOST_NAMED])
    more = " and more" if len(names) > MOST_NAMED else ""
    hint = f"did you mean {shown}?" if near else f"its columns are {shown}{more}"
    raise ValueError(f"no column {wanted!r}; {hint}{advice}")
