"""The n that a fuzzy or cross_fields term borrows from the others of its group.

The rewritten query does not show it. Where the groups are plain to see it follows from Lucene's
rules, and the hits then check it. Otherwise it is read from the explanations of hits.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from math import isclose
from typing import NamedTuple

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.index_wide import NEVER, counting, counting_first
from reranker.query.tree import (
    NOTHING,
    Constant,
    Leaf,
    Node,
    Text,
    boosted,
    leaves_of,
    to_dsl,
    walk,
)
from reranker.scoring.forest import Terms
from reranker.scoring.idf import Floats
from reranker.stats import probes, term_stats
from reranker.stats.probes import within
from reranker.stats.snapshot import Snapshot
from reranker.topk import leaf_stats
from reranker.topk.leaf_stats import Counts, LeafStats, Unmeasured
from reranker.topk.spelling import options_of
from reranker.topk.uncounted import Term

_EXPLAINED_AT_ONCE, _EXPLAINED_FOR_ONE = 100, 10


class Place(NamedTuple):
    """A term as one part of an explanation has it."""

    n: int
    boost: float


class Blend(NamedTuple):
    """A clause whose terms may borrow an n."""

    text: Text
    boost: float  # of the clauses around it, which its leaves have taken on
    tree: Node
    leaves: list[Leaf]
    by_shard: Mapping[tuple[str, int], set[Term]]  # the terms that each shard expands it to
    counters: list[Json]  # of the terms that some shard drops

    @property
    def terms(self) -> Counter[Term]:
        return Counter((leaf.field, leaf.tokens[0]) for leaf in self.leaves)


def blended(
    snapshot: Snapshot,
    stats: dict[Leaf, LeafStats],
    blends: list[Blend],
    query: Json,
    counters: list[Json],
) -> Plan[dict[Leaf, LeafStats]]:
    """The statistics of the leaves that blending changes.

    A term may stand in more than one clause. Several shards then pool one n for it, which the whole
    query shows. One shard may keep its places apart or merge them, so each n is possible in each.
    """
    layout, several = snapshot.layout, snapshot.layout.shards > 1
    blends = [
        b._replace(leaves=[n for n in b.leaves if n in stats and stats[n].counts]) for b in blends
    ]
    uses = Counter(term for blend in blends for term in blend.terms)
    # A group may hold any term of its field, and shards count those even if it has no hit.
    behind = {n: layout.fields_behind(n.field) for n in stats if several and not n.tokens}
    groups = [group for group in behind if any(field in behind[group] for field, _ in uses)]
    grouped = {field for group in groups for field in behind[group]}
    inside = {leaf for blend in blends for leaf in blend.leaves}
    outside = {(leaf.field, token) for leaf in stats if leaf not in inside for token in leaf.tokens}
    shared = [term for term in uses if uses[term] > 1 or term in outside or term[0] in grouped]
    possible: dict[Term, set[int]] = {}
    for own_counts in (yield from together([_of_clause(snapshot, b, stats) for b in blends])):
        for term, counts in own_counts.items():
            possible.setdefault(term, set()).update(counts)
    for term in outside.intersection(shared):
        possible.setdefault(term, set()).add(snapshot.doc_freqs[term])
    if doubtful := [term for term in shared if several or len(possible.get(term, ())) > 1]:
        for term, shown in (yield from _shown(snapshot, query, doubtful, nested=False)).items():
            if shown and (several or _all_places(term, shown, stats, stats)):
                possible[term] = {n for n, _ in shown}
    plans = [leaf_stats.pooled(snapshot, group, stats, query, counters) for group in groups]
    changed = dict(zip(groups, (yield from together(plans)), strict=True))
    for leaf, unblended in stats.items():
        similarity, own = unblended.similarity, unblended.counts
        if own and len(leaf.tokens) == 1 and (term := (leaf.field, leaf.tokens[0])) in possible:
            ways = tuple(Counts((n,), own[0].sent) for n in sorted(possible[term]))
            changed[leaf] = LeafStats(similarity, ways)
        elif own and leaf.tokens and several:
            pairs = zip(leaf.tokens, own[0].sent, strict=True)
            scored = tuple(max(possible.get((leaf.field, token), {n})) for token, n in pairs)
            changed[leaf] = LeafStats(similarity, (Counts(scored, own[0].sent),))
    return changed


def _all_places(
    term: Term, shown: list[Place], leaves: Iterable[Leaf], stats: dict[Leaf, LeafStats]
) -> bool:
    """Whether a hit shows the term in each of these leaves. Lucene may merge some into one."""
    same = [leaf for leaf in leaves if (leaf.field, *leaf.tokens) == term]
    boost = sum(leaf.boost * stats[leaf].similarity.factor for leaf in same)
    return len(shown) == len(same) or isclose(sum(p.boost for p in shown), boost, rel_tol=1e-5)


def _of_clause(
    snapshot: Snapshot, blend: Blend, stats: dict[Leaf, LeafStats]
) -> Plan[dict[Term, list[int]]]:
    terms = blend.terms
    # Once a hit has refuted something, nothing is taken on trust.
    found = {} if not snapshot.trusts_cache or not terms else (yield from _by_rule(snapshot, blend))
    counts = {term: [n] for term, n in found.items()}
    if not (left := [term for term in terms if term not in found]):
        return counts
    clause = boosted(to_dsl(blend.text), blend.boost)
    fields = leaf_stats.field_counters(snapshot.layout, leaves_of(blend.tree))
    clause = counting(counting_first(clause, blend.counters), fields)
    shown = yield from _shown(snapshot, clause, left, nested=True)
    for leaf in blend.leaves:
        if (places := shown.get(term := (leaf.field, leaf.tokens[0]))) is not None:
            # Several shards pool one n for all of a term's places.
            enough = snapshot.layout.shards > 1 or len(places) >= terms[term]
            if not (places and (enough or _all_places(term, places, blend.leaves, stats))):
                raise Unmeasured(leaf)
    return counts | {term: [n for n, _ in places] for term, places in shown.items()}


def _by_rule(snapshot: Snapshot, blend: Blend) -> Plan[dict[Term, int]]:
    layout, text, terms = snapshot.layout, blend.text, list(blend.terms)
    fields = [layout.predictable(name) for name in dict.fromkeys(field for field, _ in terms)]
    if not all(fields) or len(layout.indices) > 1:
        return {}
    if text.kind == "fuzzy" and "rewrite" not in options_of(text):
        return (yield from _of_fuzzy_word(snapshot, blend))
    if any(isinstance(node, Constant) and node is not NOTHING for node in walk(blend.tree)):
        return {}  # a field with no boost still lends its n
    # cross_fields blends the fields that share an analyzer, word by word.
    analyzers = {f.search_analyzers[0] for f in fields if f and f.search_analyzers}
    words_singly = all(
        layout.takes_words_singly(name, a) for name, _ in terms[:1] for a in analyzers
    )
    if (
        (text.kind, text.body.get("type")) != ("multi_match", "cross_fields")
        or "analyzer" in text.body
        or len(analyzers) > 1
        or not words_singly
    ):
        return {}
    n, N, _ = yield from _by_shard(snapshot, terms)
    return dict(_across_fields(terms, n, N))


def _of_fuzzy_word(snapshot: Snapshot, blend: Blend) -> Plan[dict[Term, int]]:
    """On each shard, its terms get the largest n among them and among those that score 0."""
    terms = sorted(set().union(*blend.by_shard.values()))
    yield from term_stats.doc_freqs(snapshot, terms[0][0], [token for _, token in terms])
    n, _, shards = yield from _by_shard(snapshot, terms)
    member = np.array([[term in blend.by_shard.get(s, ()) for term in terms] for s in shards])
    totals = (member * (n * member).max(axis=1, keepdims=True)).sum(axis=0)
    borrowed = dict(zip(terms, totals.astype(int).tolist(), strict=True))
    return {term: borrowed[term] for term in blend.terms}


def _across_fields(terms: list[Term], n: Floats, N: Floats) -> Iterator[tuple[Term, int]]:
    """A word gets the largest n of its fields, and one more for each step down to a rarer one."""
    groups: dict[str, list[int]] = {}
    for at, (_, token) in enumerate(terms):
        groups.setdefault(token, []).append(at)
    for group in groups.values():
        totals = dict.fromkeys(group, 0)
        for own, documents in zip(n[:, group].tolist(), N[:, group].tolist(), strict=True):
            steps = sorted({*own}, reverse=True)
            borrowed = [int(steps[0]) + steps.index(count) if count else 0 for count in own]
            if max(borrowed) > min(
                size for size, count in zip(documents, own, strict=True) if count or not any(own)
            ):
                break  # engines cap it in different ways
            totals = {at: totals[at] + count for at, count in zip(group, borrowed, strict=True)}
        else:
            yield from ((terms[at], count) for at, count in totals.items())


def _by_shard(
    snapshot: Snapshot, terms: list[Term]
) -> Plan[tuple[Floats, Floats, list[tuple[str, int]]]]:
    """n and N by shard and term, and the shards."""
    (index,) = snapshot.layout.indices
    shards = [(index.name, number) for number in range(index.shards)]
    if index.shards == 1:
        counts = [(snapshot.doc_freqs[term], snapshot.totals[term[0]].documents) for term in terms]
        n, N = np.array(counts, dtype=np.float64).T[:, None]
        return n, N, shards
    fields = list(dict.fromkeys(field for field, _ in terms))
    places = [[at for at, term in enumerate(terms) if term[0] == field] for field in fields]
    reads = (
        term_stats.by_shard(snapshot, f, [terms[at][1] for at in own])
        for f, own in zip(fields, places, strict=True)
    )
    n, N = np.zeros((2, index.shards, len(terms)))
    for own, (held, sizes) in zip(places, (yield from together([*reads])), strict=True):
        n[:, own], N[:, own] = held, sizes[:, None]
    return n, N, shards


def _shown(
    snapshot: Snapshot, query: Json, terms: list[Term], *, nested: bool
) -> Plan[dict[Term, list[Place]]]:
    """The places that each term has in a hit.

    A term that is left out cannot score. One with no places may, but in none of the hits we read.
    With `nested`, the query is one for the documents that hold the terms, not for their parents.
    """
    found: dict[Term, list[Place]] = {}
    wanted = set(terms)

    def read(some: list[Term], size: int) -> Plan[int]:
        hits = yield from _holding(snapshot, query, some, size, nested=nested)
        forest = snapshot.verified(hits, opaque=True).forest
        for term, places in _by_hit(forest.terms, forest.owners.tolist()):
            if term in wanted and len(places) > len(found.get(term, ())):
                found[term] = places
        return len(hits)

    # Fewer hits than were asked for are all the hits that hold these terms.
    while (size := min(len(terms), _EXPLAINED_AT_ONCE)) and (yield from read(terms, size)) == size:
        if len(left := [term for term in terms if term not in found]) == len(terms):
            # These hits hold a term in a part of the query that they fail, and hide the others.
            counts = yield from together([read([term], _EXPLAINED_FOR_ONE) for term in terms])
            full = (t for t, hits in zip(terms, counts, strict=True) if hits == _EXPLAINED_FOR_ONE)
            return {term: [] for term in full} | found
        terms = left
    return found


def _holding(
    snapshot: Snapshot, query: Json, terms: list[Term], size: int, *, nested: bool
) -> Plan[list[Json]]:
    """The best hits that hold any of the terms, explained."""
    tokens: dict[str, list[str]] = {}
    for field, token in terms:
        tokens.setdefault(field, []).append(token)
    choices = [*starmap(snapshot.layout.terms_filter, tokens.items())]
    if not nested:
        choices = [within(snapshot, f, c) for f, c in zip(tokens, choices, strict=True)]
    choices.append(NEVER.clause)  # so that an index without these fields still counts
    asked: Json = {"bool": {"must": query, "filter": {"bool": {"should": choices}}}}
    asked = within(snapshot, terms[0][0], asked) if nested else asked
    reply = yield from probes.asked(snapshot, {"query": asked, "size": size, "explain": True})
    hits: list[Json] = reply["hits"]["hits"]
    return hits


def _by_hit(terms: Terms, owners: list[int]) -> list[tuple[Term, list[Place]]]:
    places: dict[tuple[int, Term], list[Place]] = {}
    rows = zip(owners, terms.labels, terms.n.tolist(), terms.boost.tolist(), strict=True)
    for owner, (field, token, plain), n, boost in rows:
        if plain:
            places.setdefault((owner, (field, token)), []).append(Place(int(n), boost))
    return [(term, found) for (_, term), found in places.items()]
