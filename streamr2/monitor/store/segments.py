"""A segment is a sorted tuple of names: "north", or one such as "city=oslo" for each dimension."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamr2.inputs.columns import aligned
from streamr2.inputs.key_columns import Codes, combine, number_keys
from streamr2.inputs.keys import as_key

Segment = tuple[str, ...]


def as_segment(segment: object) -> Segment:
    if isinstance(segment, Mapping) and segment:
        return _names(tuple(segment), tuple(segment.values()))
    return _plain(segment)


def one_segment(segment: object) -> str | None:
    """Give the one name by which verdicts know a segment, or None for the whole model."""
    names = as_segment(segment)
    if segment is not None and not names:
        raise ValueError(
            f"segment is {segment!r:.80}, which names none; leave it out for the model"
        )
    if len(names) > 1:
        raise ValueError(f"segment is {segment!r:.80}; give one dimension, such as {names[0]!r}")
    return names[0] if names else None


def _plain(segment: object) -> Segment:
    key = None if isinstance(segment, Mapping) else as_key(segment, "segment")
    return () if key is None or key == "" else (str(key),)


def _names(dimensions: tuple[Any, ...], values: tuple[Any, ...]) -> Segment:
    """A dimension whose value is missing is left out."""
    for dimension in dimensions:
        if not isinstance(dimension, str) or not dimension or "=" in dimension:
            raise ValueError(
                f"a segment's dimension is {dimension!r:.60}; it must be a name without ="
            )
    pairs = zip(dimensions, map(_plain, values), strict=True)
    return tuple(sorted(f"{dimension}={name[0]}" for dimension, name in pairs if name))


def dimension_of(name: str) -> str:
    return name.partition("=")[0] if "=" in name else ""


def segments_of_batch(segment: object, length: int) -> tuple[list[Segment], Codes]:
    """The distinct segments, and each row's. Any part may be one value or a column."""
    if not isinstance(segment, Mapping) or not segment:
        keys, codes = _numbered(segment, "segment", length)
        return list(map(_plain, keys)), codes
    parts = segment_parts(segment)
    keys, codes = combine([_numbered(part, name, length) for name, part in parts.items()])
    return [_names(tuple(segment), key) for key in keys], codes


def segment_parts(segment: object) -> dict[str, object]:
    """The value or column of each dimension, under the name that errors give it."""
    if isinstance(segment, Mapping):
        return {f"segment {name!r}": part for name, part in segment.items()}
    return {"segment": segment}


def _numbered(values: object, name: str, length: int) -> tuple[list[Any], Codes]:
    if isinstance(values, tuple):
        raise ValueError("a tuple could be one segment or a column; pass text, or a list")
    if is_column(values):
        return number_keys(aligned(values, name, length, "row_ids"))
    return [values], np.zeros(length, np.int32)


def is_column(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | Mapping)
