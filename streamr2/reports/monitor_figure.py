"""A monitor's figure: errors, means and counts over time, with the incidents shaded."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from streamr2.inputs.columns import Floats
from streamr2.inputs.durations import duration_text
from streamr2.inputs.zones import as_zone
from streamr2.monitor.views import View
from streamr2.reports.figures import (
    ABOVE,
    COLOURS,
    STYLE,
    ShownFigure,
    as_dates,
    as_times,
    name,
    provide_fonts,
)

BLUE, ORANGE = COLOURS[:2]
SHADES = {
    "predictions stalled": "#d9d9d9",
    "bad data": "#dcd0ee",
    "degraded": "#f9d0cc",
    "labels stalled": "#cfe4f2",
    "drifted": "#fbeab8",
}
# For ticks that are years, months, days, hours, minutes or seconds apart; and where the next larger
# unit begins.
TICKS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
FIRST_TICKS = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
WIDE: Any = {"color": BLUE, "linewidth": 3, "alpha": 0.6}  # it shows behind a line that matches it
WILD = 50  # times the range of nearly all points
# In inches. Each half of the width holds two panels, so that a phone can show the halves in turn.
WIDTH, HEIGHT, TITLE_HEIGHT = 11, 6.2, 0.45


def draw(views: Sequence[View], titled: bool = True) -> Figure:
    """Draw four panels for each view, one view below the other."""
    height = HEIGHT + TITLE_HEIGHT * titled
    with matplotlib.rc_context(STYLE | {"font.size": 11, "axes.titlesize": 12}):
        figure = ShownFigure(figsize=(WIDTH, height * len(views)), dpi=120)
        parts: Any = figure.subfigures(len(views), squeeze=False, hspace=0)
        for part, view in zip(parts[:, 0], views, strict=True):
            # A fixed layout draws in half the time of a fitted one.
            margins = {"left": 0.075, "right": 0.985, "bottom": 0.95 / height, "wspace": 0.22}
            grid = margins | {"top": (HEIGHT - 0.45) / height, "hspace": 0.36}
            _panels(part.subplots(2, 2, gridspec_kw=grid), view)
            statuses = dict.fromkeys(incident.status for incident in view.incidents)
            keys = [Patch(color=SHADES[status], label=status) for status in statuses]
            if keys:
                part.legend(handles=keys, loc="lower left", ncols=3, fontsize=10, handlelength=1)
            if titled:
                part.suptitle(_title(view), x=0.01, y=1 - 0.12 / height, ha="left", weight="bold")
        shown = (text for view in views for text in (view.model, view.segment))
        provide_fonts(figure, shown if titled else ())
    return figure


def _title(view: View) -> str:
    names = ", ".join(name(text, 40) for text in (view.model, view.segment) if text)
    return f"{names}: {view.health.status}" if view.health else names


def _panels(panels: Any, view: View) -> None:
    (errors, means), (bias, counts) = panels
    trend, zone = view.trend, as_zone(view.tz)
    first = trend.times[0] - trend.step / 2 if len(trend.times) else view.first.timestamp()
    limits = np.array([min(first, view.now.timestamp() - trend.step), view.now.timestamp()])
    for axes in panels.flat:
        ends = as_dates(axes, limits, view.tz)
        ticks = AutoDateLocator(zone, 3, 7)  # type: ignore[no-untyped-call]
        texts = ConciseDateFormatter(ticks, zone, TICKS, None, FIRST_TICKS, show_offset=False)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=ticks, major_formatter=texts)
        for incident in view.incidents:
            span = np.array([incident.start.timestamp(), (incident.end or view.now).timestamp()])
            axes.axvspan(*as_times(span), color=SHADES[incident.status], linewidth=1)
        axes.set_xlim(*ends)
        axes.ticklabel_format(axis="y", scilimits=(-3, 6))
    for axes in (errors, means):
        axes.set_xlabel("")
    times = as_times(trend.times)
    _line(errors, times, trend.usual_mae, "usual", color="#666666", linestyle="--")
    _line(errors, times, trend.mae, "MAE", color=BLUE)
    bias.axhline(0, color="#666666", linewidth=0.8)
    _line(bias, times, trend.bias, None, color=BLUE)
    _line(means, times, trend.mean_pred, "predictions", **WIDE)
    _line(means, times, trend.mean_true, "labels", color=ORANGE)
    _line(counts, times, trend.predictions, "predictions", **WIDE)
    _line(counts, times, trend.labels, "labels", color=ORANGE)
    if np.nansum(trend.missing):
        _line(counts, times, trend.missing, "NaN", color="#7b3294")
    _name(errors, f"MAE per {duration_text(trend.step)}", trend.mae)
    _name(bias, "Bias (predicted − actual)", trend.bias)
    _name(
        means, "Mean", trend.mean_pred, "single rows are not shown" * bool(trend.is_one_row.any())
    )
    _name(counts, "Count an hour", trend.predictions)
    for axes in (errors, means, counts):
        axes.legend(ncols=3, handlelength=1.2, handletextpad=0.5, fontsize=10, **ABOVE)
    for axes in (errors, bias, means):
        _pass_over_wild_points(axes)
    for axes in (errors, counts):
        axes.set_ylim(-0.02 * axes.get_ylim()[1], 1.03 * axes.get_ylim()[1])


def _pass_over_wild_points(axes: Axes) -> None:
    """Let a line run off the panel where one wild value would flatten all the rest."""
    values = np.concatenate([line.get_ydata() for line in axes.lines], dtype=float)
    if len(values := values[np.isfinite(values)]):
        low, high = np.quantile(values, [0.02, 0.98], method="nearest")
        if np.ptp(values) > WILD * (high - low) > 0:
            axes.set_ylim(2 * low - high, 2 * high - low)


def _name(axes: Axes, title: str, values: Floats, why_empty: str = "") -> None:
    axes.set_title(title, pad=16)
    if np.isnan(values).all():
        axes.text(
            0.5, 0.6, why_empty or "no data", transform=axes.transAxes, ha="center", color="#666666"
        )
        axes.set_yticks([])


def _line(axes: Axes, times: Any, values: Floats, title: str | None, **look: Any) -> None:
    """A point without neighbours is marked, since a line would not show it."""
    known = np.concatenate([[False], ~np.isnan(values), [False]])
    is_alone = known[1:-1] & ~known[:-2] & ~known[2:]
    marks: Any = {"marker": ".", "markevery": is_alone.tolist()} if is_alone.any() else {}
    axes.plot(times, values, label=title, **{"linewidth": 1.3} | look | marks)
