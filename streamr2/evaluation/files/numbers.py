"""SQL that reads numbers as people write them, and the evidence for a decimal mark."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from streamr2.evaluation.files.layout import literal

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
UNREADABLE = "'inf'::double"  # refused like a real infinity, and then looked up for the message
NOTHING = "'nan'::double"
OTHER = {".": ",", ",": "."}
SPACES = " \xa0\u202f"


class Style(NamedTuple):
    decimal: str = "."
    grouped: bool = False  # whether the other mark may separate thousands
    proven: bool = True  # if not, a value such as 1.234 is left unread


def trimmed(column: str) -> str:
    return f"trim({column}::varchar)"


def or_missing(value: str, column: str, markers: list[str], slower: str = "null") -> str:
    """`value`; or NaN where the column holds a marker; or the `slower` reading; or UNREADABLE."""

    def unless_among(words: Iterable[str], otherwise: str) -> str:
        listed = ", ".join(literal(word.strip().lower()) for word in words)
        text = f"lower(coalesce({trimmed(column)}, ''))"
        return f"case when {text} in ({listed}) then {NOTHING} else {otherwise} end"

    usual = f"coalesce({value}, {unless_among(MISSING, f'coalesce({slower}, {UNREADABLE})')})"
    return unless_among(markers, usual) if markers else usual


def number_sql(column: str, kind: str, style: Style, markers: list[str]) -> str:
    def plain(text: str) -> str:
        if not style.proven:
            return f"case when trim({text}) not like '%.___' then try_cast({text} as double) end"
        if style.decimal == ".":
            return f"try_cast({text} as double)"
        pointed = f"replace({text}, ',', '.')"
        return f"case when not contains({text}, '.') then try_cast({pointed} as double) end"

    # The reader matches markers by value too, but in doubles, where a float's -999.9 is another.
    if kind == "FLOAT" and markers:
        listed = ", ".join(f"try_cast({literal(m.replace(',', '.'))} as float)" for m in markers)
        return f"if({column} in ({listed}), null, {column})::double"
    if re.fullmatch("DOUBLE|FLOAT|BOOLEAN|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?", kind):
        return f"{column}::double"
    if kind != "VARCHAR":  # a decimal's direct cast can miss the nearest float
        return or_missing(f"try_cast({column}::varchar as double)", column, markers)
    text = f"replace({trimmed(column)}, '−', '-')"
    marks = f"[{SPACES}'’{OTHER[style.decimal] if style.grouped else ''}]"  # noqa: RUF001
    pattern = rf"[+-]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{style.decimal}]\d*)?"
    ungrouped = f"regexp_replace({text}, {literal(marks)}, '', 'g')"
    is_grouped = f"regexp_full_match({text}, {literal(pattern)})"
    tidied = f"case when {is_grouped} then {plain(ungrouped)} else {plain(text)} end"
    return or_missing(plain(column), column, markers, tidied)


def could_be_thousands(text: str, mark: str) -> bool:
    return bool(re.fullmatch(rf"[+−-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}", text.strip()))


def styles_shown(values: list[str]) -> set[Style]:
    """The styles that the values prove. One such as 1,234 proves none."""
    styles = set()
    for text in {re.sub("[1-9]", "1", text) for text in values}:  # only their shapes matter
        text = re.sub(f"[{SPACES}]|^[+−-]", "", text.strip())
        for mark, other in OTHER.items():
            group = rf"[{other}]\d{{3}}"
            if re.fullmatch(rf"\d{{1,3}}(({group})+[{mark}]\d*|({group}){{2,}})", text):
                styles.add(Style(mark, grouped=True))
            elif re.fullmatch(rf"\d*[{mark}]\d+([eE][+-]?\d+)?", text) and not could_be_thousands(
                text, mark
            ):
                styles.add(Style(mark))
    return styles


def infer_style(own: list[str], others: list[str], comma_seen: bool) -> Style | None:
    """A column's style from its own values, or failing that from its neighbours'."""
    styles = styles_shown(own) or styles_shown(others)
    if not styles and not comma_seen and all("." in text for text in own):
        return Style()  # three decimals throughout, and no sign of a decimal comma anywhere
    return max(styles) if len({style.decimal for style in styles}) == 1 else None
