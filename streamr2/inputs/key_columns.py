"""Turns a column of keys into its distinct keys and a code per row."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.inputs.columns import Integers
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Factorized
from streamr2.inputs.numbering import Numbering, number_objects, places_by_code, recode
from streamr2.kernel.threads import (
    CHUNK,
    ROWS_PER_THREAD,
    even_spans,
    in_threads,
    spans,
    thread_limit,
)

FEW_ROWS = 500  # a dict numbers these before the kernel has started
Codes = NDArray[np.int32]
Span = tuple[int, int]


def _spans_for_threads(length: int) -> list[Span]:
    """Codes go by first appearance, so they do not depend on where the rows are cut."""
    threads = length // ROWS_PER_THREAD
    return even_spans(length, min(threads, thread_limit()) if threads > 1 else 1)


def number_integers(
    integers: Callable[[int, int], Integers], length: int, cuts: list[Span] | None = None
) -> tuple[Integers, Codes]:
    """Number what `integers(start, stop)` gives, a chunk at a time."""
    codes, cuts = np.empty(length, np.int32), cuts or _spans_for_threads(length)

    def number_span(span: Span) -> Numbering:
        numbering = Numbering()
        for start, stop in spans(*span, CHUNK):
            numbering.encode(integers(start, stop), codes[start:stop])
        return numbering

    whole, *later = in_threads(number_span, cuts, len(cuts))
    for numbering, (start, stop) in zip(later, cuts[1:], strict=True):
        keys = numbering.keys()
        whole.encode(keys, mapping := np.empty(len(keys), np.int32))
        pieces = [codes[a:b] for a, b in spans(start, stop, ROWS_PER_THREAD)]
        in_threads(partial(recode, mapping=mapping), pieces, len(cuts))
    return whole.keys(), codes


def number_keys(column: Any) -> tuple[list[Any], Codes]:
    if type(column) is np.ndarray and column.dtype.kind in "biu":
        return _number_piece(column, 0, None)
    if type(column) is list:
        return _number_objects(column, 0)
    cuts = _spans_for_threads(len(column))

    def number_span(span: Span) -> tuple[list[Any], Codes]:
        start, stop = span
        return _number_piece(column[start:stop], start, [(0, stop - start)])

    shares = in_threads(number_span, cuts, len(cuts))
    try:
        keys, mapping = _number_objects([*chain.from_iterable(own for own, _ in shares)], 0)
    except ValueError:  # again, so that it names the row
        _number_objects([own[code] for own, codes in shares for code in codes], 0)
        raise
    for own, codes in shares:
        recode(codes, mapping)
        mapping = mapping[len(own) :]
    return keys, shares[0][1] if len(shares) == 1 else np.concatenate([c for _, c in shares])


def _number_objects(values: Any, first: int) -> tuple[list[Any], Codes]:
    codes = np.empty(len(values), np.int32)
    return number_objects(values, codes, first), codes


def _number_piece(piece: Any, first: int, cuts: list[Span] | None) -> tuple[list[Any], Codes]:
    """Leave the hashing of text to the library that holds it, so that no Python string is made."""
    piece = adapter_for(piece).keys(piece)
    if isinstance(piece, Factorized):
        indices, look_up = piece
        used, codes = number_integers(
            lambda a, b: indices[a:b].astype(np.int64), len(indices), cuts
        )
        keys = look_up(used[used >= 0])
        for null in np.flatnonzero(used < 0):
            keys.insert(null, None)
        return keys, codes
    kind = piece.dtype.kind if type(piece) is np.ndarray else "O"
    if kind in "UT" or (kind in "biu" and len(piece) <= FEW_ROWS):
        return _number_objects(piece.tolist(), first)
    if kind not in "biufMm" or piece.itemsize > 8:
        return _number_objects(piece, first)
    bits = piece.view(f"i{piece.itemsize}")  # equal bits are equal keys
    used, codes = number_integers(
        lambda a, b: np.require(bits[a:b], np.int64, "A"), len(bits), cuts
    )
    values = used.astype(bits.dtype).view(piece.dtype)
    return list(values) if kind in "Mm" else values.tolist(), codes


class ByCode:
    """Brings each code's rows together, and back. `spans` says where they then lie."""

    def __init__(self, codes: Codes, count: int) -> None:
        self.places, ends = places_by_code(codes, count)
        self.spans = list(pairwise([0, *ends.tolist()]))

    def sorted(self, columns: list[Any]) -> list[Any]:
        """None stays None."""

        def scattered(column: Any) -> Any:
            if column is None:
                return None
            together = np.empty(len(column), column.dtype)
            together[self.places] = column
            return together

        return in_threads(scattered, columns, len(self.places) // ROWS_PER_THREAD)


def combine(parts: Sequence[tuple[list[Any], Codes | None]]) -> tuple[list[Any], Any]:
    """From numbered columns, the tuples that their rows hold. Without codes, one is constant."""
    places: list[Integers] = []
    codes, count = None, 1
    for distinct, more in parts:
        if more is None:
            pairs = np.arange(count)
        elif codes is None:
            pairs, codes = np.arange(len(distinct)), more
        else:
            pairs, codes = _number_pairs(codes, more, len(distinct))
        before, own = np.divmod(pairs, max(1, len(distinct)))
        places, count = [*(column[before] for column in places), own], len(pairs)
    columns = (
        map(part[0].__getitem__, at.tolist()) for part, at in zip(parts, places, strict=True)
    )
    return list(zip(*columns, strict=True)), codes


def _number_pairs(first: Codes, second: Codes, width: int) -> tuple[Integers, Codes]:
    def pairs(start: int, stop: int) -> Integers:
        return first[start:stop].astype(np.int64) * width + second[start:stop]

    return number_integers(pairs, len(first))
