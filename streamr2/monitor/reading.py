"""What can be read from a monitor, without changing it."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta

import numpy as np

from streamr2.accumulators.timeline import Timeline, timeline_of
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import Duration, duration_seconds
from streamr2.inputs.grid import Grid
from streamr2.inputs.keys import natural
from streamr2.inputs.times import EARLIEST
from streamr2.inputs.zones import period_text
from streamr2.monitor.cells import states_by
from streamr2.monitor.comparing import compare_by_hour, compare_on_shared_ids
from streamr2.monitor.databases import Address
from streamr2.monitor.databases.database import Database, T
from streamr2.monitor.ledger import Ledger, read_settings
from streamr2.monitor.opening import open_to_read
from streamr2.monitor.recorder import model_name
from streamr2.monitor.schema import start_of
from streamr2.monitor.scorecards import scorecard
from streamr2.monitor.segments import as_segment
from streamr2.monitor.selecting import bucket_records
from streamr2.monitor.verdicts.report import Counts, Report, report
from streamr2.statistics.comparison import Comparison
from streamr2.statistics.noise import check_probability


class MonitorReader:
    """Every read sees every call that has returned."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._grid = Grid(f"{database.read(read_settings).width}s")

    def _read(self, work: Callable[[Ledger], T]) -> T:
        return self._database.read(lambda transaction: work(Ledger.up_to_date(transaction)))

    def close(self) -> None:
        """Release the database."""
        self._database.close()

    @property
    def bucket(self) -> timedelta:
        """The width of a bucket."""
        return timedelta(seconds=self._grid.width)

    def models(self) -> list[str]:
        """The names of the models that have predicted, in order."""
        return sorted(self._read(lambda ledger: ledger.catalogue.model_names()), key=natural)

    def segments(self, model: str = "default") -> list[str]:
        """A model's segments, in order: "city=oslo" for each value of each dimension."""
        name, series = model_name(model), self._read(lambda ledger: ledger.catalogue.series)
        return sorted(
            {part for one in series if one.model == name for part in one.segment}, key=natural
        )

    def timeline(self, model: str = "default", segment: object = None) -> Timeline:
        """A new Timeline of the labelled predictions. `segment` may leave dimensions out."""
        name, wanted = model_name(model), as_segment(segment)
        records = self._read(lambda ledger: bucket_records(ledger, name, wanted))
        buckets = self._grid.buckets(start_of(records["place"]))
        return timeline_of(self._grid, *states_by(buckets, records))

    def coverage(
        self, window: Duration, end: object = None, model: str | None = None, segment: object = None
    ) -> float:
        """The share of the window's predictions that have a label; NaN if there are none."""
        stop = self._grid.stop(self._database.now() if end is None else end)
        last = stop * self._grid.width
        first = last - self._grid.count(window, "window") * self._grid.width
        wanted = as_segment(segment)
        records = self._read(lambda ledger: bucket_records(ledger, model, wanted, first, last))
        labelled = (records["n"] + records["n_skipped"]).sum()
        return float(labelled / (records["predicted"].sum() or math.nan))

    def compare(
        self,
        champion: str,
        challenger: str,
        since: object = None,
        segment: object = None,
        split: bool = False,
        alpha: float = 0.05,
    ) -> Comparison:
        """Which has the smaller MSE, on the ids that both predicted. "a" is the champion.

        `split=True` says that traffic was divided at random, and compares them hour by hour.
        """
        check_probability("alpha", alpha, 1e-30)
        models, wanted = (model_name(champion), model_name(challenger)), as_segment(segment)
        first = EARLIEST if since is None else self._grid.stop(since) * self._grid.width
        method = compare_by_hour if split else compare_on_shared_ids
        return self._read(lambda ledger: method(ledger, models, wanted, first, alpha))

    def scorecard(
        self,
        model: str | None = None,
        by: str | Sequence[str] | None = None,
        every: Duration | None = None,
        since: object = None,
    ) -> Scorecard:
        """A model's scores, or every model's, by dimensions of the segment and by UTC period.

        `since` is a time, or a duration back from now; it is rounded up to a bucket.
        """
        if isinstance(since, str | timedelta | np.timedelta64):
            since = self._database.now() - duration_seconds(since, "since")
        first = EARLIEST if since is None else self._grid.stop(since) * self._grid.width
        name, keys = model and model_name(model), [by] if isinstance(by, str) else list(by or ())
        period = None if every is None else period_text(every, "every")
        return self._read(lambda ledger: scorecard(ledger, name, keys, period, first))

    def counts(self) -> Counts:
        """What has been refused or has expired since the monitor was made."""
        settings = self._read(lambda ledger: ledger.settings)
        return Counts(settings.refused, settings.expired_labels)

    def report(self, window: Duration | None = None, most: int | None = None) -> Report:
        """The health of each model and segment; past `most`, of the busiest."""
        now = self._database.now()
        return self._read(lambda ledger: report(ledger, now, window, most))


def reading(address: Address) -> closing[MonitorReader]:
    return closing(MonitorReader(open_to_read(address)))
