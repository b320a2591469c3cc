"""A script scores every match, so it pays to try the few documents with a rare term first."""

import math
from typing import NamedTuple

from reranker.cluster.plan import Json
from reranker.query.tree import constant_score, leaf_dsl
from reranker.topk.bounding_query import MARGIN
from reranker.topk.weighted_query import WeightedQuery

FEWEST_TO_SPARE = 10_000  # matches; a script scores fewer in less time than a second search takes
_MOST_LEAVES = 200  # each may then stand five times, and an engine may allow only 1,024 clauses
_USUAL_TF = 0.5  # as a share of the highest


class Shortlist(NamedTuple):
    filter: Json
    ceiling: float  # no other document can score more

    def narrowed(self, query: Json) -> Json:
        return {"bool": {"must": query, "filter": self.filter}}


def shortlist(query: WeightedQuery, wanted: int, cut: float | None = None) -> Shortlist | None:
    """The shortest one that can hold a top with this least score, which by default is a guess."""
    if not (query.needs_scripts and query.only_terms and query.rewriter.scripts):
        return None
    weights, commonest = query.weights, query.commonest
    if commonest < FEWEST_TO_SPARE or len(query.expansion.leaves) > _MOST_LEAVES:
        return None
    highest = {leaf: leaf.boost * weight.highest for leaf, weight in weights.items()}
    rare = sorted((n for n in weights if highest[n] > 0), key=lambda n: weights[n].doc_freq)
    least = held = 0  # of the rarest terms that can fill the top
    while held < wanted and least < len(rare):
        held, least = held + weights[rare[least]].doc_freq, least + 1
    if held < wanted:
        return None
    if cut is None:
        cut = _USUAL_TF * (highest[rare[least - 1]] + sum(min(h, 0) for h in highest.values()))
    ceiling = 0.0
    while rare and (
        2 * weights[rare[-1]].doc_freq > commonest
        or (len(rare) > least and ceiling + highest[rare[-1]] < cut)
    ):
        ceiling += highest[rare.pop()]
    too_long = sum(weights[leaf].doc_freq for leaf in rare) > commonest  # to pay for its filter
    if len(rare) < least or too_long or ceiling == math.inf:
        return None
    absent = [leaf for leaf in query.expansion.leaves if leaf not in weights]
    having = {"bool": {"should": [leaf_dsl(n, 1.0) for n in [*rare, *absent]]}}
    return Shortlist(having, ceiling * (1 + MARGIN))  # with k1 = 0, documents reach it and tie


def still_counting(query: Json, counted: Json) -> Json:
    """A narrowed query whose total is that of `counted`. The added documents score 0."""
    return {"bool": {"should": [query, constant_score(counted, 0)]}}
