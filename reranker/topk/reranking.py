"""`Reranker.rerank`, as a plan: it fetches what a response lacks."""

from dataclasses import replace
from typing import Any

import numpy as np

from reranker.cluster.plan import Json, Plan
from reranker.errors import ParityError
from reranker.query.body import Search
from reranker.scoring import parity
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.ranking import Ranking
from reranker.scoring.reply import opened, ranked
from reranker.scoring.rescoring import Verified, key_of
from reranker.stats import fetch_policy_stats, term_stats
from reranker.stats.documents import among, by_key
from reranker.stats.index_cache import IndexCache
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.term_stats import VERBATIM, Text

SCORING_KEYS = ("query", "rescore", "post_filter", "min_score", "from", "indices_boost")


def rerank(
    index_cache: IndexCache, response: Any, policy: Policy, request: Search | None
) -> Plan[Ranking]:
    reply, hits = opened(response)
    if all("_explanation" in hit for hit in hits):
        request = None
    if request is None and policy.only_reweights and policy.k1_plus_one is None and not policy.stop:
        verified = Verified.of(hits)
        terms = verified.forest.terms
        if not (policy.uses_mean and (2 * terms.n > terms.N).any()):
            return ranked(reply, verified, policy, PolicyStats())
    for fresh in (False, True):
        known = yield from index_cache.knowledge(fresh=fresh)
        snapshot, policy_stats = (
            Snapshot(index_cache, known, None, index_cache.preference, fresh),
            PolicyStats(),
        )
        try:
            if {hit.get("_index") for hit in hits} - {
                index.name for index in snapshot.layout.indices
            }:
                raise IndexChanged
            if request:
                verified = yield from _explained_again(snapshot, hits, request)
            else:
                verified = Verified.of(hits, snapshot.layout.colon_fields)
            if policy.counts == "live":
                verified = yield from _counted_index_wide(snapshot, verified)
            yield from fetch_policy_stats.for_hits(snapshot, policy, verified, policy_stats)
            return ranked(reply, verified, policy, policy_stats)
        except IndexChanged:
            continue
    raise ParityError(
        f"{index_cache.name!r} does not hold the response's documents as they were. "
        "Check that the response is from that index, and search again."
    )


def _counted_index_wide(snapshot: Snapshot, verified: Verified) -> Plan[Verified]:
    """A library has no shards, so the response's n will not do."""
    terms = verified.forest.terms
    tokens: dict[str, set[str]] = {}
    for label in filter(lambda label: label.plain, terms.labels):
        tokens.setdefault(label.field, set()).add(label.text)
    texts = [Text(field, tuple(sorted(some)), VERBATIM) for field, some in tokens.items()]
    analysed = yield from term_stats.analyses(snapshot, texts, fresh=True)
    doc_freq = {(text.field, t): n for text in texts for t, n in analysed[text].doc_freq.items()}
    n = np.array([max(doc_freq.get(label[:2], 0), 1) for label in terms.labels], dtype=float)
    return replace(verified, forest=replace(verified.forest, terms=replace(terms, n=n)))


def _explained_again(snapshot: Snapshot, hits: list[Json], request: Search) -> Plan[Verified]:
    """Explains the response's hits, with the statistics that reproduce its scores."""
    scores, keys = parity.reported_scores(hits), [key_of(hit) for hit in hits]
    body = among(snapshot, keys, request.clause(snapshot)) | request.part(("indices_boost",))
    if "rescore" in request.body:  # its window depends on the other hits
        body |= request.part(SCORING_KEYS) | {"query": request.clause(snapshot)}
    for index_wide in (False, True) if snapshot.layout.shards > 1 else (False,):
        reply = yield from snapshot.search(body | {"explain": True}, index_wide=index_wide)
        again = by_key(reply["hits"]["hits"])
        if missing := [id_ for index, id_ in keys if (index, id_) not in again]:
            problem = f"does not find hit {missing[0]!r}"
        elif changed := parity.differing(np.array([again[key]["_score"] for key in keys]), scores):
            problem = f"does not give hit {keys[changed[0]][1]!r} its score"
        else:
            explanations = ({"_explanation": again[key]["_explanation"]} for key in keys)
            joined = [hit | more for hit, more in zip(hits, explanations, strict=True)]
            return Verified.of(joined, snapshot.layout.colon_fields)
    raise ParityError(
        f"The query {problem}. It is another query, the index has changed, or a replica answered. "
        "Search with explain=True."
    )
