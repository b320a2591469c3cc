"""Runs a search for nearest neighbours inside a lexical leg's, which spares a round trip.

Its scores are multiplied by a power of two, which rounds nothing, so that its hits come first.
A lexical score that is added to one is too small to change a bit of it.
"""

from reranker.cluster.plan import Json
from reranker.query.tree import boosted, dis_max_dsl, without
from reranker.scoring.rescoring import Key, key_of
from reranker.topk.candidate import Candidate, matches

_SCALE = 2.0**80
_LEAST = 2.0**50  # above any lexical score


class Rider:
    def __init__(self, query: Json, k: int) -> None:
        self._query, self.k = query, k
        self.hits: list[Json] = []  # with their own scores
        self.found: dict[Key, Candidate] = {}  # the same documents, under the lexical query
        self._positions: dict[Key, int] = {}

    def aboard(self, body: Json) -> Json:
        """The lexical search with this one in it."""
        lexical, ours = body["query"], boosted(self._query, _SCALE)
        both = dis_max_dsl([ours, lexical], 0.0, {})
        if lexical.get("bool", {}).keys() == {"should"}:  # one disjunction is scored faster
            both = {"bool": {"should": [ours, *lexical["bool"]["should"]]}}
        return body | {"query": both, "size": body["size"] + self.k, "sort": ["_score", "_doc"]}

    def others(self, hits: list[Json]) -> list[Json]:
        """Keeps its own hits, and returns the rest."""
        self._positions = {key_of(hit): hit["sort"][1] for hit in hits}
        hits = [without(hit, "sort") for hit in hits]
        self.hits = [h | {"_score": h["_score"] / _SCALE} for h in hits if h["_score"] >= _LEAST]
        return hits[len(self.hits) :]

    def among(self, others: list[Candidate]) -> list[Candidate]:
        """Its matches and the others in index order, by which the engine would settle a tie."""
        every = [*matches(self.found).values(), *others]
        return sorted(every, key=lambda candidate: self._positions[key_of(candidate.hit)])
