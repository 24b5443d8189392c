"""Reads times as people write them, into epoch seconds."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files.numbers import UNREADABLE, Style, from_text
from streamr2.inputs.columns import Floats, as_floats
from streamr2.inputs.times import DAY, EPOCH, HOUR, datetime_seconds
from streamr2.inputs.zones import as_zone

Reading = Callable[[Any], Floats]
ORDERS = ("dmy", "mdy", "ymd")
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = MONTH_NAMES.split()
# Abbreviations with one meaning. CST, IST, BST and PST each have several.
ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7}
COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
UNPUNCTUATED = re.compile(r"^(\d{4})(\d\d)(\d\d)[T _-](\d\d):?(\d\d):?(\d\d)")
DATE_AND_CLOCK = re.compile(r"(.*?)(?:(?:[T_:]|,? +(?:at )?)(\d\d?:\d\d.*))?", re.DOTALL)
CLOCK = re.compile(r"(?i)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)? *(?:([ap])\.?m\b\.?)? *(.*)")
OFFSET = re.compile(
    r"\(?(?:UTC|GMT)? *([+-])(0?\d|1[0-4])(?::?([0-5]\d))?\)?(?: [A-Z]+| ?\[.*\]| \(.*\))?"
)
MODERN = 1e8  # epoch seconds since 1973; a smaller number among those has been cut off


@lru_cache(maxsize=1 << 16)
def day_start(text: str, order: str | None) -> float:
    """UNREADABLE if it is no date, or needs an order that is not given."""
    words = re.findall(
        r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", WEEKDAY.sub("", text).lower())
    )
    if not re.fullmatch(r"[\w\s/.,-]+", text) or not 2 <= len(words) <= 3:
        return UNREADABLE
    named = [word.isalpha() for word in words]
    if len(words) == 2:  # a month
        words, order = [*words, "1"], "myd" if named[0] else "ymd"
        if len(words[order.index("y")]) != 4 or not (named[0] or len(words[1]) == 2):
            return UNREADABLE
    elif len(words[0]) == 4 and not named[0]:
        order = "ymd"
    elif any(named):
        order = "mdy" if named[0] else "dmy"
    with suppress(ValueError, StopIteration):
        year, month, day = (words[(order or "").index(part)] for part in "ymd")
        if month.isalpha() and len(month) > 2:
            month = str(next(n for n, name in enumerate(MONTHS, 1) if name.startswith(month)))
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
            return (date(century + int(year), int(month), int(day)) - EPOCH.date()).days * DAY
    return UNREADABLE


@lru_cache(maxsize=1 << 17)
def _clock(text: str) -> tuple[float, tzinfo | None]:
    """Seconds after UTC's midnight; or after local midnight, with the zone, if that has a name."""
    if not (found := CLOCK.fullmatch(text)):
        return UNREADABLE, None
    hour, half, zone = int(found[1]), (found[4] or "").lower(), found[5].strip()
    if not (1 <= hour <= 12 if half else hour < 24):
        return UNREADABLE, None
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    seconds = hour * HOUR + 60 * int(found[2]) + int(found[3] or 0)
    if offset := OFFSET.fullmatch(re.sub(r"^Z\[UTC\]$", "+00", zone)):
        size = int(offset[2]) * HOUR + 60 * int(offset[3] or 0)
        return seconds - size if offset[1] == "+" else seconds + size, None
    zone = zone[1:-1] if zone[:1] + zone[-1:] in ("()", "[]") else zone
    if zone.upper() in ZONES:
        return seconds - ZONES[zone.upper()] * HOUR, None
    with suppress(ValueError):
        if "/" in zone:
            return seconds, as_zone(zone)
    return UNREADABLE, None


def date_part(text: str) -> tuple[str, str | None]:
    return DATE_AND_CLOCK.fullmatch(UNPUNCTUATED.sub(r"\1-\2-\3 \4:\5:\6", text)).groups()  # type: ignore[union-attr, return-value]


def _written(text: str, order: str | None) -> float:
    day, clock = date_part(text)
    seconds, zone = _clock(clock) if clock else (0, None)
    seconds += day_start(day, order)
    if zone is None or seconds == UNREADABLE:
        return seconds
    return datetime_seconds((EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone))


def _by_format(text: str, form: str) -> float:
    with suppress(ValueError):
        time = datetime.strptime(text, form)
        if form not in COMPACT.values() or time.strftime(form) == text:
            return datetime_seconds(time)
    return UNREADABLE


def each_distinct(read: Callable[[str], float], text: Any) -> Floats:
    encoded = text.dictionary_encode()
    values = np.array([*map(read, encoded.dictionary.to_pylist()), np.nan])
    return values[encoded.indices.fill_null(-1).to_numpy()]  # type: ignore[no-any-return]


def _read_written(text: Any, order: str | None) -> Floats:
    shortest = pc.min(pc.binary_length(text)).as_py() or 0
    is_cut = len("2024-01-31") < shortest < len("2024-01-31 12:00")  # Arrow would take its hour
    for kind in () if is_cut else (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(kind)  # so that another spelling fails at once
            return as_floats(pc.divide(text.cast(kind).cast(pa.int64()), 1000), "", 0) / 1e6
    # A log has few dates and clock times, however many stamps it has.
    halves = pc.split_pattern(pc.binary_join_element_wise(text, "", " "), " ", max_splits=1)
    days, clocks = pc.list_element(halves, 0), pc.list_element(halves, 1)
    seconds = each_distinct(partial(day_start, order=order), days)
    seconds += each_distinct(_utc_clock, clocks)
    if len(odd := np.flatnonzero(seconds == UNREADABLE)):
        seconds[odd] = each_distinct(partial(_written, order=order), text.take(odd))
    return seconds


def _utc_clock(text: str) -> float:
    seconds, zone = _clock(text) if text else (0, None)
    return UNREADABLE if zone else seconds


def _read_epoch(text: Any, unit: float, least: float) -> Floats:
    is_text = text.type == pa.string()
    seconds = (from_text(text, Style(), False) if is_text else as_floats(text, "", 0)) / unit
    return np.where(abs(seconds) < least, UNREADABLE, seconds)


def only_order(columns: Iterator[Any], name: str) -> str:
    """Reads on until only one order of day, month and year fits, or all that fit agree."""
    orders, days = list(ORDERS), set[str]()
    for column in columns:
        if column.type == pa.string():
            texts = pc.unique(pc.replace_substring_regex(column, r"[T ,_:]+(at )?\d\d?:\d\d.*", ""))
            days.update(filter(_is_a_day, texts.drop_null().to_pylist()))
        orders = [o for o in orders if all(day_start(day, o) < UNREADABLE for day in days)]
        if len(orders) < 2:
            break
    if len({tuple(day_start(day, order) for day in days) for order in orders}) != 1:
        fits = "several orders fit" if orders else "no one order fits"
        raise ValueError(
            f"column {name!r}: {min(days)!r} could have the day or the month first, and {fits} "
            f"the column; pass --date-order {' or '.join(orders or ORDERS)}"
        )
    return orders[0]


def _is_a_day(text: str) -> bool:
    return any(day_start(text, order) < UNREADABLE for order in ORDERS)


def settle(column: Any, form: str | None, find_order: Callable[[], str]) -> Reading:
    """How to read a column of text or numbers that starts so. Null is missing."""
    sample = [str(value).removesuffix(".0") for value in column.drop_null()[:200].to_pylist()]

    def as_text(read: Callable[[str], float]) -> Reading:
        return lambda column: each_distinct(read, column.cast(pa.string()))

    if form == "%s":
        return partial(_read_epoch, unit=1, least=0)
    compact = COMPACT.get(len(sample[0])) if sample[0].startswith(("19", "20")) else None
    if compact and not form:
        fitting = [_by_format(text, compact) < UNREADABLE for text in sample[:20]]
        form = compact if 2 * sum(fitting) >= len(fitting) else None
    if form:
        return as_text(partial(_by_format, form=form))
    numbers = [float(text) for text in sample if re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d+)?", text)]
    if 2 * len(numbers) <= len(sample) and column.type == pa.string():
        days = {date_part(text)[0] for text in sample}
        needs_order = any(day_start(day, None) == UNREADABLE and _is_a_day(day) for day in days)
        return partial(_read_written, order=find_order() if needs_order else None)
    for low, high, what in ((30_000, 60_000, "a spreadsheet's day numbers"), (1800, 2200, "years")):
        if all(low <= number < high for number in numbers):
            raise ValueError(
                f"times such as {sample[0]} could be seconds or {what}; save them as dates, or "
                "pass --time-format %s for seconds"
            )
    size = float(np.median(np.abs(numbers)))
    unit = next((10**power for power in (0, 3, 6) if size < 10 ** (11 + power)), 1e9)
    return partial(_read_epoch, unit=unit, least=MODERN * (size > 5 * MODERN))
