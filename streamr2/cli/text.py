"""Names from the data, made safe to show and put in a sensible order."""

import re
from datetime import datetime
from typing import Any

PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def printable(text: str) -> str:
    """With control characters spelled out, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def label(key: object, every: str | None = None) -> str:
    if isinstance(key, datetime):
        length = {"d": 10, "s": 19}.get((every or "s")[-1], 16)
        return key.isoformat(" ")[:length]
    return "(none)" if key is None else printable(str(key))


def shortened(text: str, width: int) -> str:
    half = width // 2
    return text if len(text) <= width else f"{text[: half - 1]}…{text[-half:]}"


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    runs = text.lstrip().startswith(("=", "+", "-", "@")) and not PLAIN_NUMBER.fullmatch(text)
    return "'" + text if runs else text


def natural(key: Any) -> tuple[Any, ...]:
    """Sorts numbers by value, then text, then times, then None."""
    if isinstance(key, datetime):
        return 2, key
    if key is None:
        return (3,)
    text = str(key)
    return (0, float(text), text) if PLAIN_NUMBER.fullmatch(text) else (1, text.casefold(), text)
