"""Names from the data, made safe to show."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from streamr2.inputs.keys import PLAIN_NUMBER
from streamr2.kernel.metrics import METRICS

TITLES = {name: metric.title for name, metric in METRICS.items()}
TITLES |= {"n": "rows", "n_skipped": "skipped", "interval": "95% interval"}
CLOCKS = {"h": " %H:%M", "m": " %H:%M", "s": " %H:%M:%S"}  # by a period's unit


def printable(text: str) -> str:
    """With control characters spelled out, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def without_passwords(text: str) -> str:
    """A message may repeat an argument, and a monitor's URL is one."""
    return re.sub(r"(://[^/\s:@]*:)\S*(?=@)|(password=)[^\s&]*", r"\1\2***", text)


def label(key: object, every: str | None = None) -> str:
    if isinstance(key, datetime):
        clock = CLOCKS.get((every or "s")[-1], "")
        repeats = clock and key.replace(fold=0).utcoffset() != key.replace(fold=1).utcoffset()
        return key.date().isoformat() + key.strftime(clock + ("%z" if repeats else ""))
    return "(none)" if key is None else printable(str(key))


def shortened(text: str, width: int) -> str:
    half = width // 2
    return text if len(text) <= width else f"{text[: half - 1]}…{text[-half:]}"


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    runs = text.lstrip().startswith(("=", "+", "-", "@")) and not PLAIN_NUMBER.fullmatch(text)
    return "'" + text if runs else text


def listed(keys: Sequence[object], most: int = 5, shown: Callable[[object], str] = label) -> str:
    more = f" and {len(keys) - most:,} more" if len(keys) > most else ""
    return ", ".join(map(shown, keys[:most])) + more


def number(name: str, value: float | str) -> str:
    """A count or a metric, as short as it can be read."""
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    if name in METRICS and METRICS[name].best == "highest":
        return ">0.9999" if 0.9999 < value < 1 else f"{value:{'z.4f' if value > -10 else '.3g'}}"
    if 1000 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:.4g}" if 1e-3 <= abs(value) < 1e3 else f"{value:.3g}"


def html_text(text: str) -> str:
    from html import escape

    # In a span of its own, a dollar sign cannot open a notebook's mathematics.
    return escape(text).replace("$", "<span>$</span>").replace("\n", "<br>")


def html_table(columns: Iterable[list[str]], caption: str = "") -> str:
    """Each column starts with its heading."""
    rows = (
        "".join(f"<{tag}>{html_text(text)}</{tag}>" for text in row)
        for place, row in enumerate(zip(*columns, strict=True))
        for tag in ["td" if place else "th"]
    )
    title = f"<caption>{html_text(caption)}</caption>" if caption else ""
    return f"<table>{title}{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
