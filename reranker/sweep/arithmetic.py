"""Works out a formula for some documents under many settings at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reranker.scoring.idf import Floats
from reranker.sweep.formula import Demoted, Fixed, Function, Max, Part, Sum, TermSum

Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Arithmetic:
    """The last axis of a score is the document's; the others are the caller's.

    Every step rises with each of its parts, so bounds on the terms give bounds on the whole.
    """

    terms: Callable[[TermSum], tuple[Mask, Floats]]  # before the boost
    clauses: dict[int, Floats]  # each one's scores: NaN where it does not match
    times: Callable[[Floats, int], Floats]  # scores times one of the formula's numbers
    unit: Floats  # a constant of 1, on the scale of the terms' scores

    def scores(self, part: Part) -> tuple[Mask, Floats]:
        """Which documents match, and their scores. The others have 0."""
        match part:
            case TermSum():
                matched, scores = self.terms(part)
                return matched, self.times(
                    scores * matched if part.at_least > 1 else scores, part.boost
                )
            case Fixed():
                scores = self.unit * np.nan_to_num(self.clauses[part.clause])
                return self.matches(part.clause), self.times(scores, part.boost)
            case Sum():
                return self._sum(part)
            case Max():
                return self._max(part)
            case Function():
                matched, scores = self.scores(part.child)
                values = np.nan_to_num(self.clauses[part.clause]) * matched
                return matched, scores + self.unit * values if part.adds else scores * values
            case Demoted():
                matched, scores = self.scores(part.child)
                demoted = self.times(scores, part.factor)
                return matched, np.where(self.matches(part.clause), demoted, scores)

    def matches(self, clause: int) -> Mask:
        return ~np.isnan(self.clauses[clause])

    def _sum(self, part: Sum) -> tuple[Mask, Floats]:
        must, should = [*map(self.scores, part.must)], [*map(self.scores, part.should)]
        conditions = [matched for matched, _ in must] + [*map(self.matches, part.filters)]
        conditions += [~self.matches(clause) for clause in part.excluded]
        enough = np.sum([matched for matched, _ in should], axis=0) >= part.at_least
        matched = reduce(np.logical_and, conditions, enough)
        return matched, reduce(np.add, (scores for _, scores in must + should)) * matched

    def _max(self, part: Max) -> tuple[Mask, Floats]:
        children = [*map(self.scores, part.children)]
        matched = reduce(np.logical_or, (own for own, _ in children))
        # A clause that does not match must not beat one whose score is negative.
        best = reduce(np.maximum, (s + np.where(matched & ~own, -np.inf, 0) for own, s in children))
        others = reduce(np.add, (scores for _, scores in children)) - best
        return matched, best + self.times(others, part.tie_breaker)
