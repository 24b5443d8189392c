"""What every figure shares: its style, its fonts, and names and dates made safe to draw."""

import io
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from streamr2.inputs.text import label, listed, shortened
from streamr2.inputs.zones import as_zone

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a"]
ABOVE: Any = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "borderaxespad": 0,
    "columnspacing": 1,
}
STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 9,
    "legend.frameon": False,
    "text.usetex": False,
}
# Matplotlib's own font of boxes. It warns of each box, unless this font was asked for by name.
BOXES = "Last Resort High-Efficiency"
REGULAR_WEIGHT = 400


class ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure, though pyplot never saw it."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def provide_fonts(figure: Figure, names: Iterable[object]) -> None:
    """Find fonts for a user's names. If no installed font has some character, warn and say so."""
    # Finding a figure's texts is slow, and every font has ASCII.
    is_plain = all(label(key).isascii() for key in names)
    if not is_plain and (boxes := add_fonts(figure)):
        warnings.warn(
            f"no installed font has the characters {listed(boxes)}, so the figure shows boxes in "
            "their place; install a font that has them, such as one of the Noto fonts",
            stacklevel=4,
        )


def add_fonts(figure: Figure) -> list[str]:
    """Give each text the further fonts that it needs, and return the characters that none has.

    The texts keep their fonts, so these apply whenever the figure is saved.
    """
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    usual = matplotlib.rcParams["font.family"]
    missing = {character for text in texts for character in text.get_text()}
    for family in usual:
        missing -= characters_in(family, missing)
    if not missing:
        return []
    offers = {family: characters_in(family, missing) for family in installed_families()}
    chosen = []
    # The font that has the most comes first, so that a name is seldom set in several.
    for family in sorted(offers, key=lambda family: -len(offers[family])):
        if offers[family] & missing:
            chosen.append(family)
            missing -= offers[family]
    for text in texts:
        text.set_fontfamily([*usual, *chosen, *([BOXES] if missing else [])])
    return sorted(missing)


def characters_in(family: str, characters: Iterable[str]) -> set[str]:
    """Those of the characters that the family's regular font can draw."""
    try:
        wanted = font_manager.FontProperties(family=[family])
        path = font_manager.findfont(wanted, fallback_to_default=False, rebuild_if_missing=False)
        font = font_manager.get_font(path)
    except ValueError, OSError, RuntimeError:  # the font is absent or damaged
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}


def installed_families() -> list[str]:
    """Make every installed font usable by Matplotlib, and return their families in order."""
    manager = font_manager.fontManager
    # Matplotlib lists the fonts once and keeps the list on disk, so it misses any installed since.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or made of bitmaps
            manager.addfont(path)

    def oddness(font: font_manager.FontEntry) -> tuple[bool, int]:
        weight = font_manager.weight_dict.get(str(font.weight), font.weight)
        return font.style != "normal", abs(int(weight) - REGULAR_WEIGHT)

    plainest = {font.name: font for font in sorted(manager.ttflist, key=oddness, reverse=True)}
    # Matplotlib logs a complaint at each use of a family that has no regular weight.
    manager.ttflist += [
        replace(font, weight=REGULAR_WEIGHT) for font in plainest.values() if oddness(font)[1]
    ]
    return sorted(plainest.keys() - {BOXES})


def colour(model: int) -> str:
    return COLOURS[model % len(COLOURS)]


def name(key: object, width: int = 20) -> str:
    """Short, and never taken for mathtext."""
    text = ", ".join(map(label, key)) if isinstance(key, tuple) else label(key)
    return shortened(text, width).replace("$", r"\$")


def as_dates(axes: Axes, seconds: Any, tz: str) -> Any:
    from matplotlib.dates import ConciseDateFormatter

    axes.xaxis_date(zone := as_zone(tz))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator(), zone))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"time ({tz})")
    return as_times(seconds)


def as_times(seconds: Any) -> Any:
    # Matplotlib's margins must stay within the years 1 to 9999.
    return (np.clip(seconds, -3e10, 2e11) * 1000).astype("M8[ms]")
