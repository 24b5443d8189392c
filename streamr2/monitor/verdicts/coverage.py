"""Whether a smaller share of the predictions gets a label than at first, as when a source dies."""

import math
from typing import NamedTuple

import numpy as np

from streamr2.inputs.grid import Grid
from streamr2.inputs.times import DAY
from streamr2.monitor.store.history import History
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.verdicts.hours import Hours, largest_runs, start_of_last_run
from streamr2.statistics.detection.steps import ratio

WEEKS = 4
MEDIAN_STEP = 0.95  # between two draws from a normal law, in standard deviations
FULL, SHORT = 0.9, 0.85  # of the usual share: above the first all is well, below the second not
CHANCE = 4  # standard deviations of a count of labels
FALL = 2.5  # the same, for the fall in their number that bears out a short share
FEWEST = 20  # labels that are missing
# Labels are awaited for this many times the mean delay of the slow hours, which are this quantile.
PATIENCE, SLOW_HOURS = 1.5, 0.95
RECOVERY = 12  # the log-likelihood ratio by which the latest rows show that labels are back
LEAST_VARIANCE = 0.1  # for each label; without any, one stray label would show that


class Coverage(NamedTuple):
    """How predictions were labelled in the first whole weeks of live labels."""

    start: int
    weeks: int
    weekly_labels: float  # by their arrival
    daily_spread: float  # of a day's share, relative to it
    shares: list[float]  # for each hour of the week, the first being that of `start`


def coverage_of(history: History, end: int) -> Coverage | None:
    """Loaded history is left out, since it often holds only the rows that have a label."""
    launch, grid = history.launch, Grid(f"{history.hour}s")
    if not len(launch.arrival):
        return None
    start = int(start_of(launch.arrival["place"]).min())
    week = max(1, 7 * DAY // grid.width)
    weeks = min(WEEKS, (end - start - DAY) // (week * grid.width))
    if weeks < 1:
        return None
    span = range(grid.bucket(start), grid.bucket(start) + weeks * week)
    hours = Hours(launch.hours, grid, span)
    predicted = hours["predicted"].reshape(weeks, week)
    labelled = hours.labelled.reshape(weeks, week)
    # A loss that began in the second week must not become usual.
    weekly = ratio(labelled.sum(1), predicted.sum(1))
    kept = weekly >= FULL * weekly[0]
    predicted, labelled = predicted[kept], labelled[kept]
    shares = ratio(labelled.sum(0), predicted.sum(0))
    shares[~predicted.any(0)] = ratio(labelled.sum(), predicted.sum())
    came = float(hours["labels_came"].reshape(weeks, week)[kept].sum(1).mean())
    return Coverage(start, len(predicted), came, _daily_spread(hours), shares.round(4).tolist())


def _daily_spread(hours: Hours) -> float:
    """From one day to the next, so that a lasting loss counts only once."""
    predicted = hours.by_day(hours["predicted"], len(hours))
    shares = ratio(hours.by_day(hours.labelled, len(hours)), predicted)
    steps = abs(np.diff(np.log(shares[shares > 0])))
    return float(np.median(steps)) / MEDIAN_STEP if len(steps) else 0.0


def lost_labels(hours: Hours, usual: Coverage) -> int | None:
    """The place of the hour from which the share has been short, for more than a day."""
    first, week = hours.place_of(usual.start), len(usual.shares)
    slots = (np.array(hours.span) - hours.grid.bucket(usual.start)) % week
    expected = hours["predicted"] * np.array(usual.shares)[slots]
    expected[:first] = 0
    surplus = hours.labelled - FULL * expected
    start = start_of_last_run(-surplus)
    length = len(hours) - start
    due = expected[start:].sum()
    if length <= hours.day or due < FEWEST:
        return None
    predicted = hours["predicted"][start:].sum()
    found = hours.labelled[start:].sum()

    # However their delays are spread, the labels on their way are those of one mean delay.
    patience = _patience(hours, first)
    awaited = expected[-patience:].sum()
    of_rows = due * (1 - SHORT * due / predicted)
    of_days = (due * usual.daily_spread) ** 2 * hours.day / length
    # The usual share is an estimate too.
    variance = max(of_rows, of_days) * (1 + length / (usual.weeks * week))
    by_chance = (1 - FULL) * due + CHANCE * math.sqrt(variance)
    is_short = due - found >= max(FEWEST, (1 - SHORT) * due, awaited, by_chance)
    if not is_short or not _fewer_came(hours, start, due, usual):
        return None

    regained = largest_runs(surplus[start:])[-patience - 1 :].max()
    variance_of_one = max(LEAST_VARIANCE, found / due * (1 - found / predicted))
    is_over = 2 * (FULL - found / due) * regained / variance_of_one > RECOVERY
    return None if is_over else start


def _patience(hours: Hours, first: int) -> int:
    """The hours for which labels are awaited, with the one that is running."""
    labelled = hours.labelled[first:]
    delays = ratio(hours["delay"][first:], labelled)[labelled > 0]
    slow = np.quantile(delays, SLOW_HOURS) if len(delays) else 0
    return 1 + math.ceil(PATIENCE * slow / hours.grid.width)


def _fewer_came(hours: Hours, start: int, due: float, usual: Coverage) -> bool:
    """As many may come as before `start`: they have become slower, or the traffic has grown."""
    came, week = hours["labels_came"], len(usual.shares)
    since = came[start:]
    if since.sum() >= SHORT * due:
        return False
    born = max(hours.place_of(usual.start), int((came > 0).argmax()))
    weeks = [slice(end - week, end) for end in range(start, born + week - 1, -week)[:WEEKS]]
    if weeks:  # the busiest, since the last may have been a holiday
        busiest = max(weeks, key=lambda one: hours["predicted"][one].sum())
        before = np.resize(came[busiest], len(since))
    else:
        before = np.full(len(since), usual.weekly_labels / week)
    # The first week alone will do, or later growth would hide the loss.
    for length in (min(week, len(since)), len(since)):
        found, expected = since[:length].sum(), before[:length].sum()
        spread = math.sqrt(found + expected * max(1, length / week))
        if found < min(SHORT * expected, expected - FALL * spread):
            return True
    return False
