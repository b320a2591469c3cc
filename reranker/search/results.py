"""`Reranker.search` and `Reranker.rerank`, as plans."""

from typing import Any

from reranker.cluster.plan import Json, Plan
from reranker.errors import InputError, ParityError
from reranker.scoring import parity
from reranker.scoring.policy import Policy
from reranker.scoring.ranking import Ranking
from reranker.scoring.reply import opened, ranked
from reranker.scoring.rescoring import Verified, key_of
from reranker.scoring.supplement import Supplement
from reranker.search import dsl, supplements
from reranker.search.catalog import Catalog
from reranker.search.documents import SharedExplanations, among, by_key, fetched
from reranker.search.fetcher import Candidate, Fetcher
from reranker.search.picker import Picker, picker_for
from reranker.search.request import Search
from reranker.search.top import MOST_IN_ONE_TRIP, ordered, top
from reranker.search.view import EVERYTHING, Moved, View

SCORING_KEYS = ("query", "rescore", "post_filter", "min_score", "from", "indices_boost")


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
        found += [Candidate(0.0, 0.0, hit, matched=False) for hit in hits]
    return fetcher, ordered(found)[: request.end]


def _with_details(view: View, request: Search, page: list[Candidate]) -> Plan[list[Json]]:
    keys = [key_of(candidate.hit) for candidate in page]
    always = {"bool": {"must": EVERYTHING, "should": request.clause(view)}}  # unmatched ones too
    found = yield from fetched(view, keys, always, request.details | request.part(("highlight",)))
    if len(found) < len(keys):
        raise Moved
    return [found[key] for key in keys]


def rerank(
    catalog: Catalog, response: Any, policy: Policy, request: Search | None
) -> Plan[Ranking]:
    reply, hits = opened(response)
    explained = all("_explanation" in hit for hit in hits)
    if explained and policy.only_reweights and policy.k1_plus_one is None and not policy.stop:
        verified = Verified.of(hits)
        terms = verified.forest.terms
        if not (policy.uses_mean and (2 * terms.n > terms.N).any()):
            return ranked(reply, verified, policy, Supplement())
    for fresh in (False, True):
        view = View(
            catalog, (yield from catalog.knowledge(fresh=fresh)), None, catalog.preference, fresh
        )
        try:
            if explained or request is None:
                verified = Verified.of(hits, view.layout.colon_fields)
            else:
                verified = yield from _explained_again(view, hits, request)
            supplement = Supplement()
            yield from supplements.for_hits(view, policy, verified, supplement)
            return ranked(reply, verified, policy, supplement)
        except Moved:
            continue
    raise ParityError(
        "The index no longer holds the response's documents as they were. Search again, and check "
        f"that the response is from {catalog.name!r}."
    )


def _explained_again(view: View, hits: list[Json], request: Search) -> Plan[Verified]:
    """Explains the response's hits, with the statistics that reproduce its scores."""
    scores, keys = parity.reported_scores(hits), [key_of(hit) for hit in hits]
    body = among(view, keys, request.clause(view)) | request.part(("indices_boost",))
    if "rescore" in request.body:  # its window depends on the other hits
        whole = request.part(("rescore", "post_filter", "min_score", "from"))
        body |= whole | {"query": request.clause(view)}
    failure: Exception = InputError(
        "Some of the response's hits do not match the query. Pass the query that found them."
    )
    for index_wide in (False, True) if view.layout.shards > 1 else (False,):
        reply = yield from view.search(body | {"explain": True}, index_wide=index_wide)
        again = by_key(reply["hits"]["hits"])
        if all(key in again for key in keys):
            joined = [
                h | {"_explanation": again[k]["_explanation"]}
                for h, k in zip(hits, keys, strict=True)
            ]
            try:
                return Verified.of(joined, view.layout.colon_fields)
            except ParityError:
                changed = next(
                    (
                        h
                        for h, s in zip(hits, scores, strict=True)
                        if again[key_of(h)]["_score"] != s
                    ),
                    None,
                )
                if changed is None:
                    raise
                failure = ParityError(
                    f"The query does not give hit {changed['_id']!r} its score. "
                    "It is another query, the index has changed, or a replica answered. "
                    "Search with explain=True."
                )
    raise failure
