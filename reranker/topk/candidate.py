"""A document that a search has picked, before and after it is scored."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reranker.cluster.plan import Json
from reranker.scoring.rescoring import Key


class Pick(NamedTuple):
    key: Key
    score: float  # under the query that picked it


class Candidate(NamedTuple):
    score: float
    engine_score: float
    hit: Json
    matched: bool = True
    if_mean_errs: Sequence[float] = ()  # its score under each of `PolicyStats.erring`

    @staticmethod
    def unmatched(hit: Json) -> "Candidate":
        return Candidate(0.0, 0.0, hit, matched=False)

    @staticmethod
    def unchecked(score: float, hit: Json) -> "Candidate":
        """One that is only to take up a rank: see `Focus`."""
        return Candidate(score, math.nan, hit)

    @property
    def is_checked(self) -> bool:
        return not math.isnan(self.engine_score)


def matches(found: Mapping[Key, Candidate]) -> dict[Key, Candidate]:
    return {key: candidate for key, candidate in found.items() if candidate.matched}


def ordered(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: (-candidate.score, -candidate.engine_score))
