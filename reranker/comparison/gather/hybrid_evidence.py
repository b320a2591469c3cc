"""One hybrid query under every column: the fused lists, the legs, and the lexical legs' terms."""

from collections import Counter
from dataclasses import replace as with_fields
from itertools import groupby

from msgspec.structs import replace

from reranker.cluster.plan import Plan
from reranker.comparison import evidence
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Match, Place, QueryEvidence
from reranker.comparison.gather.query_evidence import QueryGatherer
from reranker.limits import MAX_RANK
from reranker.query.body import Search
from reranker.query.tree import Text, walk
from reranker.scoring.rescoring import Key
from reranker.topk.fusion import Ranked
from reranker.topk.hybrid import Hybrid, Outcome, is_hybrid
from reranker.topk.legs import UNRANKED
from reranker.topk.ranked import Asking
from reranker.topk.spelling import options_of

_UNLISTED = Place(None, missing="unlisted")


def gathered(asked: QueryGatherer, id_: str, text: str) -> Plan[QueryEvidence]:
    """The evidence for any query, hybrid or not."""
    request, size = asked.request, asked.request.size
    if not is_hybrid(request, asked.snapshot.layout):
        return (yield from asked.run(id_, text))
    hybrid = yield from Hybrid.of(asked.snapshot, request)
    outcomes = yield from _outcomes(hybrid, asked, [*asked.named, *asked.also])
    tops = {name: [hit.key for hit in found.hits[:size]] for name, found in outcomes.items()}
    keys = [*(key for top in tops.values() for key in top), *asked.named, *asked.also]
    keys = list(dict.fromkeys(keys))
    if hybrid.fused.reach == "all":
        hybrid, outcomes = yield from _down_to_the_named(hybrid, asked, keys)
    terms = Search.of(hybrid.lexical_query, {"size": 1}, None, request.window, request.budget)
    gatherer = with_fields(asked, named=(), deep=False, request=terms, also=keys)
    lexical = yield from gatherer.run(id_, text)
    explained = {(document.index, document.id): document for document in lexical.documents}
    known = hybrid.fused.window if hybrid.fused.reach == "all" else MAX_RANK
    places = {name: _places(found.hits, known) for name, found in outcomes.items()}
    in_legs = {
        name: [_places(leg.ranked, MAX_RANK) for leg in found.legs.values()]
        for name, found in outcomes.items()
    }
    documents = [
        replace(
            explained[key],
            matches=[_as_fused(match, hybrid) for match in explained[key].matches],
            places={name: found.get(key, _UNLISTED) for name, found in places.items()},
            legs={name: [g.get(key, _UNLISTED) for g in legs] for name, legs in in_legs.items()},
            named=key in asked.named,
        )
        for key in keys
    ]
    position = {key: at for at, key in enumerate(keys)}
    return replace(
        lexical,
        text=_words(terms, text),
        query=hybrid.body,
        documents=documents,
        top={name: [position[key] for key in top] for name, top in tops.items()},
        hybrid=_described(hybrid, outcomes, size),
    )


def _words(lexical: Search, text: str) -> str:
    """A body is labelled as JSON, of which its vector would fill the most."""
    nodes = () if isinstance(lexical.query, str) else walk(lexical.query)
    typed = (options_of(node).get("query") for node in nodes if isinstance(node, Text))
    return str(next(filter(None, typed), text)) if text.startswith("{") else text


def _outcomes(hybrid: Hybrid, asked: QueryGatherer, also: list[Key]) -> Plan[dict[str, Outcome]]:
    policies = {c.name: policy for c, policy in asked.columns.items() if c.name != ENGINE}
    found = yield from hybrid.under([*policies.values()], Asking(batched=True), also)
    outcomes = dict(zip(policies, found, strict=True))
    if len(policies) == len(asked.columns):
        return outcomes
    return {ENGINE: (yield from hybrid.as_engine(also))} | outcomes


def _down_to_the_named(
    hybrid: Hybrid, asked: QueryGatherer, keys: list[Key]
) -> Plan[tuple[Hybrid, dict[str, Outcome]]]:
    """A sum gives every match a score, and a rank only as far down as its list is read."""
    most = min(asked.request.budget, MAX_RANK, asked.snapshot.layout.most_hits)
    while True:
        outcomes, window = (yield from _outcomes(hybrid, asked, keys)), hybrid.fused.window
        below = {hit.key for found in outcomes.values() for hit in found.hits[window:]}
        if window >= most or below.isdisjoint(asked.named):
            return hybrid, outcomes
        hybrid = hybrid.deeper(min(10 * window, most))


def _places(hits: list[Ranked[Key]], known: int) -> dict[Key, Place]:
    """Ranks are exact down to `known`."""
    places = {hit.key: Place(hit.score) for hit in hits}
    listed = (hit for hit in hits if hit.rank != UNRANKED)
    for _, group in groupby(listed, key=lambda hit: hit.score):
        tie = list(group)
        span = (tie[0].rank, tie[-1].rank) if len(tie) > 1 else None
        if tie[0].rank <= known:
            places |= {hit.key: Place(hit.score, hit.rank, span) for hit in tie}
    return places


def _as_fused(match: Match, hybrid: Hybrid) -> Match:
    """Beside a `knn`, the engine itself scores a query on index-wide statistics."""
    if hybrid.fused.reach != "all" or not {ENGINE, INDEX_WIDE} <= match.contribution.keys():
        return match
    contribution = match.contribution | {ENGINE: match.contribution[INDEX_WIDE]}
    return replace(match, contribution=contribution, shard_counts=None)


def _described(hybrid: Hybrid, outcomes: dict[str, Outcome], size: int) -> evidence.Hybrid:
    uses = Counter(search.name for search in hybrid.legs.values())
    legs = [
        evidence.Leg(
            search.name if uses[search.name] == 1 else f"{search.name} {number}",
            leg in hybrid.lexical,
            {
                c: [hit.key for hit in found.legs[leg].ranked[:size]]
                for c, found in outcomes.items()
            },
        )
        for number, (leg, search) in enumerate(hybrid.legs.items(), 1)
    ]
    return evidence.Hybrid(hybrid.fused.words, bool(hybrid.was_proved), legs)
