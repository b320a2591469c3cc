"""A query's documents as each column orders them, ties included."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reranker.comparison.evidence import (
    ENGINE,
    INDEX_WIDE,
    Column,
    Evidence,
    Match,
    Place,
    QueryEvidence,
)

_UNRANKED = 1e18  # beyond any rank


class Order:
    """One column of one query. Documents are positions in `query.documents`."""

    def __init__(self, query: QueryEvidence, column: str) -> None:
        self.query = query
        self.column = column
        self.top = query.top[column]
        self.places = [document.places[column] for document in query.documents]
        self.keys = self._by_score() or self._by_rank()  # the higher, the earlier

    def _by_score(self) -> list[float] | None:
        """None unless scores are what gave the ranks. A sort or a run has ranks of its own."""
        ranked: dict[int, float] = {}
        for place in self.places:
            if place.rank:
                if place.score is None:
                    return None
                # The members of a tie may differ by rounding, so all take the first one's score.
                ranked.setdefault(_first_rank(place), place.score)
        if any(ranked[higher] <= ranked[lower] for higher, lower in pairwise(sorted(ranked))):
            return None
        most = math.inf
        for last in (self.places[document] for document in self.top[-1:]):
            # A collapse or a window can keep a document out of the top, whatever it scores.
            most = ranked[_first_rank(last)]
            if not (last.tie and last.tie[1] > len(self.top)):
                most = math.nextafter(most, -math.inf)
        return [
            ranked[_first_rank(place)]
            if place.rank
            else min(-math.inf if place.score is None else place.score, most)
            for place in self.places
        ]

    def _by_rank(self) -> list[float]:
        return [
            -_first_rank(place) if place.rank else -math.inf if place.score is None else -_UNRANKED
            for place in self.places
        ]

    def matches(self, document: int) -> list[Match]:
        held = self.query.documents[document].matches
        return [match for match in held if self.column in match.contribution]

    def is_hit(self, document: int) -> bool | None:
        """Whether the document matches at all; None if that is not known."""
        place = self.places[document]
        return None if place.missing == "unlisted" else self.keys[document] > -math.inf

    def span(self, document: int) -> tuple[float, float]:
        """The best and the worst rank that the document may hold."""
        place = self.places[document]
        if place.tie:
            return place.tie
        if place.rank:
            return place.rank, place.rank
        if place.missing == "unlisted":
            return len(self.top) + 1, math.inf
        if place.score is None:
            return math.inf, math.inf
        if not self.top or document == self.top[-1]:
            return 1, math.inf
        last = self.span(self.top[-1])
        return last if self.keys[document] == self.keys[self.top[-1]] else (last[1] + 1, math.inf)

    def rise(self, after: "Order", document: int) -> float:
        """The ranks that the document is sure to gain; negative for a fall, 0 within a tie."""
        matched, matches = self.is_hit(document), after.is_hit(document)
        if {matched, matches} == {True, False}:
            return math.inf if matches else -math.inf
        (best, worst), (new_best, new_worst) = self.span(document), after.span(document)
        if new_worst < best:
            return best - new_worst
        return worst - new_best if new_best > worst else 0

    @cached_property
    def key_array(self) -> NDArray[np.float64]:
        return np.array(self.keys)

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """NaN where there is none."""
        return np.array([place.score for place in self.places], dtype=float)

    @cached_property
    def contributions(self) -> NDArray[np.float64]:
        """What each term (across) adds to each document (down)."""
        rows = [[0.0] * len(self.query.terms) for _ in self.places]
        for row, document in zip(rows, self.query.documents, strict=True):
            for match in document.matches:
                row[match.term] += match.contribution.get(self.column, 0.0)
        return np.array(rows)


def _first_rank(place: Place) -> int:
    return place.tie[0] if place.tie else place.rank or 0


def shards_matter(evidence: Evidence) -> bool:
    """Whether index-wide statistics give any list or named document other ranks."""
    return any(
        query.top[ENGINE] != query.top[INDEX_WIDE]
        or any(
            d.named and d.places[ENGINE].rank != d.places[INDEX_WIDE].rank for d in query.documents
        )
        for query in evidence.queries
        if INDEX_WIDE in query.top
    )


def own_steps(evidence: Evidence, name: str) -> list[Column]:
    """The steps that a column answers for. What shards do is INDEX_WIDE's alone."""
    *earlier, last = path_to(evidence, name)
    return [*(step for step in earlier if step.name != INDEX_WIDE), last]


def path_to(evidence: Evidence, name: str) -> list[Column]:
    """The steps from the engine's order to a column, that column last."""
    columns = {column.name: column for column in evidence.columns}
    path: list[Column] = []
    column = columns[name]
    while column.previous is not None:
        path.insert(0, column)
        column = columns[column.previous]
    return path
