"""A query's documents as each column orders them, ties included."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reranker.comparison.evidence import Column, Evidence, QueryEvidence


class Order:
    """One column of one query. Documents are positions in `query.documents`."""

    def __init__(self, query: QueryEvidence, column: str) -> None:
        self.query = query
        self.column = column
        self.top = query.top[column]
        self.places = [document.places[column] for document in query.documents]
        # The members of a tie may differ by rounding, so all take the first one's score.
        tie_scores: dict[tuple[int, int], float] = {}
        self.scores: list[float] = []
        for place in self.places:
            score = -math.inf if place.score is None else place.score
            self.scores.append(tie_scores.setdefault(place.tie, score) if place.tie else score)

    def span(self, document: int) -> tuple[float, float]:
        """The best and the worst rank that the document may hold."""
        place = self.places[document]
        if place.tie:
            return place.tie
        if place.rank:
            return place.rank, place.rank
        if place.score is None:
            return math.inf, math.inf
        if not self.top or document == self.top[-1]:
            return 1, math.inf
        last = self.span(self.top[-1])
        return (
            last if self.scores[document] == self.scores[self.top[-1]] else (last[1] + 1, math.inf)
        )

    def rise(self, after: "Order", document: int) -> float:
        """The ranks that the document is sure to gain; negative for a fall, 0 within a tie."""
        matched, matches = (order.places[document].score is not None for order in (self, after))
        if matched != matches:
            return math.inf if matches else -math.inf
        (best, worst), (new_best, new_worst) = self.span(document), after.span(document)
        if new_worst < best:
            return best - new_worst
        return worst - new_best if new_best > worst else 0

    @cached_property
    def score_array(self) -> NDArray[np.float64]:
        return np.array(self.scores)

    @cached_property
    def contributions(self) -> NDArray[np.float64]:
        """What each term (across) adds to each document (down)."""
        rows = [[0.0] * len(self.query.terms) for _ in self.places]
        for row, document in zip(rows, self.query.documents, strict=True):
            for match in document.matches:
                row[match.term] += match.contribution[self.column]
        return np.array(rows)


def path_to(evidence: Evidence, name: str) -> list[Column]:
    """The steps from the engine's order to a column, that column last."""
    columns = {column.name: column for column in evidence.columns}
    path: list[Column] = []
    column = columns[name]
    while column.previous is not None:
        path.insert(0, column)
        column = columns[column.previous]
    return path
