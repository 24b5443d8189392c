"""SQL that reads times as people write them, into epoch seconds."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from itertools import chain

from streamr2.evaluation.files.layout import literal
from streamr2.evaluation.files.numbers import or_missing, trimmed

ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
PARTS = (
    rf"(?i)^{WEEKDAY}(.*?)"
    r"(?:(?:[T_:]|,? +(?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?"
    r" *(?:([ap])\.?m\b\.?)? *(.*?) *(?:[\[(].*)?)?$"
)
USUAL = re.compile(
    r"(?P<date>\w+[-/. ]\w+(?:[-/. ]|, )\d+)(?:(?P<gap>[T ]|, )\d\d?:\d\d(?P<second>:\d\d"
    r"(?P<fraction>\.\d+)?)?(?P<half> ?[AP]M)?(?P<zone> ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?)?"
)
# strptime also takes too few digits, as in a line that was cut short.
SHAPES = {"Y": r"\d{4}", "b": "[a-zA-Z]+", "B": "[a-zA-Z]+", "p": "[AP]M", "n": r"\d+"}
SHAPES |= dict.fromkeys("yMS", r"\d\d") | dict.fromkeys("dmHI", r"\d\d?")
SHAPES |= {"z": r"[+-]\d\d(:?\d\d)?"}
UNPUNCTUATED = r"^(\d{4})(\d\d)(\d\d)[T _-](\d\d):?(\d\d):?(\d\d)"
NUMERIC_DATE = rf"(?i)^\s*{WEEKDAY}\d\d?[-/. ]+\d\d?[-/., ]+(?:\d{{4}}|\d\d)"
ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y", "ymd": "%Y %m %d"}
COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Abbreviations with one meaning. CST, IST and BST each have several.
ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def _let(name: str, value: str, body: str) -> str:
    """`body`, with `value` worked out once and not at each mention."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def _date_formats(order: str | None) -> tuple[list[str], list[str]]:
    """Those with four digits to the year, and those with two."""
    long = ["%Y %m %d", "%Y %m", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
    numeric = [ORDERS[order]] if order else []
    short = ["%d %b %y", "%b %d %y", *(form.replace("Y", "y") for form in numeric)]
    return [*long, "%b %Y", "%d%b%Y", *numeric], short


def date_sql(words: str, order: str | None) -> str:
    """The date in `words`, which have single spaces for their punctuation."""
    long, short = _date_formats(order)
    year_first = rf"regexp_matches({words}, '^\d{{4}}')"
    formats = [[form for form in long if form.startswith("%Y") == first] for first in (True, False)]
    return (
        f"case when {year_first} then try_strptime({words}, {formats[0]}) "
        rf"when regexp_matches({words}, '\d{{4}}$') then try_strptime({words}, {formats[1]}) "
        f"else try_strptime({words}, {short}) end"
    )


def _usual_format(text: str, order: str | None) -> str | None:
    """One format for stamps shaped like this one. It reads many times as fast as PARTS."""
    parts = USUAL.fullmatch(text)
    if not parts:
        return None
    clock = ""
    if parts["gap"]:
        clock = parts["gap"] + ("%I:%M" if parts["half"] else "%H:%M")
        clock += ":%S" * bool(parts["second"]) + ".%n" * bool(parts["fraction"])
        clock += re.sub("[AP]M", "%p", parts["half"] or "")
        clock += re.sub("[+-].*", "%z", parts["zone"] or "")
    pieces = re.split("([-/., ]+)", parts["date"])
    for form in chain(*_date_formats(order)):
        with suppress(ValueError):
            datetime.strptime(" ".join(pieces[::2]), form)
            pieces[::2] = form.split()
            return "".join(pieces) + clock
    return None


def _written_sql(column: str, order: str | None) -> str:
    text = rf"regexp_replace({trimmed(column)}, '{UNPUNCTUATED}', '\1-\2-\3 \4:\5:\6')"
    parts = f"regexp_extract({text}, {literal(PARTS)}, ['date', 'h', 'm', 's', 'half', 'zone'])"
    date = _let("w", r"trim(regexp_replace(p.date, '[-/.,\s]+', ' ', 'g'))", date_sql("w", order))
    hour, minute, second = (f"coalesce(try_cast(p.{name} as int), 0)" for name in "hms")
    hour = f"case p.half when '' then {hour} else {hour} % 12 + 12 * (p.half ilike 'p')::int end"
    clock = f"{date}::date + try(make_time({hour}, {minute}, {second}))"
    offset = r"'^(?:UTC|GMT)? *([+-])(\d\d?):?(\d\d)?(?: [A-Z]+)?$'"
    shift = (
        f"try_cast(regexp_extract(p.zone, {offset}, 1) || '60' as int) * "
        f"(60 * try_cast(regexp_extract(p.zone, {offset}, 2) as int) "
        f"+ coalesce(try_cast(regexp_extract(p.zone, {offset}, 3) as int), 0))"
    )
    known = " ".join(f"when '{name}' then {hours * 3600}" for name, hours in ZONES.items())
    seconds = (
        f"case when regexp_matches(p.zone, '^[A-Za-z]+/') "
        f"then epoch(try_cast(({clock})::varchar || ' ' || p.zone as timestamptz)) "
        f"else epoch({clock}) - case upper(p.zone) {known} else {shift} end end"
    )
    return _let("p", parts, seconds)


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
        if sample and (form := _usual_format(sample[0], order)):
            shape = re.sub("%(.)", lambda code: SHAPES[code[1]], form.replace(".", "[.]"))
            fits = f"regexp_full_match({column}, {literal(shape)})"
            value = f"if({fits}, epoch(try_strptime({column}, {literal(form)})), null), {value}"
    return or_missing(value, column, markers)
