"""A read-only Prometheus collector for a monitor's file."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import get_args

from streamr2.accumulators.scores import USUAL_METRICS
from streamr2.inputs.durations import Duration
from streamr2.inputs.extras import require
from streamr2.kernel.metrics import METRICS
from streamr2.monitor.reading import MonitorReader
from streamr2.statistics.checks import Cause
from streamr2.statistics.health import Status

require("prometheus", "prometheus_client")
from prometheus_client import registry  # noqa: E402
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric  # noqa: E402

__all__ = ["Collector"]

GAUGES = {name: f"The judged window's {METRICS[name].title}." for name in USUAL_METRICS} | {
    "window_rows": "Labelled predictions in the judged window.",
    "window_end_timestamp_seconds": "When the judged window ends.",
    "coverage_ratio": "The share of the judged window's predictions that have a label.",
    "detectable_rise_ratio": "The rise of MSE that an ok would have shown.",
}


class Collector(registry.Collector):
    """Exports up to `max_segments` verdicts: each model's overall, then the busiest segments'."""

    def __init__(
        self, path: str | os.PathLike[str], window: Duration | None = None, max_segments: int = 500
    ) -> None:
        self._path, self._window, self._most = os.path.abspath(path), window, max_segments
        MonitorReader(path).close()  # refuses a wrong file now

    def collect(self) -> Iterator[Metric]:
        """The metrics as the file stands now. A registry calls this at each scrape."""
        with closing(
            MonitorReader(self._path)
        ) as reading:  # anew, in case the file has been replaced
            report = reading.report(self._window, self._most)
        names = ["model", "segment"]
        gauges = {
            n: GaugeMetricFamily(f"streamr2_{n}", text, labels=names) for n, text in GAUGES.items()
        }
        statuses = GaugeMetricFamily(
            "streamr2_status", "1 for the current verdict.", labels=[*names, "status"]
        )
        causes = GaugeMetricFamily(
            "streamr2_cause", "1 for what degraded it.", labels=[*names, "cause"]
        )
        for (model, segment), health in report.health.items():
            labels = [model, segment or ""]
            values = health.window.summary() | {
                "window_rows": health.window.n,
                "window_end_timestamp_seconds": health.end.timestamp(),
                "coverage_ratio": health.coverage,
                "detectable_rise_ratio": health.check.detectable_rise,
            }
            for name, gauge in gauges.items():
                gauge.add_metric(labels, values[name])
            for status in get_args(Status):
                statuses.add_metric([*labels, status], status == health.status)
            for cause in get_args(Cause):
                causes.add_metric([*labels, cause], cause == health.cause)
        yield from (*gauges.values(), statuses, causes)
        yield GaugeMetricFamily(
            "streamr2_omitted_segments", "Segments left out by the cap.", report.omitted
        )
        yield CounterMetricFamily(
            "streamr2_refused_predictions",
            "Predictions for buckets whose rows are gone.",
            report.counts.refused,
        )
        yield CounterMetricFamily(
            "streamr2_expired_labels",
            "Labels that found no prediction in time.",
            report.counts.expired_labels,
        )
