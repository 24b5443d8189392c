"""Score regression models on streams: R², r², MSE and their kin, from sums that merge."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from streamr2 import kernel as _kernel  # noqa: F401 (first, as it explains an unbuilt tree)
from streamr2.accumulators import revertible as _revertible  # noqa: F401 (so that load knows it)
from streamr2.accumulators.accumulator import Accumulator, merge
from streamr2.accumulators.curve import curve
from streamr2.accumulators.decaying import Decaying
from streamr2.accumulators.diagnosis import Diagnosis
from streamr2.accumulators.errors import Errors
from streamr2.accumulators.grouped import Grouped
from streamr2.accumulators.multioutput import MultiOutput
from streamr2.accumulators.rolling import Rolling
from streamr2.accumulators.shards import Shards
from streamr2.accumulators.timeline import Timeline
from streamr2.evaluation.evaluate import evaluate
from streamr2.evaluation.score import score
from streamr2.evaluation.score_table import score_table
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.errors import InputError
from streamr2.least_squares.fit import Fit
from streamr2.least_squares.sums import LeastSquares
from streamr2.saving.documents import from_dict
from streamr2.saving.files import load, save
from streamr2.saving.pickled_names import pin_names
from streamr2.statistics.checks import Check, check
from streamr2.statistics.comparison import Comparison, compare
from streamr2.statistics.intervals import Interval, interval

if TYPE_CHECKING:
    from streamr2.monitor.buffer import Buffer
    from streamr2.monitor.monitor import Monitor
    from streamr2.monitor.verdicts.health import Health, Incident
    from streamr2.monitor.verdicts.report import Counts, Report

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "Buffer",
    "Check",
    "Comparison",
    "Counts",
    "Decaying",
    "Diagnosis",
    "Errors",
    "Fit",
    "Grouped",
    "Health",
    "Incident",
    "InputError",
    "Interval",
    "LeastSquares",
    "Monitor",
    "MultiOutput",
    "Report",
    "Rolling",
    "Scorecard",
    "Shards",
    "Timeline",
    "check",
    "compare",
    "curve",
    "evaluate",
    "from_dict",
    "interval",
    "load",
    "merge",
    "save",
    "score",
    "score_table",
]

# The monitor is a third of the package, and is loaded when it is first named.
_LATER = {
    "Buffer": "buffer",
    "Counts": "verdicts.report",
    "Health": "verdicts.health",
    "Incident": "verdicts.health",
    "Monitor": "monitor",
    "Report": "verdicts.report",
}
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.monitor.{_LATER[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LATER]


pin_names(sys.modules[__name__])
