"""The pages, as text. Jinja escapes every name, and nothing is loaded from elsewhere."""

import base64
import io
import math
import threading
import warnings
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import jinja2
import numpy as np

from streamr2.accumulators.accumulator import Accumulator
from streamr2.inputs.columns import Floats
from streamr2.inputs.keys import natural
from streamr2.inputs.text import number, printable
from streamr2.monitor.trend import Trend
from streamr2.monitor.verdicts.findings import ALARMS
from streamr2.monitor.verdicts.health import Health, is_ringing, meaning
from streamr2.monitor.verdicts.report import Report
from streamr2.monitor.views import View
from streamr2.reports import wording
from streamr2.reports.monitor_figure import draw

USUAL_SPAN = "7d"
SPANS = {"1d": "1 day", "7d": "7 days", "28d": "28 days", "90d": "90 days"}
CHART_WIDTH, CHART_HEIGHT = 200, 44
_drawing = threading.Lock()  # Matplotlib's settings are shared by all threads


def index_page(report: Report, trends: dict[str, Trend], tz: str) -> str:
    models = [(model, health) for (model, segment), health in report.health.items() if not segment]
    return _render(
        "index.html",
        models=sorted(models, key=lambda pair: wording.urgency(pair[1])),
        ringing=sum(is_ringing(health) for _, health in models),
        charts={model: _small_chart(trend.mae) for model, trend in trends.items()},
        losses=list(wording.losses(report)),
        report=report,
        tz=tz,
    )


def model_page(view: View, since: str, rows: dict[str, Any] | None, note: str) -> str:
    """`rows` are the worst ones, where they may be shown, and `note` says what they may lack."""

    def worst_first(name: str) -> tuple[object, ...]:
        health = view.segments[name]
        return wording.urgency(health), -np.nan_to_num(_rise(health)), natural(name)

    incidents = wording.incident_table(view.incidents[::-1], view.tz)
    return _render(
        "model.html",
        view=view,
        health=view.health,
        since=since,
        spans=SPANS,
        figure=_picture(view if rows else view._replace(trend=view.trend.without_single_rows())),
        segments={name: view.segments[name] for name in sorted(view.segments, key=worst_first)},
        incidents={name: texts for name, texts in incidents.items() if name != "model"},
        rows=rows and wording.row_table(rows, view.tz),
        note=note,
        fault_began=fault_began(view),
        tz=view.tz,
    )


def fault_began(view: View) -> datetime | None:
    """Give the start of a degradation within the span. Its rows matter more than earlier ones."""
    health = view.health
    if health and health.status == "degraded" and health.since and health.since > view.first:
        return health.since
    return None


def problem_page(title: str, reason: str) -> str:
    return _render("problem.html", title=title, reason=reason)


def _link(model: str, segment: str | None = None, since: str = USUAL_SPAN) -> str:
    """Give a page's address. It is relative, so the site also works under a proxy's prefix."""
    fields = {"name": model, "segment": segment, "since": None if since == USUAL_SPAN else since}
    given = {name: value for name, value in fields.items() if value}
    return "model?" + urlencode(given, errors="surrogatepass")


def _latest(health: Health) -> Accumulator:
    """Give the rows to describe. In a degradation, those from before it would only dilute it."""
    return health.check.window if health.status == "degraded" else health.window


def _rise(health: Health) -> float:
    """Give the MAE of the latest rows over the usual one."""
    return _latest(health).mae / (health.check.baseline.mae or math.nan)


def _diagnosis(health: Health, worst: Health | None) -> str:
    """Say what the verdict rests on. `worst` is that of the first segment to blame, if any."""
    if health.status == "ok":
        return "Predictions and labels are coming as usual, and the errors are as usual."
    if health.status == "not enough data":
        return "There are too few recent labels, or too little history, to say that all is usual."
    if health.status.endswith("stalled"):
        return f"Far fewer {health.status.split()[0]} have come than usual."
    if health.status == "bad data":
        return f"{meaning(health).capitalize()}."
    check, there = (worst or health).check, " there" * bool(worst)
    now, usual = check.window, check.baseline
    change = {
        "offset": f"are {abs(now.bias):.3g} too {'high' if now.bias > 0 else 'low'} on average",
        "gain": f"swing too {'much' if now.diagnose().gain < 1 else 'little'}",
        "noise": "follow the labels less closely",
    }[str(health.cause)]
    if health.status == "drifted":
        return f"The errors{there} have stayed high for long. The predictions {change}."
    rise = f", and the MAE has gone from {usual.mae:.3g} to {now.mae:.3g}" * bool(usual.n)
    return f"The predictions{there} {change}{rise}." if now.n else "The errors have risen."


def _small_chart(values: Floats) -> str:
    """Give an SVG path of the values, from 0 up, with a break wherever one is missing."""
    if np.isnan(values).all():
        return ""
    xs = np.linspace(2, CHART_WIDTH - 2, len(values))
    ys = CHART_HEIGHT - 2 - (CHART_HEIGHT - 4) * values / (np.nanmax(values) or 1)
    follows = np.concatenate([[False], ~np.isnan(ys[:-1])])
    points = zip(xs, ys, follows, strict=True)
    # A stroke of no length shows as a dot.
    return "".join(f"{'ML'[int(f)]}{x:.1f} {y:.1f}h0" for x, y, f in points if not np.isnan(y))


def _picture(view: View) -> str:
    image = io.BytesIO()
    with _drawing, warnings.catch_warnings(action="ignore"):
        # Light compression takes a third of the time, and the page is seldom far away.
        draw([view], titled=False).savefig(image, format="png", pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("streamr2.reports.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"name": printable, "moment": wording.moment, "verdict": wording.verdict}
_templates.globals |= {
    "link": _link,
    "latest": _latest,
    "rise": _rise,
    "diagnosis": _diagnosis,
    "number": number,
}
_templates.globals |= {"alarms": ALARMS, "advice": wording.ADVICE, "isnan": math.isnan}
_templates.globals |= {"chart_width": CHART_WIDTH, "chart_height": CHART_HEIGHT}


def _render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
