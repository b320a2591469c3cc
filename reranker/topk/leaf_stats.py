"""The statistics that each leaf of a query is scored with."""

from itertools import starmap

from msgspec import Struct

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.index_wide import counting
from reranker.query.tree import Leaf, leaf_dsl
from reranker.scoring.forest import Terms
from reranker.scoring.labels import label
from reranker.stats import probes, term_stats
from reranker.stats.layout import Layout
from reranker.stats.probes import NO_IDF, Similarity, counting_fields, within
from reranker.stats.snapshot import Snapshot
from reranker.topk.uncounted import words_of


class Counts(Struct, frozen=True):
    """n for each IDF that a leaf adds up: one for a term, and one for each word of a phrase."""

    scored: tuple[int, ...]  # in the user's query
    sent: tuple[int, ...]  # in a query of our leaves, where no n is blended


class LeafStats(Struct, frozen=True):
    similarity: Similarity
    counts: tuple[Counts, ...]  # none if no document has it; several if that depends on the shard


ABSENT = LeafStats(NO_IDF, ())


class Unmeasured(Exception):
    """We cannot tell which n a leaf is scored with."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf


def of(snapshot: Snapshot, leaves: list[Leaf], counters: list[Json]) -> Plan[dict[Leaf, LeafStats]]:
    """For each leaf but those that score a constant, as if none were blended.

    `counters` stand beside the leaves in any query of them.
    """
    tokens: dict[str, list[str]] = {}
    groups = []
    for leaf in leaves:
        if leaf.tokens:
            tokens.setdefault(leaf.field, []).extend(leaf.tokens)
        else:
            groups.append(leaf)
    similarities = yield from together([_field(snapshot, *pair) for pair in tokens.items()])
    by_field = dict(zip(tokens, similarities, strict=True))
    stats: dict[Leaf, LeafStats] = {}
    if groups:
        found = yield from together([_synonyms(snapshot, g, leaves, counters) for g in groups])
        stats |= {g: s for g, s in zip(groups, found, strict=True) if not _scores_a_constant(s)}
    for leaf in leaves:
        n: tuple[int, ...] = ()
        for token in leaf.tokens:
            n += (snapshot.doc_freqs[leaf.field, token],)
        similarity = by_field.get(leaf.field)
        if leaf.clause and similarity is NO_IDF:
            similarity = snapshot.state.when_expanded.get(leaf.field, NO_IDF)
        if n and not (similarity and all(n)):
            stats[leaf] = ABSENT
        elif n and similarity and similarity is not NO_IDF:
            stats[leaf] = LeafStats(similarity, (Counts(n, n),))
    return stats


def field_counters(layout: Layout, leaves: list[Leaf]) -> list[Json]:
    """No query may name the subfields that Elasticsearch makes, so there a leaf counts itself."""
    unnamed = [n.clause for n in leaves if n.clause and not layout.fields_behind(n.field)]
    return layout.field_counters(leaf.field for leaf in leaves) + unnamed * (layout.shards > 1)


def _scores_a_constant(stats: LeafStats) -> bool:
    return bool(stats.counts) and stats.similarity is NO_IDF


def are_index_wide(
    snapshot: Snapshot, stats: dict[Leaf, LeafStats], groups: list[str]
) -> Plan[bool]:
    """Lucene weighs a group of synonyms by the members that the shard itself holds."""
    for leaf, found in stats.items():
        if leaf.synonyms and snapshot.layout.predictable(leaf.field):
            yield from term_stats.doc_freqs(snapshot, leaf.field, leaf.synonyms)
            n = max(snapshot.doc_freqs[leaf.field, member] for member in leaf.synonyms)
            if any(counts.sent != (n,) for counts in found.counts):
                return False
    for group in groups:
        field, text, _ = label(group, 0, 0, snapshot.layout.colon_fields)
        if group.startswith("CombinedField") and any(len(s.counts) > 1 for s in stats.values()):
            return False
        if "(" not in text or field not in snapshot.layout.fields:
            continue
        words = [word for _, word in words_of(snapshot.layout, group)]
        yield from term_stats.doc_freqs(snapshot, field, words)
        held = {snapshot.doc_freqs[field, word] for word in words} - {0}
        needed = {max(held, default=0)} if group.startswith("Synonym(") else held
        shown = (set(c.sent) for g, s in stats.items() if not g.tokens for c in s.counts)
        if any(counts <= held and not needed <= counts for counts in shown):
            return False
    return True


def _field(snapshot: Snapshot, field: str, tokens: list[str]) -> Plan[Similarity | None]:
    yield from term_stats.doc_freqs(snapshot, field, tokens)
    held = (token for token in tokens if snapshot.doc_freqs[field, token])
    return (yield from probes.similarity(snapshot, field, held))


def _synonyms(
    snapshot: Snapshot, leaf: Leaf, leaves: list[Leaf], counters: list[Json]
) -> Plan[LeafStats]:
    """A group has the n of its commonest member, on every shard that holds that one."""
    field, members = leaf.field, list(leaf.synonyms)
    if members and snapshot.trusts_cache and snapshot.layout.predictable(field):
        similarity = yield from _field(snapshot, field, members)
        counts = [snapshot.doc_freqs[field, member] for member in members]
        n = max(counts)
        alike = snapshot.layout.shards == 1
        if not alike:
            by_shard, _ = yield from term_stats.by_shard(snapshot, field, members)
            alike = bool(by_shard[:, counts.index(n)].all())
        if alike and similarity and n:
            return LeafStats(similarity, (Counts((n,), (n,)),))
    return _group(leaf, [*(yield from _alone(snapshot, leaf, leaves, counters)).values()])


def _group(leaf: Leaf, shown: list[Terms]) -> LeafStats:
    """A leaf whose terms only the engine knows shows them in a hit of each shard."""
    if not shown:
        return ABSENT
    if len(set(_names(shown[0]))) > 1:
        raise Unmeasured(leaf)
    counts = sorted({_counts(terms) for terms in shown})
    return LeafStats(probes.similarity_of(shown[0]), tuple(Counts(n, n) for n in counts))


def pooled(
    snapshot: Snapshot, leaf: Leaf, stats: dict[Leaf, LeafStats], query: Json, counters: list[Json]
) -> Plan[LeafStats]:
    """A group's statistics in a query whose other clauses may lend its terms another n."""
    holders = {"post_filter": within(snapshot, leaf.field, leaf_dsl(leaf, 1.0))}
    plans = [_alone(snapshot, leaf, list(stats), counters), _shown(snapshot, query, holders)]
    alone, among = yield from together(plans)
    counts = set()
    for shard in alone.keys() & among.keys():
        sent, name = _counts(alone[shard]), _names(alone[shard])[0]
        rows = zip(_names(among[shard]), _counts(among[shard]), strict=True)
        scored = tuple(n for its_name, n in rows if its_name == name)
        if len(scored) < len(sent):
            raise Unmeasured(leaf)
        counts.add((scored[: len(sent)], sent))
    ways = tuple(starmap(Counts, sorted(counts)))
    return LeafStats(stats[leaf].similarity, ways or stats[leaf].counts)


def _alone(
    snapshot: Snapshot, leaf: Leaf, leaves: list[Leaf], counters: list[Json]
) -> Plan[dict[str, Terms]]:
    """A shard that cuts a prefix short of a term counts it only if another leaf has it."""
    query = within(snapshot, leaf.field, leaf_dsl(leaf, 1.0))
    if snapshot.layout.shards > 1:
        others = [leaf_dsl(n, 1.0) for n in leaves if n.field == leaf.field and n is not leaf]
        query = counting(query, others + counters)
    return _shown(snapshot, counting_fields(snapshot, [leaf.field], query), {})


def _shown(snapshot: Snapshot, query: Json, options: Json) -> Plan[dict[str, Terms]]:
    """The terms of each shard's best hit."""
    body = probes.best_of_each_shard(snapshot, query, 1) | options | {"explain": True}
    hits = probes.marked_hits(snapshot, (yield from probes.asked(snapshot, body)))
    return {hit["_shard"]: snapshot.verified([hit], opaque=True).forest.terms for hit in hits}


def _names(terms: Terms) -> list[str]:
    """The query that each term is part of, as Lucene prints it."""
    return [description.rpartition(" in ")[0] for description in terms.descriptions]


def _counts(terms: Terms) -> tuple[int, ...]:
    return tuple(terms.n.astype(int).tolist())
