"""Applies the comparison of volume to a model's predictions and labels, and to its segments'."""

from collections.abc import Iterator

import numpy as np

from streamr2.inputs.columns import Floats, Integers
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.findings import Finding, Status
from streamr2.monitor.verdicts.hours import Series, first_places
from streamr2.monitor.verdicts.thresholds import (
    FEWEST_ROWS,
    LONGER_PAUSE,
    NEW_DAYS,
    STALL_SHARE,
    TAKEOVER,
    TRAFFIC_NOISE,
    YOUNG_DAYS,
)
from streamr2.monitor.verdicts.volume import Shortfall, Volume, usual_spans, week_of_labels
from streamr2.statistics.detection.steps import ratio

PREDICTIONS: Status = "predictions stalled"
LABELS: Status = "labels stalled"
UNSURE: Status = "not enough data"
RULINGS = {
    PREDICTIONS: [Ruling.TRAFFIC_ACCEPTED],
    LABELS: [Ruling.TRAFFIC_ACCEPTED, Ruling.LABELS_ACCEPTED],
}


def stalls(model: Series, recent: Series) -> Iterator[Finding]:
    """Find the stalls of a model and of its segments.

    `model` has the whole model's long history. `recent` has fewer hours, and the segments too.
    """
    for status in RULINGS:
        dropped = _dropped_shares(recent, status)
        of_model = [*_model_stalls(model, recent, status, dropped), *_silences(model, status)]
        yield from of_model
        if len(recent.names) > 1:
            yield from _segment_stalls(recent, status, dropped, of_model)


def _arrivals(series: Series, status: Status, with_loaded: bool = True) -> Floats:
    """Count the predictions or the labels that came in each hour.

    History that was loaded at once has no arrivals. If rows have come about as they were made since
    then, it stands in by its own times.
    """
    hours = series.by_time
    counts = hours["labels_came" if status == LABELS else "predictions_came"].copy()
    live = first_places(hours["predictions_came"][0]) + 1
    busy = np.count_nonzero(counts[0, live:])
    if with_loaded and busy > 1 and 2 * busy > np.count_nonzero(hours["predicted"][0, live:]):
        counts[:, :live] = _made(series, status)[:, :live]
    return counts


def _made(series: Series, status: Status) -> Floats:
    """Count the predictions or the labels by the hour in which the prediction was made."""
    return series.by_time.labelled if status == LABELS else series.by_time["predicted"]


def _owed_for(series: Series, status: Status) -> list[Floats]:
    """Give the predictions of each hour, and those whose labels would usually come in it."""
    if status != LABELS:
        return []
    predicted, length = series.by_time["predicted"], series.clock.length
    due_at = np.minimum(np.arange(length) + series.usual_delays.clip(0), length)
    return [predicted, np.array([np.bincount(due_at, row, length + 1)[:-1] for row in predicted])]


def _dropped_shares(recent: Series, status: Status) -> dict[str, Floats]:
    """For each dimension, give each hour's share that is no longer expected of its segments."""
    counts = _arrivals(recent, status)
    lost = counts * ~recent.since(*RULINGS[status])
    return {name: ratio(lost[rows].sum(0), counts[0]) for name, rows in recent.dimensions.items()}


def _model_stalls(
    model: Series, recent: Series, status: Status, dropped: dict[str, Floats]
) -> Iterator[Finding]:
    clock, kept = model.clock, 1.0 * model.since(*RULINGS[status])
    shared = recent.clock.length
    kept[:, -shared:] *= 1 - np.max([np.zeros(shared), *dropped.values()], 0)
    # Before the segments' hours, the share of those that were given up is not known.
    for one in model.history.decisions:
        if one.ruling in RULINGS[status]:
            kept[:, : min(clock.place_from(one.time), clock.length - shared)] = 0
    owed_for = [basis * kept for basis in _owed_for(model, status)]
    volumes = [Volume(_arrivals(model, status) * kept, clock, usual_spans(clock), owed_for)]
    if status == LABELS:
        live = _arrivals(model, status, with_loaded=False) * kept
        volumes.append(Volume(live, clock, [week_of_labels(clock)], owed_for))
    return (_finding(model, status, one) for volume in volumes for one in volume.shortfalls())


def _segment_stalls(
    recent: Series, status: Status, dropped: dict[str, Floats], of_model: list[Finding]
) -> Iterator[Finding]:
    clock, counts = recent.clock, _arrivals(recent, status)
    kept = 1.0 * recent.since(*RULINGS[status])
    for dimension, rows in recent.dimensions.items():
        others = [share for name, share in dropped.items() if name != dimension]
        kept[rows] *= 1 - np.max([np.zeros(clock.length), *others], 0)
    kept[0] = 0  # the model is judged over its longer history
    owed_for = [basis * kept for basis in _owed_for(recent, status)]
    found = list(Volume(counts * kept, clock, usual_spans(clock), owed_for).shortfalls())
    for rows in recent.dimensions.values():
        own = [one for one in found if one.row in rows]
        for one in own:
            if status == PREDICTIONS and _has_moved(recent, counts, one, rows):
                one = one._replace(is_sure=False)
            finding = _finding(recent, status, one)
            shared = [f for f in of_model if f.status == status and f.overlaps(finding)]
            is_blamed = not shared or _outlasts(recent, one, shared)
            yield finding._replace(is_blamed=is_blamed or _rest_go_on(recent, counts, one, own))


def _outlasts(series: Series, shortfall: Shortfall, of_model: list[Finding]) -> bool:
    """Say whether a segment has missed many more rows since its model's stalls ended."""
    ends = [series.clock.place_from(one.end.timestamp()) for one in of_model if one.end]
    later = slice(max(ends, default=0), shortfall.episode.steps.stop)
    missed = float(shortfall.episode.evidence.excess[later].sum())
    return len(ends) == len(of_model) and missed > FEWEST_ROWS


def _rest_go_on(series: Series, counts: Floats, one: Shortfall, siblings: list[Shortfall]) -> bool:
    """Say whether the model is running without the segments that have stalled beside this one."""
    hours = _first_hours(series, one)
    stalled = {
        other.row
        for other in siblings
        if other.episode.start < hours.stop and other.episode.steps.stop > hours.start
    }
    now, before = (
        part[0] - part[list(stalled)].sum() for part in _now_and_before(series, counts, hours)
    )
    return bool(now > max(STALL_SHARE * before, FEWEST_ROWS))


def _first_hours(series: Series, shortfall: Shortfall) -> slice:
    """Give the hours from its start to a day after its alarm."""
    stop = min(shortfall.episode.alarm + series.clock.day, series.clock.length)
    return slice(shortfall.episode.start, stop)


def _now_and_before(series: Series, counts: Floats, hours: slice) -> tuple[Floats, Floats]:
    """Give what some hours brought, and what they would have if the week or day before had held."""
    clock = series.clock
    period = clock.week if hours.start - series.births[0] >= clock.week else clock.day
    places = hours.start - period + np.arange(hours.stop - hours.start) % period
    return counts[:, hours].sum(1), counts[:, places[places >= 0]].sum(1)


def _has_moved(series: Series, counts: Floats, shortfall: Shortfall, dimension: list[int]) -> bool:
    """Say whether a segment's traffic has gone to its siblings, as from one version to the next."""
    day, row, births = series.clock.day, shortfall.row, series.births
    now, before = _now_and_before(series, counts, _first_hours(series, shortfall))
    is_new = births > max(births[0] + YOUNG_DAYS * day, shortfall.episode.start - NEW_DAYS * day)
    siblings: Integers = np.array([other for other in dimension if other != row], int)
    gains, needed = (now - before)[siblings], (before[row] - now[row]) / 2
    if is_new[row]:  # a trial hands its traffic back to any of them
        return bool(gains.sum() >= needed - TRAFFIC_NOISE * before[0])
    return bool(gains[(is_new | (now > TAKEOVER * before))[siblings]].sum() >= max(needed, 1))


def _finding(series: Series, status: Status, shortfall: Shortfall) -> Finding:
    time, episode = series.clock.time, shortfall.episode
    end = time(episode.stop) if episode.is_over else None
    name = series.names[shortfall.row]
    return Finding(name, status if shortfall.is_sure else UNSURE, time(episode.start), end)


def _silences(model: Series, status: Status) -> Iterator[Finding]:
    """Find pauses far longer than any before, which serves thin streams and monthly deliveries."""
    clock, since = model.clock, model.since(*RULINGS[status])[0]
    has_come, made = _arrivals(model, status, with_loaded=False)[0] > 0, _made(model, status)[0]
    if not (has_come | (made > 0))[since].any():
        # The first weeks are kept for good, and show whether any came before all these hours.
        history, field = model.history, "n" if status == LABELS else "predicted"
        is_accepted = any(
            one.ruling in RULINGS[status] for one in history.decisions if not one.segment
        )
        had_any = history.whole.earliest[field].any() and not is_accepted
        yield Finding(None, status if had_any else UNSURE, clock.time(int(since.argmax())), None)
        return
    if status == LABELS:
        # The wait for the first label is a pause too. Those of loaded history have only a delay.
        has_come[np.flatnonzero(model.by_time["predictions_came"][0] * since)[:1]] = True
        last = np.nanmax(np.arange(clock.length) + model.label_delays, initial=0)
        has_come[min(int(last), clock.length - 1)] = True
    came = np.flatnonzero(has_come & since)
    if not len(came):  # all of it is history that has been loaded
        came = np.flatnonzero(made)[-1:]
    pauses, longest = np.diff(came, append=clock.length - 1), 1
    for i in np.flatnonzero(pauses > 1).tolist():
        knows_its_week = i >= FEWEST_ROWS and came[i] - came[0] >= clock.week
        if pauses[i] > max(LONGER_PAUSE * longest, clock.day):
            end = clock.time(came[i + 1]) if i + 1 < len(came) else None
            is_sure = knows_its_week or (not end and pauses[i] > clock.week + clock.day)
            yield Finding(None, status if is_sure else UNSURE, clock.time(came[i] + 1), end)
            if is_sure:
                continue  # an outage does not become the usual
        longest = max(longest, int(pauses[i]))
