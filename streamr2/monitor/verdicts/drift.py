"""Whether errors stay far above the reference, long after `check` has got used to them."""

import math

import numpy as np

from streamr2.accumulators.accumulator import snapshot
from streamr2.inputs.columns import Floats
from streamr2.inputs.times import DAY
from streamr2.kernel.metrics import mse_parts
from streamr2.monitor.verdicts.hours import Hours, start_of_last_run
from streamr2.monitor.verdicts.reference import REFERENCE_DAYS, WEEK, Reference, recent_days
from streamr2.statistics.checks import CAUSES, Cause
from streamr2.statistics.detection.steps import ratio
from streamr2.statistics.detection.verdicts import FEWEST_ROWS

FAR_ABOVE = 1.5  # times the reference's MAE, on the median day of the last week
FAR_ABOVE_WHEN_YOUNG = 2  # fewer days cannot tell a drift from a weekend
STILL_ABOVE = 1.25  # on the last day, so that a mended fault is soon over
ENOUGH_ROWS = 50  # a thin series is judged over as many days as hold these
CHANCE = 3.5  # standard errors of a median's logarithm, which are about 1/√rows
SEGMENTS_CHANCE = 5  # among many segments some always stray


def drift(
    hours: Hours, stop: int, first: int, reference: Reference, mix: Floats | float, chance: float
) -> tuple[Cause, int] | None:
    """The cause, and the place of the hour when it began. Hours from `first` to `stop` count."""
    sizes = hours["sum_abs_residual"] / mix
    rows = hours["n"]
    rows[:first] = 0
    daily_rows = hours.by_day(rows, stop)
    used = np.flatnonzero(daily_rows)
    age = (hours.grid.width * (hours.span.start + stop) - reference.start) / DAY
    if not len(used) or not reference.rows or age < 2 or len(daily_rows) - used[-1] > WEEK:
        return None
    enough, few = 1 + np.searchsorted(daily_rows[used[::-1]].cumsum(), [ENOUGH_ROWS, FEWEST_ROWS])
    maes = hours.by_day(sizes, stop) / np.maximum(daily_rows, 1)
    usual = reference.mae
    shortest = recent_days(age)
    longest = min(enough, REFERENCE_DAYS, len(used) // 2)
    # A gross fault in a thin series is plain long before it fills half of the longest span.
    for count in sorted({max(shortest, longest // part) for part in (1, 2, 4)}, reverse=True):
        days = used[-count:]
        level = float(np.median(maes[days]))
        latest = maes[days[-max(few, len(days) // 4) :]].mean()
        stray = math.exp(chance * math.sqrt(1 / daily_rows[days].sum() + 1 / reference.rows))
        limit = max(FAR_ABOVE if len(days) >= WEEK else FAR_ABOVE_WHEN_YOUNG, stray)
        if level > limit * usual and latest > STILL_ABOVE * usual:
            break
    else:
        return None
    halfway = (level + usual) / 2
    excess = rows * np.clip(ratio(sizes, rows) - halfway, -halfway, halfway)
    start = max(first, stop - (len(daily_rows) - days[0]) * hours.day)
    recent = snapshot(hours.states[start:stop])
    cause = CAUSES[int(np.subtract(mse_parts(recent), reference.mse_parts).argmax())]
    return cause, start_of_last_run(excess[:stop])
