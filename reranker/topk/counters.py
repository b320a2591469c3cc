"""Clauses that match nothing, and make every shard count all of the user's query."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from reranker.cluster.plan import Json
from reranker.query.index_wide import counting, counting_first
from reranker.query.tree import Node, Opaque, Text, leaves_of, to_dsl
from reranker.stats.probes import scoring_term
from reranker.stats.snapshot import Snapshot
from reranker.topk import leaf_stats
from reranker.topk.rewritten import Rewritten
from reranker.topk.scoring_query import named_field_counters
from reranker.topk.uncounted import Term, dropped_words, terms_of_leaves


class Counters(Struct, frozen=True):
    last: list[Json] = []
    first: list[Json] = []  # of terms that keep a blended count on the shards that give them one

    def around(self, query: Json) -> Json:
        return counting_first(counting(query, self.last), self.first)


def counters_for(snapshot: Snapshot, split: Node, found: Mapping[Text, Rewritten]) -> Counters:
    """`found` has the terms of each text that is left in `split`."""
    layout = snapshot.layout
    if layout.shards == 1:
        return Counters()
    leaves = [n for tree in (split, *(one.tree for one in found.values())) for n in leaves_of(tree)]
    if not (found or any(leaf.clause for leaf in leaves)):
        return Counters()
    last = leaf_stats.field_counters(layout, leaves)
    if any(isinstance(one.tree, Opaque) for one in found.values()):
        last += named_field_counters(split, layout)
    if not snapshot.most_leaves:  # the engine has no room for more
        return Counters(last)
    # Counting a term as itself would take the place of its blended count.
    blended = (n for one in found.values() if one.blended for n in leaves_of(one.tree))
    taken = set(terms_of_leaves(leaf for leaf in blended if len(leaf.tokens) == 1))
    plain = (leaf for leaf in leaves if taken.isdisjoint(terms_of_leaves([leaf])))
    words = dropped_words(split, {text: one.blended.values() for text, one in found.items()})
    last += [*term_counters(snapshot, terms_of_leaves(plain)), *map(to_dsl, words)]
    dropped = sorted(term for one in found.values() for term in one.uncounted)
    return Counters(last, term_counters(snapshot, dropped))


def term_counters(snapshot: Snapshot, terms: Iterable[Term]) -> list[Json]:
    return [scoring_term(snapshot, *term) for term in dict.fromkeys(terms)]
