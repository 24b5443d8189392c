"""A monitor's file, opened read-only: timelines, coverage and health."""

import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from streamr2.accumulators.keys import as_key
from streamr2.accumulators.states import States
from streamr2.accumulators.timeline import Timeline
from streamr2.accumulators.times import DAY, LATEST, Duration
from streamr2.integrations.monitor import cells
from streamr2.integrations.monitor.database import Link, is_ours
from streamr2.statistics.checks import baseline_seconds
from streamr2.statistics.health import Health, health, labelled, timeline_of


class Counts(NamedTuple):
    """Predictions refused because their bucket's rows were gone, and labels that found none."""

    refused: int
    expired_labels: int


class Report(NamedTuple):
    """`health` is by (model, segment), None being all segments. `omitted` did not fit the cap."""

    health: dict[tuple[str, str | None], Health]
    omitted: int
    counts: Counts


class Reading:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._reader = Link(Path(path).absolute(), "ro")
        if not self._reader.path.is_file():
            raise FileNotFoundError(f"{os.fspath(path)}: no such file")
        with self._reader.transaction() as connection:
            if not is_ours(connection, self._reader.path):
                raise ValueError(f"{os.fspath(path)} is empty, not a monitor's database")
            (self._width,) = connection.execute("select width from settings").fetchone()
        self._grid = Timeline(f"{self._width}s")

    def close(self) -> None:
        self._reader.close()

    def _records(self, model: str | None, segment: object, first: int, end: int) -> States:
        query = """select id from series
            where model = coalesce(?, model) and segment = coalesce(?, segment)"""
        with self._reader.transaction() as connection:
            names = model, None if segment is None else segment_text(segment)
            series = [one for (one,) in connection.execute(query, names)]
            return cells.joined(list(cells.read(connection, series, first, end).values()))

    def timeline(self, model: str = "default", segment: object = None) -> Timeline:
        """A new Timeline of the labelled predictions, by their time; by default of all segments."""
        return timeline_of(self._records(model_name(model), segment, -LATEST, LATEST), self._width)

    def coverage(
        self, window: Duration, end: object = None, model: str | None = None, segment: object = None
    ) -> float:
        """The share of the window's predictions that have a label; NaN if there are none."""
        stop = self._grid._bucket_after(end)
        records = self._records(model, segment, stop - self._grid._count(window, "window"), stop)
        return float(labelled(records).sum() / (records["predicted"].sum() or math.nan))

    def counts(self) -> Counts:
        """What has been refused or has expired since the file was made."""
        with self._reader as connection:
            query = "select refused, expired_labels from settings"
            return Counts(*connection.execute(query).fetchone())

    def report(self, window: Duration | None = None, most: int | None = None) -> Report:
        """The health of each recent model and segment; past `most`, of the busiest."""
        size = self._grid._count(window or f"{math.lcm(3600, self._width)}s", "window")
        now, width = time.time(), self._width
        stop = self._grid._bucket_after(now)
        with self._reader.transaction() as connection:
            (keep_rows,) = connection.execute("select keep_rows from settings").fetchone()
            names = {row[0]: row[1:] for row in connection.execute("select * from series")}
            # The window judged may be as old as the rows, and its baseline lies before that.
            history = baseline_seconds(size * width) + min(keep_rows, 30 * DAY)
            found = cells.read(connection, list(names), stop - size - history // width, stop)
        parts: dict[tuple[str, str | None], list[States]] = {}
        for one, (model, segment) in names.items():
            for key in {(model, None), (model, segment or None)} if len(found[one]) else ():
                parts.setdefault(key, []).append(found[one])
        ranked = sorted(
            parts, key=lambda k: (k[1] is not None, -sum(p["predicted"].sum() for p in parts[k]))
        )
        shown = sorted(ranked[:most], key=lambda key: (key[0], key[1] or ""))
        judged = {key: health(cells.joined(parts[key]), width, size, now) for key in shown}
        return Report(judged, len(ranked) - len(shown), self.counts())


def model_name(model: object) -> str:
    if not isinstance(model, str) or not model:
        raise ValueError(f"model is {model!r:.60}; it must be a name")
    return model


def segment_text(segment: object) -> str:
    key = as_key(segment, "segment")
    return "" if key is None else str(key)
