"""A monitor's cells as a Scorecard."""

from datetime import UTC
from functools import cache

from streamr2.accumulators.container import absorb
from streamr2.evaluation.options import Options
from streamr2.evaluation.scorecard import Scorecard
from streamr2.evaluation.sums import Sums
from streamr2.inputs.keys import natural
from streamr2.inputs.times import LATEST
from streamr2.inputs.zones import Periods
from streamr2.monitor.store.catalogue import Kind
from streamr2.monitor.store.cells import states_by
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.queries import checked_records
from streamr2.monitor.store.schema import start_of


def scorecard(
    ledger: Ledger, model: str | None, by: list[str], every: str | None, first: int
) -> Scorecard:
    known = sorted(ledger.catalogue.model_names(), key=natural)
    if not known or model not in (None, *known):
        raise ValueError(f"the monitor has no model {model or 'yet'!r}; its models are {known}")
    models = known if model is None else [model]
    sums = Sums(Options("label", models, None, by, every and "time", every, []))
    sums.options.check()
    periods = every and Periods(every, UTC, ledger.settings.width)
    start = cache(lambda steps: periods.start(steps) if periods else None)
    series = [
        (number, one, dict(map(_name_and_value, one.segment)))
        for name in models
        for number, one in ledger.catalogue.of_model(
            name, Kind.SEGMENT if by else Kind.TOTAL
        ).items()
    ]
    dimensions = sorted({name for _, _, values in series for name in values})
    for name in set(by) - set(dimensions):
        raise ValueError(f"the segments have no dimension {name!r}; they have {dimensions}")
    for number, one, values in series:
        records = checked_records(ledger, number, first, LATEST)
        records = records[records["n"] + records["n_skipped"] > 0]
        starts = start_of(records["place"])
        steps, states = states_by(starts // periods.step if periods else 0 * starts, records)
        groups = [values.get(name) for name in by] or [None]
        absorb(sums.cells[one.model], [(*groups, start(step)) for step in steps], states)
    return Scorecard(sums)


def _name_and_value(part: str) -> tuple[str, str]:
    """A segment that was given as plain text is in the dimension "segment"."""
    name, equals, value = part.partition("=")
    return (name, value) if equals else ("segment", part)
