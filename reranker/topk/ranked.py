"""The hits that a search body selects under a policy, before they are dressed as a reply."""

from msgspec import Struct

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.body import CHOOSERS, Search
from reranker.query.index_wide import counting_too
from reranker.query.tree import Node, Text, to_dsl, walk
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.reply import ranked as reranked
from reranker.stats import fetch_policy_stats
from reranker.stats.documents import SharedExplanations
from reranker.stats.snapshot import Snapshot
from reranker.topk import scoring_query
from reranker.topk.candidate import Candidate, ordered
from reranker.topk.collector import Top, top
from reranker.topk.expansion import Expansion, expand, unweighted
from reranker.topk.finishing import finished
from reranker.topk.focus import Focus
from reranker.topk.rewritten import may_blend
from reranker.topk.rider import Rider
from reranker.topk.scorer import Scorer
from reranker.topk.weighted_query import weighted

_WINDOW_KEYS = ("rescore", "collapse", "sort", "search_after", "min_score", "post_filter")


class Prepared(Struct, frozen=True):
    """A search with its queries expanded, once for all policies."""

    request: Search
    query: Expansion
    rescorers: list[Expansion]

    @property
    def provable(self) -> bool:
        """Known for good only once its hits have been scored."""
        expansions = self.query, *self.rescorers
        counted = all(one.index_wide and not one.short_counts for one in expansions)
        return counted and self.request.window is None


class Asking(Struct, frozen=True):
    """What a caller wants of the searches that rank."""

    details: Json = {}  # what each hit should hold
    extras: Json = {}  # for one search that matches as the query does
    batched: bool = False
    shared: SharedExplanations | None = None
    focus: Focus | None = None
    rider: Rider | None = None


class Ranked(Struct, frozen=True):
    scorer: Scorer
    top: Top
    page: list[Candidate]  # their scores leave out the query's offset


def prepare(snapshot: Snapshot, request: Search, policies: list[Policy]) -> Plan[Prepared]:
    layout = snapshot.layout
    trees = [scoring_query.scoring_tree(request, layout)]
    for rescorer in request.rescorers:
        trees.append(scoring_query.rescore_tree(rescorer, layout))
    provable = request.window is None
    for tree in trees if provable else ():
        scoring_query.refuse_unprovable(request, tree, layout)
    if layout.shards > 1 and request.rescorers and _may_blend(trees):
        # Shards pool one n for each term, and a later query's takes the place of an earlier one's.
        trees = [counting_too(tree, trees[at + 1 :]) for at, tree in enumerate(trees)]
    weighs = provable and (layout.shards > 1 or not all(p.scores_as_engine for p in policies))
    found = yield from together([(expand if weighs else unweighted)(snapshot, t) for t in trees])
    return Prepared(request, found[0], found[1:])


def _may_blend(trees: list[Node]) -> bool:
    return any(isinstance(node, Text) and may_blend(node) for tree in trees for node in walk(tree))


def ranked(
    snapshot: Snapshot,
    prepared: Prepared,
    policy: Policy,
    asking: Asking,
    stats: PolicyStats | None = None,
) -> Plan[Ranked]:
    request, shared, stats = prepared.request, asking.shared, stats or PolicyStats()
    index_wide = shared.index_wide if shared else True
    query = yield from weighted(snapshot, policy, prepared.query, stats)
    shared = None if policy.stop else shared  # it explains another query
    scorer = Scorer(
        snapshot,
        query,
        request.budget,
        index_wide,
        asking.details,
        shared,
        asking.batched,
        asking.focus,
        asking.rider,
    )
    if request.window is not None:
        return (yield from _of_window(scorer, prepared, asking))
    if not request.size:
        return Ranked(scorer, Top(), [])
    if request.is_finished_by_engine:
        rescorers = []
        for expansion in prepared.rescorers:
            again = yield from weighted(snapshot, policy, expansion, stats)
            rescorers.append(
                Scorer(
                    snapshot,
                    again,
                    request.budget,
                    index_wide,
                    batched=asking.batched,
                    explains=bool(asking.shared),
                )
            )
        found = yield from finished(scorer, rescorers, request, asking.extras)
        return Ranked(scorer, found, found.best)
    found = yield from top(scorer, request.end, asking.extras)
    if request.min_score is not None:
        found.best = [c for c in found.best if c.score + query.offset >= request.min_score]
    found.max_score = found.best[0].score + query.offset if found.best else None
    return Ranked(scorer, found, found.best[request.offset :])


def window_body(snapshot: Snapshot, prepared: Prepared) -> Json:
    """The user's own search, for as many hits as the window."""
    layout, request = snapshot.layout, prepared.request
    tree = scoring_query.without_inner_hits(scoring_query.user_tree(request, layout))
    query = prepared.query.counters.around(to_dsl(scoring_query.index_wide(tree, layout)))
    body = {"query": query, "size": request.window, "explain": True, "track_scores": True}
    if request.post_filter:
        body["post_filter"] = to_dsl(scoring_query.without_inner_hits(request.post_filter))
    return request.part((*CHOOSERS, *_WINDOW_KEYS, "indices_boost")) | body


def _of_window(scorer: Scorer, prepared: Prepared, asking: Asking) -> Plan[Ranked]:
    snapshot, policy, stats = scorer.snapshot, scorer.policy, scorer.query.stats
    request = prepared.request
    body = window_body(snapshot, prepared) | {"_source": False, "track_total_hits": False}
    reply = yield from snapshot.search(body | asking.extras, index_wide=scorer.index_wide)
    verified = scorer.verified(reply["hits"]["hits"])
    yield from fetch_policy_stats.for_hits(snapshot, policy, verified, stats)
    descending = [key.descending for key in request.sort]
    ranking = reranked(reply, verified, verified.scores(policy, stats), policy, {}, descending)
    hits = ranking.to_response()["hits"]["hits"]
    found = [Candidate(h.score, h.engine_score, hit) for h, hit in zip(ranking, hits, strict=True)]
    if policy.unmatched and request.by_score_alone:
        hits = yield from scorer.hits({"query": scorer.query.unmatched, "size": request.end})
        found = ordered([*found, *map(Candidate.unmatched, hits)])
    best = found[: request.end]
    most = max((candidate.score + scorer.query.offset for candidate in best), default=None)
    return Ranked(scorer, Top(best, reply=reply, max_score=most), best[request.offset :])
