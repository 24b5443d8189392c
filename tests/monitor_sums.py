"""Reads a monitor's sums that only the verdicts use."""

import numpy as np

from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.cells import joined_records, states_by
from streamr2.monitor.store.schema import start_of


def predictions_by_hour(ledger, model, name=None):
    """Give each hour's start, and the count, mean and variance of its stored predictions."""
    kinds = Kind.HOURS, Kind.UNPAIRED
    series = (Series(kind, model, (name,) if name else ()) for kind in kinds)
    both = joined_records([ledger.remembered(one, 0, 2**35) for one in series])
    both = both[both["n"] > 0]
    starts, states = states_by(start_of(both["place"]), both)
    return np.array(starts), states["n"], states["mean_pred"], states["m2_pred"] / states["n"]
