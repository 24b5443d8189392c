"""Reads numbers as people write them."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.inputs.columns import Floats, as_floats
from streamr2.inputs.times import PER_SECOND

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
MISSING_AS_WRITTEN = [*MISSING, *map(str.upper, MISSING), "NaN", "None"]
UNREADABLE = math.inf  # refused like a real infinity, and then looked up for the message
OTHER = {".": ",", ",": "."}
SPACES = " \xa0\u202f"
# How NumPy and PyTorch print one value, as in tensor(3., dtype=torch.float64).
WRAPPED = re.compile(r"[\w.]*(?:tensor|array|float\d+)\((.*?)(?:, \w+=.*)?\)")
LONGEST_NUMBER = 400  # characters; the limit keeps the patterns here quick on any text
THOUSANDS = r"[+−-]?[1-9]\d{{0,2}}[{0}]\d{{3}}"


class Style(NamedTuple):
    decimal: str = "."
    grouped: bool = False  # whether the other mark may separate thousands


def is_text(column: Any) -> bool:
    return bool(
        pa.types.is_string(column.type)
        or pa.types.is_large_string(column.type)
        or pa.types.is_string_view(column.type)
    )


def present(column: Any, markers: tuple[str, ...]) -> Any:
    """The text less outer spaces, and null where it is missing."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    words = _missing_words(markers)
    shortest = pc.min(pc.binary_length(text)).as_py() or 0
    if shortest > max(len(word.encode()) for word in words):  # as in most columns of times
        return text
    is_marked = pc.is_in(pc.utf8_lower(text), pa.array(words, pa.string()))
    return pc.if_else(is_marked, pa.scalar(None, pa.string()), text)


def is_missing(text: str, markers: tuple[str, ...]) -> bool:
    return text.strip().lower() in _missing_words(markers)


def _missing_words(markers: tuple[str, ...]) -> list[str]:
    return [*MISSING, *(marker.strip().lower() for marker in markers)]


def anywhere(text: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def styles_shown(text: Any) -> set[Style]:
    """The styles that the values prove. One such as 1,234 proves none."""
    styles = set()
    has = {mark: pc.any(pc.match_substring(text, mark)).as_py() for mark in OTHER}
    for mark, other in OTHER.items():
        # Thousands show in 1,234.5 and in 1,234,567.
        thousands = rf"^[+−-]?\d{{1,3}}(([{other}]\d{{3}})+[{mark}]\d*|([{other}]\d{{3}}){{2,}})%?$"
        # A mark is decimal after four digits or a lone 0, or before any but three digits.
        after_it = rf"\d{{4}}[{mark}]\d*|(^|\D)0?[{mark}]\d+"
        before_it = rf"\d[{mark}](\d{{0,2}}|\d{{4,}}|\d+[eE].*)"
        if has[other] and anywhere(text, thousands):
            styles.add(Style(mark, grouped=True))
        elif has[mark] and anywhere(text, rf"^[^.,]*({after_it}|{before_it})([%)\]].*)?$"):
            styles.add(Style(mark))
    return styles


def number(text: str, style: Style | None, percent: bool = False) -> float:
    """Without a style, only whole numbers are read."""
    if len(text) > LONGEST_NUMBER:
        return UNREADABLE
    wrapped = WRAPPED.fullmatch(text := text.replace("\n", " "))
    text = (wrapped[1] if wrapped else text).lstrip("[ ").rstrip("] ").replace("−", "-")
    if text.endswith("%") != percent:
        return UNREADABLE
    text, mark = text.removesuffix("%").strip(), f"[{style.decimal}]" if style else "$^"
    groups = f"[{SPACES}'’{OTHER[style.decimal] if style and style.grouped else ''}]"  # noqa: RUF001
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+({mark}\d*)?", text):
        text = re.sub(groups, "", text)
    if not re.fullmatch(rf"[+-]?(\d+({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?", text):
        return math.nan if text.lower() == "nan" else UNREADABLE
    return float(text.replace(",", "."))


def is_number(text: str) -> bool:
    """Whether it is a number in any style."""
    if not any(map(str.isdigit, text)):
        return False
    text, styles = text.strip(), (Style(mark, grouped=True) for mark in OTHER)
    return any(math.isfinite(number(text, style, text.endswith("%"))) for style in styles)


def from_text(text: Any, style: Style | None, percent: bool) -> Floats:
    mark = f"[{style.decimal}]" if style else "$^"
    plain = pc.match_substring_regex(text, rf"^-?\d+({mark}\d+)?([eE][+-]?\d+)?{'%' * percent}$")
    bare = pc.utf8_rtrim(pc.if_else(plain, text, pa.scalar(None, pa.string())), "%")
    values = as_floats(pc.replace_substring(bare, ",", ".").cast(pa.float64()), "", 0)
    if len(odd := np.flatnonzero(~np.asarray(plain.fill_null(True)))):
        values = values.copy()
        values[odd] = [number(one, style, percent) for one in text.take(odd).to_pylist()]
    return values


def from_typed(column: Any, name: str) -> Floats:
    """A duration is in seconds, and a list of one number is that number."""
    kind = column.type
    if kind == pa.float64():
        return np.asarray(column)
    if pa.types.is_duration(kind):
        return as_floats(column.cast(pa.int64()), name, 0) / PER_SECOND[kind.unit]
    if hasattr(kind, "value_field") and pc.all(pc.equal(pc.list_value_length(column), 1)).as_py():
        return from_typed(pc.list_element(column, 0), name)
    if pa.types.is_nested(kind) or pa.types.is_temporal(kind) or pa.types.is_binary(kind):
        raise ValueError(f"column {name!r} holds {kind}, not numbers")
    return as_floats(column, name, 0)


def without_markers(
    values: Floats, markers: tuple[str, ...], style: Style | None, kind: Any
) -> Floats:
    """A numeric marker matches by value, so -999 also stands for -999.0."""
    for marker in markers:
        value = next(
            (v for s in (style, Style()) if (v := number(marker, s)) != UNREADABLE), math.nan
        )
        if marker.lower().lstrip("+-") in ("inf", "infinity") and kind != pa.string():
            value = float(marker)
        if (found := values == (np.float32(value) if kind == pa.float32() else value)).any():
            values = np.where(found, np.nan, values)
    return values


def complaint(value: str, style: Style | None, given: bool) -> str:
    """Say why a value is unreadable. `given` is whether the style comes from --decimal."""
    value = value[:LONGEST_NUMBER]
    if not re.fullmatch(r"[+−-]?[\d\s'.,]*\d[.,][\d.,]*([eE][+-]?\d+)?", value):
        return (
            "has a % sign, which every actual value and prediction needs if any has"
            if re.fullmatch(r".*\d ?%", value)
            else "is not a finite number"
        )
    if given and style:
        return f"does not fit --decimal '{style.decimal}'"
    mark = "," if "," in value else "."
    if re.fullmatch(THOUSANDS.format(mark), value):
        return (
            f"could be a decimal or have a thousands separator; pass --decimal '{mark}' for the "
            f"first, or --decimal '{OTHER[mark]}'"
        )
    return "does not fit the column's other numbers; if its mark is the right one, pass --decimal"
