"""Reads times as people write them, into epoch seconds."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamr2.files.numbers import UNREADABLE, Style, from_text, is_text, present
from streamr2.files.request import Request
from streamr2.files.typed import is_period
from streamr2.inputs.columns import as_floats
from streamr2.inputs.times import DAY, EPOCH, HOUR, column_seconds, datetime_seconds
from streamr2.inputs.zones import DATE, INSTANT, NAIVE, as_zone, time_kinds

ORDERS = ("dmy", "mdy", "ymd")
SAMPLE_ROWS = 200
LONGEST_STAMP = 200  # characters; the limit keeps the patterns here quick on any text
# Abbreviations with one meaning. CST, IST, BST and PST each have several.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7}
COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
QUARTER = re.compile(r"(?i)(\d{4})[ /-]?Q([1-4])|Q([1-4])[ /-]?(\d{4})")
UNPUNCTUATED = re.compile(r"^(\d{4})(\d\d)(\d\d)[T _-](\d\d):?(\d\d):?(\d\d)")
DATE_AND_CLOCK = re.compile(r"(.*?)(?:(?:[T_:]|,? +(?:at )?)(\d\d?:\d\d.*))?", re.DOTALL)
CLOCK = re.compile(r"(?i)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)? *(?:([ap])\.?m\b\.?)? *(.*)")
OFFSET = re.compile(
    r"\(?(?:UTC|GMT)? *([+-])(0?\d|1[0-4])(?::?([0-5]\d))?\)?(?: [A-Z]+| ?\[.*\]| \(.*\))?"
)
SPAN_GAP = re.compile(r" - | ?\u2013 ?| to |/(?=\d{4}-\d\d-)")
TIGHT_SPAN = r"(\d\d):(\d\d)-(\d\d):(\d\d)$"
MODERN = 1e8  # epoch seconds since 1973; a smaller number among those has been cut off


class Times(NamedTuple):
    """One time or a column of them. Those that are no instants are counted as if they were UTC."""

    seconds: Any
    kinds: Any  # INSTANT, NAIVE or DATE, for all or for each


NO_TIME = Times(UNREADABLE, INSTANT)
Reading = Callable[[Any], Times]


def time_column(columns: list[Any], request: Request) -> Any:
    """Make one column, null where a time is missing, from the columns that --time names."""
    parts = [_without_markers(column, request.missing) for column in columns]
    if len(parts) == 1:
        return parts[0]
    day, *rest = (
        pc.replace_substring_regex(part.cast(pa.string()), r" 00:00:00(\.0*)?$|\.0$", "")
        for part in parts
    )
    if not request.time_format:
        day = pc.replace_substring_regex(day, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        clock = pc.replace_substring_regex(rest[0], r"(?i)^(\d\d?)( ?[ap]m)?$", r"\1:00\2")
        clock = pc.replace_substring_regex(clock, f"^{TIGHT_SPAN}", r"\1:\2")
        # After a month, a number is no hour.
        rest[0] = pc.if_else(pc.match_substring_regex(day, r"\w\W+\w+\W+\w"), clock, rest[0])
    return pc.binary_join_element_wise(day, *rest, " ")


def _without_markers(column: Any, markers: tuple[str, ...]) -> Any:
    if is_text(column):
        return present(column, markers)
    if not markers or is_period(column):
        return column
    texts = pc.replace_substring_regex(column.cast(pa.string()), r" 00:00:00[.0Z]*$", "")
    return pc.if_else(pc.is_in(texts, pa.array(markers)), pa.scalar(None, column.type), column)


def settle(column: Any, request: Request, find_order: Callable[[], str]) -> Reading | None:
    """Choose how to read a column that starts so. Give None if it has no time to go by yet."""
    if is_period(column):
        return lambda periods: Times(_typed(pc.struct_field(periods, [0])).seconds, DATE)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _typed
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise ValueError(f"column {request.times[0]!r} holds {column.type}, not times")
    first = column.drop_null()[:SAMPLE_ROWS].to_pylist()
    if not (sample := [str(value).removesuffix(".0")[:LONGEST_STAMP] for value in first]):
        return None
    if request.time_format == "%s":
        return partial(_read_epoch, unit=1, least=0)
    if form := request.time_format or _compact_format(sample):
        return lambda column: _each_distinct(partial(_by_format, form), column.cast(pa.string()))
    numbers = [float(text) for text in sample if re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d+)?", text)]
    if 2 * len(numbers) > len(sample) or column.type != pa.string():
        return _epoch_reading(numbers, sample[0])
    days = {_date_and_clock(SPAN_GAP.split(text)[0])[0] for text in sample}
    needs_order = any(day_start(day, None) == UNREADABLE and _is_a_day(day) for day in days)
    read = partial(_read_written, order=find_order() if needs_order else request.date_order)
    if _are_tight_spans(sample):
        return lambda text: read(pc.replace_substring_regex(text, TIGHT_SPAN, r"\1:\2"))
    return read


def _typed(column: Any) -> Times:
    return Times(column_seconds(column, 0).astype(float), time_kinds(column))


def _compact_format(sample: list[str]) -> str | None:
    """Recognise digits such as 20240131, which would otherwise pass for epoch seconds."""
    form = COMPACT.get(len(sample[0])) if sample[0].startswith(("19", "20")) else None
    fits = [_by_format(form, text) != NO_TIME for text in sample[:20]] if form else [False]
    return form if 2 * sum(fits) >= len(fits) else None


def _epoch_reading(numbers: list[float], example: str) -> Reading:
    for low, high, what in ((30_000, 60_000, "a spreadsheet's day numbers"), (1800, 2200, "years")):
        if all(low <= number < high for number in numbers):
            raise ValueError(
                f"times such as {example} could be seconds or {what}; save them as dates, or "
                "pass --time-format %s for seconds"
            )
    size = float(np.median(np.abs(numbers)))
    unit = next((10**power for power in (0, 3, 6) if size < 10 ** (11 + power)), 1e9)
    return partial(_read_epoch, unit=unit, least=MODERN * (size > 5 * MODERN))


def _are_tight_spans(sample: list[str]) -> bool:
    """01:00-02:00 could end in an offset, but none keeps pace with its clock or passes -12:00."""
    found = [re.search(r"(?<![:\d])" + TIGHT_SPAN, text) for text in sample]
    clocks = {tuple(map(int, one.groups())) for one in found if one}
    lengths = {((h2 - h1) * HOUR + (m2 - m1) * 60) % DAY for h1, m1, h2, m2 in clocks}
    keeps_pace = len(clocks) > 1 and len(lengths) == 1
    return all(found) and (keeps_pace or any(h2 > 12 for _, _, h2, _ in clocks))


def _read_epoch(column: Any, unit: float, least: float) -> Times:
    values = from_text(column, Style(), False) if is_text(column) else as_floats(column, "", 0)
    return Times(np.where(abs(values / unit) < least, UNREADABLE, values / unit), INSTANT)


def check_format(form: str) -> None:
    """Refuse a --time-format that strptime cannot use."""
    try:
        datetime.strptime("", form.replace("%s", "%S"))
    except re.error:
        raise ValueError(
            f"--time-format {form!r} has a code twice; a span such as 01:00 - 02:00 needs no format"
        ) from None
    except ValueError as error:
        if "does not match" not in str(error):
            raise ValueError(f"--time-format: {error}") from None


def _by_format(form: str, text: str) -> Times:
    if re.search("%[UVW]", form) and not re.search("%[aAuwdj]", form):
        # strptime ignores a week that has no day, so give it its first.
        form, text = f"{form} %w", f"{text} {0 if '%U' in form else 1}"
    with suppress(ValueError):
        time = datetime.strptime(text, form)
        if "%Z" in form and not time.tzinfo:  # strptime reads the zone's name, but drops it
            if not re.search("(?i)UTC|GMT", text):
                return NO_TIME
            time = time.replace(tzinfo=UTC)
        if form not in COMPACT.values() or time.strftime(form) == text:
            kind = INSTANT if time.tzinfo else NAIVE if re.search("%[HIcX]", form) else DATE
            return Times(datetime_seconds(time), kind)
    return NO_TIME


def _each_distinct(read: Callable[[str], Times], text: Any) -> Times:
    encoded = text.dictionary_encode()
    seconds, kinds = zip(*map(read, encoded.dictionary.to_pylist()), (np.nan, DATE), strict=True)
    places = encoded.indices.fill_null(-1).to_numpy()
    return Times(np.array(seconds, float)[places], np.array(kinds, np.int8)[places])


def _read_written(text: Any, order: str | None) -> Times:
    if (times := _read_iso(text)) is not None:
        return times
    # A log has few dates and few clock times, however many stamps it has.
    halves = pc.split_pattern(pc.binary_join_element_wise(text, "", " "), " ", max_splits=1)
    days = _each_distinct(
        lambda day: Times(day_start(day, order), DATE), pc.list_element(halves, 0)
    )
    seconds, kinds = _each_distinct(_clock_without_date, pc.list_element(halves, 1))
    seconds += days.seconds
    if len(odd := np.flatnonzero(seconds == UNREADABLE)):
        seconds[odd], kinds[odd] = _each_distinct(partial(_stamp_or_span, order), text.take(odd))
    return Times(seconds, kinds)


def _read_iso(text: Any) -> Times | None:
    """Let Arrow read the column, if all of it is ISO 8601."""
    # Nanoseconds come last, since older Arrow wraps them around outside the years 1677 to 2262.
    for unit, zone in product(("us", "ns"), (None, "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(pa.timestamp(unit, zone))  # so that another spelling fails at once
            shortest, longest = (size or 0 for size in _least_and_most(pc.binary_length(text)))
            if len("2024-01-31") < shortest < len("2024-01-31 12:00"):
                return None  # it has been cut off, and Arrow would take what is left for the hour
            if unit == "ns" and not all("1678" < end < "2262" for end in _least_and_most(text)):
                return None
            kind = INSTANT if zone else NAIVE if longest > len("2024-01-31") else DATE
            return Times(_typed(text.cast(pa.timestamp(unit, zone))).seconds, kind)
    return None


def _least_and_most(column: Any) -> list[Any]:
    return list(pc.min_max(column).as_py().values())


@lru_cache(maxsize=1 << 16)
def day_start(text: str, order: str | None) -> float:
    """Give UNREADABLE if it is no date, or needs an order that is not given."""
    if len(text) > LONGEST_STAMP or not re.fullmatch(r"[\w\s/.,-]+", text):
        return UNREADABLE
    if quarter := QUARTER.fullmatch(text):
        text = f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3]) - 2:02}"
    bare = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", WEEKDAY.sub("", text).lower())
    words = re.findall(r"\d+|[^\W\d_]+", bare.replace("sept ", "sep ").replace("sept.", "sep"))
    named = [word.isalpha() for word in words]
    if len(words) == 2:  # a month, whose year must be whole so that it cannot be a day
        words, order = [*words, "1"], "myd" if named[0] else "ymd"
        if len(words[order.index("y")]) != 4 or not (named[0] or len(words[1]) == 2):
            return UNREADABLE
    elif len(words) != 3:
        return UNREADABLE
    elif len(words[0]) == 4 and not named[0]:
        order = "ymd"
    elif any(named):
        order = "mdy" if named[0] else "dmy"
    with suppress(ValueError):
        year, month, day = (words[(order or "").index(part)] for part in "ymd")
        month_code = "%m" if month.isdecimal() else "%b" if len(month) == 3 else "%B"
        form = f"{'%y' if len(year) == 2 else '%Y'} {month_code} %d"
        return datetime_seconds(datetime.strptime(f"{year} {month} {day}", form))
    return UNREADABLE


@lru_cache(maxsize=1 << 17)
def _clock(text: str) -> tuple[Times, tzinfo | None]:
    """Give the seconds since midnight. A zone with a name comes too, as its offset needs a date."""
    if not text:
        return Times(0, DATE), None
    if len(text) > LONGEST_STAMP or not (found := CLOCK.fullmatch(text)):
        return NO_TIME, None
    hour, half, zone = int(found[1]), (found[4] or "").lower(), found[5].strip()
    if not (1 <= hour <= 12 if half else hour < 24):
        return NO_TIME, None
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    seconds = hour * HOUR + 60 * int(found[2]) + int(found[3] or 0)
    if not zone:
        return Times(seconds, NAIVE), None
    if offset := OFFSET.fullmatch(re.sub(r"^Z\[UTC\]$", "+00", zone)):
        size = int(offset[2]) * HOUR + 60 * int(offset[3] or 0)
        return Times(seconds - size if offset[1] == "+" else seconds + size, INSTANT), None
    zone = zone[1:-1] if zone[:1] + zone[-1:] in ("()", "[]") else zone
    if zone.upper() in ZONES:
        return Times(seconds - ZONES[zone.upper()] * HOUR, INSTANT), None
    with suppress(ValueError):
        if "/" in zone:
            return Times(seconds, INSTANT), as_zone(zone)
    return NO_TIME, None


@lru_cache(maxsize=1 << 17)
def _clock_without_date(text: str) -> Times:
    clock, zone = _clock(text)
    return NO_TIME if zone else clock


def _date_and_clock(text: str) -> tuple[str, str]:
    return DATE_AND_CLOCK.fullmatch(UNPUNCTUATED.sub(r"\1-\2-\3 \4:\5:\6", text)).groups("")  # type: ignore[union-attr, return-value]


def _stamp(order: str | None, text: str) -> Times:
    day, clock = _date_and_clock(text)
    (seconds, kind), zone = _clock(clock)
    seconds += day_start(day, order)
    if zone and seconds != UNREADABLE:
        seconds = datetime_seconds((EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone))
    return Times(seconds, kind)


def _stamp_or_span(order: str | None, text: str) -> Times:
    """A span counts as its start."""
    if len(text) > LONGEST_STAMP:
        return NO_TIME
    first, *others = SPAN_GAP.split(text)
    if len(others) != 1:
        return _stamp(order, text)
    day, clock = _date_and_clock(first)
    last = f"{day} {others[0]}" if clock and CLOCK.match(others[0]) else others[0]
    start, end = _stamp(order, first), _stamp(order, last := last.replace(" 24:00", " 23:59"))
    if start.kinds == NAIVE and end.kinds == INSTANT and end.seconds != UNREADABLE:
        zone = CLOCK.fullmatch(_date_and_clock(last)[1])[5]  # type: ignore[index]
        return _stamp(order, f"{first} {zone}")  # it is written once, for both ends
    return _stamp(order, text) if end.seconds == UNREADABLE else start


def only_order(columns: Iterator[Any], name: str) -> str:
    """Read on until only one order of day, month and year fits, or all that fit agree."""
    orders, days = list(ORDERS), set[str]()
    for column in columns:
        if column.type == pa.string():
            texts = pc.unique(pc.replace_substring_regex(column, r"[T ,_:]+(at )?\d\d?:\d\d.*", ""))
            ends = (end for text in texts.drop_null().to_pylist() for end in SPAN_GAP.split(text))
            days.update(filter(_is_a_day, ends))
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
