"""A read-only Prometheus collector for a monitor."""

import math
import threading
import time
from collections.abc import Iterator
from typing import get_args

from streamr2.accumulators.scores import USUAL_METRICS
from streamr2.inputs.durations import Duration
from streamr2.inputs.extras import require
from streamr2.kernel.metrics import METRICS
from streamr2.monitor.reader import reading
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.databases import Address, database_at
from streamr2.monitor.verdicts.findings import STATUSES, Fault
from streamr2.monitor.verdicts.report import Report
from streamr2.statistics.checks import Cause

require("prometheus", "prometheus_client")
from prometheus_client import registry  # noqa: E402
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric  # noqa: E402

__all__ = ["Collector"]

MOST_SERIES = 500  # models and segments; each adds some thirty series to Prometheus
GAUGES = {name: f"The judged window's {METRICS[name].title}." for name in USUAL_METRICS} | {
    "window_rows": "Labelled predictions in the judged window.",
    "window_skipped_rows": "Those of the judged window that were skipped for a missing value.",
    "window_end_timestamp_seconds": "When the judged window ends.",
    "since_timestamp_seconds": "When the trouble began, if there is any.",
    "coverage_ratio": "The share of the judged window's predictions that have a label.",
    "detectable_rise_ratio": "The rise of MSE that an ok would have shown.",
    "blamed": "1 for a segment that its model's verdict names.",
    "muted": "1 while its alarms are muted.",
    "last_hour_predictions": "Predictions that came in the last whole hour.",
    "last_hour_labels": "Labels that came in the last whole hour, and met a prediction.",
}
MONITOR_GAUGES = {
    "omitted_segments": "Segments left out by the cap.",
    "waiting_labels": "Labels that wait for a prediction.",
    "recent_loss": "1 if predictions were refused or labels expired unexpectedly, within a day.",
    "damaged_cells": "Cells that failed their checksum, and were passed over.",
}


class Collector(registry.Collector):
    """Exports up to `max_segments` verdicts: each model's overall, then the busiest segments'."""

    def __init__(
        self, path: Address, window: Duration | None = None, max_segments: int = MOST_SERIES
    ) -> None:
        self._address = database_at(path, writable=False).address
        self._window, self._most = window, max_segments
        open_to_read(path).close()  # refuses a wrong one now
        self._lock = threading.Lock()
        self._latest: tuple[float, list[Metric]] = -math.inf, []

    def collect(self) -> Iterator[Metric]:
        """The metrics as the monitor stands now. Scrapes that come together share the work."""
        asked = time.monotonic()
        with self._lock:
            if self._latest[0] <= asked:
                started = time.monotonic()
                # Opened anew, in case the file has been replaced.
                with reading(self._address) as reader:
                    self._latest = started, list(_metrics(reader.report(self._window, self._most)))
            return iter(self._latest[1])

    def __reduce__(self) -> tuple[object, ...]:
        return Collector, (self._address, self._window, self._most)


def _metrics(report: Report) -> Iterator[Metric]:
    names = ["model", "segment"]
    gauges = {
        n: GaugeMetricFamily(f"streamr2_{n}", text, labels=names) for n, text in GAUGES.items()
    }
    statuses = GaugeMetricFamily(
        "streamr2_status", "1 for the current verdict.", labels=[*names, "status"]
    )
    causes = GaugeMetricFamily(
        "streamr2_cause", "1 for the verdict's cause.", labels=[*names, "cause"]
    )
    for (model, segment), health in report.health.items():
        labels = [
            text.encode(errors="backslashreplace").decode() for text in (model, segment or "")
        ]
        values = health.window.summary() | {
            "window_rows": health.window.n,
            "window_skipped_rows": health.window.n_skipped,
            "window_end_timestamp_seconds": health.end.timestamp(),
            "since_timestamp_seconds": health.since.timestamp() if health.since else math.nan,
            "coverage_ratio": health.coverage,
            "detectable_rise_ratio": health.check.detectable_rise,
            "blamed": segment in report.health[model, None].segments,
            "muted": health.muted_until is not None,
            "last_hour_predictions": health.came_last_hour[0],
            "last_hour_labels": health.came_last_hour[1],
        }
        for name, gauge in gauges.items():
            gauge.add_metric(labels, values[name])
        for status in STATUSES:
            statuses.add_metric([*labels, status], status == health.status)
        for cause in (*get_args(Cause), *get_args(Fault)):
            causes.add_metric([*labels, cause], cause == health.cause)
    yield from (*gauges.values(), statuses, causes)
    whole = {
        "omitted_segments": report.omitted,
        "waiting_labels": report.waiting_labels,
        "recent_loss": bool(report.recent_loss),
        "damaged_cells": report.damaged,
    }
    for name, text in MONITOR_GAUGES.items():
        yield GaugeMetricFamily(f"streamr2_{name}", text, whole[name])
    refused, expired = report.counts
    yield CounterMetricFamily(
        "streamr2_refused_predictions", "Predictions for buckets whose rows are gone.", refused
    )
    yield CounterMetricFamily(
        "streamr2_expired_labels", "Labels that found no prediction in time.", expired
    )
