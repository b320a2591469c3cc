"""One document's move at one step, set against the documents that it changes places with."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reranker.comparison.analysis.orders import Order
from reranker.comparison.evidence import Column, Match
from reranker.comparison.wording import quote


class Shift:
    """What one step does to every term's contribution to every document of a query."""

    def __init__(self, before: Order, after: Order, column: Column, labels: list[str]) -> None:
        self.before = before
        self.after = after
        self.change = column.change
        self.query = before.query
        self.labels = labels

    @cached_property
    def gains(self) -> NDArray[np.float64]:
        if self.change != "idf":
            return self.after.contributions - self.before.contributions
        # When a dis_max changes its winner, the term that takes over gains without being the
        # cause. So a gain is the change in IDF times what a unit of that IDF is worth.
        old, new = (
            np.array([t.idf.get(o.column, 0.0) for t in self.query.terms])
            for o in (self.before, self.after)
        )
        worth = np.maximum(
            self.before.contributions / np.where(old, old, np.inf),
            self.after.contributions / np.where(new, new, np.inf),
        )
        gains: NDArray[np.float64] = worth * (new - old)
        return gains

    def rivals(self, document: int, direction: int) -> NDArray[np.intp]:
        """The documents in the evidence that it overtakes (1) or falls behind (-1)."""
        old, new = self.before.key_array, self.after.key_array
        old, new = (old, new) if direction > 0 else (new, old)
        crossed: NDArray[np.bool_] = (old > old[document]) & (new < new[document])
        return crossed.nonzero()[0]

    @cached_property
    def searched(self) -> list[int]:
        """The terms that the later column looks for."""
        return [at for at, term in enumerate(self.query.terms) if self.after.column in term.idf]

    def name(self, term: int) -> str:
        return quote(self.labels[term])


class RankSwap:
    """A rank changes only relative to others, so a cause is what sets it apart from its rivals."""

    def __init__(self, shift: Shift, position: int, direction: int) -> None:
        self.shift = shift
        self.position = position
        self.direction = direction
        self.document = shift.query.documents[position]
        self.matches = {match.term: match for match in shift.after.matches(position)}
        self.rivals = shift.rivals(position, direction)
        self.own_gains: list[float] = shift.gains[position].tolist()
        # A document far down crosses none that we hold; the others then stand in for its rivals.
        others = shift.gains.take(self.rivals, axis=0) if len(self.rivals) else shift.gains
        self.rival_gains: list[float] = [gain / len(others) for gain in others.sum(axis=0).tolist()]
        pairs = zip(self.own_gains, self.rival_gains, strict=True)
        self.swings = [direction * (own - theirs) for own, theirs in pairs]

    def deciding_term(self) -> int | None:
        """The term that does most to carry it past its rivals."""
        if not any(self.swings):
            return None
        return max(self.shift.searched, key=self.swings.__getitem__, default=0)

    def deciding_match(self) -> Match | None:
        """The same, among the terms that it holds."""
        return max(self.matches.values(), key=lambda match: self.swings[match.term], default=None)

    @property
    def others(self) -> str:
        return (
            "the documents that it passes" if self.direction > 0 else "the documents that pass it"
        )
