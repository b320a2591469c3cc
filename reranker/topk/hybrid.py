"""A hybrid search: each lexical leg under the policy, any other as it is, and their fusion."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Request
from reranker.errors import EngineError, InputError, ParityError, UnsupportedError
from reranker.query.body import BY_SCORE, Search
from reranker.query.tree import MATCH_ALL, Constant, Text, to_dsl
from reranker.query.vectors import depends_on_size
from reranker.scoring.policy import Policy
from reranker.scoring.rescoring import Key
from reranker.stats.documents import fetched
from reranker.stats.layout import Layout
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk.fusion import Ranked
from reranker.topk.legs import LegHits, LegSearch
from reranker.topk.pipelines import from_opensearch
from reranker.topk.ranked import Asking
from reranker.topk.retrievers import Fused, Leg, from_elasticsearch
from reranker.topk.scoring_query import user_tree

_FUSING = ("retriever", "knn", "rank", "search_pipeline")
_REORDERING = ("collapse", "rescore", "search_after", "indices_boost", "terminate_after")
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Outcome:
    hits: list[Ranked[Key]]  # fused
    legs: Mapping[Leg, LegHits]


def is_hybrid(request: Search, layout: Layout) -> bool:
    """A lone vector search is one leg. A window of the engine's own sum needs no legs."""
    if request.part(("retriever", "rank")) or _is_hybrid_query(request):
        return True
    vector = isinstance(request.query, Text) and depends_on_size(request.query, layout)
    return request.window is None and (vector or "knn" in request.body)


class Hybrid:
    def __init__(self, snapshot: Snapshot, request: Search, body: Json, fused: Fused) -> None:
        self.snapshot, self.request, self.body, self.fused = snapshot, request, body, fused
        self.legs = {leg: LegSearch(snapshot, request, leg, parent) for leg, parent in fused.legs()}
        self.lexical = {leg: search for leg, search in self.legs.items() if search.request}
        self.fixed: dict[Leg, LegHits] = {}  # the legs that no policy changes

    @staticmethod
    def of(snapshot: Snapshot, request: Search) -> Plan["Hybrid"]:
        by_fields = ["sort"] * (request.sort not in ((), (BY_SCORE,)))
        for key in [*request.part(_REORDERING), *by_fields]:
            raise UnsupportedError(f"A hybrid search is ordered by its fusion alone. Drop {key}.")
        body: Json = request.part((*_FUSING, "post_filter", "min_score")) | {"size": request.size}
        if not (isinstance(request.query, Constant) and request.query.clause is MATCH_ALL):
            body["query"] = to_dsl(user_tree(request, snapshot.layout))
        end = max(request.end, 1)
        if _is_hybrid_query(request):
            pipeline = yield from _pipeline(snapshot, body.get("search_pipeline"))
            fused = from_opensearch(body["query"]["hybrid"], pipeline, end)
        else:
            fused = from_elasticsearch(body, end)
            if fused.window < request.size:
                raise InputError(f"rank_window_size must be at least the size, {request.size}.")
        return Hybrid(snapshot, request, body, fused)

    def deeper(self, window: int) -> "Hybrid":
        """The same sum of scores, exact further down."""
        return Hybrid(self.snapshot, self.request, self.body, replace(self.fused, window=window))

    @property
    def was_proved(self) -> bool | None:
        """Whether the engine has confirmed this fusion; None if it has not been asked yet."""
        return self.snapshot.index_cache.fusions.get(self.fused.shape)

    def under(
        self, policies: list[Policy], asking: Asking, also: Collection[Key] = ()
    ) -> Plan[list[Outcome]]:
        """`also` are documents to score even if they are far down a sum."""
        yield from together([search.prepare(policies) for search in self.lexical.values()])
        plans: list[Plan[Any]] = [
            search.under(policy, asking) for policy in policies for search in self.lexical.values()
        ]
        found = iter((yield from together([self.fetch_fixed(asking.details), *plans]))[1:])
        tops = [self.fixed | {leg: next(found) for leg in self.lexical} for _ in policies]
        return (yield from together([self.outcome(legs, also) for legs in tops]))

    def as_engine(self, also: Collection[Key] = ()) -> Plan[Outcome]:
        """Our fusion of the engine's own legs, checked against the engine's where it has one."""
        yield from self.fetch_fixed({})
        plans: list[Plan[Any]] = [search.plain({}) for search in self.lexical.values()]
        *found, theirs = yield from together([*plans, self._engines_own()])
        legs: dict[Leg, Any] = self.fixed | dict(zip(self.lexical, found, strict=True))
        ours = yield from self.outcome(legs, also)
        if theirs is not None and self._mismatch(ours, theirs) and self.fused.reach == "shard":
            # Before 3.5, OpenSearch fuses each hit's rank on its own shard.
            by_shard = {leg: _ranked_by_pool(hits) for leg, hits in legs.items()}
            ours = yield from self.outcome(by_shard, also)
        if theirs and (problem := self._mismatch(ours, theirs)):
            if any(isinstance(part, Fused) for part in self.fused.parts):
                theirs = None  # an inner fusion's ties go by Lucene's ids, which we do not have
            elif not self.snapshot.fresh:
                raise IndexChanged
            else:
                raise ParityError(
                    f"Our fusion, {self.fused.words}, is not the engine's: {problem}."
                )
        if theirs is None or theirs.ranked:
            self.snapshot.index_cache.fusions.put(self.fused.shape, theirs is not None)
        return ours

    @property
    def lexical_query(self) -> Json:
        """One query whose score is the sum of the lexical legs'."""
        queries = [search.body["query"] for search in self.lexical.values()] or [{"match_none": {}}]
        return queries[0] if len(queries) == 1 else {"bool": {"should": queries}}

    def fetch_fixed(self, details: Json) -> Plan[None]:
        others = [leg for leg in self.legs if leg not in self.lexical and leg not in self.fixed]
        found = yield from together([self.legs[leg].plain(details) for leg in others])
        self.fixed |= zip(others, found, strict=True)

    def outcome(self, legs: dict[Leg, LegHits], also: Collection[Key]) -> Plan[Outcome]:
        fused, request = self.fused, self.request
        hits: list[Ranked[Key]] = []
        for leg in (leg for leg in self.legs if fused.reach == "all" and "query" in leg.body):
            keys = {*also}
            if any(hit.key not in keys for g in legs if g is not leg for hit in legs[g].ranked):
                hits = fused_hits(fused, legs)
                keys.update(contenders(fused, hits, legs[leg]))
            if keys:
                legs[leg], hits = (yield from self.legs[leg].extended(legs[leg], keys)), []
        hits = hits or fused_hits(fused, legs)
        if request.min_score is not None:
            hits = [hit for hit in hits if hit.score >= request.min_score]
        if fused.reach != "shard" and request.post_filter:
            passing = to_dsl(request.post_filter)
            kept = yield from fetched(self.snapshot, [hit.key for hit in hits], passing, {})
            hits = [hit for hit in hits if hit.key in kept]
            hits = [hit._replace(rank=rank) for rank, hit in enumerate(hits, 1)]
        return Outcome(hits, {leg: legs[leg] for leg in self.legs})

    def _engines_own(self) -> Plan[LegHits | None]:
        """None if it lacks the plugin, the licence or the syntax. Its legs are known to run."""
        if self.was_proved is False:
            return None
        body = self.body | {"from": self.request.offset, "size": self.request.size}
        try:
            hits = yield from self.snapshot.hits(body, index_wide=False)
        except EngineError as error:
            if error.status not in (400, 403):
                raise
            return None
        return LegHits.of(hits)

    def _mismatch(self, ours: Outcome, theirs: LegHits) -> str:
        """Tied hits may stand in any order, so scores are compared by document and by rank."""
        scores, page = {hit.key: hit.score for hit in ours.hits}, ours.hits[self.request.offset :]
        if len(page[: self.request.size]) != len(theirs.ranked):
            return f"the engine gives {len(theirs.ranked)} hits"
        for (key, score, _), at_rank in zip(theirs.ranked, page, strict=False):
            for own in (scores.get(key, math.nan), at_rank.score):
                if not math.isclose(score, own, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE**2):
                    return f"it scores {key[1]!r} at {score:.7g}, where we have {own:.7g}"
        return ""


def fused_hits(fused: Fused, legs: Mapping[Leg, LegHits]) -> list[Ranked[Key]]:
    parts = [
        legs[part].ranked if isinstance(part, Leg) else fused_hits(part, legs)[: fused.window]
        for part in fused.parts
    ]
    hits = fused.fusion.fuse(parts)[: fused.window if fused.reach == "index" else None]
    return [hit for hit in hits if fused.min_score is None or hit.score >= fused.min_score]


def contenders(fused: Fused, sums: list[Ranked[Key]], query: LegHits) -> list[Key]:
    """The nearest neighbours that the query has not listed, and that might reach a sum's top.

    A vector's score is never negative, so no document that is in neither list can.
    """
    listed = {hit.key: hit.score for hit in query.ranked}
    known = [hit.score for hit in sums if hit.key in listed]
    cut = known[fused.window - 1] if len(known) >= fused.window else -math.inf
    most = max(min(listed.values(), default=0), 0) * (1 + _TOLERANCE)  # that the query can add
    return [hit.key for hit in sums if hit.key not in listed and hit.score + most >= cut]


def _ranked_by_pool(hits: LegHits) -> LegHits:
    pairs = zip(hits.ranked, hits.raw, strict=True)
    return replace(
        hits, ranked=[r._replace(rank=raw.get("_pool_rank", r.rank)) for r, raw in pairs]
    )


def _is_hybrid_query(request: Search) -> bool:
    return isinstance(request.query, Text) and request.query.kind == "hybrid"


def _pipeline(snapshot: Snapshot, given: object) -> Plan[object]:
    """The definition of the search's pipeline, or else of the index's default one."""
    if given is None:
        settings = (index["settings"]["index"] for index in snapshot.layout.described.values())
        given = next(settings).get("search", {}).get("default_pipeline", {})
    if not isinstance(given, str):
        return given
    if (known := snapshot.state.replies.get(given.encode())) and not snapshot.fresh:
        return known
    try:
        found = yield Request("GET", f"_search/pipeline/{quote(given, safe='')}")
    except EngineError as error:
        if error.status != 404:
            raise
        found = {}
    if given not in found:
        raise InputError(f"There is no search pipeline {given!r}. Check its name.")
    snapshot.state.replies.put(given.encode(), found[given])
    return found[given]
