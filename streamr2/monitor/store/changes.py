"""What a set of entries adds to the sums. A correction adds the new set and takes out the old."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain, groupby, islice, zip_longest
from typing import Any

import numpy as np

from streamr2.inputs.columns import Integers
from streamr2.inputs.times import DAY
from streamr2.kernel.exact import ExactSums, exact_squares
from streamr2.monitor.store.catalogue import Catalogue, Kind, Series
from streamr2.monitor.store.cells import Cells
from streamr2.monitor.store.entries import Entries
from streamr2.monitor.store.overlaps import Models, Overlap
from streamr2.monitor.store.schema import TALLIES, place_of, series_of, start_of

# A prediction that arrives later than this is history being loaded, and no sign of life.
LIVE = 4 * DAY
COLUMN = {name: i for i, name in enumerate(TALLIES)}
DELAY, N, N_SKIPPED, PREDICTED = (COLUMN[name] for name in ("delay", "n", "n_skipped", "predicted"))
Targets = Callable[[Series], list[Series]]


def _by_bucket(series: Series) -> list[Series]:
    return [series, series.total]


def _by_hour(kind: Kind, series: Series) -> list[Series]:
    return [Series(kind, series.model, part) for part in [(), *zip(series.segment)]]


def cell_changes(entries: Entries, signs: Integers, catalogue: Catalogue, hour: int) -> Cells:
    """`entries` are in order of row and model. Each counts with its row's sign."""
    has_label, y_true, label_arrived = entries.labels(len(signs))
    predictions = entries.at(entries.model > 0)
    row, y_pred, start = predictions.row, predictions.value, predictions.start
    paired, y_true, signs = has_label[row], y_true[row], signs[row]
    paired_at = np.maximum(label_arrived[row], predictions.arrived)
    counted = ~np.isnan(y_true + y_pred)
    unpaired = ~counted & ~np.isnan(y_pred)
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
    waiting = Cells(
        place_of(series, start // hour * hour),
        _tallies(group, len(first), n=unpaired),
        ExactSums.of_predictions(y_pred[unpaired], group[unpaired], len(first)),
    )

    def moved(starts: Integers) -> Cells:
        later = groups.tallies.copy()
        later[:, DELAY] += pairs * (start - starts)
        return Cells(place_of(series, starts), later, groups.sums)

    def arrivals(name: str, starts: Integers, counts: Integers) -> Cells:
        tallies = np.zeros_like(groups.tallies)
        tallies[:, COLUMN[name]] = counts
        return Cells(place_of(series, starts), tallies, nothing).at(live & (counts != 0))

    hourly = {
        Kind.HOURS: [
            moved(start // hour * hour),
            arrivals("predictions_came", came, groups.tallies[:, PREDICTED]),
            arrivals("labels_came", met, pairs),
        ],
        Kind.ARRIVALS: [moved(met).at(live & (pairs != 0))],
        Kind.UNPAIRED: [_signed(waiting, signs[first]).at(waiting.tallies[:, N] != 0)],
    }
    parts = [_sent(Cells.joined(c), partial(_by_hour, k), catalogue) for k, c in hourly.items()]
    return Cells.joined([_sent(groups, _by_bucket, catalogue), *parts])


def label_changes(entries: Entries, signs: Integers, hour: int) -> Cells:
    """Count the labels of each hour, and those among them that no model has predicted."""
    labels = entries.at(entries.model == 0)
    hours, group = np.unique(labels.arrived // hour * hour, return_inverse=True)
    signs, is_alone = signs[labels.row], np.bincount(entries.row)[labels.row] == 1
    tallies = _tallies(group, len(hours), labels_came=signs, missing_predictions=signs * is_alone)
    return Cells(place_of(0, hours), tallies, ExactSums.empty(len(hours)))


def overlap_changes(entries: Entries, signs: Integers, catalogue: Catalogue) -> dict[int, Overlap]:
    """Give the changes by place, for the ids that several models have scored."""
    scored, errors = entries.scored(len(signs))
    models_of_row = np.bincount(scored.row)[scored.row]
    found = defaultdict[int, Overlap](Overlap)
    for count in np.unique(models_of_row[models_of_row > 1]).tolist():
        # These have a line for each id, and a column for each of its models.
        table = Entries._make(f.reshape(-1, count) for f in scored.at(models_of_row == count))
        sign = signs[table.row[:, 0]]
        group, first = _groups(sign, *table.series.T, *table.start.T)
        sums, scale = exact_squares(errors[models_of_row == count].reshape(-1, count), group)
        terms = np.column_stack([np.bincount(group).astype(object), sums]) * sign[first, None]
        table = table.at(first)
        named = catalogue.series(np.unique(table.series).tolist())
        lines = (column.tolist() for column in (table.model, table.series, table.start))
        for term, models, series, starts in zip(terms.tolist(), *lines, strict=True):
            places = range(count - 1)  # the newest model is never the older of a pair
            for _, run in groupby(places, lambda i: (named[series[i]].segment, starts[i])):  # noqa: B023
                lead, *others = run
                key = Models(tuple(models[lead:]), 1 + len(others))
                for target in (series[lead], models[lead]):
                    own = [term[0], *term[1 + lead :]]
                    found[place_of(target, starts[lead])].add(key, own, scale)
    return found


def _groups(*columns: Any) -> tuple[Integers, Integers]:
    """Give each row's group of equal rows, and one row from each group."""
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
    """Copy each cell to each target of its series. What has been forgotten stays so."""
    sources, source = np.unique(series_of(cells.places), return_inverse=True)
    each = list(catalogue.series(sources.tolist()).values())
    wanted = list(map(targets, each))
    found = iter(catalogue.ids_of(chain(*wanted)))
    ids = [list(islice(found, len(some))) for some in wanted]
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
    by_hour = _sent(hourly, partial(_by_hour, Kind.HOURS), catalogue)
    return Cells.joined([_sent(cells, _by_bucket, catalogue), by_hour])
