"""Turns a column of keys into its distinct keys and a code per row."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamr2.inputs.columns import Integers
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.libraries.adapter import Factorized
from streamr2.inputs.numbering import Numbering, number_objects
from streamr2.kernel.threads import CHUNK, ROWS_PER_THREAD, in_threads, spans

FEW_ROWS = 500  # a dict numbers these before the kernel has started
Codes = NDArray[np.int32]
# Given where a span of rows starts, fills in its codes and returns what they stand for.
SpanNumberer = Callable[[int, Codes], Sequence[Any]]


def number_rows(number_span: SpanNumberer, length: int) -> tuple[list[Any], Codes]:
    """Number spans of rows on separate threads, then bring their codes into line."""
    codes = np.empty(length, np.int32)

    def work(start: int, stop: int) -> tuple[Codes, Sequence[Any]]:
        return codes[start:stop], number_span(start, codes[start:stop])

    shares = in_threads(work, length, ROWS_PER_THREAD)
    shared = np.empty(sum(len(distinct) for _, distinct in shares), np.int32)
    try:
        keys = number_objects(chain.from_iterable(distinct for _, distinct in shares), shared, 0)
    except ValueError:
        rows = (distinct[code] for span, distinct in shares for code in span)
        number_objects(rows, np.empty_like(codes), 0)  # raises again, with the row's own number
        raise
    first = 0
    for span, distinct in shares:
        mapping = shared[first : first + len(distinct)]
        if first or (len(mapping) and mapping[-1] != len(mapping) - 1):  # else they are in line
            in_threads(partial(_recode, span, mapping), len(span), ROWS_PER_THREAD)
        first += len(distinct)
    return keys, codes


def _recode(codes: Codes, mapping: Codes, first: int, end: int) -> None:
    for start, stop in spans(first, end, CHUNK):
        codes[start:stop] = mapping.take(codes[start:stop], mode="wrap")


def number_integers(integers: Callable[[int, int], Integers], codes: Codes) -> Integers:
    """Number what `integers(start, stop)` gives, a chunk at a time."""
    numbering = Numbering()
    for start, stop in spans(0, len(codes), CHUNK):
        numbering.encode(integers(start, stop), codes[start:stop])
    return np.frombuffer(numbering.keys(), np.int64)


def number_keys(column: Any) -> tuple[list[Any], Codes]:
    if type(column) is np.ndarray and column.dtype.kind in "biu" and len(column) <= FEW_ROWS:
        column = column.tolist()
    if type(column) is list:
        codes = np.empty(len(column), np.int32)
        return number_objects(column, codes, 0), codes
    return number_rows(
        lambda at, codes: _number(column[at : at + len(codes)], codes, at), len(column)
    )


def _number(piece: Any, codes: Codes, first: int) -> Sequence[Any]:
    """Leave the hashing of text to the library that holds it, so that no Python string is made."""
    piece = adapter_for(piece).keys(piece)
    if isinstance(piece, Factorized):
        return _renumber(*piece, codes)
    if type(piece) is np.ndarray and piece.dtype.kind in "biufMm" and piece.itemsize <= 8:
        # Equal bits are equal keys.
        bits = piece.view(f"i{piece.itemsize}")
        distinct = number_integers(lambda a, b: np.require(bits[a:b], np.int64, "A"), codes)
        values = distinct.astype(bits.dtype).view(piece.dtype)
        return list(values) if piece.dtype.kind in "Mm" else values.tolist()
    if type(piece) is np.ndarray and piece.dtype.kind in "UT":
        piece = piece.tolist()
    return number_objects(piece, codes, first)


def _renumber(
    indices: NDArray[Any], look_up: Callable[[Integers], list[Any]], codes: Codes
) -> list[Any]:
    """Put a library's own codes, with -1 for null, in order of arrival."""
    order = number_integers(lambda a, b: indices[a:b].astype(np.int64), codes)
    keys = look_up(order[order >= 0])
    for null in np.flatnonzero(order < 0):
        keys.insert(null, None)
    return keys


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
    codes = np.empty(len(first), np.int32)
    return number_integers(
        lambda a, b: first[a:b].astype(np.int64) * width + second[a:b], codes
    ), codes
