from collections.abc import Iterable

from streamr2.kernel.runs import _CodedRows
from streamr2.kernel.state_array import StateArray

def sum_in_piles(
    batches: Iterable[_CodedRows], groups: int, omit: bool, weighted: bool
) -> StateArray: ...
