"""Every question that a monitor answers. The commands that only read need no more than this."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from importlib import import_module
from itertools import chain, product
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from streamr2.accumulators.timeline import Timeline, timeline_of
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import Duration, duration_seconds, duration_text
from streamr2.inputs.extras import require
from streamr2.inputs.grid import Grid
from streamr2.inputs.keys import natural
from streamr2.inputs.times import DAY, EARLIEST, EPOCH, LATEST, checked_seconds
from streamr2.inputs.zones import period_text
from streamr2.monitor.histories import models_in_use, read_histories
from streamr2.monitor.kept_rows import MOST_ROWS, as_columns
from streamr2.monitor.store.catalogue import Kind
from streamr2.monitor.store.cells import states_by
from streamr2.monitor.store.comparison import Rival, compare_by_hour, compare_on_shared_ids
from streamr2.monitor.store.connect import open_to_read
from streamr2.monitor.store.databases import Address
from streamr2.monitor.store.databases.database import Database
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.history import History
from streamr2.monitor.store.ledger import Ledger, read_settings
from streamr2.monitor.store.queries import KeptRow, bucket_records, kept_rows, worst_rows
from streamr2.monitor.store.recorder import model_name, stored_row_id
from streamr2.monitor.store.schema import Settings, start_of
from streamr2.monitor.store.scorecard import scorecard
from streamr2.monitor.store.segments import Segment, as_segment, one_segment
from streamr2.monitor.trend import Trend
from streamr2.monitor.verdicts.health import Incident
from streamr2.monitor.verdicts.judging import Question, Verdicts
from streamr2.monitor.verdicts.report import Counts, Report
from streamr2.monitor.views import View, read_case, view_of
from streamr2.statistics.comparison import Comparison
from streamr2.statistics.noise import check_probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECENT_LOSS = DAY


class MonitorReader:
    """Every read sees every call that has returned."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._grid = Grid(f"{database.read(read_settings).width}s")

    def _read[T](self, work: Callable[[Ledger], T]) -> T:
        return self._database.read(lambda transaction: work(Ledger.up_to_date(transaction)))

    def _question(self, window: Duration | None) -> Question:
        seconds = 0 if window is None else self._grid.count(window, "window") * self._grid.width
        return Question(self._database.now(), seconds)

    def _first(self, since: object) -> int:
        """Give the start of the first bucket from a time, or from a duration back from now."""
        return EARLIEST if since is None else self._grid.stop(self._time(since)) * self._grid.width

    def _time(self, since: object) -> float:
        if since is None:
            return EARLIEST
        if isinstance(since, str) and not since.strip().endswith(tuple("dhmsnDH")):
            try:
                since = datetime.fromisoformat(since)
            except ValueError:
                raise ValueError(
                    f"since is {since!r}; give the likes of 2024-01-31 or 7d"
                ) from None
        if isinstance(since, str | timedelta | np.timedelta64):
            since = max(EARLIEST, self._database.now() - duration_seconds(since, "since"))
        return checked_seconds(since, "since")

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
        name = model_name(model)
        series = self._read(
            lambda ledger: ledger.catalogue.of_model(
                name, Kind.HOURS, between=(EARLIEST - DAY, LATEST)
            )
        )
        return sorted((part for one in series.values() for part in one.segment), key=natural)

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
        champion: str | tuple[str, object],
        challenger: str | tuple[str, object],
        since: object = None,
        segment: object = None,
        split: bool = False,
        alpha: float = 0.05,
    ) -> Comparison:
        """Say which of two has the smaller MSE. In the result, "a" is the champion.

        Parameters
        ----------
        champion, challenger
            Each is a model's name, or a model and a segment, such as `("eta", "version=2")`.
        since
            A time, or a duration back from now. By default, all rows count.
        segment
            A segment to which both are limited.
        split
            By default they are compared on the ids that both predicted. True says that traffic was
            divided at random, and compares them hour by hour. Two segments need this.
        alpha
            The chance that a tie is ever given a winner, however often you look.

        Raises
        ------
        ValueError
            If a model or a segment is unknown, or the two have no rows to be compared on.
        """
        check_probability("alpha", alpha, 1e-30)
        a, b = (_rival(one, as_segment(segment)) for one in (champion, challenger))
        first, method = self._first(since), compare_by_hour if split else compare_on_shared_ids
        return self._read(lambda ledger: method(ledger, a, b, first, alpha))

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
        first = self._first(since)
        name, keys = model and model_name(model), [by] if isinstance(by, str) else list(by or ())
        period = None if every is None else period_text(every, "every")
        return self._read(lambda ledger: scorecard(ledger, name, keys, period, first))

    def counts(self) -> Counts:
        """What has been refused or has expired since the monitor was made."""
        settings = self._read(lambda ledger: ledger.settings)
        return Counts(settings.refused, settings.expired_labels)

    def report(self, window: Duration | None = None, most: int | None = None) -> Report:
        """Give the verdict on each model and on each of its segments.

        Parameters
        ----------
        window
            The span whose errors are judged and summed up, rounded up to whole hours. By default,
            errors are judged over 1, 6 and 24 hours, and summed up over the last day or delivery.
        most
            The most verdicts to give. The models come first, and then the busiest segments.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict("order-1", 31.0, model="eta")
        ...     monitor.report().health["eta", None].status
        'not enough data'
        """
        if most is not None and not (isinstance(most, Integral) and most >= 0):
            raise ValueError(f"most is {most!r}; it must be a whole number, 0 or more")
        return overview(self, None, window, most)[0]

    def incidents(self, model: str = "default", since: object = "28d") -> list[Incident]:
        """List the spans of time in which a model was in alarm, oldest first.

        They are worked out from the sums as they stand now, so late labels can change them.

        Parameters
        ----------
        model
            The model's name.
        since
            A time, or a duration back from now. Incidents that ended before it are left out.

        Raises
        ------
        ValueError
            If the monitor has no such model.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict("order-1", 31.0, model="eta")
        ...     monitor.incidents("eta", since="7d")
        []
        """
        return view(self, model, None, since).incidents

    def plot(self, model: str = "default", segment: object = None, since: object = "7d") -> Figure:
        """Draw a model's errors, means and counts over time, with its incidents shaded.

        It needs the `cli` extra, and gives a Matplotlib figure.

        Parameters
        ----------
        model
            The model's name.
        segment
            One segment, such as "city=oslo", in place of the whole model.
        since
            A time, or a duration back from now.

        Raises
        ------
        ValueError
            If the monitor has no such model or segment.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict("order-1", 31.0, model="eta")
        ...     monitor.plot("eta", since="1d").savefig(f"{folder}/eta.png")
        """
        require("cli", "matplotlib")
        draw = import_module("streamr2.reports.monitor_figure").draw
        figure: Figure = draw([view(self, model, segment, since)])
        return figure

    def rows(
        self, model: str = "default", segment: object = None, since: object = "1d", worst: int = 20
    ) -> dict[str, Any]:
        """Give the rows with the largest errors, worst first, as columns ready for a dataframe.

        Single rows are kept only for `keep_rows`. It warns if `since` is further back than that.

        Parameters
        ----------
        model
            The model's name.
        segment
            A segment, with any of its dimensions.
        since
            A time, or a duration back from now.
        worst
            The most rows to give, up to 100,000.

        Returns
        -------
        dict
            The columns are `id`, `time`, `segment`, `y_true`, `y_pred` and `error`. The time is the
            start of the prediction's bucket, in UTC. The error is `y_pred - y_true`.

        Raises
        ------
        ValueError
            If the monitor has no such model or segment.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict_many(["order-1", "order-2"], [31.0, 18.0], model="eta")
        ...     monitor.label_many(["order-1", "order-2"], [35.0, 17.0])
        ...     worst = monitor.rows("eta", worst=1)
        >>> worst["id"], worst["error"]
        (['order-1'], array([-4.]))
        """
        rows, note = worst_kept(self, [model], segment, since, worst)
        if note:
            warnings.warn(note, stacklevel=2)
        return as_columns(rows)

    def lookup(self, row_id: object) -> dict[str, Any]:
        """Give what is kept for one id, with a row for each model that predicted it.

        Parameters
        ----------
        row_id
            The id, as it was given to `predict`.

        Returns
        -------
        dict
            The columns are `model` and those of `rows`. Without a label, `y_true` and `error` are
            NaN. An id that is unknown, or no longer kept, has no rows.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict("order-1", 31.0, model="eta")
        ...     found = monitor.lookup("order-1")
        >>> found["model"], found["y_pred"], found["y_true"]
        (['eta'], array([31.]), array([nan]))
        """
        stored = stored_row_id(row_id)
        rows = self._read(lambda ledger: kept_rows(ledger, [stored]))
        return as_columns(sorted(rows, key=lambda row: natural(row.model)), with_model=True)


def _rival(given: str | tuple[str, object], shared: Segment) -> Rival:
    model, segment = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    return Rival(model_name(model), tuple(sorted({*as_segment(segment), *shared})))


def view(
    monitor: MonitorReader,
    model: str,
    segment: object,
    since: object,
    window: Duration | None = None,
    most: int | None = None,
) -> View:
    """Give all that is shown of a model, or of one of its segments."""
    name, part = model_name(model), one_segment(segment)
    question = monitor._question(window)._replace(since=monitor._first(since))
    return view_of(
        monitor._read(lambda ledger: read_case(ledger, name, question, part, most)), part
    )


def overview(
    monitor: MonitorReader, since: object, window: Duration | None, most: int | None = None
) -> tuple[Report, dict[str, Trend], str]:
    """Give a report, each of its models' trends unless `since` is None, and the time zone."""
    question = monitor._question(window)

    def gather(ledger: Ledger) -> tuple[dict[str, History], int, Settings, int]:
        histories, omitted = read_histories(ledger, models_in_use(ledger), question, most)
        return histories, omitted, ledger.settings, len(ledger.damaged)

    # Judging takes long, and an open transaction would keep a file's log growing.
    histories, omitted, settings, damaged = monitor._read(gather)
    health = {
        (model, segment): one
        for model, history in histories.items()
        for segment, one in Verdicts(history, question).healths().items()
    }
    is_recent = settings.last_loss and question.now - settings.last_loss < RECENT_LOSS
    recent_loss = EPOCH + timedelta(seconds=settings.last_loss) if is_recent else None
    counts = Counts(settings.refused, settings.expired_labels)
    trends = {
        model: Trend.of(history, None, monitor._first(since), question.now, [])
        for model, history in histories.items()
        if since is not None
    }
    report = Report(health, omitted, counts, settings.waiting_labels, recent_loss, damaged)
    return report, trends, settings.tz


def worst_kept(
    monitor: MonitorReader, models: list[str], segment: object, since: object, worst: int
) -> tuple[list[KeptRow], str]:
    """Give the worst rows among some models, and a note if the span is older than they are kept."""
    if isinstance(worst, bool) or not isinstance(worst, Integral) or not 1 <= worst <= MOST_ROWS:
        raise ValueError(f"worst is {worst!r}; it must be a whole number from 1 to {MOST_ROWS:,}")
    names, wanted, start = list(map(model_name, models)), as_segment(segment), monitor._time(since)
    # A row's time is known only to its bucket, so the one in which the span begins counts too.
    first = monitor._grid.bucket(start) * monitor._grid.width

    def gather(ledger: Ledger) -> tuple[list[KeptRow], int]:
        # Among several models, a segment need not be known to each.
        for name, part in product(names, wanted if wanted and len(names) == 1 else [None]):
            ledger.catalogue.check_known(name, part)
        found = (worst_rows(ledger, name, wanted, first, worst) for name in names)
        return sorted(chain(*found), reverse=True)[:worst], ledger.settings.keep_rows

    rows, kept_for = monitor._read(gather)
    if start >= monitor._database.now() - kept_for - monitor._grid.width:
        return rows, ""
    kept = duration_text(kept_for)
    return rows, f"single rows are kept only for {kept} (keep_rows), so older ones may be missing"


def kept_entries(
    monitor: MonitorReader, ids: list[bytes], models: list[str]
) -> tuple[Entries, list[int]]:
    """Give what is kept for these ids, and the numbers by which it knows these models."""

    def read(ledger: Ledger) -> tuple[Entries, list[int]]:
        return ledger.entries_of(ids), [ledger.catalogue.model(name).id for name in models]

    return monitor._read(read)


def reading(address: Address) -> closing[MonitorReader]:
    return closing(MonitorReader(open_to_read(address)))
