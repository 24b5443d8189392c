"""Reads the columns that name things: the keys of groups, and ids."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files.numbers import is_text
from streamr2.files.typed import is_period
from streamr2.inputs.errors import InputError
from streamr2.inputs.keys import as_key

ID_GAP = "\0"  # between the parts of an id
UUID = pa.binary(16)  # as Parquet stores one


def as_keys(column: Any, is_typed: bool) -> Any:
    """Give the keys that a dataframe of a typed file would; or else text, null where empty."""
    kind = column.type
    if not is_typed:
        return _tidied(column)
    if is_period(column):
        return pc.struct_field(column, [1])
    if is_text(column):
        return column.cast(pa.string())
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return column
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return column
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        with suppress(InputError, OverflowError):  # as pandas stores whole numbers beside a gap
            return _each_distinct(column, lambda value: as_key(value, ""), pa.int64())
    return _each_distinct(column, _uuid_text if kind == UUID else _text, pa.string())


def as_ids(columns: list[Any], is_typed: bool) -> Any:
    """Give each row's id as text, so that it matches across formats. Null if a part is empty."""
    parts = [as_keys(column, is_typed) for column in columns]
    if is_typed:
        parts = [
            _tidied(_each_distinct(part, _text, pa.string()) if _is_temporal(part) else part)
            for part in parts
        ]
    parts = list(map(_without_point_zero, parts))
    return pc.binary_join_element_wise(*parts, ID_GAP) if len(parts) > 1 else parts[0]


def id_shown(text: str) -> str:
    return ", ".join(f"{part!r:.60}" for part in text.split(ID_GAP))


def _without_point_zero(ids: Any) -> Any:
    """pandas writes the id 7 as 7.0 if its column has a gap."""
    if not pc.any(pc.ends_with(ids, ".0")).as_py():
        return ids
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")


def _is_temporal(column: Any) -> bool:
    return bool(pa.types.is_temporal(column.type))


def _tidied(column: Any) -> Any:
    """Give text without its outer spaces, and null if it is empty."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        text = _each_distinct(text, _one_spelling, pa.string())
    return pc.if_else(pc.equal(text, ""), pa.scalar(None, pa.string()), text)


def _one_spelling(text: str) -> str:
    """Accents and spaces each have several encodings that look the same."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def _each_distinct(column: Any, convert: Callable[[Any], Any], kind: Any) -> Any:
    encoded = column.dictionary_encode()
    return pa.array(map(convert, encoded.dictionary.to_pylist()), kind).take(encoded.indices)


def _uuid_text(value: bytes) -> str:
    import uuid

    return str(uuid.UUID(bytes=value))


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):  # some writers do not mark their text as such
        return value.decode(errors="backslashreplace")
    return str(value) if value == value else None
