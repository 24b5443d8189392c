"""What a set of entries adds to the cells. A correction adds the new set and takes out the old."""

from collections.abc import Callable
from itertools import count, zip_longest
from typing import Any

import numpy as np

from streamr2.inputs.columns import Floats, Integers
from streamr2.inputs.times import DAY
from streamr2.kernel.exact import ExactSums
from streamr2.monitor.store.catalogue import Catalogue, Kind, Series
from streamr2.monitor.store.cells import Cells
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.schema import TALLIES, place_of, series_of, start_of

# A prediction that arrives later than this is history being loaded, and no sign of life.
LIVE = 4 * DAY
COLUMN = {name: i for i, name in enumerate(TALLIES)}
DELAY, N, N_SKIPPED, PREDICTED = (COLUMN[name] for name in ("delay", "n", "n_skipped", "predicted"))
Targets = Callable[[Series], list[Series]]


def _by_bucket(series: Series) -> list[Series]:
    return [series, series.total]


def _by_hour(series: Series) -> list[Series]:
    return [Series(Kind.HOURS, series.model, "", part) for part in [(), *zip(series.segment)]]


def _by_arrival(series: Series) -> list[Series]:
    return [Series(Kind.ARRIVALS, series.model)]


def changes(entries: Entries, signs: Integers, catalogue: Catalogue, hour: int) -> Cells:
    """`entries` are in order of row and model. Each counts with its row's sign."""
    has_label, y_true, label_arrived = entries.labels(len(signs))
    predictions = entries.at(entries.model > 0)
    row, y_pred, start = predictions.row, predictions.value, predictions.start
    paired, y_true, signs = has_label[row], y_true[row], signs[row]
    paired_at = np.maximum(label_arrived[row], predictions.arrived)
    counted = ~np.isnan(y_true + y_pred)
    live = predictions.arrived - start <= LIVE

    # Rows that go to the same cells are summed once, and their groups then sent to each.
    came, met = (times // hour * hour for times in (predictions.arrived, paired_at))
    group, first = _groups(signs, predictions.series, start, came, met, live)
    tallies = _tallies(
        group,
        len(first),
        n=counted,
        n_skipped=paired & ~counted,
        predicted=np.ones(len(row)),
        missing_predictions=np.isnan(y_pred),
        missing_labels=paired & np.isnan(y_true),
        copied=y_true == y_pred,
        delay=(paired_at - start) * paired,
    )
    sums = ExactSums.of_groups(y_true[counted], y_pred[counted], group[counted], len(first))
    groups = _signed(Cells(place_of(predictions.series, start)[first], tallies, sums), signs[first])
    series, start, live = predictions.series[first], start[first], live[first]
    came, met = came[first], met[first]
    pairs = groups.tallies[:, N] + groups.tallies[:, N_SKIPPED]
    nothing = ExactSums.empty(len(first))

    def moved(starts: Integers) -> Cells:
        later = groups.tallies.copy()
        later[:, DELAY] += pairs * (start - starts)
        return Cells(place_of(series, starts), later, groups.sums)

    def arrivals(name: str, starts: Integers, counts: Integers) -> Cells:
        tallies = np.zeros_like(groups.tallies)
        tallies[:, COLUMN[name]] = counts
        return Cells(place_of(series, starts), tallies, nothing).at(live & (counts != 0))

    hourly = [
        moved(start // hour * hour),
        arrivals("predictions_came", came, groups.tallies[:, PREDICTED]),
        arrivals("labels_came", met, pairs),
    ]
    return Cells.joined(
        [
            _sent(groups, _by_bucket, catalogue),
            _sent(Cells.joined(hourly), _by_hour, catalogue),
            _sent(moved(met).at(live & (pairs != 0)), _by_arrival, catalogue),
            *_rivalries(
                predictions.at(counted), (y_true - y_pred)[counted], signs[counted], catalogue
            ),
        ]
    )


def _rivalries(
    scored: Entries, errors: Floats, signs: Integers, catalogue: Catalogue
) -> list[Cells]:
    """For each two models on one id. The time and the segment are those of the older model."""
    parts = []
    for distance in count(1):
        ours = np.flatnonzero(scored.row[:-distance] == scored.row[distance:])
        if not len(ours):
            break
        own, rival = scored.at(ours), scored.model[ours + distance]
        group, first = _groups(signs[ours], own.series, rival, own.start)
        both = zip(own.series[first].tolist(), rival[first].tolist(), strict=True)
        series = [
            catalogue.series[one]._replace(rival=catalogue.series[other].model)
            for one, other in both
        ]
        places = place_of(np.array(list(map(catalogue.id_of, series))), own.start[first])
        sums = ExactSums.of_groups(errors[ours], errors[ours + distance], group, len(first))
        cells = Cells(places, _tallies(group, len(first), n=np.ones(len(ours))), sums)
        parts.append(_sent(_signed(cells, signs[ours][first]), _by_bucket, catalogue))
    return parts


def _groups(*columns: Any) -> tuple[Integers, Integers]:
    """Each row's group of equal rows, and one row from each group."""
    order = np.lexsort(columns)
    begins = np.zeros(len(order), bool)
    begins[:1] = True
    for column in columns:
        begins[1:] |= np.diff(column[order]) != 0
    group = np.empty(len(order), np.int64)
    group[order] = begins.cumsum() - 1
    return group, order[begins]


def _tallies(group: Integers, groups: int, **counts: Any) -> Integers:
    tallies = np.zeros((groups, len(TALLIES)), np.int64)
    for name, values in counts.items():
        tallies[:, COLUMN[name]] = np.bincount(group, values, groups)
    return tallies


def _signed(cells: Cells, signs: Integers) -> Cells:
    cells.tallies[signs < 0] *= -1
    cells.sums.values[signs < 0] *= -1
    return cells


def _sent(cells: Cells, targets: Targets, catalogue: Catalogue) -> Cells:
    """A copy of each cell for each target of its series. What has been forgotten stays so."""
    sources, source = np.unique(series_of(cells.places), return_inverse=True)
    each = [catalogue.series[number] for number in sources.tolist()]
    ids = [list(map(catalogue.id_of, targets(series))) for series in each]
    table = np.array(list(zip_longest(*ids, fillvalue=0)), np.int64).reshape(-1, len(ids) or 1).T
    models = np.array([catalogue.model(series.model).id for series in each], np.int64)
    start = start_of(cells.places)
    cell, column = np.nonzero(
        table[source] * ~catalogue.is_forgotten(models[source], start)[:, None]
    )
    return cells.at(cell)._replace(places=place_of(table[source[cell], column], start[cell]))


def changes_of_cells(cells: Cells, catalogue: Catalogue, hour: int) -> Cells:
    """For segments' cells whose rows are gone. When those arrived is not known."""
    start, tallies = start_of(cells.places), cells.tallies.copy()
    tallies[:, DELAY] += (tallies[:, N] + tallies[:, N_SKIPPED]) * (start % hour)
    hourly = Cells(cells.places - start % hour, tallies, cells.sums)
    return Cells.joined([_sent(cells, _by_bucket, catalogue), _sent(hourly, _by_hour, catalogue)])
