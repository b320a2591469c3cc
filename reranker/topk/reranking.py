"""`Reranker.rerank`, as a plan: it fetches what a response lacks."""

from dataclasses import replace
from typing import Any

import numpy as np

from reranker.cluster.plan import Json, Plan
from reranker.errors import InputError, ParityError, UnsupportedError
from reranker.query.body import CONTEXT, Search
from reranker.query.tree import to_dsl
from reranker.scoring import parity, tf
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.ranking import Ranking
from reranker.scoring.reply import opened, ranked
from reranker.scoring.rescoring import Key, Verified, key_of, needing_mean
from reranker.stats import fetch_policy_stats, term_stats
from reranker.stats.consistency import InconsistentError, with_consistent_stats
from reranker.stats.documents import among, by_key
from reranker.stats.index_cache import IndexCache
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk import rescore, scoring_query
from reranker.topk.candidate import Candidate
from reranker.topk.ranked import prepare
from reranker.topk.scorer import Scorer
from reranker.topk.weighted_query import weighted

SCORING_KEYS = (
    *("query", "retriever", "rescore", "post_filter", "min_score", "from", "indices_boost", "sort"),
    *CONTEXT,
)


def rerank(
    index_cache: IndexCache, response: Any, policy: Policy, request: Search | None
) -> Plan[Ranking]:
    reply, hits = opened(response)
    descending = [key.descending for key in request.sort] if request else []
    if isinstance(policy.tf, tf.PayingAbsentTerms) and request is None:
        raise InputError(f"{policy} pays for the terms that a hit lacks, so pass the query too.")
    needs_only_hits = policy.only_reweights and policy.k1_plus_one is None and not policy.stop
    if needs_only_hits and not policy.fields and (verified := _at_hand(hits, request)):
        stats = PolicyStats()
        if not (policy.idf.needs_mean and needing_mean(verified.forest.terms, policy, stats)):
            return ranked(reply, verified, verified.scores(policy, stats), policy, {}, descending)
    another_index = ParityError(
        f"{index_cache.name!r} does not hold the response's documents as they were. "
        "Check that the response is from that index, and search again."
    )

    def attempt(snapshot: Snapshot) -> Plan[Ranking]:
        if any(hit.get("_index") not in snapshot.layout.described for hit in hits):
            raise another_index if snapshot.fresh else IndexChanged
        stats = PolicyStats()
        verified, scores = yield from _scores(snapshot, hits, policy, request, stats)
        return ranked(reply, verified, scores, policy, stats.means, descending)

    try:
        context = request.part(CONTEXT) if request else None
        return (yield from with_consistent_stats(index_cache, attempt, context=context))
    except InconsistentError:
        raise another_index from None


def _at_hand(hits: list[Json], request: Search | None) -> Verified | None:
    """None if the hits' own explanations do not serve, and the query may."""
    try:
        return Verified.of(hits)
    except (InputError, UnsupportedError):
        if request is None:
            raise
        return None


def _scores(
    snapshot: Snapshot, hits: list[Json], policy: Policy, request: Search | None, stats: PolicyStats
) -> Plan[tuple[Verified, Floats]]:
    if request and not all("_explanation" in hit for hit in hits):
        hits = yield from _explained_again(snapshot, hits, request)
    try:
        verified = Verified.of(hits, snapshot.layout.colon_fields)
    except UnsupportedError:
        if request is None:
            raise
        verified = Verified.of(hits, snapshot.layout.colon_fields, opaque=True)
        return verified, (
            yield from _finished_by_engine(snapshot, verified, policy, request, stats)
        )
    if policy.counts == "live":
        verified = yield from _counted_index_wide(snapshot, verified)
    yield from fetch_policy_stats.for_hits(snapshot, policy, verified, stats)
    offset = 0.0
    if request and isinstance(policy.tf, tf.PayingAbsentTerms):
        prepared = yield from prepare(snapshot, request, [policy])
        offset = (yield from weighted(snapshot, policy, prepared.query, stats)).offset
    return verified, verified.scores(policy, stats) + offset


def _finished_by_engine(
    snapshot: Snapshot, verified: Verified, policy: Policy, request: Search, stats: PolicyStats
) -> Plan[Floats]:
    """Scripts and nested modes are run again, on the statistics that reproduce the response."""
    keys = [key_of(hit) for hit in verified.hits]
    given = dict(zip(keys, verified.engine_scores.tolist(), strict=True))
    found = yield from _run_again(snapshot, given, policy, request, stats)
    if found is None and snapshot.layout.shards > 1:
        found, shards = {}, dict[tuple[str, str], dict[Key, float]]()
        for key, hit in zip(keys, verified.hits, strict=True):
            number = hit["_shard"].rpartition("[")[2].rstrip("]")
            shards.setdefault((hit["_index"], number), {})[key] = given[key]
        for (index, number), some in shards.items():
            preference, cache = f"_shards:{number}", snapshot.index_cache
            shard = Snapshot(cache, snapshot.state, index, preference, context=snapshot.context)
            found |= (yield from _run_again(shard, some, policy, request, stats)) or {}
    if found is None or len(found) < len(keys):
        raise _another_query("does not give the hits their scores")
    return np.array([found[key] for key in keys])


def _run_again(
    snapshot: Snapshot, given: dict[Key, float], policy: Policy, request: Search, stats: PolicyStats
) -> Plan[dict[Key, float] | None]:
    """The policy's scores, or None if the engine's own are not the given ones."""
    prepared = yield from prepare(snapshot, request, [policy])
    scorers = []
    for expansion in prepared.query, *prepared.rescorers:
        query = yield from weighted(snapshot, policy, expansion, stats)
        scorers.append(Scorer(snapshot, query, request.budget))

    def error(candidate: Candidate) -> float:
        return abs(candidate.engine_score - given[key_of(candidate.hit)])

    firsts = list((yield from scorers[0].matching(list(given))).values())
    seconds = yield from rescore.second_scores(firsts, scorers[1:])
    found = rescore.as_engine_rescored(firsts, seconds, request, error)
    if len(found) < len(given) or any(
        error(c) > parity.TOLERANCE * abs(c.engine_score) for c in found
    ):
        return None
    yield from scorers[0].confirm()
    return {key_of(candidate.hit): candidate.score for candidate in found}


def _counted_index_wide(snapshot: Snapshot, verified: Verified) -> Plan[Verified]:
    """A library has no shards, so the response's n will not do."""
    terms, snapshot.fresh = verified.forest.terms, True
    tokens: dict[str, list[str]] = {}
    for label in terms.labels:
        if label.plain and label.field in snapshot.layout.fields:
            tokens.setdefault(label.field, []).append(label.text)
    for field, some in tokens.items():
        yield from term_stats.doc_freqs(snapshot, field, some)
    n = np.array([max(snapshot.doc_freqs.get(label[:2], 0), 1) for label in terms.labels], float)
    return replace(verified, forest=replace(verified.forest, terms=replace(terms, n=n)))


def _explained_again(snapshot: Snapshot, hits: list[Json], request: Search) -> Plan[list[Json]]:
    """Explains the response's hits, with the statistics that reproduce its scores."""
    scores, keys = parity.reported_scores(hits), [key_of(hit) for hit in hits]
    clause = to_dsl(scoring_query.user_tree(request, snapshot.layout))
    body = among(snapshot, keys, clause) | request.part(("indices_boost",))
    if request.rescorers:  # a window depends on the other hits
        body |= request.part(("rescore", "post_filter", "min_score", "from")) | {"query": clause}
    for index_wide in (False, True) if snapshot.layout.shards > 1 else (False,):
        again = by_key((yield from snapshot.hits(body | {"explain": True}, index_wide=index_wide)))
        if missing := [id_ for index, id_ in keys if (index, id_) not in again]:
            problem = f"does not find hit {missing[0]!r}"
        elif changed := parity.differing(np.array([again[key]["_score"] for key in keys]), scores):
            problem = f"does not give hit {keys[changed[0]][1]!r} its score"
        else:
            wanted = ("_explanation", "_shard")
            return [hit | {part: again[key_of(hit)][part] for part in wanted} for hit in hits]
    raise _another_query(problem)


def _another_query(problem: str) -> ParityError:
    return ParityError(
        f"The query {problem}. It is another query, the index has changed, or a replica answered. "
        "Search with explain=True."
    )
