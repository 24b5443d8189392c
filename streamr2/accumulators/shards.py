"""Named states, so that a shard delivered twice counts once and a lost one is noticed."""

import copy
import operator
import os
import re
import threading
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, Self, final

from streamr2.accumulators.accumulator import Accumulator, merge
from streamr2.accumulators.mergeable import Mergeable, check_mergeable
from streamr2.inputs.keys import Key, as_key, natural
from streamr2.inputs.scalars import is_plain
from streamr2.inputs.text import listed
from streamr2.saving.documents import document_of
from streamr2.saving.layouts import Fields

MOST_LISTED = 10
# Reentrant, for signal handlers; and taken before a fork, so that no child inherits it held.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@final
class Shards(Mergeable, saved_as="Shards"):
    """States of one mergeable type, by name. Merging two Shards gives their union.

    >>> from streamr2 import score
    >>> shards = Shards()
    >>> shards.add("part-0", score([2, 4], [3, 4]))
    >>> shards.add("part-0", score([4, 2], [4, 3]))  # a retry
    >>> shards.total(expect=["part-0"]).n
    2
    """

    def __init__(self) -> None:
        self._states: dict[Key, Any] = {}

    def add(self, name: object, state: Mergeable) -> None:
        """Keep a copy of `state`. A name may come again with the same rows, but not with others."""
        if not isinstance(state, Mergeable) or isinstance(state, Shards):
            raise TypeError(f"a shard must be a state that merges, not a {type(state).__name__}")
        self._include({as_key(name, "name"): copy.copy(state)})

    def _include(self, states: dict[Key, Any]) -> None:
        with _lock:
            self._states.update({name: self._winner(name, s) for name, s in states.items()})

    def _winner(self, name: Key, state: Any) -> Any:
        held = self._states.get(name)
        try:
            check_mergeable(next(iter(self._states.values()), state), state)
        except (TypeError, ValueError) as error:
            raise type(error)(f"shard {name!r}: {error}") from None
        if held is None or held is state:
            return state
        if not held.__same_rows__(state):
            raise ValueError(f"shard {name!r} came again with other rows: {held!r}, then {state!r}")
        # Retries differ in their last bits; which one stays must not depend on which came first.
        return min(held, state, key=lambda twin: document_of(twin, packed=True)["checksum"])

    def total(self, expect: int | Iterable[object] | None = None) -> Any:
        """The merge of all shards, with the same bits whatever their order of arrival.

        Given the names or the number to `expect`, it raises if any are missing or unexpected.
        """
        states = self._in_order()
        if expect is not None and (complaint := _complaint(list(states), expect)):
            raise ValueError(complaint)
        total = merge(states.values())
        if isinstance(total, Accumulator):
            total._frozen = True
        return total

    def _in_order(self) -> dict[Key, Any]:
        states = self._states.copy()
        return {name: states[name] for name in sorted(states, key=natural)}

    def __iter__(self) -> Iterator[Key]:
        return iter(self._in_order())

    def __contains__(self, name: object) -> bool:
        try:
            return as_key(name, "name") in self._states
        except ValueError:
            return False

    def __len__(self) -> int:
        return len(self._states)

    def __merge__(self, other: Self) -> None:
        self._include(other._states.copy())  # held states never change, so both may keep them

    def __copy__(self) -> Self:
        twin = type(self)()
        twin._states = self._states.copy()
        return twin

    def __getstate__(self) -> Fields:
        states = self._in_order()
        return {"nan_policy": "raise", "names": list(states), "shards": list(states.values())}

    def __setstate__(self, fields: Fields) -> None:
        self._states = {}
        if len(fields["names"]) != len(fields["shards"]):
            raise ValueError("its names do not match its shards")
        for name, state in zip(fields["names"], fields["shards"], strict=True):
            self.add(name, state)

    def __repr__(self) -> str:
        return f"Shards({_listed(list(self))})"


def shard_states(shards: Shards) -> dict[Key, Any]:
    """In order of name. They are the held states themselves, and must not be changed."""
    return shards._in_order()


def _complaint(names: list[Key], expect: Any) -> str | None:
    if is_plain(expect, Integral):
        count = operator.index(expect)
        if len(names) == count:
            return None
        gaps = _gaps(names, count)
        hint = f"; by their numbers, missing: {_listed(gaps)}" if gaps else ""
        return f"expected {count} shards, but there are {len(names)}: {_listed(names)}{hint}"
    if isinstance(expect, str) or not isinstance(expect, Iterable):
        raise TypeError(f"expect is {expect!r}; it must be a count or a list of names")
    wanted, present = dict.fromkeys(as_key(name, "a name") for name in expect), set(names)
    faults = {
        "missing": [name for name in wanted if name not in present],
        "unexpected": [name for name in names if name not in wanted],
    }
    return "; ".join(f"{kind} shards: {_listed(found)}" for kind, found in faults.items() if found)


def _gaps(names: list[Key], count: int) -> list[Any]:
    """The names that would complete a run such as part-0, part-1..., if these are one."""
    parts = [re.fullmatch(r"(.*?)(\d{1,9})(\D*)", str(name)) for name in names]
    runs = [part for part in parts if part]
    if len(runs) < len(names) or len({(run[1], run[3]) for run in runs}) != 1:
        return []
    numbers, width = {int(run[2]) for run in runs}, min(len(run[2]) for run in runs)
    first = max(0, max(numbers) - count + 1)
    if first > 1 or min(numbers) < first or count > 100 * len(names):
        return []
    absent = [number for number in range(first, first + count) if number not in numbers]
    if 0 not in numbers and count not in numbers:  # whether the run starts at 0 or 1 is unknown
        absent = absent[1:]
    if isinstance(names[0], int):
        return absent
    return [f"{runs[0][1]}{number:0{width}}{runs[0][3]}" for number in absent]


def _listed(names: list[Any]) -> str:
    return listed(names, MOST_LISTED, repr)
