"""The hits of one leg of a hybrid search: under a policy, or just as the engine scores them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from msgspec import structs

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.body import Search
from reranker.query.tree import MATCH_ALL, Text, walk, without
from reranker.query.vectors import depends_on_size, is_vector_search
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.documents import any_of
from reranker.stats.layout import Layout
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Shard, on_shard, shards_of
from reranker.topk.details import with_inner_hits
from reranker.topk.fusion import Ranked
from reranker.topk.mean_error import order_holds
from reranker.topk.ranked import Asking, Prepared, prepare, ranked
from reranker.topk.retrievers import Fused, Leg
from reranker.topk.rider import Rider
from reranker.topk.scorer import Scorer

UNRANKED = 0  # the rank of a document that was scored on request, and is below the leg's window
# A sum reads its query this many times as deep as is wanted. Few of the nearest neighbours that
# are further down could then reach the top, and only those take another request.
_DEPTH_OF_SUM = 3
MOST_WITH_DETAILS = 25  # hits; for a longer leg, one more request for the page costs less
_MOST_RIDING = 50


@dataclass
class LegHits:
    ranked: list[Ranked[Key]]
    raw: list[Json]  # as the engine sent them
    exact: bool = True
    stats: PolicyStats = field(default_factory=PolicyStats)
    scorer: Scorer | None = None  # under a policy
    reply: Json | None = None
    detailed: list[Json] = field(default_factory=list)  # hits that hold what the search asks for
    unchecked: Collection[Key] = ()  # that only take up a rank

    @staticmethod
    def of(hits: list[Json]) -> "LegHits":
        """With the engine's scores."""
        pairs = enumerate(hits, 1)
        return LegHits([Ranked(key_of(hit), hit["_score"] or 0.0, at) for at, hit in pairs], hits)


class LegSearch:
    """`whole` is the hybrid search, and `parent` the fusion that takes this leg's hits."""

    def __init__(self, snapshot: Snapshot, whole: Search, leg: Leg, parent: Fused) -> None:
        self.snapshot, self.parent, self.body = snapshot, parent, dict(leg.body)
        if parent.reach != "index" and "query" in self.body:  # elsewhere it follows the fusion
            self.body |= whole.part(("post_filter",))
        self.size = _depth(whole, parent, snapshot.layout)
        self.request: Search | None = None  # of a lexical leg
        self._prepared: Prepared | None = None
        if knn := self.body.get("knn"):
            self.size = knn["k"] if parent.reach == "all" else self.size
            self.name = leg.name or "knn"
            self._for_opensearch(knn)
            return
        body = without(self.body, "search_pipeline") | {"size": self.size}
        window = whole.window and max(whole.window, self.size)
        request = Search.of(body, {}, None, window, whole.budget)
        self.name = leg.name or next(iter(self.body["query"]))
        assert not isinstance(request.query, str)
        texts = [node for node in walk(request.query) if isinstance(node, Text)]
        if not all(is_vector_search(text, snapshot.layout) for text in texts):
            self.request = request
            if with_inner_hits(request):
                raise UnsupportedError("A lexical leg cannot have inner_hits. Drop them.")

    def as_rider(self) -> Rider | None:
        """If it is just a short `knn` query of OpenSearch's, whose k is for each shard."""
        query = self.body["query"] if self.body.keys() == {"query"} else {}
        match [*query.get("knn", {}).values()]:
            case [{"k": int(k)}] if 0 < k <= _MOST_RIDING and self.snapshot.layout.shards == 1:
                return Rider(query, k)
        return None

    def read_to(self, size: int) -> None:
        self.size, self.request = size, self.request and self.request.resized(size)

    def prepare(self, policies: list[Policy]) -> Plan[None]:
        if self.request:
            self._prepared = yield from prepare(self.snapshot, self.request, policies)

    def under(self, policy: Policy, asking: Asking) -> Plan[LegHits]:
        """A lexical leg's true top, on index-wide statistics."""
        assert self._prepared
        if self.is_long or not self.is_plain:
            asking = structs.replace(asking, details={})
        found = yield from ranked(self.snapshot, self._prepared, policy, asking)
        query, page = found.scorer.query, found.page
        raw, offset = [candidate.hit for candidate in page], query.offset
        hits = [Ranked(key_of(c.hit), c.score + offset, rank) for rank, c in enumerate(page, 1)]
        exact = self._prepared.provable and (yield from order_holds(self._prepared, found))
        detailed = raw if asking.details else []
        if asking.focus and asking.focus.details:
            detailed = [candidate.hit for candidate in asking.focus.found.values()]
        unchecked = {key_of(c.hit) for c in page if not c.is_checked}
        scorer, reply = found.scorer.without_details(), found.top.reply
        return LegHits(hits, raw, exact, query.stats, scorer, reply, detailed, unchecked)

    def plain(self, details: Json) -> Plan[LegHits]:
        """The hits that the engine's own fusion would take."""
        snapshot, layout, reply = self.snapshot, self.snapshot.layout, None
        if self.parent.pools(layout) == 1 or snapshot.partial:
            details = details if self.is_plain and not self.is_long else {}
            body = self.body | {"size": self.size, "_source": False, "track_total_hits": False}
            reply = yield from snapshot.search(
                body | details, index_wide=self.parent.reach == "all"
            )
            hits = reply["hits"]["hits"]
        else:
            shards = yield from together([shards_of(snapshot, index) for index in layout.indices])
            pools = yield from together([self._on_shard(one) for some in shards for one in some])
            hits = sorted((hit for pool in pools for hit in pool), key=lambda hit: -hit["_score"])
        found = LegHits.of(hits)
        found.reply, found.detailed = reply, hits if reply and details else []
        return found

    def extended(self, hits: LegHits, keys: Collection[Key]) -> Plan[LegHits]:
        """The hits, and after them those of the documents that match further down."""
        missing = sorted(set(keys) - {hit.key for hit in hits.ranked})
        if not missing or len(hits.ranked) < self.size:
            return hits
        if scorer := hits.scorer:
            known = one.found if (one := scorer.focus or scorer.rider) else {}
            matching = {key: known[key] for key in missing if key in known and known[key].matched}
            matching |= yield from scorer.matching([key for key in missing if key not in known])
            scores = {key: found.score + scorer.query.offset for key, found in matching.items()}
        else:
            # In pages of the leg's own size, on which a vector clause's hits may depend.
            pages = (missing[at : at + self.size] for at in range(0, len(missing), self.size))
            bodies = (self._only(any_of(self.snapshot, page), self.size) for page in pages)
            found = yield from together([*map(self.snapshot.hits, bodies)])
            scores = {key_of(hit): hit["_score"] for page in found for hit in page}
        more = [Ranked(key, score, UNRANKED) for key, score in scores.items()]
        return replace(hits, ranked=[*hits.ranked, *more])

    @property
    def is_long(self) -> bool:
        return self.size > MOST_WITH_DETAILS

    @property
    def is_plain(self) -> bool:
        """Whether its hits are simply the best of the index."""
        request = self.request
        return not (request and (request.is_finished_by_engine or request.window))

    def _on_shard(self, shard: Shard) -> Plan[list[Json]]:
        body = self._only({"term": {"_index": shard.index}}, self.parent.window)
        hits = yield from on_shard(self.snapshot, shard).hits(body, index_wide=False)
        return [hit | {"_pool_rank": rank} for rank, hit in enumerate(hits, 1)]

    def _only(self, passing: Json, size: int) -> Json:
        """A post_filter changes no score, and no choice of nearest neighbours."""
        both = [passing, self.body.get("post_filter", MATCH_ALL)]
        return self.body | {"size": size, "post_filter": {"bool": {"filter": both}}}

    def _for_opensearch(self, knn: Json) -> None:
        """There a search for nearest neighbours is a query, and its k is for each shard."""
        mapped = self.snapshot.layout.fields.get(str(knn.get("field")))
        if not mapped or mapped.type != "knn_vector":
            return
        for option in knn.keys() - {
            "field",
            "query_vector",
            "k",
            "num_candidates",
            "filter",
            "boost",
        }:
            raise UnsupportedError(
                f"OpenSearch's knn has no {option}. Write a knn or neural query."
            )
        options = {"vector": knn.get("query_vector"), "k": knn["k"], "boost": knn.get("boost", 1)}
        if "num_candidates" in knn:
            options["method_parameters"] = {"ef_search": knn["num_candidates"]}
        if "filter" in knn:
            options["filter"] = {"bool": {"filter": knn["filter"]}}
        self.body = without(self.body, "knn") | {"query": {"knn": {mapped.name: options}}}
        self.size = min(self.size, knn["k"])


def _depth(whole: Search, parent: Fused, layout: Layout) -> int:
    """How many of a query's hits to read."""
    sized = isinstance(whole.query, Text) and depends_on_size(whole.query, layout)
    windows = _DEPTH_OF_SUM if parent.reach == "all" and not sized else parent.pools(layout)
    return min(parent.window * windows, layout.most_hits)
