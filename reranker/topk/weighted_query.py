"""A query under one policy: its weights, and the queries that bound its scores."""

import math
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.index_wide import NEVER
from reranker.query.tree import (
    NOTHING,
    Bool,
    DisMax,
    Leaf,
    Node,
    Opaque,
    Wrapper,
    children,
    constant_score,
    rebuilt,
    to_dsl,
    walk,
)
from reranker.query.unmatched import unmatched_by
from reranker.scoring import tf
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.stats import fetch_policy_stats
from reranker.stats.snapshot import Snapshot
from reranker.topk.bounding_query import BoundingQuery, Unbounded
from reranker.topk.expansion import Expansion
from reranker.topk.rewriter import ALARM, TINY, Rewriter, factor_of, multiplies
from reranker.topk.weights import weigh

ZERO = TINY * 2**20  # below this, a score is made of TINY terms alone
_DRIFT = 1.01  # a decay moves with time
_LEAST_CLEAR_WEIGHT = 1e-4  # so far above ZERO that no length can bring it down there


class WeightedQuery:
    def __init__(
        self, policy: Policy, expansion: Expansion, stats: PolicyStats, rewriter: Rewriter
    ) -> None:
        self.policy, self.expansion, self.stats, self.rewriter = policy, expansion, stats, rewriter
        self.weights = rewriter.weights
        # All that score but the BM25 leaves.
        self.inner_nodes = [node for node in walk(expansion.tree) if not isinstance(node, Leaf)]
        self.commonest = 0  # the most documents that any one leaf may match
        self.needs_scripts, self.all_tight = False, True
        for weight in self.weights.values():
            if weight.doc_freq > self.commonest:
                self.commonest = weight.doc_freq
            if weight.policy < 0 or (weight.tf_change and weight.policy):
                self.needs_scripts = True
            self.all_tight &= weight.tight

    @cached_property
    def bound(self) -> BoundingQuery:
        """It scores a document 0 where the policy does."""
        return self.bounding(self.rewriter)

    @cached_property
    def picking(self) -> BoundingQuery:
        """The same, but with the documents that score 0 in the engine's order where it can."""
        if not self.keeps_order_of_zeros:
            return self.bound
        return self.bounding(replace(self.rewriter, zero=TINY))

    def bounding(self, rewriter: Rewriter) -> BoundingQuery:
        expansion = self.expansion
        if self.policy.scores_as_engine:
            return BoundingQuery(expansion.original)
        try:
            query, shift, tight = rewriter.write(expansion.tree)
        except Unbounded:
            return BoundingQuery(expansion.original, tight=False, bounded=False)
        return BoundingQuery(expansion.dsl(query), shift, tight)

    def scoring(self, least: float) -> Json:
        """A filter for the documents that `bound` gives at least that score."""
        return self.expansion.at_least(self.bound.query, least)

    def exact_query(self, *, zeros_in_order: bool = False) -> BoundingQuery | None:
        """A query that gives every ranked document its policy score plus a shift, if one does."""
        bound = self.picking if zeros_in_order else self.bound
        if not bound.tight:
            return None
        return BoundingQuery(
            self.with_unmatched(bound.query, bound.shift), bound.shift - self.offset
        )

    def with_unmatched(self, query: Json, score: float = 0.0) -> Json:
        if not self.policy.unmatched:
            return query
        return {"bool": {"should": [query, constant_score(self.unmatched, score)]}}

    @cached_property
    def as_engine(self) -> Json:
        """The expanded query with the engine's own weights, which must give its own scores."""
        weights = {n: replace(w, policy=w.engine, tf_change=None) for n, w in self.weights.items()}
        return self.expansion.dsl(Rewriter(weights).write(self.expansion.tree).query)

    @cached_property
    def unmatched(self) -> Json:
        return unmatched_by(self.expansion.source, self.expansion.original)

    @property
    def ranked(self) -> Json:
        """A filter for all the documents that the policy ranks."""
        if not self.policy.unmatched:
            return self.expansion.original
        return unmatched_by(self.expansion.source, NOTHING.clause)

    @cached_property
    def only_terms(self) -> bool:
        """Whether no clause brings a constant or a factor of its own into the score."""
        return all(
            isinstance(node, Bool | DisMax) or node is NEVER or node is NOTHING
            for node in self.inner_nodes
        )

    @cached_property
    def finished_by_engine(self) -> bool:
        """Whether its scores come from the engine, since an explanation may hide how they arise."""
        hiding = any(
            isinstance(n, Wrapper) and (n.scripted or n.kind == "nested") for n in self.inner_nodes
        )
        return hiding and not self.policy.scores_as_engine and self.bound.tight

    @cached_property
    def keeps_order(self) -> bool:
        """Whether the policy's order is the engine's, since it scales every term alike."""
        if self.policy.scores_as_engine:
            return True
        ratios = {w.policy / w.sent for w in self.weights.values()}
        unchanged = self.policy.only_reweights or ratios == {0}
        return len(ratios) == 1 and unchanged and self.keeps_order_of_zeros

    @cached_property
    def keeps_order_of_zeros(self) -> bool:
        return self.only_terms and all(
            w.tight
            and w.sent == w.engine
            and (w.policy == 0 or w.policy * leaf.boost > _LEAST_CLEAR_WEIGHT)
            for leaf, w in self.weights.items()
        )

    @cached_property
    def has_opaque(self) -> bool:
        return any(isinstance(node, Opaque) for node in self.inner_nodes)

    @cached_property
    def never_negative(self) -> bool:
        """Of the policy's scores. Only the leaves that we know can vouch for that."""
        positive = all(weight.policy >= 0 for weight in self.weights.values())
        return self.policy.scores_as_engine or (positive and not self.has_opaque)

    @cached_property
    def never_zero(self) -> bool:
        """Whether every match has a term, and so a score above 0 if none is weighted to nothing."""
        selects = any(isinstance(n, Bool) and (n.filter or n.must_not) for n in self.inner_nodes)
        return self.only_terms and self.never_negative and not selects

    def most_if_means_err(self, score: float) -> float:
        """What a document that scores no more than this can reach, if the estimated means err."""
        if not self.stats.has_estimates or score == -math.inf:
            return score
        doubtful = [mean for mean in self.stats.means.values() if not mean.exact]
        most = math.inf
        if self.only_terms and self.policy.tf == tf.bm25 and self.all_tight:
            erring = ((leaf, w) for leaf, w in self.weights.items() if w.if_mean_errs)
            most = score + sum(leaf.boost * (max(w.if_mean_errs) - w.policy) for leaf, w in erring)
        scripted = any(isinstance(node, Wrapper) and node.scripted for node in self.inner_nodes)
        if self.never_negative and not scripted and all(mean.value > 0 for mean in doubtful):
            # No score then grows by a larger factor than a weight does.
            most = min(most, max(score, 0) * max(1 + mean.error / mean.value for mean in doubtful))
        return most

    @property
    def offset(self) -> float:
        """What every document gets, where a library pays for the terms that it lacks."""
        return 0.0 if self.policy.only_reweights else self._paid_to_all

    @cached_property
    def _paid_to_all(self) -> float:
        offset = 0.0
        for leaf, weight in self.weights.items():
            change, live = weight.tf_change, self.stats.live_counts.get(leaf.field)
            deleted = live and live.doc_freq is not None and leaf.tokens[0] not in live.doc_freq
            if change and not deleted:
                offset += leaf.boost * weight.policy * change.tf.paid_to_all(change.k1)
        if offset and not (
            self.only_terms and not any(isinstance(n, DisMax) for n in self.inner_nodes)
        ):
            raise UnsupportedError(
                f"{self.policy} pays for the terms that a document lacks, which has a meaning only "
                f"in a sum of terms. Use {self.policy.formula}."
            )
        return offset


def weighted(
    snapshot: Snapshot, policy: Policy, expansion: Expansion, stats: PolicyStats | None = None
) -> Plan[WeightedQuery]:
    stats = stats or PolicyStats()
    if policy.stop:
        expansion = yield from _without_stop_words(snapshot, policy, expansion)
    weights = yield from weigh(snapshot, policy, expansion.leaves, stats)
    reweights = policy.only_reweights and policy.k1_plus_one is None
    rewriter = Rewriter(
        weights,
        below_engine=reweights and policy.idf.below_lucene,
        absent=ALARM if snapshot.guessed else 1.0,
        scripts=snapshot.index_cache.runs_scripts,
    )
    query = WeightedQuery(policy, expansion, stats, rewriter)
    if rewriter.scripts and query.needs_scripts:
        most_factors = {}
        for node, asked in _multiplying(expansion.tree, rewriter):
            hits = yield from snapshot.hits({"query": asked, "size": 1})
            most_factors[node] = _DRIFT * hits[0]["_score"] if hits else 1.0
        query.rewriter = replace(rewriter, most_factors=most_factors)
    return query


def _multiplying(node: Node, rewriter: Rewriter) -> Iterator[tuple[Wrapper, Json]]:
    """Each wrapper whose factor may meet a negative score, and a query that scores that factor."""
    for child in children(node):
        for wrapper, query in () if isinstance(child, Leaf) else _multiplying(child, rewriter):
            if isinstance(node, Wrapper) and node.kind == "nested":
                query = {
                    "nested": {"path": node.options["path"], "query": query, "score_mode": "max"}
                }
            yield wrapper, query
    if isinstance(node, Wrapper) and multiplies(node) and not node.scripted:
        weights = (rewriter.weights.get(leaf) for leaf in walk(node) if isinstance(leaf, Leaf))
        if any(weight and weight.policy < 0 for weight in weights):
            yield node, factor_of(node)


def _without_stop_words(
    snapshot: Snapshot, policy: Policy, expansion: Expansion
) -> Plan[Expansion]:
    if expansion.by_engine or any(len(leaf.tokens) != 1 for leaf in expansion.leaves):
        raise UnsupportedError(
            "Stop words can only be dropped from term, match and multi_match queries "
            "without synonyms or phrases. Remove them from the query itself."
        )
    stop = {}
    for field in filter(policy.covers, {leaf.field for leaf in expansion.leaves}):
        stop[field] = yield from fetch_policy_stats.stop_tokens(snapshot, policy, field)
    leaves = {n: s for n, s in expansion.leaves.items() if n.tokens[0] not in stop.get(n.field, ())}

    def pruned(node: Node) -> Node:
        if isinstance(node, Leaf):
            return node if node in leaves else NOTHING
        if isinstance(node, Bool) and all(isinstance(child, Leaf) for child in children(node)):
            must, should = ([n for n in some if n in leaves] for some in (node.must, node.should))
            if not (node.filter or node.must_not):  # the words of one match
                if len(left := must + should) == 1 < len(children(node)):
                    return left[0]  # a match of one word has no minimum_should_match
                kept = replace(node, must=tuple(must), should=tuple(should))
                return kept if must or should else NOTHING
        return rebuilt(node, pruned)

    tree = pruned(expansion.tree)
    return replace(expansion, original=expansion.dsl(to_dsl(tree)), tree=tree, leaves=leaves)
