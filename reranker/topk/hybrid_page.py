"""`search` of a hybrid body: one page of the fusion, in as few requests as its legs allow."""

import math
from dataclasses import replace
from functools import partial

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.body import Search
from reranker.scoring.policy import Policy
from reranker.scoring.ranking import Ranking
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.documents import among, any_of, by_key
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk.candidate import Pick
from reranker.topk.focus import Focus
from reranker.topk.fusion import Ranked
from reranker.topk.hybrid import Hybrid, Outcome, contenders, fused_hits
from reranker.topk.legs import MOST_WITH_DETAILS, LegHits
from reranker.topk.ranked import Asking
from reranker.topk.retrievers import Leg
from reranker.topk.scoring_query import has_names, with_names_of
from reranker.topk.summaries import typed_keys_params

_MATCHES = frozenset(("inner_hits", "matched_queries"))


def search(
    snapshot: Snapshot, request: Search, policy: Policy, *, batched: bool = False
) -> Plan[Ranking]:
    hybrid = yield from Hybrid.of(snapshot, request)
    outcome = yield from _outcome(hybrid, policy, batched=batched)
    if hybrid.was_proved is None:
        yield from hybrid.as_engine()
    page = outcome.hits[request.offset : request.end]
    reply, hits = yield from _dressed(hybrid, outcome, [hit.key for hit in page])
    reply["hits"]["max_score"] = outcome.hits[0].score if outcome.hits else None
    legs = outcome.legs.values()
    return Ranking(
        policy,
        all(leg.exact for leg in legs),
        {field: mean for leg in legs for field, mean in leg.stats.means.items()},
        reply,
        hits,
        [hit.score for hit in page],
        [math.nan] * len(page),  # the engine's would take its own legs too
        None,
        request.offset + 1,
    )


def _outcome(hybrid: Hybrid, policy: Policy, *, batched: bool) -> Plan[Outcome]:
    """A lone lexical leg that can be scored by name has two short cuts."""
    outcome = None
    if len(hybrid.lexical) == 1 and policy.only_reweights and not policy.scores_as_engine:
        ((leg, lexical),) = hybrid.lexical.items()
        if lexical.is_plain and not batched:
            outcome = yield from _in_one_search(hybrid, leg, policy)
        if lexical.is_plain and lexical.is_long and not outcome:
            outcome = yield from _with_page_in_focus(hybrid, leg, policy, batched=batched)
    asking = Asking(_details(hybrid), batched=batched or len(hybrid.legs) > 1)
    return outcome or (yield from hybrid.under([policy], asking))[0]


def _in_one_search(hybrid: Hybrid, leg: Leg, policy: Policy) -> Plan[Outcome | None]:
    """Where the legs are short, and cost less than the second trip that OpenSearch would need."""
    lexical, others = hybrid.legs[leg], hybrid.legs.keys() - {leg}
    size = min(lexical.size, lexical.parent.window)  # a sum's neighbours are all scored anyway
    if len(others) != 1 or size > MOST_WITH_DETAILS or not hybrid.snapshot.is_small:
        return None
    index_cache = hybrid.snapshot.index_cache
    if not (index_cache.keeps_to_k and (rider := hybrid.legs[other := others.pop()].as_rider())):
        return None
    lexical.read_to(size)
    yield from lexical.prepare([policy])
    found = yield from lexical.under(policy, Asking(_details(hybrid), rider=rider))
    index_cache.keeps_to_k = len(rider.hits) <= rider.k
    if len(rider.found) >= rider.k:
        hits = [candidate.hit for candidate in rider.found.values()][: hybrid.legs[other].size]
        hybrid.fixed[other] = replace(LegHits.of(hits), detailed=hits)
    else:
        yield from hybrid.fetch_fixed(_details(hybrid))
    return (yield from hybrid.outcome(hybrid.fixed | {leg: found}, rider.found))


def _with_page_in_focus(
    hybrid: Hybrid, leg: Leg, policy: Policy, *, batched: bool
) -> Plan[Outcome | None]:
    """None if a hit that was not checked reaches the page after all."""
    details = {} if batched else _details(hybrid)  # without them, a batch shares its searches
    focus = Focus(partial(_likely_page, hybrid, leg), details)
    (outcome,) = yield from hybrid.under([policy], Asking(batched=True, focus=focus))
    shown = {hit.key for hit in outcome.hits[: hybrid.request.end]}
    return outcome if shown.isdisjoint(outcome.legs[leg].unchecked) else None


def _likely_page(hybrid: Hybrid, lexical: Leg, picks: list[Pick]) -> list[Key]:
    """The page if these are the lexical leg's hits, and any that a sum may yet bring there."""
    fused, end = hybrid.fused, hybrid.request.end
    legs = {leg: hybrid.fixed.get(leg) or LegHits([], []) for leg in hybrid.legs}
    legs[lexical] = LegHits([Ranked(*pick, rank) for rank, pick in enumerate(picks, 1)], [])
    hits = fused_hits(fused, legs)
    if fused.reach != "all":
        return [hit.key for hit in hits[:end]]
    listed = {pick.key for pick in picks}
    known = [hit.key for hit in hits if hit.key in listed]
    return known[:end] + contenders(fused, hits, legs[lexical])


def _dressed(hybrid: Hybrid, outcome: Outcome, keys: list[Key]) -> Plan[tuple[Json, list[Json]]]:
    """A reply without its hits, and these hits with the details that the search asks for."""
    request, snapshot, legs = hybrid.request, hybrid.snapshot, outcome.legs.values()
    replies = [leg.reply for leg in legs if leg.reply]
    # A hit may match a named clause though it is not among that leg's hits.
    named = [leg.body["query"] for leg in hybrid.lexical.values() if has_names(leg.body["query"])]
    found = {} if named else by_key(hit for leg in legs for hit in leg.detailed)
    if (missing := [key for key in keys if key not in found]) or not replies:
        body: Json = among(snapshot, missing) | _details(hybrid) | {"track_total_hits": False}
        body["query"] = with_names_of(named, body["query"]) if named else body["query"]
        replies = [(yield from snapshot.search(body, index_wide=False, checking_version=True))]
        found |= by_key(replies[0]["hits"]["hits"])
    if not all(key in found for key in keys):
        raise IndexChanged
    page = {key: found[key] for key in keys}
    for hit in (hit for leg in legs for hit in leg.raw if not _MATCHES.isdisjoint(hit)):
        if key_of(hit) in page:
            page[key_of(hit)] = _with_matches(page[key_of(hit)], hit)
    reply: Json = replies[0] | {"hits": {}}
    if request.part(("aggs", "suggest")) or request.body.get("track_total_hits"):
        body = _summary(hybrid, outcome)
        reply = yield from snapshot.search(
            body, index_wide=False, params=typed_keys_params(request)
        )
    counted = {"total": {"value": len(outcome.hits), "relation": "gte"}}
    return reply | {"hits": counted | reply["hits"]}, [*page.values()]


def _details(hybrid: Hybrid) -> Json:
    """What each hit is to hold."""
    request = hybrid.request
    if "highlight" not in request.body:
        return request.details
    highlight = {"highlight_query": hybrid.lexical_query} | request.body["highlight"]
    return request.details | {"highlight": highlight}


def _summary(hybrid: Hybrid, outcome: Outcome) -> Json:
    """As in the engines, totals and aggregations cover whatever any leg matches."""
    if hybrid.request.min_score is not None or hybrid.fused.min_score is not None:
        raise UnsupportedError("A hybrid search cannot count or aggregate above a min_score.")
    listed = any_of(hybrid.snapshot, {hit.key for g in outcome.legs.values() for hit in g.ranked})
    queries = [leg.body["query"] for leg in hybrid.legs if "query" in leg.body]
    body = {"query": {"bool": {"should": [*queries, listed]}}, "size": 0}
    return body | hybrid.request.part(("aggs", "suggest", "post_filter", "track_total_hits"))


def _with_matches(hit: Json, in_leg: Json) -> Json:
    """Inner hits and named queries come from the legs."""
    inner = hit.get("inner_hits", {}) | in_leg.get("inner_hits", {})
    names = list(
        dict.fromkeys([*hit.get("matched_queries", ()), *in_leg.get("matched_queries", ())])
    )
    return hit | {key: v for key, v in (("inner_hits", inner), ("matched_queries", names)) if v}
