"""Statistics as a search sees them, from the explanation of a hit or two."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from reranker.cluster.plan import Json, Plan
from reranker.query.index_wide import counting
from reranker.query.tree import MATCH_ALL, constant_score
from reranker.scoring.forest import Terms
from reranker.stats.snapshot import Snapshot

_MARK = 2.0**60  # far above any real score


class Similarity(NamedTuple):
    k1: float
    b: float
    factor: float  # k1 + 1 on an engine that has it, else 1


NO_IDF = Similarity(0.0, 0.0, 0.0)  # of a field whose terms score a constant


def asked(snapshot: Snapshot, body: Json, *, index_wide: bool = True) -> Plan[Json]:
    """The reply to a question about a query, which may be a guess from the last second."""
    key = msgspec.json.encode([body, snapshot.context])
    if snapshot.trusts_cache and (reply := snapshot.state.replies.get(key)):
        return reply
    body = {"_source": False, "track_total_hits": False} | body
    reply = yield from snapshot.search(body, index_wide=index_wide)
    if not snapshot.partial:
        snapshot.state.replies.put(key, reply)
    return reply


def within(snapshot: Snapshot, field: str, query: Json) -> Json:
    """The query as one for root documents."""
    mapped = snapshot.layout.fields.get(field)
    return (
        {"nested": {"path": mapped.nested, "query": query}} if mapped and mapped.nested else query
    )


def as_expanded(field: str, token: str) -> Json:
    """A term as a fuzzy word expands to it, which BM25 scores even where a `term` is a constant."""
    return {"fuzzy": {field: {"value": token, "fuzziness": 0}}}


def scoring_term(snapshot: Snapshot, field: str, token: str) -> Json:
    """A query in which BM25 scores the term, if it does so in the queries that we have seen."""
    form = as_expanded if field in snapshot.state.when_expanded else snapshot.layout.term_query
    return form(field, token)


def probe_term(snapshot: Snapshot, field: str, token: str) -> Plan[Terms | None]:
    """The leaf of one hit of an unboosted term: none of it if it scores a constant."""
    return _probe(snapshot, field, scoring_term(snapshot, field, token))


def similarity(snapshot: Snapshot, field: str, tokens: Iterable[str]) -> Plan[Similarity | None]:
    """How the engine scores the field; None if none of the tokens has a hit to show it."""
    known, form = snapshot.state.similarities, snapshot.layout.term_query
    return _similarity(snapshot, field, tokens, form, known)


def similarity_when_expanded(
    snapshot: Snapshot, field: str, tokens: Sequence[str]
) -> Plan[Similarity | None]:
    """From OpenSearch 3, a keyword scores a constant unless a word has expanded to it."""
    plain = yield from similarity(snapshot, field, tokens)
    if plain is not NO_IDF or snapshot.layout.fields[field].type != "keyword":
        return plain
    known = snapshot.state.when_expanded
    return (yield from _similarity(snapshot, field, tokens, as_expanded, known))


def _similarity(
    snapshot: Snapshot,
    field: str,
    tokens: Iterable[str],
    form: Callable[[str, str], Json],
    known: dict[str, Similarity],
) -> Plan[Similarity | None]:
    for token in () if field in known else tokens:
        if (terms := (yield from _probe(snapshot, field, form(field, token)))) is not None:
            return known.setdefault(field, similarity_of(terms))
    return known.get(field)


def _probe(snapshot: Snapshot, field: str, term: Json) -> Plan[Terms | None]:
    query = counting_fields(snapshot, [field], within(snapshot, field, term))
    hits = yield from snapshot.hits({"query": query, "size": 1, "explain": True})
    return snapshot.verified(hits, opaque=True).forest.terms if hits else None


def counting_fields(snapshot: Snapshot, fields: Iterable[str], query: Json) -> Json:
    """The query, such that the shards that lack its terms still count these fields' documents."""
    return counting(query, snapshot.layout.field_counters(fields))


def similarity_of(unboosted: Terms) -> Similarity:
    columns = unboosted.k1, unboosted.b, unboosted.boost
    return Similarity(*(float(column[0]) for column in columns)) if len(unboosted) else NO_IDF


def best_of_each_shard(snapshot: Snapshot, query: Json, each: int) -> Json:
    """The body of a search for each shard's best hits, on index-wide statistics.

    A rescore's window is by shard, so one that marks its hits puts them all first.
    """
    if snapshot.layout.shards == 1:
        return {"query": query, "size": each}
    marking = {"window_size": each, "query": {"rescore_query": constant_score(MATCH_ALL, _MARK)}}
    return {"query": query, "size": each * snapshot.layout.shards, "rescore": marking}


def marked_hits(snapshot: Snapshot, reply: Json) -> list[Json]:
    """The hits that `best_of_each_shard` asked for."""
    hits: list[Json] = reply["hits"]["hits"]
    return [hit for hit in hits if snapshot.layout.shards == 1 or hit["_score"] > _MARK / 2]
