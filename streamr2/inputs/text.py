"""Names from the data, made safe to show."""

from collections.abc import Sequence
from datetime import datetime

from streamr2.inputs.keys import PLAIN_NUMBER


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


def listed(keys: Sequence[object], most: int = 5) -> str:
    more = f" and {len(keys) - most:,} more" if len(keys) > most else ""
    return ", ".join(map(label, keys[:most])) + more
