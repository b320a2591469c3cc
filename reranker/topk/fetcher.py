"""Picks documents cheaply, and has the engine explain the ones that may matter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reranker.cluster.plan import Json, Plan
from reranker.errors import BudgetError, ParityError
from reranker.query import dsl
from reranker.scoring.clause_kinds import FILTER
from reranker.scoring.explanation import name_of
from reranker.scoring.policy import Policy
from reranker.scoring.rescoring import Key, Verified, key_of
from reranker.stats import fetch_policy_stats
from reranker.stats.documents import SharedExplanations, fetched
from reranker.stats.snapshot import IndexChanged, NeedsPointInTime, Snapshot
from reranker.topk.bounding_query import BoundingQuery

MOST_EXPLAINED_AT_ONCE = 500
MOST_SHARED = 200


class Candidate(NamedTuple):
    score: float
    engine_score: float
    hit: Json
    matched: bool = True

    @staticmethod
    def unmatched(hit: Json) -> "Candidate":
        return Candidate(0.0, 0.0, hit, matched=False)


class Pick(NamedTuple):
    key: Key
    score: float  # under the query that picked it


@dataclass
class Fetcher:
    snapshot: Snapshot
    policy: Policy
    bounding_query: BoundingQuery
    budget: int
    index_wide: bool = True
    details: Json = field(default_factory=dict)  # such as _source, for explained hits
    shared: SharedExplanations | None = None
    reply: Json = field(default_factory=dict)  # the latest, for its envelope
    scores: dict[Key, float] = field(default_factory=dict)  # of the documents that `top` explained
    unseen: float = math.inf  # the most that any other can score

    def search(self, body: Json) -> Plan[list[Json]]:
        body = {"_source": False, "track_total_hits": False} | body
        self.reply = yield from self.snapshot.search(body, index_wide=self.index_wide)
        hits: list[Json] = self.reply["hits"]["hits"]
        return hits

    def count(self, query: Json) -> Plan[int]:
        return self.snapshot.count(query, index_wide=self.index_wide)

    def picks(self, query: Json, size: int) -> Plan[list[Pick]]:
        page = self.snapshot.layout.most_hits
        if size <= page:
            hits = yield from self.search({"query": query, "size": size})
            return [Pick(key_of(hit), hit["_score"]) for hit in hits]
        if not self.snapshot.pit:
            raise NeedsPointInTime
        found: list[Pick] = []

        def keep(hits: list[Json]) -> Plan[None]:
            found.extend(Pick(key_of(hit), hit["_score"]) for hit in hits)
            yield from ()

        body = {"query": query, "size": page, "sort": ["_score"], "_source": False}
        yield from self.snapshot.each_page(body, keep, size, index_wide=self.index_wide)
        return found[:size]

    def explained(self, keys: Sequence[Key]) -> Plan[list[Candidate]]:
        """The documents under the user's own query, in the order given."""
        candidates: list[Candidate] = []
        for start in range(0, len(keys), MOST_EXPLAINED_AT_ONCE):
            some = keys[start : start + MOST_EXPLAINED_AT_ONCE]
            if self.shared and len(keys) <= MOST_SHARED:
                hits = yield from self.shared.of(some)
            else:
                options = self.details | {"explain": True}
                query, index_wide = self.bounding_query.original, self.index_wide
                hits = yield from fetched(
                    self.snapshot, some, query, options, index_wide=index_wide
                )
            if len(hits) < len(some):
                raise IndexChanged
            verified = self.snapshot.verified(
                [hits[key] for key in some], index_wide=self.index_wide
            )
            candidates += yield from self.rescored(verified)
        return candidates

    def undone(self, hits: list[Json]) -> Plan[list[Candidate]]:
        """Hits that were explained under the picker, as the user's own query would score them."""
        bounding_query = self.bounding_query
        explained = [_as_sum(hit) for hit in hits] if bounding_query.shift else hits
        verified = self.snapshot.verified(explained, index_wide=self.index_wide)
        found = yield from self.rescored(
            verified.unscaled(bounding_query.scales) if bounding_query.scales else verified
        )
        for hit, candidate in zip(hits, found, strict=True) if bounding_query.shift else ():
            least, most = (bounding_query.score_for(candidate.score, side) for side in (-1, +1))
            if not least <= hit["_score"] <= most:
                raise ParityError(
                    f"Cannot reproduce the score of {name_of(hit)}: its terms come to "
                    f"{candidate.score + bounding_query.shift:.8g}, "
                    f"but the engine says {hit['_score']}."
                )
        return found

    def rescored(self, verified: Verified) -> Plan[list[Candidate]]:
        policy_stats = self.bounding_query.policy_stats
        yield from self.bounding_query.confirm(self.snapshot, verified)
        yield from fetch_policy_stats.for_hits(self.snapshot, self.policy, verified, policy_stats)
        scores = verified.scores(self.policy, policy_stats).tolist()
        # Not in place: in a batch, equal searches share one reply.
        hits = [hit | {"_explanation": None} for hit in verified.hits]
        return list(map(Candidate, scores, verified.engine_scores.tolist(), hits))

    def over_budget(self, needed: int) -> BudgetError:
        return BudgetError(
            f"Proving the order under {self.policy} would take about {needed:,} hits, and the "
            f"budget is {self.budget:,}. Raise budget= (--budget). {dsl.WINDOW_ADVICE}"
        )


def _as_sum(hit: Json) -> Json:
    """The hit with just its leaves, without the scripts and constants that made the shift."""
    leaves, nodes = [], [hit["_explanation"]]
    for node in nodes:
        if node["description"].startswith("weight("):
            leaves.append(node)
        elif node["description"] != FILTER:
            nodes += node.get("details", ())
    total = {"description": "sum of:", "details": leaves}
    return hit | {"_explanation": total, "_score": sum(leaf["value"] for leaf in leaves)}
