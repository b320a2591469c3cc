"""The user's whole search body, such that the engine alone runs it under a policy."""

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.body import Search, sorts_by_script_over_score
from reranker.query.tree import without
from reranker.scoring.policy import Policy
from reranker.stats.snapshot import Snapshot
from reranker.topk import details, rescore
from reranker.topk.finishing import Scale, thresholds
from reranker.topk.ranked import Prepared, prepare
from reranker.topk.scorer import Scorer
from reranker.topk.scoring_query import with_names_of
from reranker.topk.weighted_query import WeightedQuery, weighted


def weighted_body(snapshot: Snapshot, request: Search, policy: Policy) -> Plan[tuple[Json, float]]:
    """The body, and what its scores exceed the policy's by."""
    prepared = yield from prepare(snapshot, request.without_post_filter(), [policy])
    query = yield from weighted(snapshot, policy, prepared.query)
    scoring, shift = yield from scoring_keys(snapshot, prepared, query)
    body: Json = without(request.body, "indices_boost") | {"size": request.size} | scoring
    if "highlight" in body:
        body["highlight"] = details.details_of(request, snapshot.layout)["highlight"]
    for holder in details.with_inner_hits(request):
        clause, _ = yield from details.weighted_inner_hits(
            Scorer(snapshot, query, request.budget), holder
        )
        body["query"] = with_names_of(clause, body["query"])
    return body, shift


def scoring_keys(
    snapshot: Snapshot, prepared: Prepared, query: WeightedQuery
) -> Plan[tuple[Json, float]]:
    """The keys of that body that hold a query or a score, and the same excess."""
    request, policy = prepared.request, query.policy
    bounds = [query.exact_query(zeros_in_order=request.by_score_alone)]
    for expansion in prepared.rescorers:
        bounds.append((yield from weighted(snapshot, policy, expansion, query.stats)).exact_query())
    first, *seconds = bounds
    if first is None or None in bounds:
        why = "its terms differ between shards, or only the engine knows them"
        if not policy.only_reweights:
            why = "it needs plain terms, and a `length` token count such as `reranker index` adds"
        raise UnsupportedError(
            f"No query scores this one exactly under {policy}: {why}. "
            "Use Reranker.search, or export a similarity."
        )
    if seconds and any(bound and bound.shift for bound in bounds):
        raise UnsupportedError(
            f"The engine cannot rescore the negative scores of {policy}. Use Reranker.search."
        )
    if first.shift and sorts_by_script_over_score(request.body.get("sort")):
        raise UnsupportedError(
            f"A script sort that reads _score cannot be given the negative scores of {policy}."
        )
    body = {"query": first.query} | thresholds(request, Scale.shifted(first.shift))
    return body | rescore.weighted_body(request, [b.query for b in seconds if b]), first.shift
