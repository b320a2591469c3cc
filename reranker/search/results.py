"""`Reranker.search`, as a plan."""

from reranker.cluster.plan import Json, Plan
from reranker.scoring.policy import Policy
from reranker.scoring.ranking import Ranking
from reranker.scoring.rescoring import key_of
from reranker.search import dsl
from reranker.search.documents import SharedExplanations, fetched
from reranker.search.fetcher import Candidate, Fetcher
from reranker.search.picker import Picker, picker_for
from reranker.search.request import Search
from reranker.search.top import MOST_IN_ONE_TRIP, ordered, top
from reranker.search.view import EVERYTHING, Moved, View


def search(view: View, request: Search, policy: Policy) -> Plan[Ranking]:
    view.timeout = request.body.get("timeout")
    # Highlights and inner hits come from the user's own query, so they take a trip of their own.
    inline = request.end <= MOST_IN_ONE_TRIP and request.window is None
    inline &= "highlight" not in request.body and not request.has_inner_hits
    details = request.details if inline else {}
    fetcher, best = yield from candidates(view, request, policy, details)
    page = best[request.offset :]
    hits = [candidate.hit for candidate in page]
    if not inline:
        hits = yield from _with_details(view, request, page)
    total = {"value": len(best), "relation": "eq" if len(best) < request.end else "gte"}
    reply = fetcher.reply | {"hits": {"total": total}}
    if request.summaries:
        body = {"query": request.clause(view), "size": 0} | request.part(("post_filter",))
        reply = yield from view.search(body | request.summaries)
    return Ranking(
        policy,
        request.window is None,
        fetcher.picker.supplement.means,
        reply,
        hits,
        [candidate.score for candidate in page],
        [candidate.engine_score for candidate in page],
        None,
        request.offset + 1,
    )


def candidates(
    view: View,
    request: Search,
    policy: Policy,
    details: Json,
    shared: SharedExplanations | None = None,
) -> Plan[tuple[Fetcher, list[Candidate]]]:
    """The best `request.end` documents, of the whole index or of the window."""
    index_wide = shared.index_wide if shared else True
    if request.window is None:
        picker = yield from picker_for(view, policy, request.ranking_query(view))
        shared = None if policy.stop else shared  # it explains another query
        fetcher = Fetcher(view, policy, picker, request.budget, index_wide, details, shared)
        return fetcher, (yield from top(fetcher, request.end)) if request.end else []
    body = request.windowed(view)
    fetcher = Fetcher(
        view, policy, Picker(body["query"], body["query"]), request.budget, index_wide
    )
    hits = yield from fetcher.search(body | {"explain": True})
    found = yield from fetcher.rescored(view.verified(hits, index_wide=index_wide))
    if policy.unmatched:
        outside = {"query": dsl.unmatched_by(body["query"]), "size": request.end}
        hits = yield from fetcher.search(outside | request.part(("post_filter",)))
        found += [Candidate.unmatched(hit) for hit in hits]
    return fetcher, ordered(found)[: request.end]


def _with_details(view: View, request: Search, page: list[Candidate]) -> Plan[list[Json]]:
    keys = [key_of(candidate.hit) for candidate in page]
    always = {"bool": {"must": EVERYTHING, "should": request.clause(view)}}  # unmatched ones too
    found = yield from fetched(view, keys, always, request.details | request.part(("highlight",)))
    if len(found) < len(keys):
        raise Moved
    return [found[key] for key in keys]
