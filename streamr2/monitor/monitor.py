"""`Monitor`: takes predictions and labels, from any thread, process or host."""

import weakref
from functools import partial
from typing import Any, Self, final

from streamr2.inputs.durations import Duration
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.monitor.buffer import CAPACITY, Buffer, buffer_for, flush_all
from streamr2.monitor.histories import read_histories
from streamr2.monitor.reader import MonitorReader
from streamr2.monitor.store.connect import asked_settings
from streamr2.monitor.store.databases import Address
from streamr2.monitor.store.databases.database import Row, Transaction
from streamr2.monitor.store.history import Decided, History
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.recorder import Recorder, model_name
from streamr2.monitor.store.segments import one_segment
from streamr2.monitor.store.writer import Writer
from streamr2.monitor.verdicts.decisions import acceptances, muting, retirement
from streamr2.monitor.verdicts.judging import Question
from streamr2.saving.pickled_names import public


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

    def mute(self, model: str, duration: Duration, segment: object = None) -> None:
        """Keep a model's alarms from paging anyone for a while. Its status stays true.

        `Health.muted_until` is set, `streamr2 status` exits with 0, and the shipped alert rules
        stay quiet. A later call replaces an earlier one.

        Parameters
        ----------
        model
            The model's name.
        duration
            How long the mute lasts, such as "6h", and at most 366 days. "0s" ends it. For a model,
            that also ends the mutes of its segments.
        segment
            One segment, such as "city=oslo". The model is then muted only while all its alarms are
            in muted segments.

        Raises
        ------
        ValueError
            If the monitor has no such model or segment, or the duration is impossible.

        Examples
        --------
        >>> import tempfile
        >>> from streamr2 import Monitor
        >>> with tempfile.TemporaryDirectory() as folder, Monitor(f"{folder}/eta.db") as monitor:
        ...     monitor.predict("order-1", 31.0, model="eta")
        ...     monitor.mute("eta", "6h")
        ...     monitor.report().health["eta", None].muted_until is None
        False
        """
        self._decide(model_name(model), muting(one_segment(segment), duration, int(self._now())))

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
