"""The one reader of term statistics: index-wide n for a term, and N and mean length for a field."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.scoring.idf import Floats
from reranker.stats.index_cache import DocFreq, FieldStats
from reranker.stats.probes import probe_term
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.term_vectors import VERBATIM, Ask, Shard, shards_with, term_vectors

_EVERYWHERE = Shard("", 0, "")


class ShardCounts(NamedTuple):
    """Where searches did the counting, all shards stand as one."""

    shards: list[Shard]
    n: list[list[int]]  # by shard and term
    N: list[int]  # by shard
    totals: FieldStats | None  # None if no search had a hit to show them


def doc_freqs(snapshot: Snapshot, field: str, tokens: Iterable[str]) -> Plan[None]:
    """Puts each token's n in `snapshot.doc_freqs`, and the field's totals in `snapshot.totals`."""
    if missing := recall(snapshot, field, tokens):
        remember(snapshot, field, missing, (yield from read(snapshot, field, missing)))


def by_shard(snapshot: Snapshot, field: str, tokens: Sequence[str]) -> Plan[tuple[Floats, Floats]]:
    """n by shard and term, and N by shard, for terms that `doc_freqs` has counted."""
    cached = [snapshot.state.counts.doc_freqs.get((field, token)) for token in tokens]
    known = [one for one in cached if one and one.totals == snapshot.totals.get(field)]
    if snapshot.trusts_cache and known and len(known) == len(tokens):
        return np.array([one.by_shard for one in known], float).T, np.array(known[0].N, float)
    counts = yield from read(snapshot, field, tokens)
    return np.array(counts.n, float), np.array(counts.N, float)


def recount(snapshot: Snapshot, field: str, tokens: Sequence[str]) -> Plan[None]:
    """Checks counts that came from the cache."""
    counts = yield from read(snapshot, field, tokens)
    if counts.totals and counts.totals.documents:
        snapshot.witness(field, counts.totals)
    if [*map(sum, zip(*counts.n, strict=True))] != [snapshot.doc_freqs[field, t] for t in tokens]:
        raise IndexChanged
    snapshot.guessed -= {(field, token) for token in tokens}


def totals(snapshot: Snapshot, field: str) -> Plan[FieldStats]:
    """Of a field that has term vectors, on all shards as they are now."""
    shards = yield from shards_with(snapshot, field)
    asks = [Ask(shard, mapped, "a", VERBATIM) for shard, mapped in shards]
    return totals_of((yield from term_vectors(snapshot, asks, counts=True)))


def read(snapshot: Snapshot, field: str, tokens: Sequence[str]) -> Plan[ShardCounts]:
    """From term vectors where they see what a search does, and otherwise from a search for each."""
    if snapshot.partial or not snapshot.layout.fields[field].has_term_vectors:
        found = yield from together([probe_term(snapshot, field, token) for token in tokens])
        # A term that scores a constant shows no count, and needs none.
        n = [[0 if terms is None else int(terms.n[0]) if terms else 1 for terms in found]]
        stats = snapshot.totals.get(field)
        N = [stats.documents if stats else 0]
        return ShardCounts([_EVERYWHERE], n, N, stats)
    shards = yield from shards_with(snapshot, field)
    asks = [Ask(shard, mapped, tokens, VERBATIM) for shard, mapped in shards]
    return counts_in(asks, (yield from term_vectors(snapshot, asks, counts=True)), tokens)


def counts_in(asks: list[Ask], vectors: list[Json], tokens: Collection[str]) -> ShardCounts:
    """From one term vector of each shard."""
    n = [[v["terms"].get(token, {}).get("doc_freq", 0) for token in tokens] for v in vectors]
    N = [vector.get("field_statistics", {}).get("doc_count", 0) for vector in vectors]
    return ShardCounts([ask.shard for ask in asks], n, N, totals_of(vectors))


def totals_of(vectors: list[Json]) -> FieldStats:
    documents = tokens = 0
    for vector in vectors:
        stats = vector.get("field_statistics", {})
        documents += max(stats.get("doc_count", 0), 0)
        tokens += max(stats.get("sum_ttf", 0), 0)
    return FieldStats(documents, tokens / max(documents, 1))


def recall(snapshot: Snapshot, field: str, tokens: Iterable[str]) -> list[str]:
    """Gives the snapshot the cache's counts, as guesses. Returns the tokens that still lack one."""
    counts, known, missing = snapshot.state.counts, snapshot.doc_freqs, {}
    totals = counts.totals.get(field) if snapshot.trusts_cache else None
    guessed = len(snapshot.guessed)
    for token in tokens:
        if (key := (field, token)) in known:
            continue
        if (cached := counts.doc_freqs.get(key)) and cached.totals == totals:
            known[key] = cached.n
            snapshot.guessed.add(key)
        else:
            missing[token] = True
    if totals and totals.documents and len(snapshot.guessed) > guessed:
        snapshot.witness(field, totals)
    return [*missing]


def remember(snapshot: Snapshot, field: str, tokens: Iterable[str], found: ShardCounts) -> None:
    counts, totals = snapshot.state.counts, found.totals
    lasting = None if snapshot.partial else totals
    if lasting:
        counts.totals[field] = lasting
    for token, each in zip(tokens, zip(*found.n, strict=True), strict=True):
        key, n = (field, token), sum(each)
        if lasting:
            counts.doc_freqs.put(key, DocFreq(n, each, found.N, lasting))
        if snapshot.doc_freqs.setdefault(key, n) != n:
            raise IndexChanged
        snapshot.guessed.discard(key)
    if totals and totals.documents:
        snapshot.witness(field, totals)


def length_field(snapshot: Snapshot, field: str) -> Plan[str | None]:
    """The field's token_count, if every document was indexed with it."""
    mapped = snapshot.layout.predictable(field)
    if not (mapped and mapped.length_field and mapped.measures_length):
        return None
    has, lacks = ({"exists": {"field": name}} for name in (field, mapped.length_field))
    uncounted = yield from snapshot.state.counts.uncounted.learn(
        (field, snapshot.routing),
        lambda: snapshot.count({"bool": {"filter": has, "must_not": lacks}}, index_wide=False),
    )
    return None if uncounted else mapped.length_field
