"""The signs of bad data, to which the comparison of values is applied."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.inputs.times import LATEST
from streamr2.kernel.state_array import StateArray
from streamr2.monitor.store.cells import Records, joined_records
from streamr2.monitor.store.history import FIRST_DAYS, Track
from streamr2.monitor.store.schema import start_of
from streamr2.monitor.store.segments import dimension_of
from streamr2.monitor.verdicts.findings import Fault, Finding, is_current
from streamr2.monitor.verdicts.hours import Hours, Series, by_day
from streamr2.monitor.verdicts.thresholds import (
    FEWEST_MISSING,
    FEWEST_ROWS,
    ORDINARY_ODDS,
    OUTSIDE_RANGE,
    SEGMENT_OUTSIDE_RANGE,
    WORST_ODDS,
)
from streamr2.monitor.verdicts.values import FALLS, RISES, Sign, outside_range
from streamr2.statistics.detection.steps import (
    earlier,
    mean_or_nan,
    median,
    ratio,
    sliding,
    sliding_change,
)

ROUNDING = 1e-12  # of a sum of squares; a variance below this is 0
BySpan = Callable[[int], Floats]  # from a length, a value for the span up to each hour


def bad_data(model: Series, recent: Series) -> Iterator[Finding]:
    """Find the bad data of a model and of its segments.

    `model` has the whole model's long history. `recent` has fewer hours, and the segments too.
    """
    signs = [*_signs(model), *_lone_labels(model)]
    of_model = [one for sign in signs for one in outside_range(model, sign, OUTSIDE_RANGE, 0)]
    yield from of_model
    counts = dict(zip(recent.names, recent.by_time["predicted"].sum(1), strict=True))
    for sign in _signs(recent) if recent.dimensions else ():
        found = list(outside_range(recent, sign, SEGMENT_OUTSIDE_RANGE, first_row=1))
        for one in found:
            # Segments that hold most of the rows only share the fault that their model has too.
            shared = [own for own in of_model if own.cause == one.cause and own.overlaps(one)]
            outlasts = not one.end and not is_current(shared)
            rows = sum(counts[name] for name in {f.segment for f in found if _is_beside(f, one)})
            yield one._replace(is_blamed=not shared or outlasts or bool(2 * rows <= counts[None]))


def _is_beside(one: Finding, other: Finding) -> bool:
    is_alike = dimension_of(one.segment or "") == dimension_of(other.segment or "")
    return is_alike and one.overlaps(other)


def _signs(series: Series) -> Iterator[Sign]:
    made, came = series.by_time, series.hours(_labels_by_arrival)
    yield from _share(
        "missing predictions", made["missing_predictions"], made["predicted"], WORST_ODDS
    )
    yield from _share("missing labels", came["missing_labels"], came.labelled)

    labels = _Moments(came.states, "true", came.shape)
    yield _level("constant labels", FALLS, labels.spread, labels.rows)
    mae = labels.unshrunk(partial(labels.mean, came["sum_abs_residual"]))
    yield _level("labels equal predictions", FALLS, mae, labels.rows)

    states = series.hours(lambda track: track.unpaired).states
    states += made.states
    predictions = _Moments(states, "pred", made.shape)
    yield _level(
        "constant predictions", FALLS, predictions.unshrunk(predictions.spread), predictions.rows
    )

    def are_wrong(length: int) -> Mask:
        """Labels that are near the predictions show that the thing predicted has changed too."""
        mae = mean_or_nan(sliding(made["sum_abs_residual"], length), sliding(made["n"], length))
        return ~(mae < predictions.size(length) / 2)

    for direction in (FALLS, RISES):
        yield _level(
            "predictions rescaled", direction, predictions.size, predictions.rows, are_wrong
        )
    for lag in {1, series.clock.day}:
        yield predictions.repetition(lag)


def _labels_by_arrival(track: Track) -> Records:
    """Hours whose arrivals are not known, such as loaded history, stand in by their own times."""
    first = start_of(track.by_arrival["place"]).min(initial=LATEST)
    is_loaded = start_of(track.by_time["place"]) < first
    return joined_records([track.by_time[is_loaded], track.by_arrival])


class _Moments:
    """The count, mean and spread of the predictions, or of the labels, in each hour."""

    def __init__(self, states: StateArray, side: str, shape: tuple[int, int]) -> None:
        sums = states.records.reshape(shape)
        self.count, self._mean = sums["weight"].copy(), sums[f"mean_{side}"].copy()
        # Sums of squares are taken around a typical mean, so that an offset costs no digits.
        centre = np.nan_to_num(median(np.where(self.count > 0, self._mean, np.nan)))
        self._shifted = self.count * (self._mean - centre)
        self._scatter = sums[f"m2_{side}"] + self._shifted * (self._mean - centre)
        squares = sums[f"m2_{side}"] + self.count * self._mean**2
        self.rows: BySpan = cache(partial(sliding, self.count))
        self.size: BySpan = cache(lambda length: np.sqrt(self.mean(squares, length)))

    def mean(self, sums: Floats, length: int) -> Floats:
        return mean_or_nan(sliding(sums, length), self.rows(length))

    def spread(self, length: int) -> Floats:
        scatter = self.mean(self._scatter, length)
        variance = scatter - self.mean(self._shifted, length) ** 2
        return np.sqrt(variance * (variance > ROUNDING * scatter))

    def unshrunk(self, value: BySpan) -> BySpan:
        """Scale a value up where the size has fallen. What has all shrunk alike is not stuck."""

        def scaled(length: int) -> Floats:
            size = self.size(length)
            return value(length) * np.fmax(1, ratio(median(size), size))

        return scaled

    def repetition(self, lag: int) -> Sign:
        """Make the sign of how little the hourly mean has changed since `lag` hours before."""
        paired = np.minimum(self.count, earlier(self.count, lag))

        def has_pairs(length: int) -> Mask:
            """The means of one or two pairs of hours may agree by chance."""
            return sliding(np.sign(paired), length) >= max(3, length / 4)

        change = self.unshrunk(partial(sliding_change, self._mean, self.count, lag))
        return _level(
            "repeated predictions", FALLS, change, cache(partial(sliding, paired)), has_pairs
        )


def _level(
    fault: Fault,
    direction: int,
    value: BySpan,
    rows: BySpan,
    only_where: Callable[[int], Mask | bool] = lambda _: True,
) -> Sign:
    """Make the sign of a spread or a size, which takes some rows to measure."""

    def where_known(length: int) -> Floats:
        # The shorter spans, which give the range, have about a third of the rows.
        return np.where(3 * rows(length) >= FEWEST_ROWS, value(length), np.nan)

    def can_ring(length: int, shorter: int) -> Mask:
        # A span with far fewer rows than those of the range can leave it by chance.
        usual_rows = median(np.where(rows(shorter) > 0, rows(shorter), np.nan))
        return (rows(length) >= np.fmax(FEWEST_ROWS, usual_rows / 2)) & only_where(length)

    return Sign(fault, direction, where_known, can_ring)


def _share(fault: Fault, bad: Floats, rows: Floats, worst: float = math.inf) -> Iterator[Sign]:
    """Make the sign of a share, if there are bad rows. By its odds, a large one can jump too."""
    bad_in = cache(partial(sliding, bad))

    def odds(length: int) -> Floats:
        count = sliding(rows, length)
        plain = bad_in(length) / (count - bad_in(length) + 1)
        return np.where(count > 0, plain + ORDINARY_ODDS, np.nan)

    if bad.any():
        yield Sign(fault, RISES, odds, lambda length, _: bad_in(length) >= FEWEST_MISSING, worst)


def _lone_labels(model: Series) -> Iterator[Sign]:
    """A label names no model. Lone ones count for each model that has lost its share of labels."""
    clock = model.clock
    labels = Hours([model.history.all_labels], clock.places, clock.length)
    came, paired = labels["labels_came"], model.by_time["labels_came"]
    shares = ratio(*(by_day(part, clock.day).sum(-1) for part in (paired, came)))
    usual = np.median(shares[shares > 0][:FIRST_DAYS]) if shares.any() else 0
    lone = np.minimum(labels["missing_predictions"], (usual * came - paired).clip(0))
    # A label that has come before its prediction is not lone until that is overdue.
    latest = np.flatnonzero(model.by_time["predictions_came"][0]).max(initial=0)
    is_due = np.arange(clock.length) < latest - min(int(model.usual_delays.max()), clock.day)
    is_due &= np.logical_or.accumulate(paired[0] > 0)
    return _share("labels without predictions", lone * is_due, (lone + paired) * is_due)
