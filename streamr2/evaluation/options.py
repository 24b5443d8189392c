"""What is scored, and one batch of it."""

import re
from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

from streamr2.accumulators.accumulator import Accumulator
from streamr2.accumulators.errors import Errors
from streamr2.accumulators.scores import COUNTS, USUAL_METRICS
from streamr2.inputs.columns import Floats
from streamr2.inputs.zones import Periods, as_zone, period_text
from streamr2.kernel.metrics import PROPERTIES

AGAINST_BASELINE = ("skill", "relative_mae")
OF_ERRORS = ("mape", "smape", "wape", "rmsle", "max_error")
WITH_NUMBER = re.compile(r"(p|within_|pinball_)(\d+(?:\.\d+)?(?:e-?\d+)?)")


class Options(NamedTuple):
    """Scorecards merge only if they agree on all of it."""

    true: str
    pred: list[str]
    weight: str | None
    by: list[str]
    time: str | None
    every: str | None
    missing: list[str]
    tz: str = "UTC"
    baseline: str | None = None
    metrics: list[str] | None = None

    def check(self) -> None:
        if not self.pred or len(set(self.pred)) < len(self.pred):
            raise ValueError("y_pred must name one model or more, each once")
        if len(set(self.by)) < len(self.by):
            raise ValueError("by names a column twice")
        if self.every is not None and self.time is None:
            raise ValueError("`every` needs `time`")
        self.periods()
        for name in self.metrics or ():
            if name not in AGAINST_BASELINE:
                kind, read = reading(name)
                read(kind())
            elif self.baseline is None:
                raise ValueError(f"{name} needs a baseline")

    def predicted(self) -> list[str]:
        return self.pred if self.baseline is None else [*self.pred, self.baseline]

    def periods(self) -> Periods | None:
        zone = as_zone(self.tz)
        return None if self.every is None else Periods(period_text(self.every, "every"), zone)

    def shown(self) -> list[str]:
        """The metrics of the results, in order."""
        compared = () if self.baseline is None else AGAINST_BASELINE
        return list(dict.fromkeys([*(self.metrics or USUAL_METRICS), *compared]))

    def needs_errors(self) -> bool:
        return any(n not in AGAINST_BASELINE and reading(n)[0] is Errors for n in self.shown())

    def key_names(self) -> list[str]:
        """The keys' columns. One that would overwrite another column gets a suffix."""
        taken = {"model", "adjusted_r2", *COUNTS, *self.shown(), *["period"] * bool(self.every)}
        names = []
        for name in self.by:
            unique = name
            while unique in taken or (unique != name and unique in self.by):
                unique += "_key"
            taken.add(unique)
            names.append(unique)
        return names


def reading(name: str) -> tuple[type[Any], Callable[[Any], float]]:
    """The type that has a metric, and how it is read."""
    if name in PROPERTIES or name in OF_ERRORS:
        return Errors if name in OF_ERRORS else Accumulator, attrgetter(name)
    found = WITH_NUMBER.fullmatch(str(name))
    if not found or (found[1] == "p" and float(found[2]) > 100):
        known = ", ".join([*PROPERTIES, *OF_ERRORS, *AGAINST_BASELINE])
        raise ValueError(
            f"unknown metric {name!r}; choose from {known}, or the likes of p90, within_5 and "
            "pinball_0.9"
        )
    if found[1] == "p":
        return Errors, methodcaller("quantile", float(found[2]) / 100)
    kind = Errors if found[1] == "within_" else Accumulator
    return kind, methodcaller(found[1].rstrip("_"), float(found[2]))


class LogBatch(NamedTuple):
    y_true: Floats
    y_preds: list[Floats]  # each model's, and then the baseline's
    weight: Floats | None
    groups: list[Any]  # a column for each key
    seconds: Any  # None without a time
