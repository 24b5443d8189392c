"""The verdicts on all of a monitor's models and segments."""

from datetime import datetime
from typing import NamedTuple

from streamr2.inputs.text import html_table, label
from streamr2.monitor.verdicts.health import Health, is_ringing
from streamr2.saving.pickled_names import public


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
    """A model's verdict covers its segments, so theirs are not looked at."""
    alarms = any(is_ringing(health) for (_, part), health in report.health.items() if not part)
    return alarms or bool(report.recent_loss or report.damaged)
