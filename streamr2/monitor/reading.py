"""A monitor's file, opened read-only: timelines, coverage and health."""

import math
import os
import time
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from streamr2.accumulators.timeline import Timeline
from streamr2.inputs.durations import Duration
from streamr2.inputs.grid import Grid
from streamr2.inputs.keys import as_key
from streamr2.inputs.times import DAY, LATEST
from streamr2.monitor import cells
from streamr2.monitor.database import SharedConnection, is_ours
from streamr2.saving.fields import Records
from streamr2.statistics.health import Health, baseline_seconds, health, labelled, timeline_of


class Counts(NamedTuple):
    """Predictions refused because their bucket's rows were gone, and labels that found none."""

    refused: int
    expired_labels: int


class Report(NamedTuple):
    """`health` is by (model, segment), None being all segments. `omitted` did not fit the cap."""

    health: dict[tuple[str, str | None], Health]
    omitted: int
    counts: Counts


class MonitorReader:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._reader = SharedConnection(Path(path).absolute(), "ro")
        if not self._reader.path.is_file():
            raise FileNotFoundError(f"{os.fspath(path)}: no such file")
        if not self._reader.run(lambda connection: is_ours(connection, self._reader.path)):
            raise ValueError(f"{os.fspath(path)} is empty, not a monitor's database")
        (self._width,) = self._settings("width")
        self._grid = Grid(f"{self._width}s")

    def _settings(self, names: str) -> Any:
        return self._reader.run(lambda c: c.execute(f"select {names} from settings").fetchone())

    def close(self) -> None:
        self._reader.close()

    def _records(self, model: str | None, segment: object, first: int, end: int) -> Records:
        query = """select id from series
            where model = coalesce(?, model) and segment = coalesce(?, segment)"""

        def read(connection: Connection) -> Records:
            names = model, None if segment is None else segment_text(segment)
            series = [one for (one,) in connection.execute(query, names)]
            return cells.joined(list(cells.read(connection, series, first, end).values()))

        return self._reader.run(read, transaction=True)

    def timeline(self, model: str = "default", segment: object = None) -> Timeline:
        """A new Timeline of the labelled predictions, by their time; by default of all segments."""
        return timeline_of(self._records(model_name(model), segment, -LATEST, LATEST), self._width)

    def coverage(
        self, window: Duration, end: object = None, model: str | None = None, segment: object = None
    ) -> float:
        """The share of the window's predictions that have a label; NaN if there are none."""
        stop = self._grid.stop(end)
        records = self._records(model, segment, stop - self._grid.count(window, "window"), stop)
        return float(labelled(records).sum() / (records["predicted"].sum() or math.nan))

    def counts(self) -> Counts:
        """What has been refused or has expired since the file was made."""
        return Counts(*self._settings("refused, expired_labels"))

    def report(self, window: Duration | None = None, most: int | None = None) -> Report:
        """The health of each recent model and segment; past `most`, of the busiest."""
        size = self._grid.count(window or f"{math.lcm(3600, self._width)}s", "window")
        now, width = time.time(), self._width
        stop = self._grid.stop(now)
        # The window judged may be as old as the rows, and its baseline lies before that.
        history = baseline_seconds(size * width) + min(*self._settings("keep_rows"), 30 * DAY)

        def read(connection: Connection) -> tuple[dict[int, Any], dict[int, Records]]:
            names = {row[0]: row[1:] for row in connection.execute("select * from series")}
            return names, cells.read(connection, list(names), stop - size - history // width, stop)

        names, found = self._reader.run(read, transaction=True)
        parts: dict[tuple[str, str | None], list[Records]] = {}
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
