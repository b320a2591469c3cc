"""`Reranker.search`, as a plan."""

from reranker.cluster.plan import Json, Plan
from reranker.query import dsl
from reranker.query.body import Search
from reranker.scoring.policy import Policy
from reranker.scoring.ranking import Ranking
from reranker.scoring.rescoring import key_of
from reranker.stats.documents import SharedExplanations, fetched
from reranker.stats.snapshot import EVERYTHING, IndexChanged, Snapshot
from reranker.topk.bounding_query import BoundingQuery, bounding_query_for
from reranker.topk.collector import MOST_IN_ONE_TRIP, ordered, top
from reranker.topk.fetcher import Candidate, Fetcher


def search(snapshot: Snapshot, request: Search, policy: Policy) -> Plan[Ranking]:
    snapshot.timeout = request.body.get("timeout")
    # Highlights and inner hits come from the user's own query, so they take a trip of their own.
    inline = request.end <= MOST_IN_ONE_TRIP and request.window is None
    inline &= "highlight" not in request.body and not request.has_inner_hits
    details = request.details if inline else {}
    fetcher, best = yield from candidates(snapshot, request, policy, details)
    page = best[request.offset :]
    hits = [candidate.hit for candidate in page]
    if not inline:
        hits = yield from _with_details(snapshot, request, page)
    total = {"value": len(best), "relation": "eq" if len(best) < request.end else "gte"}
    reply = fetcher.reply | {"hits": {"total": total}}
    if request.summaries:
        body = {"query": request.clause(snapshot), "size": 0} | request.part(("post_filter",))
        reply = yield from snapshot.search(body | request.summaries)
    return Ranking(
        policy,
        request.window is None,
        fetcher.bounding_query.policy_stats.means,
        reply,
        hits,
        [candidate.score for candidate in page],
        [candidate.engine_score for candidate in page],
        None,
        request.offset + 1,
    )


def candidates(
    snapshot: Snapshot,
    request: Search,
    policy: Policy,
    details: Json,
    shared: SharedExplanations | None = None,
) -> Plan[tuple[Fetcher, list[Candidate]]]:
    """The best `request.end` documents, of the whole index or of the window."""
    index_wide = shared.index_wide if shared else True
    if request.window is None:
        bounding_query = yield from bounding_query_for(
            snapshot, policy, request.ranking_query(snapshot)
        )
        shared = None if policy.stop else shared  # it explains another query
        fetcher = Fetcher(
            snapshot, policy, bounding_query, request.budget, index_wide, details, shared
        )
        return fetcher, (yield from top(fetcher, request.end)) if request.end else []
    body = request.windowed(snapshot)
    fetcher = Fetcher(
        snapshot, policy, BoundingQuery(body["query"], body["query"]), request.budget, index_wide
    )
    hits = yield from fetcher.search(body | {"explain": True})
    found = yield from fetcher.rescored(snapshot.verified(hits, index_wide=index_wide))
    if policy.unmatched:
        outside = {"query": dsl.unmatched_by(body["query"]), "size": request.end}
        hits = yield from fetcher.search(outside | request.part(("post_filter",)))
        found += [Candidate.unmatched(hit) for hit in hits]
    return fetcher, ordered(found)[: request.end]


def _with_details(snapshot: Snapshot, request: Search, page: list[Candidate]) -> Plan[list[Json]]:
    keys = [key_of(candidate.hit) for candidate in page]
    always = {
        "bool": {"must": EVERYTHING, "should": request.clause(snapshot)}
    }  # unmatched ones too
    found = yield from fetched(
        snapshot, keys, always, request.details | request.part(("highlight",))
    )
    if len(found) < len(keys):
        raise IndexChanged
    return [found[key] for key in keys]
