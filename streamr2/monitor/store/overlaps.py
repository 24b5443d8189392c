"""Sums for comparing any two models on the ids that both have scored.

A sum for every pair would grow with the square of the number of models. But ids that the same
models have scored can share one *term*, which has a count and a sum for each of those models.
"""

import json
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from streamr2.monitor.store.cells import CRC_BYTES, is_sealed, sealed


class Models(NamedTuple):
    """A term serves each pair of these models whose older one is among the first `leaders`.

    A pair goes by the time and segment of its older model. The leaders are those that share them.
    """

    ids: tuple[int, ...]  # in order
    leaders: int

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Give each pair as two places in `ids`."""
        return (pair for pair in combinations(range(len(self.ids)), 2) if pair[0] < self.leaders)


class Overlap:
    """The terms of one series in one bucket. Rows that are taken out count as negative."""

    def __init__(self, scale: int = 0) -> None:
        self.scale = scale  # the sums are exact, in units of 2 ** -scale
        self.terms: dict[
            Models, list[int]
        ] = {}  # the count of ids, and each model's squared errors

    def add(self, models: Models, term: list[int], scale: int) -> None:
        if scale > self.scale:
            self.terms = {m: _shifted(old, scale - self.scale) for m, old in self.terms.items()}
            self.scale = scale
        term = _shifted(term, self.scale - scale)
        if old := self.terms.pop(models, None):
            term = [ours + theirs for ours, theirs in zip(old, term, strict=True)]
        if any(term):
            self.terms[models] = term

    def absorb(self, other: Overlap) -> None:
        for models, term in other.terms.items():
            self.add(models, term, other.scale)

    def of_pair(self, older: int, newer: int) -> list[int]:
        """Give the term of these two: the ids that both have scored, and each one's sum."""
        count = first = second = 0
        for (ids, leaders), term in self.terms.items():
            if older in ids[:leaders] and newer in ids:
                count += term[0]
                first += term[1 + ids.index(older)]
                second += term[1 + ids.index(newer)]
        return [count, first, second]

    def leaders(self) -> set[int]:
        return {number for ids, leaders in self.terms for number in ids[:leaders]}

    def encoded(self, place: int) -> bytes:
        """If gaps have made so many terms that one for each pair would be less, store those."""
        models = len({number for ids, _ in self.terms for number in ids})
        if sum(len(ids) for ids, _ in self.terms) > models * (models - 1):
            terms, self.terms = self.terms, {}
            for key, (count, *sums) in terms.items():
                for a, b in key.pairs():
                    self.add(
                        Models((key.ids[a], key.ids[b]), 1), [count, sums[a], sums[b]], self.scale
                    )
        content = [self.scale, [[*models, term] for models, term in self.terms.items()]]
        return sealed(json.dumps(content, separators=(",", ":")).encode(), place)

    @classmethod
    def decoded(cls, place: int, stored: bytes) -> Overlap | None:
        """Give None if it is damaged."""
        if not is_sealed(place, stored):
            return None
        scale, terms = json.loads(stored[:-CRC_BYTES])
        overlap = cls(scale)
        overlap.terms = {Models(tuple(ids), leaders): term for ids, leaders, term in terms}
        return overlap


def _shifted(term: list[int], bits: int) -> list[int]:
    return [term[0], *(value << bits for value in term[1:])] if bits else term
