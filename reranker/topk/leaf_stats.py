"""The statistics that each leaf of a query is scored with."""

import re
from collections import Counter
from typing import NamedTuple, TypeAlias

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.index_wide import NO_TERM, counting
from reranker.query.tree import Leaf, Text, leaf_dsl, to_dsl
from reranker.scoring.forest import Terms
from reranker.scoring.labels import label
from reranker.stats import probes, term_stats
from reranker.stats.probes import NO_IDF, Similarity, within
from reranker.stats.snapshot import Snapshot

_Term: TypeAlias = tuple[str, str]  # a field and a token
_EXPLAINED_AT_ONCE = 100
_WORD = re.compile(r'[^\s()\[\]",]+')


class Counts(NamedTuple):
    """n for each IDF that a leaf adds up: one for a term, and one for each word of a phrase."""

    scored: tuple[int, ...]  # in the user's query
    sent: tuple[int, ...]  # in a query for the leaf alone, where no n is blended


class LeafStats(NamedTuple):
    similarity: Similarity
    counts: tuple[Counts, ...]  # none if no document has it; several if that depends on the shard


ABSENT = LeafStats(NO_IDF, ())


class Unmeasured(Exception):
    """We cannot tell which n a leaf is scored with."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf


def of(
    snapshot: Snapshot, leaves: list[Leaf], blended: dict[Text, list[Leaf]], query: Json
) -> Plan[dict[Leaf, LeafStats]]:
    """For each leaf but those that score a constant. `blended` has the leaves of such clauses."""
    tokens: dict[str, list[str]] = {}
    for leaf in leaves:
        if leaf.tokens:
            tokens.setdefault(leaf.field, []).extend(leaf.tokens)
    groups = [leaf for leaf in leaves if not leaf.tokens]
    similarities = yield from together([_field(snapshot, *pair) for pair in tokens.items()])
    by_field = dict(zip(tokens, similarities, strict=True))
    stats = dict(
        zip(groups, (yield from together([_group(snapshot, g) for g in groups])), strict=True)
    )
    for leaf in leaves:
        if leaf.tokens:
            n = tuple([snapshot.doc_freqs[leaf.field, token] for token in leaf.tokens])
            similarity = by_field[leaf.field]
            stats[leaf] = (
                LeafStats(similarity, (Counts(n, n),)) if similarity and all(n) else ABSENT
            )
    stats = {leaf: s for leaf, s in stats.items() if not (s.counts and s.similarity is NO_IDF)}
    if blended:
        stats |= yield from _blended(snapshot, stats, blended, query)
    return stats


def are_index_wide(
    snapshot: Snapshot, stats: dict[Leaf, LeafStats], groups: list[str]
) -> Plan[bool]:
    """Lucene weighs a group of synonyms by the members that the shard itself holds."""
    for group in groups if snapshot.layout.shards > 1 else ():
        field, text, _ = label(group, 0, 0, snapshot.layout.colon_fields)
        if group.startswith("CombinedField") and any(len(s.counts) > 1 for s in stats.values()):
            return False
        if "(" not in text or field not in snapshot.layout.fields:
            continue
        words = _WORD.findall(text)
        yield from term_stats.doc_freqs(snapshot, field, words)
        held = {snapshot.doc_freqs[field, word] for word in words} - {0}
        needed = {max(held, default=0)} if group.startswith("Synonym(") else held
        shown = (set(c.scored) for g, s in stats.items() if not g.tokens for c in s.counts)
        if any(counts <= held and not needed <= counts for counts in shown):
            return False
    return True


def _field(snapshot: Snapshot, field: str, tokens: list[str]) -> Plan[Similarity | None]:
    yield from term_stats.doc_freqs(snapshot, field, tokens)
    held = [token for token in tokens if snapshot.doc_freqs[field, token]]
    return (yield from probes.similarity(snapshot, field, held))


def _group(snapshot: Snapshot, leaf: Leaf) -> Plan[LeafStats]:
    """A leaf whose terms only the engine knows shows them in a hit of each shard."""
    query = _counting_field(snapshot, leaf.field, within(snapshot, leaf.field, leaf_dsl(leaf, 1.0)))
    body = probes.best_of_each_shard(snapshot, query, 1) | {"explain": True}
    hits = probes.marked_hits(snapshot, (yield from probes.asked(snapshot, body)))
    shown = [snapshot.verified([hit], opaque=True).forest.terms for hit in hits]
    if (
        len(
            {description.rpartition(" in ")[0] for t in shown[:1] for description in t.descriptions}
        )
        > 1
    ):
        raise Unmeasured(leaf)
    counts = {tuple(terms.n.astype(int).tolist()) for terms in shown}
    if not shown:
        return ABSENT
    return LeafStats(probes.similarity_of(shown[0]), tuple(Counts(n, n) for n in sorted(counts)))


def _blended(
    snapshot: Snapshot, stats: dict[Leaf, LeafStats], clauses: dict[Text, list[Leaf]], query: Json
) -> Plan[dict[Leaf, LeafStats]]:
    """Fuzzy and cross_fields terms borrow an n, which shows only in the explanation of a hit.

    A term may also stand in another clause. Several shards then agree on one n for it, which the
    whole query shows. One shard may keep the two apart or merge them, so both are possible.
    """
    held = {
        text: [leaf for leaf in some if stats.get(leaf, ABSENT).counts]
        for text, some in clauses.items()
    }
    fields = {leaf.field for some in held.values() for leaf in some}
    several = snapshot.layout.shards > 1
    for leaf in stats if several else ():
        if not leaf.tokens and fields & set(snapshot.layout.fields_behind(leaf.field)):
            raise Unmeasured(leaf)
    found = yield from together([_clause_counts(snapshot, *pair) for pair in held.items()])
    possible: dict[_Term, set[int]] = {}
    for shown in found:
        for term, counts in shown.items():
            possible.setdefault(term, set()).update(counts)
    inside = {leaf for some in held.values() for leaf in some}
    outside = {(leaf.field, t) for leaf in stats if leaf not in inside for t in leaf.tokens}
    uses = Counter(term for some in held.values() for term in {_term(leaf) for leaf in some})
    shared = [term for term in uses if uses[term] > 1 or term in outside]
    if several and shared:
        whole = yield from _shown_counts(snapshot, query, shared, nested=False)
        possible |= {term: set(counts) for term, counts in whole.items()}
    for term in outside.intersection(shared) if not several else ():
        possible.setdefault(term, set()).add(snapshot.doc_freqs[term])
    changed = {}
    for leaf, (similarity, own) in stats.items():
        if own and len(leaf.tokens) == 1 and _term(leaf) in possible:
            ways = tuple(Counts((n,), own[0].sent) for n in sorted(possible[_term(leaf)]))
            changed[leaf] = LeafStats(similarity, ways)
        elif own and leaf.tokens and several:
            pairs = zip(leaf.tokens, own[0].sent, strict=True)
            scored = tuple(max(possible.get((leaf.field, token), {n})) for token, n in pairs)
            changed[leaf] = LeafStats(similarity, (Counts(scored, own[0].sent),))
    return changed


def _clause_counts(
    snapshot: Snapshot, text: Text, leaves: list[Leaf]
) -> Plan[dict[_Term, list[int]]]:
    terms = Counter(_term(leaf) for leaf in leaves)
    shown = yield from _shown_counts(snapshot, to_dsl(text), list(terms), nested=True)
    for leaf in leaves if snapshot.layout.shards == 1 else ():
        if 0 < len(shown.get(_term(leaf), ())) < terms[_term(leaf)]:
            raise Unmeasured(leaf)  # one of its places in the clause has not shown
    return shown


def _shown_counts(
    snapshot: Snapshot, query: Json, terms: list[_Term], *, nested: bool
) -> Plan[dict[_Term, list[int]]]:
    """The n at each place that a term has in a hit. A term that is in no hit cannot score."""
    found: dict[_Term, list[int]] = {}
    while terms:
        choices = [snapshot.layout.term_query(*term) for term in terms]
        if not nested:
            choices = [within(snapshot, t[0], c) for t, c in zip(terms, choices, strict=True)]
        asked: Json = {"bool": {"must": query, "filter": {"bool": {"should": choices}}}}
        asked = within(snapshot, terms[0][0], asked) if nested else asked
        for field in {field for field, _ in terms}:
            asked = _counting_field(snapshot, field, asked)
        body = {"query": asked, "size": min(len(terms), _EXPLAINED_AT_ONCE), "explain": True}
        hits = (yield from probes.asked(snapshot, body))["hits"]["hits"]
        forest = snapshot.verified(hits, opaque=True).forest
        for term, counts in _by_hit(forest.terms, forest.owners.tolist()):
            if len(counts) > len(found.get(term, ())):
                found[term] = counts
        if len(left := [term for term in terms if term not in found]) == len(terms):
            break
        terms = left
    return found


def _by_hit(terms: Terms, owners: list[int]) -> list[tuple[_Term, list[int]]]:
    counts: dict[tuple[int, _Term], list[int]] = {}
    for owner, (field, token, plain), n in zip(owners, terms.labels, terms.n.tolist(), strict=True):
        if plain:
            counts.setdefault((owner, (field, token)), []).append(int(n))
    return [(term, found) for (_, term), found in counts.items()]


def _counting_field(snapshot: Snapshot, field: str, query: Json) -> Json:
    layout = snapshot.layout
    names = layout.fields_behind(field) if layout.shards > 1 else []
    return counting(query, [layout.term_query(name, NO_TERM) for name in names])


def _term(leaf: Leaf) -> _Term:
    return leaf.field, leaf.tokens[0]
