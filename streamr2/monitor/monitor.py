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
from streamr2.monitor.store.catalogue import Kind, hour_seconds
from streamr2.monitor.store.cells import states_by
from streamr2.monitor.store.comparison import compare_by_hour, compare_on_shared_ids
from streamr2.monitor.store.connect import asked_settings, open_to_read
from streamr2.monitor.store.databases import Address
from streamr2.monitor.store.databases.database import Database, Row, T, Transaction
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.history import Track, read_history, read_track
from streamr2.monitor.store.ledger import Ledger, read_settings
from streamr2.monitor.store.queries import bucket_records
from streamr2.monitor.store.recorder import Recorder, model_name
from streamr2.monitor.store.schema import Ruling, Settings, start_of
from streamr2.monitor.store.scorecard import scorecard
from streamr2.monitor.store.segments import as_segment
from streamr2.monitor.store.writer import Writer
from streamr2.monitor.verdicts.decisions import acceptance
from streamr2.monitor.verdicts.judging import Judging, judged_hours
from streamr2.monitor.verdicts.report import Counts, Report
from streamr2.saving.pickled_names import public
from streamr2.statistics.comparison import Comparison
from streamr2.statistics.noise import check_probability

RECENT_LOSS = DAY
BUSIEST_OVER = 7 * DAY
Case = tuple[Judging, dict[str, Track]]  # a model, and its segments by name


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
        now, hours = self._database.now(), None
        if window is not None:
            seconds = self._grid.count(window, "window") * self._grid.width
            hours = math.ceil(seconds / hour_seconds(self._grid.width))

        def gather(ledger: Ledger) -> tuple[dict[str, Case], int, Settings, int]:
            cases, omitted = _cases(ledger, now, hours, most)
            return cases, omitted, ledger.settings, len(ledger.damaged)

        # Judging takes long, and an open transaction would keep a file's log growing.
        cases, omitted, settings, damaged = self._read(gather)
        health = {
            (model, segment): one
            for model, (judging, tracks) in cases.items()
            for segment, one in judging.healths(tracks).items()
        }
        is_recent = settings.last_loss and now - settings.last_loss < RECENT_LOSS
        recent_loss = EPOCH + timedelta(seconds=settings.last_loss) if is_recent else None
        counts = Counts(settings.refused, settings.expired_labels)
        return Report(health, omitted, counts, settings.waiting_labels, recent_loss, damaged)


def _cases(
    ledger: Ledger, now: float, window: int | None, most: int | None, only: str | None = None
) -> tuple[dict[str, Case], int]:
    """Read what each model is judged by. Also count the verdicts that `most` leaves out."""
    catalogue, hour = ledger.catalogue, ledger.hour
    in_use = (
        m for m in catalogue.model_names() if catalogue.decided(m, Ruling.RETIRED) == EARLIEST
    )
    models = [only] if only else sorted(in_use, key=natural)
    hours = judged_hours(hour, ledger.settings.wait, now, window)
    first, end = hours.start * hour, hours.stop * hour
    cases: dict[str, Case] = {
        model: (Judging(read_history(ledger, model, first, end), hours, now, window), {})
        for model in models[:most]
    }
    segments = []
    for model in models:
        start = cases[model][0].span.start * hour if model in cases else first
        found = catalogue.of_model(model, Kind.HOURS, between=(start, end)).values()
        segments += [series for series in found if series.segment]
    wanted = len(models) + len(segments)
    if most is not None and wanted > most:
        segments.sort(key=lambda s: -ledger.records(s, int(now) - BUSIEST_OVER)["predicted"].sum())
        segments = segments[: max(0, most - len(models))]
    for series in sorted(segments, key=lambda series: natural(series.segment[0])):
        judging, tracks = cases[series.model]
        tracks[series.segment[0]] = read_track(ledger, series, judging.span.start * hour, end)
    return cases, wanted - len(cases) - len(segments)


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
        keep_rows: Duration | None = None,
        keep_states: Duration | None = None,
        wait: Duration | None = None,
        nan_policy: NanPolicy = "omit",
    ) -> None:
        asked = asked_settings(
            bucket=bucket, keep_rows=keep_rows, keep_states=keep_states, wait=wait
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

    def accept(self, model: str = "default") -> None:
        """Today's errors are the new normal. If the model has stalled, today's traffic is."""
        name, now = model_name(model), self._now()

        def decide(transaction: Transaction) -> None:
            ledger = Ledger.up_to_date(transaction)
            catalogue = ledger.catalogue
            catalogue.check_known(name)
            judging, tracks = _cases(ledger, now, None, None, only=name)[0][name]
            errors_from = catalogue.decided(name, Ruling.ERRORS_ACCEPTED)
            ruling, time = acceptance(judging.healths(tracks)[None], errors_from, ledger.hour, now)
            catalogue.decide(name, (), ruling, time, int(now))
            ledger.save()

        self._database.change(decide)

    def retire(self, model: str = "default") -> None:
        """The model's silence is meant, so reports leave it out. A new prediction revives it."""
        name, now = model_name(model), int(self._now())

        def decide(transaction: Transaction) -> None:
            ledger = Ledger.up_to_date(transaction)
            ledger.catalogue.check_known(name)
            ledger.catalogue.decide(name, (), Ruling.RETIRED, now, now)
            ledger.save()

        self._database.change(decide)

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
