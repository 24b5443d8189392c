"""`Monitor`: takes predictions and labels, from any thread, process or host."""

import math
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial
from typing import Any, Self, final

import numpy as np

from streamr2.accumulators.timeline import Timeline, timeline_of
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import Duration, duration_seconds
from streamr2.inputs.grid import Grid
from streamr2.inputs.keys import natural
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.times import DAY, EARLIEST, EPOCH, LATEST
from streamr2.inputs.zones import period_text
from streamr2.monitor.buffer import CAPACITY, Buffer, buffer_for, flush_all
from streamr2.monitor.histories import models_in_use, read_histories
from streamr2.monitor.store.catalogue import Kind
from streamr2.monitor.store.cells import states_by
from streamr2.monitor.store.comparison import compare_by_hour, compare_on_shared_ids
from streamr2.monitor.store.connect import asked_settings, open_to_read
from streamr2.monitor.store.databases import Address
from streamr2.monitor.store.databases.database import Database, Row, Transaction
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.history import Decided, History, read_decisions
from streamr2.monitor.store.ledger import Ledger, read_settings
from streamr2.monitor.store.queries import bucket_records
from streamr2.monitor.store.recorder import Recorder, model_name
from streamr2.monitor.store.schema import Settings, start_of
from streamr2.monitor.store.scorecard import scorecard
from streamr2.monitor.store.segments import as_segment, one_segment
from streamr2.monitor.store.writer import Writer
from streamr2.monitor.verdicts.decisions import acceptances, retirement
from streamr2.monitor.verdicts.health import Incident
from streamr2.monitor.verdicts.judging import Question, Verdicts, incidents, of_model
from streamr2.monitor.verdicts.report import Counts, Report
from streamr2.saving.pickled_names import public
from streamr2.statistics.comparison import Comparison
from streamr2.statistics.noise import check_probability

RECENT_LOSS = DAY


class MonitorReader:
    """Every read sees every call that has returned."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._grid = Grid(f"{database.read(read_settings).width}s")

    def _read[T](self, work: Callable[[Ledger], T]) -> T:
        return self._database.read(lambda transaction: work(Ledger.up_to_date(transaction)))

    def _first(self, since: object) -> int:
        """Give the start of the first bucket from a time, or from a duration back from now."""
        if isinstance(since, str | timedelta | np.timedelta64):
            since = max(EARLIEST, self._database.now() - duration_seconds(since, "since"))
        return EARLIEST if since is None else self._grid.stop(since) * self._grid.width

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
        seconds = 0 if window is None else self._grid.count(window, "window") * self._grid.width
        question = Question(self._database.now(), seconds)

        def gather(ledger: Ledger) -> tuple[dict[str, History], int, Settings, int]:
            histories, omitted = read_histories(ledger, models_in_use(ledger), question, most)
            return histories, omitted, ledger.settings, len(ledger.damaged)

        # Judging takes long, and an open transaction would keep a file's log growing.
        histories, omitted, settings, damaged = self._read(gather)
        health = {
            (model, segment): one
            for model, history in histories.items()
            for segment, one in Verdicts(history, question).healths().items()
        }
        is_recent = settings.last_loss and question.now - settings.last_loss < RECENT_LOSS
        recent_loss = EPOCH + timedelta(seconds=settings.last_loss) if is_recent else None
        counts = Counts(settings.refused, settings.expired_labels)
        return Report(health, omitted, counts, settings.waiting_labels, recent_loss, damaged)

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
        name, now, first = model_name(model), self._database.now(), self._first(since)

        def gather(ledger: Ledger) -> list[tuple[History, Question]]:
            ledger.catalogue.check_known(name)
            # A decision changes what is usual, so the time before each is judged as it was then.
            made = {one.made for one in read_decisions(ledger, name) if first < one.made <= now}
            questions = [Question(time, since=first, is_past=True) for time in made]
            questions += [Question(now, since=first)] * (name in models_in_use(ledger))
            return [(read_histories(ledger, [name], one)[0][name], one) for one in questions]

        findings = [one for case in self._read(gather) for one in Verdicts(*case).findings]
        found = incidents(name, of_model(findings), EPOCH + timedelta(seconds=now))
        return [one for one in found if one.end is None or one.end.timestamp() > first]


def kept_entries(
    monitor: MonitorReader, ids: list[bytes], models: list[str]
) -> tuple[Entries, list[int]]:
    """Give what is kept for these ids, and the numbers by which it knows these models."""

    def read(ledger: Ledger) -> tuple[Entries, list[int]]:
        return ledger.entries_of(ids), [ledger.catalogue.model(name).id for name in models]

    return monitor._read(read)


def reading(address: Address) -> closing[MonitorReader]:
    return closing(MonitorReader(open_to_read(address)))


@public
@final
class Monitor(Recorder, MonitorReader):
    """Pairs predictions with late labels, in an SQLite file or at a `postgresql://` URL.

    A call that has returned is on the disk. In a request's path, use a `Buffer` instead, which
    never waits for the database. A setting that is left out stays as the database has it.

    Parameters
    ----------
    path
        The file or URL. If it holds no monitor, one is made. An earlier schema is upgraded.
    bucket
        The finest unit of time. It must divide a day, or be whole days. A new monitor has "5m".
    tz
        The time zone that daily and weekly rhythms follow, such as "Europe/Berlin". A new monitor
        has "UTC".
    keep_rows
        How long an id's rows stay for replays and corrections. A new monitor has "7d".
    keep_states
        How long the sums stay. A new monitor has "400d".
    wait
        How long a prediction waits for its label. A new monitor has "90d".
    nan_policy
        With "omit", a missing value or a prediction that is not finite is recorded as missing.
        With "raise", it is an error.

    Raises
    ------
    OSError
        If the database cannot be reached or written.
    ValueError
        If it is another program's, has a newer schema or has buckets of another width.

    Examples
    --------
    >>> import tempfile
    >>> from streamr2 import Monitor
    >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
    ...     monitor.predict("order-1", 31.0, model="eta", segment={"city": "oslo"})
    ...     monitor.label("order-1", 35.0)
    ...     monitor.timeline("eta", "city=oslo").total().mae
    4.0
    """

    def __init__(
        self,
        path: Address,
        bucket: Duration | None = None,
        *,
        tz: str | None = None,
        keep_rows: Duration | None = None,
        keep_states: Duration | None = None,
        wait: Duration | None = None,
        nan_policy: NanPolicy = "omit",
    ) -> None:
        asked = asked_settings(
            tz, bucket=bucket, keep_rows=keep_rows, keep_states=keep_states, wait=wait
        )
        self._omit, self._writer = omits(nan_policy), Writer(path, asked)
        try:
            self._writer.open()
            MonitorReader.__init__(self, self._writer.database)
        except BaseException:
            self._writer.close()
            raise
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._closed = False

    def _now(self) -> float:
        return self._database.now()

    def _submit(self, events: list[Row], count: int) -> None:
        self._writer.submit(events, count)

    def buffered(self, capacity: int = CAPACITY) -> Buffer:
        """Make a `Buffer` that shares this monitor's connections, and is closed with it.

        Parameters
        ----------
        capacity
            The most rows that may wait. Past that, a call raises `BufferError`.
        """
        if self._closed:
            raise ValueError("this monitor is closed")
        buffer = buffer_for(self._writer, self.nan_policy, capacity)
        self._buffers.add(buffer)
        return buffer

    def accept(self, model: str = "default", segment: object = None) -> None:
        """End a model's alarms by taking what they flag as the usual from now on.

        Nothing else changes, so without an alarm it does nothing. What was accepted is judged
        again once there are two days of its new level.

        Parameters
        ----------
        model
            The model's name.
        segment
            One segment, such as "city=oslo", whose alarms alone are accepted.

        Raises
        ------
        ValueError
            If the monitor has no such model or segment.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict("order-1", 31.0, model="eta", segment={"city": "oslo"})
        ...     monitor.accept("eta", segment="city=oslo")
        """
        name, part, now = model_name(model), one_segment(segment), self._now()

        def gather(ledger: Ledger) -> History:
            ledger.catalogue.check_known(name, part)
            return read_histories(ledger, [name], Question(now))[0][name]

        self._decide(name, acceptances(self._read(gather), now, part))

    def retire(self, model: str = "default", segment: object = None) -> None:
        """Leave a model or a segment out of reports, because its silence is meant.

        A new prediction revives it.

        Parameters
        ----------
        model
            The model's name.
        segment
            One segment, such as "city=oslo". Its traffic is then no longer expected of the model.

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
        ...     monitor.retire("eta")
        ...     monitor.report().health
        {}
        """
        name, part, now = model_name(model), one_segment(segment), int(self._now())
        self._decide(name, retirement(part, now))

    def _decide(self, model: str, decisions: list[Decided]) -> None:
        def store(transaction: Transaction) -> None:
            ledger = Ledger.up_to_date(transaction)
            for segment, ruling, time, made in decisions:
                ledger.catalogue.check_known(model, segment)
                ledger.catalogue.decide(model, (segment,) if segment else (), ruling, time, made)
            ledger.save()

        self._database.change(store)

    def close(self) -> None:
        """Flush its buffers, and release the database. Every call that has returned is stored."""
        self._closed = True
        for buffer in list(self._buffers):
            buffer.close()
        flush_all(self._writer)  # for buffers that nothing refers to any more
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Monitor, nan_policy=self.nan_policy), (self._database.address,)

    def __repr__(self) -> str:
        return f"Monitor({self._database.name!r}, bucket={str(self._grid)!r})"
