"""Score regression models on streams: R², r², MSE and their kin, from sums that merge."""

from streamr2.accumulators.accumulator import Accumulator, merge, score
from streamr2.accumulators.diagnosis import Diagnosis
from streamr2.accumulators.saving import from_dict, load, save

__version__ = "0.1.0"

__all__ = ["Accumulator", "Diagnosis", "from_dict", "load", "merge", "save", "score"]
