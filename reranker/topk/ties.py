"""Proves that many documents have the very same policy score, without reading them."""

from collections.abc import Iterator

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.index_wide import NEVER
from reranker.query.tree import (
    NOTHING,
    Bool,
    Constant,
    Leaf,
    Node,
    Wrapper,
    children,
    constant_score,
    leaf_dsl,
    to_dsl,
)
from reranker.topk.rewriter import factor_of
from reranker.topk.scorer import Scorer
from reranker.topk.weighted_query import WeightedQuery

SMALL_BAND = 100  # documents; reading so few costs less than a proof


def band_around(query: WeightedQuery, score: float) -> Json:
    """A filter for the documents that a tight bound cannot tell from this policy score."""
    lower, upper = map(query.scoring, (query.bound.least_for(score), query.bound.most_for(score)))
    return {"bool": {"filter": lower, "must_not": upper}}


def is_tie_at_zero(query: WeightedQuery, score: float) -> bool:
    """Whether the band around this score holds just the documents whose terms count for nothing."""
    return score == 0 and query.never_negative and query.bound.bounded


def is_one_tie(scorer: Scorer, band: Json, score: float) -> Plan[bool]:
    """It is if each input of the score has the same least and greatest value in the band."""
    query = scorer.query
    if is_tie_at_zero(query, score):
        return True
    if not query.bound.tight or scorer.pools_counts:  # then no search could order the tie
        return False
    inputs = [query.expansion.original]
    if not query.policy.scores_as_engine:
        inputs = [*map(query.expansion.dsl, _inputs(query, query.expansion.tree))]
    bodies = [
        {
            "query": {"bool": {"filter": band, "should": clause}},
            "size": 1,
            "sort": {"_score": order},
            "track_scores": True,
        }
        for clause in inputs
        for order in ("asc", "desc")
    ]
    ends = [
        hits[0]["_score"] if hits else None
        for hits in (yield from together([*map(scorer.hits, bodies)]))
    ]
    return ends[::2] == ends[1::2]


def _inputs(query: WeightedQuery, node: Node) -> Iterator[Json]:
    """Clauses whose scores together settle the policy's."""
    if isinstance(node, Leaf):
        weight = query.weights.get(node)
        if weight and weight.policy:
            yield query.rewriter.write(node).query if weight.tf_change else leaf_dsl(node, 1.0)
        elif weight and not query.never_negative:  # its 0 may be the best of a dis_max
            yield constant_score(leaf_dsl(node, 1.0), 1.0)
    elif isinstance(node, Constant):
        yield from () if node is NEVER or node is NOTHING else [to_dsl(node)]
    elif isinstance(node, Wrapper) and (node.scripted or node.kind == "nested"):
        yield query.rewriter.write(node).query
    else:
        if isinstance(node, Wrapper):
            yield factor_of(node)
        elif isinstance(node, Bool) and node.has_conditions:
            yield constant_score(to_dsl(node), 1.0)
        for child in children(node):
            yield from _inputs(query, child)
