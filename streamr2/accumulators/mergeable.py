"""The merge operators."""

import copy
from typing import Self

from streamr2.saving.documents import Saveable
from streamr2.saving.layouts import Fields


class Mergeable(Saveable):
    """`+`, `+=` and `sum`, for a type that has the three methods below."""

    __slots__ = ()

    def __check_merge__(self, other: Self) -> None:
        """Raise ValueError if two states of this type cannot merge."""

    def __merge__(self, other: Self) -> None:
        """Take in the other's rows, all or none."""
        raise NotImplementedError

    def __same_rows__(self, other: Self) -> bool:
        """Whether the same rows, in any order, could have given both."""
        raise NotImplementedError

    def __iadd__(self, other: Self) -> Self:
        check_mergeable(self, other)
        self.__merge__(other)
        return self

    def __add__(self, other: Self) -> Self:
        return copy.copy(self).__iadd__(other)

    def __radd__(self, start: int) -> Self:
        return copy.copy(self) if type(start) is int and start == 0 else NotImplemented


def check_mergeable(state: Mergeable, other: Mergeable) -> None:
    if type(other) is not type(state):
        raise TypeError(f"cannot merge {type(state).__name__} with {type(other).__name__}")
    state.__check_merge__(other)


def check_settings(ours: Fields, theirs: Fields) -> None:
    if ours != theirs:
        names = (name for name in ours if ours[name] != theirs[name])
        unlike = (f"{n} is {ours[n]!r} in one and {theirs[n]!r} in the other" for n in names)
        raise ValueError(f"cannot merge: {'; '.join(unlike)}")
