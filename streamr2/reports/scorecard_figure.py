"""The figure: a scorecard's numbers, and a sample's points."""

from itertools import product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.container import states_at
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.sums import Sums
from streamr2.inputs.keys import natural
from streamr2.reports.figures import (
    ABOVE,
    STYLE,
    ShownFigure,
    as_dates,
    colour,
    name,
    provide_fonts,
)
from streamr2.reports.scorecard_verdicts import Degradations

LOSSES = {"offset": "#762a83", "gain": "#e6ab02", "noise": "#bbbbbb"}
HOLLOW: Any = {"marker": "o", "fillstyle": "none", "markeredgewidth": 0.6}
DEGRADED = {"marker": "s", "markersize": 10, "fillstyle": "none", "color": "#c00000", "ls": ""}
# These are not the models' colours, which the other panels use.
GROUP_COLOURS = [
    "#332288",
    "#117733",
    "#cc6677",
    "#ddaa33",
    "#44aa99",
    "#aa4499",
    "#88ccee",
    "#661100",
]
LINE_STYLES: Any = ["-", "--", ":", "-."]
MOST_GROUPS = 25
FLOOR = -1.0  # lower R² is drawn here, or one bad period would flatten the rest


def draw(sums: Sums, degradations: Degradations | None = None) -> Figure:
    """Draw a scorecard."""
    options, sample = sums.options, sums.sample
    with matplotlib.rc_context(STYLE):
        figure = ShownFigure(figsize=(12, 7.5 if sample else 4.2), dpi=110, layout="constrained")
        *upper, (c, d) = figure.subplots(1 + bool(sample), 2, width_ratios=[3, 2], squeeze=False)
        if options.by and options.every:
            groups = groups_over_time(c, sums)
        else:
            groups = breakdown(c, sums, degradations or Degradations(sums))
        losses(d, sums)
        if sample:
            ((a, b),) = upper
            over_time(a, sums, sample)
            against_actual(b, sums, sample)
            if options.every or not (options.by or options.time):
                limits = [*a.get_xlim(), *c.get_xlim()]
                for axes in (a, c):
                    axes.set_xlim(min(limits), max(limits))
        names = [sums.options.true, *sums.cells]
        colours = ["black", *map(colour, range(len(sums.cells)))]
        handles = [Line2D([], [], color=c, linewidth=3) for c in colours]
        shown = slice(0 if sample else 1, None)
        if sample or not (options.by and options.every):  # or no panel has the models' colours
            figure.legend(
                handles[shown],
                map(name, names[shown]),
                loc="outside upper center",
                ncols=min(6, len(names)),
            )
        provide_fonts(figure, [*names, *options.by, *groups])
    return figure


def over_time(axes: Axes, sums: Sums, sample: Sample) -> None:
    _, place, actual, *predictions = sample.rows[np.argsort(sample.rows[:, 1], kind="stable")].T
    # Lines would join rows that are not neighbours.
    joined = len(place) > sample.seen / 2 and len(np.unique(place)) == len(place) > 1
    joined = joined and np.abs(np.diff(actual)).mean() < 0.8 * actual.std()  # else a thicket
    dots = {"linestyle": "", "marker": ".", "markersize": 2.5 if len(place) > 200 else 8}
    look: Any = {"linewidth": 0.8} if joined else dots
    axes.set(xlabel="row", ylabel=name(sums.options.true))
    if sums.options.time:
        place = as_dates(axes, place, sums.options.tz)
    for i, predicted in enumerate(predictions):
        axes.plot(place, predicted, color=colour(i), alpha=0.8, **look)
    axes.plot(place, actual, color="black", **look)
    shown = f" ({len(place):,} of {sample.seen:,} rows)" if len(place) < sample.seen else ""
    axes.set_title(f"Actual and predicted{shown}")


def against_actual(axes: Axes, sums: Sums, sample: Sample) -> None:
    _, _, actual, *predictions = sample.rows.T
    for i, (predicted, total) in enumerate(zip(predictions, sums.totals().values(), strict=True)):
        size = 7 if len(actual) > 200 else 20
        axes.scatter(actual, predicted, s=size, color=colour(i), alpha=0.35, linewidths=0)
        why, known = total.diagnose(), predicted[np.isfinite(predicted)]
        if len(known):
            ends = np.array([known.min(), known.max()])
            axes.plot(why.gain * ends + why.offset, ends, color=colour(i), linestyle="--")
    low, high = axes.get_xlim()
    bottom, top = axes.get_ylim()
    limits = min(low, bottom), max(high, top)
    axes.plot(limits, limits, color="black", linewidth=0.8)
    axes.set(xlim=limits, ylim=limits, xlabel="actual", ylabel="predicted")
    axes.locator_params(nbins=6)
    axes.set_title("Predicted against actual")
    keys = [
        Line2D([], [], color="black", linewidth=0.8),
        Line2D([], [], color="grey", linestyle="--"),
    ]
    axes.legend(keys, ["perfect", "best offset and gain"], loc="upper left")


def breakdown_series(axes: Axes, sums: Sums) -> tuple[list[Any], Any, list[list[Accumulator]]]:
    """The keys, their places on the axis, and each model's states.

    By period if there are periods, else by group, else by stretch of rows.
    """
    every, by = sums.options.every, sums.options.by
    axes.set_title(f"R² and r² per {every or (name(tuple(by)) if by else 'stretch of rows')}")
    if not (every or by):
        series = [sums.stretches.series(i) for i in range(len(sums.cells))]
        if not series[0]:  # an engine's or a monitor's rows have no order
            axes.set_title("R² and r²")
            axes.set_xticks([0], ["all rows"])
            return [], np.zeros(1), [[total] for total in sums.totals().values()]
        sizes = np.array([state.n + state.n_skipped for state in series[0]])
        axes.set_xlabel("row")
        return [], sizes.cumsum() - sizes / 2, series
    margins = [sums.margin(model, bool(every)) for model in sums.cells]
    known = {key for margin in margins for key in margin if key is not None or not every}
    keys, empty = sorted(known, key=natural), Accumulator()
    if every:
        places = as_dates(axes, np.array([key.timestamp() for key in keys]), sums.options.tz)
    else:
        if len(keys) > MOST_GROUPS:
            axes.set_xlabel(f"the {MOST_GROUPS} lowest of {len(keys):,} groups")
            lowest_first = np.argsort([margins[0].get(key, empty).r2 for key in keys])
            keys = [keys[i] for i in lowest_first[:MOST_GROUPS]]
        places = np.arange(len(keys))
        axes.set_xticks(places, map(name, keys), rotation=45, ha="right", rotation_mode="anchor")
    return keys, places, [[margin.get(key, empty) for key in keys] for margin in margins]


def breakdown(axes: Axes, sums: Sums, degradations: Degradations) -> list[Any]:
    """Draw R² by period, group or stretch, and return the groups that the axis names."""
    keys, places, series = breakdown_series(axes, sums)
    joined = sums.options.every or not sums.options.by  # groups have no order
    size = 4 if len(places) <= 100 else 1.5
    looks: dict[str, Any] = {
        "R²": {"marker": "o", "markersize": size, "linestyle": "-" if joined else ""},
        "r²": HOLLOW | {"markersize": 1.5 * size, "linestyle": ":" if joined else ""},
        "R² below −1": {"marker": "v", "markersize": 1.5 * size, "linestyle": ""},
        "MSE degraded": DEGRADED,
    }
    used = set()
    for i, (model, states) in enumerate(zip(sums.cells, series, strict=True)):
        r2, own = np.array([state.r2 for state in states]), {"color": colour(i), "linewidth": 1}
        drawn = np.maximum(r2, FLOOR)
        axes.plot(places, [state.pearson_r2 for state in states], **own | looks["r²"])
        axes.plot(places, drawn, markevery=list(r2 >= FLOOR), **own | looks["R²"])
        flagged = np.array(
            [bool(sums.options.every and degradations.cause(model, key)) for key in keys]
        )
        for mark, where in (("R² below −1", r2 < FLOOR), ("MSE degraded", flagged)):
            if where.any():
                axes.plot(places[where], drawn[where], **own | looks[mark])
                used.add(mark)
    shown = [mark for mark in looks if mark in {"R²", "r²", *used}]
    handles = [Line2D([], [], **{"color": "grey"} | looks[mark]) for mark in shown]
    axes.legend(handles, shown, ncols=4, **ABOVE)
    return [] if sums.options.every else keys


def groups_over_time(axes: Axes, sums: Sums) -> list[Any]:
    """Draw each group's R² by period, with a style of line for each model. Return those named."""
    first_model, options = next(iter(sums.cells)), sums.options
    totals = sums.margin(first_model, False)
    groups = sorted(totals, key=natural)
    title = f"R² per {options.every}"
    if len(groups) > len(GROUP_COLOURS):
        title += f": the {len(GROUP_COLOURS)} lowest of {len(groups):,} groups"
        groups = [groups[i] for i in np.argsort([totals[g].r2 for g in groups])][
            : len(GROUP_COLOURS)
        ]
    periods = sorted({key[-1] for cells in sums.cells.values() for key in cells} - {None})
    places = as_dates(axes, np.array([start.timestamp() for start in periods]), options.tz)
    styles, is_cut = dict(zip(sums.cells, LINE_STYLES, strict=False)), False
    for (model, style), (i, group) in product(styles.items(), enumerate(groups)):
        parts = group if len(options.by) > 1 else (group,)
        r2 = states_at(sums.cells[model], [(*parts, start) for start in periods])["r2"]
        look: Any = {"color": GROUP_COLOURS[i], "markersize": 3 if len(periods) <= 100 else 1}
        axes.plot(places, np.maximum(r2, FLOOR), marker="o", linestyle=style, linewidth=1, **look)
        is_cut |= bool((r2 < FLOOR).any())
    handles = [Line2D([], [], color=shade) for shade in GROUP_COLOURS[: len(groups)]]
    names = list(map(name, groups))
    for model, style in styles.items() if len(sums.cells) > 1 else ():
        handles.append(Line2D([], [], color="grey", linestyle=style))
        names.append(name(model))
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_title(title + " (below −1 is drawn at −1)" * is_cut)
    return groups


def losses(axes: Axes, sums: Sums) -> None:
    diagnoses = [total.diagnose() for total in sums.totals().values()]
    places, left = np.arange(len(diagnoses)), np.zeros(len(diagnoses))
    for cause, shade in LOSSES.items():
        widths = np.nan_to_num([getattr(why, f"{cause}_loss") for why in diagnoses], posinf=0)
        bars = axes.barh(places, widths, 0.55, left, color=shade, label=cause)
        left = left + widths
    scores = ["R² undefined" if np.isnan(why.r2) else f"R² {why.r2:.4g}" for why in diagnoses]
    axes.bar_label(bars, scores, padding=4)
    axes.set_yticks(places, map(name, sums.cells))
    margin = max(0.5, (4 - len(places)) / 2)
    axes.set(
        xlim=(0, 1.25 * left.max() or 1), ylim=(len(places) - 1 + margin, -margin), xlabel="1 − R²"
    )
    axes.set_title("What R² is lost to")
    axes.legend(ncols=3, handlelength=1, **ABOVE)
