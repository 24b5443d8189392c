"""The verdicts on all of a monitor's models and segments."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

from streamr2.inputs.durations import Duration
from streamr2.inputs.keys import natural
from streamr2.inputs.text import html_table, label
from streamr2.inputs.times import DAY, EPOCH
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.verdicts.health import ALARMS, Health
from streamr2.monitor.verdicts.judging import Judging
from streamr2.saving.pickled_names import public

LOSS_IS_NEWS = DAY
BUSIEST_OVER = 7 * DAY


@public
class Counts(NamedTuple):
    """Predictions refused because their bucket's rows were gone, and labels that found none."""

    refused: int
    expired_labels: int


@public
class Report(NamedTuple):
    """`health` is by (model, segment), None being all segments. `omitted` did not fit the cap."""

    health: dict[tuple[str, str | None], Health]
    omitted: int
    counts: Counts
    waiting_labels: int = 0  # for their predictions
    recent_loss: datetime | None = None  # when `counts` last grew, if that was within a day
    damaged: int = 0  # cells that were passed over

    def _repr_html_(self) -> str:
        rows = [
            (label(model), "all" if segment is None else label(segment), str(health))
            for (model, segment), health in self.health.items()
        ]
        lost = {"left out": self.omitted, "damaged": self.damaged, **self.counts._asdict()}
        notes = [f"{name.replace('_', ' ')}: {count:,}" for name, count in lost.items() if count]
        columns = zip(("model", "segment", "verdict"), *rows, strict=True)
        return html_table(map(list, columns), "; ".join(notes))


def needs_attention(report: Report) -> bool:
    alarms = any(health.status in ALARMS for health in report.health.values())
    return alarms or bool(report.recent_loss or report.damaged)


def segments_of(ledger: Ledger, models: list[str]) -> list[Series]:
    """The series of those models' segments that get a verdict."""
    series = ledger.catalogue.series
    return [s for s in series if s.kind == Kind.HOURS and s.segment and s.model in models]


def _recent_rows(ledger: Ledger, series: Series, now: float) -> int:
    records = ledger.records(ledger.catalogue.ids[series], int(now) - BUSIEST_OVER)
    return int(records["predicted"].sum())


def report(ledger: Ledger, now: float, window: Duration | None, most: int | None) -> Report:
    catalogue, settings = ledger.catalogue, ledger.settings
    hours = None
    if window is not None:
        seconds = ledger.grid.count(window, "window") * ledger.grid.width
        hours = math.ceil(seconds / ledger.hour)
    models = [name for name in catalogue.model_names() if not catalogue.model(name).retired]
    models.sort(key=natural)
    segments = segments_of(ledger, models)
    wanted = len(models) + len(segments)
    if most is not None and wanted > most:
        segments.sort(key=lambda series: -_recent_rows(ledger, series, now))
        segments = segments[: max(0, most - len(models))]
        models = models[:most]
    health: dict[tuple[str, str | None], Health] = {}
    for model in models:
        names = sorted((s.segment[0] for s in segments if s.model == model), key=natural)
        healths = Judging(ledger, model, now, hours).healths(names)
        health |= {(model, name): one for name, one in healths.items()}
    is_news = settings.last_loss and now - settings.last_loss < LOSS_IS_NEWS
    return Report(
        health,
        wanted - len(models) - len(segments),
        Counts(settings.refused, settings.expired_labels),
        settings.waiting_labels,
        EPOCH + timedelta(seconds=settings.last_loss) if is_news else None,
        len(ledger.damaged),
    )
