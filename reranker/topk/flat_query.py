"""Writes a choice of terms with negative IDFs as one disjunction, for a search with a `Rider`.

That search scores every match, which the engine does fastest where no clause is required.
"""

import math
from typing import NamedTuple

from reranker.query.tree import MATCH_ALL, Bool, Leaf, Lump, constant_score, leaves_of, to_dsl
from reranker.stats.snapshot import Snapshot
from reranker.topk.bounding_query import BoundingQuery
from reranker.topk.rewriter import Rewriter
from reranker.topk.weighted_query import WeightedQuery


class Flat(NamedTuple):
    bound: BoundingQuery
    matches_all: bool  # a document with none of the terms is a hit too, whose policy score is 0


def flat_query(snapshot: Snapshot, query: WeightedQuery, rewriter: Rewriter) -> Flat | None:
    """None unless the query is such a choice, in one field."""
    tree = query.expansion.tree
    if not isinstance(tree, Bool) or tree.has_conditions or query.inner_nodes != [tree]:
        return None
    leaves = leaves_of(tree)
    negative = [*filter(rewriter.is_negated, leaves)]
    if not negative or any(leaf.clause or leaf.field != leaves[0].field for leaf in leaves):
        return None
    others = [leaf for leaf in leaves if leaf not in negative]
    clauses = [rewriter.write(leaf).query for leaf in others]
    # A match with no negative term needs the shift too. Giving it to all spares finding those.
    matches_all = _likely_unmatched(snapshot, query, negative[0]) < 1
    script, shift, _ = rewriter.negated(negative, [constant_score(MATCH_ALL, 0.0)] * matches_all)
    clauses.append(script)
    if others and not matches_all:
        only_others = Bool(filter=(Lump(tuple(others)),), must_not=tuple(negative))
        clauses.append(constant_score(to_dsl(only_others), shift))
    return Flat(BoundingQuery({"bool": {"should": clauses}}, shift), matches_all)


def _likely_unmatched(snapshot: Snapshot, query: WeightedQuery, leaf: Leaf) -> float:
    """The documents without the leaf's field, and those expected to lack every term in it."""
    N = snapshot.totals[leaf.field].documents
    lacking = N * math.prod(1 - weight.doc_freq / N for weight in query.weights.values())
    return max(snapshot.documents - N, 0) + lacking
