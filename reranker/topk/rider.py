"""Runs a search for nearest neighbours inside a lexical leg's, which spares a round trip.

Its scores are multiplied by a power of two, which rounds nothing, so that its hits come first.
"""

from reranker.cluster.plan import Json
from reranker.query.tree import boosted, dis_max_dsl
from reranker.scoring.rescoring import Key
from reranker.topk.candidate import Candidate

_SCALE = 2.0**50
_LEAST = 2.0**30  # above any lexical score


class Rider:
    def __init__(self, query: Json, k: int) -> None:
        self._query, self.k = query, k
        self.hits: list[Json] = []  # with their own scores
        self.found: dict[Key, Candidate] = {}  # the same documents, under the lexical query

    def beside(self, lexical: Json) -> Json:
        return dis_max_dsl([boosted(self._query, _SCALE), lexical], 0.0, {})

    def others(self, hits: list[Json]) -> list[Json]:
        """Keeps its own hits, and returns the rest."""
        self.hits = [h | {"_score": h["_score"] / _SCALE} for h in hits if h["_score"] >= _LEAST]
        return hits[len(self.hits) :]
