"""SQL that reads times as people write them, into epoch seconds."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime

from streamr2.integrations.files.layout import literal
from streamr2.integrations.files.numbers import or_missing, trimmed

ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?(.*?)"
    r"(?:(?:[T_:]|,? +(?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?"
    r" *(?:([ap])\.?m\b\.?)? *(.*?) *(?:[\[(].*)?)?$"
)
UNPUNCTUATED = r"^(\d{4})(\d\d)(\d\d)[T _-](\d\d):?(\d\d):?(\d\d)"
NUMERIC_DATE = re.compile(r"\s*\d\d?[-/. ]\d\d?[-/. ]\d\d(\d\d)?\b")
ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y", "ymd": "%Y %m %d"}
COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Abbreviations with one meaning. CST, IST and BST each have several.
ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def _part(column: str, group: int) -> str:
    text = rf"regexp_replace({trimmed(column)}, '{UNPUNCTUATED}', '\1-\2-\3 \4:\5:\6')"
    return f"regexp_extract({text}, {literal(PARTS)}, {group})"


def date_words(column: str) -> str:
    """The date before any time of day, with single spaces for its punctuation."""
    return f"trim(regexp_replace({_part(column, 1)}, '[-/.,\\s]+', ' ', 'g'))"


def date_sql(words: str, order: str | None) -> str:
    long = [
        "%Y %m %d",
        "%Y %m",
        "%d %b %Y",
        "%d %B %Y",
        "%b %d %Y",
        "%B %d %Y",
        "%Y %b %d",
        "%b %Y",
        "%d%b%Y",
    ]
    short = ["%d %b %y", "%b %d %y"]
    if order:
        long.append(ORDERS[order])
        short.append(ORDERS[order].replace("Y", "y"))
    year_first = rf"regexp_matches({words}, '^\d{{4}}')"
    formats = [[form for form in long if form.startswith("%Y") == first] for first in (True, False)]
    return (
        f"case when {year_first} then try_strptime({words}, {formats[0]}) "
        rf"when regexp_matches({words}, '\d{{4}}$') then try_strptime({words}, {formats[1]}) "
        f"else try_strptime({words}, {short}) end"
    )


def _written_sql(column: str, order: str | None) -> str:
    hour, minute, second = (f"coalesce(try_cast({_part(column, i)} as int), 0)" for i in (2, 3, 4))
    half, zone = f"lower({_part(column, 5)})", _part(column, 6)
    hour = f"case {half} when '' then {hour} when 'a' then {hour} % 12 else {hour} % 12 + 12 end"
    clock = (
        f"{date_sql(date_words(column), order)}::date + try(make_time({hour}, {minute}, {second}))"
    )
    offset = r"'^(?:UTC|GMT)? *([+-])(\d\d?):?(\d\d)?(?: [A-Z]+)?$'"
    shift = (
        f"try_cast(regexp_extract({zone}, {offset}, 1) || '60' as int) * "
        f"(60 * try_cast(regexp_extract({zone}, {offset}, 2) as int) "
        f"+ coalesce(try_cast(regexp_extract({zone}, {offset}, 3) as int), 0))"
    )
    known = " ".join(f"when '{name}' then {hours * 3600}" for name, hours in ZONES.items())
    return (
        f"case when regexp_matches({zone}, '^[A-Za-z]+/') "
        f"then epoch(try_cast(({clock})::varchar || ' ' || {zone} as timestamptz)) "
        f"else epoch({clock}) - case upper({zone}) {known} else {shift} end end"
    )


def _compact_format(sample: list[str]) -> str | None:
    """The format of stamps such as 20240131, if most of the sample is like that."""

    def form_of(text: str) -> str | None:
        form = COMPACT.get(len(text), "")
        with suppress(ValueError):
            if (
                text.startswith(("19", "20"))
                and datetime.strptime(text, form).strftime(form) == text
            ):
                return form
        return None

    forms = Counter(map(form_of, sample))
    return next((form for form, count in forms.items() if form and 2 * count >= len(sample)), None)


def seconds_sql(
    column: str, kind: str, sample: list[str], order: str | None, markers: list[str]
) -> str:
    if kind.startswith(("TIMESTAMP", "DATE")):
        return or_missing(
            f"epoch({column})", f"replace({column}::varchar, ' 00:00:00', '')", markers
        )
    if form := _compact_format(sample):
        return or_missing(f"epoch(try_strptime({trimmed(column)}, '{form}'))", column, markers)
    if sample and all(re.fullmatch(r"[3-5]\d{4}([.,]\d+)?", text) for text in sample):
        raise ValueError(
            f"times such as {sample[0]} could be seconds or a spreadsheet's day numbers; "
            "save them as dates"
        )
    number = f"try_cast({column} as double)"
    units = " ".join(f"when abs({number}) < 1e{11 + power} then 1e{power}" for power in (0, 3, 6))
    value = f"{number} / case {units} else 1e9 end"
    if kind == "VARCHAR":
        is_iso = f"regexp_full_match({column}, '{ISO}')"
        iso = f"case when {is_iso} then epoch(try_cast({column} as timestamptz)) end"
        value = f"{iso}, {value}, {_written_sql(column, order)}"
    return or_missing(value, column, markers)
