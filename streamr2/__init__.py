"""Score regression models on streams: R², r², MSE and their kin, from sums that merge."""

from streamr2.accumulators.accumulator import Accumulator, merge
from streamr2.accumulators.diagnosis import Diagnosis
from streamr2.accumulators.fit import Fit
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.least_squares import LeastSquares
from streamr2.accumulators.multioutput import MultiOutput
from streamr2.accumulators.saving import from_dict, load, save
from streamr2.accumulators.scorecard import Scorecard as _Scorecard  # noqa: F401 (so load knows it)
from streamr2.accumulators.shards import Shards
from streamr2.accumulators.timeline import Timeline
from streamr2.accumulators.windows import Decaying, Rolling
from streamr2.integrations.arrays import score
from streamr2.integrations.monitor.reading import Counts, Report
from streamr2.integrations.monitor.writing import Monitor
from streamr2.integrations.tables import score_table
from streamr2.statistics.checks import Check, check
from streamr2.statistics.comparison import Comparison, compare
from streamr2.statistics.health import Health
from streamr2.statistics.intervals import Interval, interval

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "Check",
    "Comparison",
    "Counts",
    "Decaying",
    "Diagnosis",
    "Fit",
    "Grouped",
    "Health",
    "Interval",
    "LeastSquares",
    "Monitor",
    "MultiOutput",
    "Report",
    "Rolling",
    "Shards",
    "Timeline",
    "check",
    "compare",
    "from_dict",
    "interval",
    "load",
    "merge",
    "save",
    "score",
    "score_table",
]
