"""What the types share that forget old rows."""

from typing import NoReturn

from streamr2.accumulators.accumulator import Accumulator, snapshot
from streamr2.accumulators.scores import Scores
from streamr2.kernel.state_array import StateArray
from streamr2.saving.documents import Saveable


class Window(Scores, Saveable):
    __slots__ = ()

    def snapshot(self) -> Accumulator:
        """The window as it stands, as a read-only Accumulator that can be merged."""
        return snapshot(StateArray.of(self), self._omit)

    def __add__(self, other: object) -> NoReturn:
        raise TypeError("windows do not merge; merge their snapshot()s instead")

    __radd__ = __add__
