"""Picks and scores hits in one search, for a query that only adds up and chooses among its leaves.

The reply gives each leaf's score by name. That score is `weight * f / (f + norm)`, with a whole f
and one of Lucene's 256 lengths, so only the right statistics fit it. The leaves must also add up
to the score of the user's own query, which the same search reports. An explanation tells the same
at twice the cost, and serves where the engine names no scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import nan

import numpy as np

from reranker.cluster.plan import Json, Plan
from reranker.errors import RejectedQueryError
from reranker.query.index_wide import NEVER
from reranker.query.tree import NOTHING, Bool, Constant, DisMax, Leaf, Node, children
from reranker.scoring import parity
from reranker.scoring.bm25 import stored_length
from reranker.scoring.idf import Floats
from reranker.scoring.rescoring import Verified, denoised
from reranker.stats import fetch_policy_stats
from reranker.stats.snapshot import IndexChanged
from reranker.topk.bounding_query import MARGIN, BoundingQuery
from reranker.topk.rewriter import TINY, Rewriter
from reranker.topk.scorer import Candidate, Scorer
from reranker.topk.scoring_query import with_names_of
from reranker.topk.weighted_query import ZERO
from reranker.topk.weights import LengthNorm, weigh

_NAMED_SCORES = {"include_named_queries_score": "true"}
_OURS = "\x1f"  # starts our names, to keep them apart from the user's
_ORIGINAL = f"{_OURS}q"
_TF_TOLERANCE = 4e-7  # the engine's float32 steps, and our boost's rounding


class _NoFit(Exception):
    """The named scores fit no frequency and length that we try."""


class _OtherQuery(Exception):
    """Our leaves do not add up to the score of the user's query."""


@dataclass
class OneTrip:
    scorer: Scorer
    batched: bool  # _msearch takes no named scores

    @property
    def possible(self) -> bool:
        return self.scorer.policy.scores_as_engine or self._by_name or self._by_explanation

    @cached_property
    def bound(self) -> BoundingQuery:
        query = self.scorer.query
        return query.bounding(self._rewriter) if self._by_name else self._unnamed

    def search(
        self, body: Json, narrowed: Json | None
    ) -> Plan[tuple[Json, list[Candidate]] | None]:
        """The reply and its hits' scores; None if this way turns out not to serve.

        `narrowed` is a filter that the hits must pass, though the total counts every match.
        """
        scorer, snapshot = self.scorer, self.scorer.snapshot
        if scorer.policy.scores_as_engine:
            body = body | {"query": self.bound.query, "explain": True}
            reply = yield from snapshot.search(body, index_wide=scorer.index_wide)
            return reply, (yield from scorer.rescored(reply["hits"]["hits"]))
        if self._by_name and snapshot.index_cache.names_scores:
            try:
                query = self._query(self.bound, narrowed, body, _ORIGINAL)
                reply = yield from snapshot.search(body | {"query": query}, params=_NAMED_SCORES)
                return reply, (yield from self._from_names(_scored(reply, narrowed)))
            except RejectedQueryError as error:
                if "include_named_queries_score" not in str(error):
                    raise
                snapshot.index_cache.names_scores = False
            except _OtherQuery:
                return None  # its own explanation will show why
            except _NoFit:
                pass
        if not self._by_explanation:
            return None
        query = self._query(self._unnamed, narrowed, body, None)
        reply = yield from snapshot.search(body | {"query": query, "explain": True})
        return reply, (yield from self._from_explanations(_scored(reply, narrowed)))

    def _query(
        self, bound: BoundingQuery, narrowed: Json | None, body: Json, name: str | None
    ) -> Json:
        original, query = self.scorer.query.expansion.original, bound.query
        if narrowed:
            query = {"bool": {"must": query, "filter": narrowed}}
            if body.get("track_total_hits"):
                query = {
                    "bool": {
                        "should": [query, {"constant_score": {"filter": original, "boost": 0}}]
                    }
                }
        return with_names_of(
            {"bool": {"must": original, "_name": name}} if name else original, query
        )

    @cached_property
    def _by_name(self) -> bool:
        scorer, query = self.scorer, self.scorer.query
        if self.batched or not scorer.snapshot.index_cache.names_scores or not self._is_simple:
            return False
        # Several shards would score the user's own query with the counts of ours.
        blended = any(weight.sent != weight.engine for weight in query.weights.values())
        return scorer.policy.only_reweights and not (blended and scorer.snapshot.layout.shards > 1)

    @cached_property
    def _by_explanation(self) -> bool:
        """Its leaves are told apart by their terms, so each must be one, and stand once."""
        leaves = self.scorer.query.expansion.leaves
        terms = {(leaf.field, leaf.tokens) for leaf in leaves if len(leaf.tokens) == 1}
        return self._is_simple and self.scorer.query.only_terms and len(terms) == len(leaves)

    @cached_property
    def _is_simple(self) -> bool:
        query = self.scorer.query
        plain = all(isinstance(node, Leaf | Bool | DisMax | Constant) for node in query.nodes)
        scripted = any(w.policy < 0 or w.tf_change for w in query.weights.values())
        tight = all(w.tight for w in query.weights.values()) and (not scripted or query.bound.tight)
        return plain and tight and not query.policy.scores_as_engine

    @cached_property
    def _unnamed(self) -> BoundingQuery:
        return self.scorer.query.bounding(replace(self.scorer.query.rewriter, zero=TINY))

    @cached_property
    def _columns(self) -> dict[Node, int]:
        """The weighted leaves, then whatever else the score depends on."""
        query = self.scorer.query
        others = [
            node
            for node in query.nodes
            if (isinstance(node, Leaf) and node not in query.weights)
            or (isinstance(node, Constant) and node is not NEVER and node is not NOTHING)
            or (isinstance(node, Bool) and node is not query.expansion.tree and _selects(node))
        ]
        return {node: column for column, node in enumerate([*query.weights, *others])}

    @cached_property
    def _rewriter(self) -> Rewriter:
        names = {node: f"{_OURS}{column}" for node, column in self._columns.items()}
        return replace(self.scorer.query.rewriter, zero=TINY, names=names)

    def _from_names(self, hits: list[Json]) -> Plan[list[Candidate]]:
        if not hits:
            return []
        scorer, weights, rewriter = self.scorer, self.scorer.query.weights, self._rewriter
        named = [hit.get("matched_queries", {}) for hit in hits]
        if isinstance(named[0], list):
            scorer.snapshot.index_cache.names_scores = False
            raise _NoFit
        names = [*rewriter.names.values(), _ORIGINAL]
        table = np.array([[scores.get(name, nan) for name in names] for scores in named], float)
        held = ~np.isnan(table)
        leaves = len(weights)
        for node, column in self._columns.items():
            if column >= leaves and isinstance(node, Leaf) and held[:, column].any():
                raise IndexChanged
        sent = [leaf.boost * rewriter.scale(leaf) * weight.sent for leaf, weight in weights.items()]
        tfs = self._fitted(table[:, :leaves] / sent)
        rows = [[leaf.boost * w.engine for leaf, w in weights.items()]]
        rows.append([leaf.boost * w.policy for leaf, w in weights.items()])
        for stats in scorer.erring_means:
            other = yield from weigh(
                scorer.snapshot, scorer.policy, scorer.query.expansion.leaves, stats
            )
            rows.append([leaf.boost * weight.policy for leaf, weight in other.items()])
        values = np.repeat(table[None], len(rows), axis=0)
        values[:, :, :leaves] = tfs * np.array(rows)[:, None, :]
        totals = self._total(self.scorer.query.expansion.tree, values)
        if parity.differing(totals[0], table[:, -1]):
            raise _OtherQuery if scorer.snapshot.fresh else IndexChanged
        shown = held[:, :leaves].any(axis=0).tolist()
        yield from scorer.confirm(
            (leaf.field, t)
            for leaf, seen in zip(weights, shown, strict=True)
            if seen
            for t in leaf.tokens
        )
        return self._candidates([*map(_without_our_names, hits)], table[:, -1], totals[1:])

    def _fitted(self, tfs: Floats) -> Floats:
        """Each leaf's TF in full precision, from the nearest that its field's statistics allow."""
        query, totals = self.scorer.query, self.scorer.snapshot.totals
        by_field: dict[tuple[float, float, float], list[int]] = {}
        for column, leaf in enumerate(query.weights):
            k1, b, _ = query.expansion.leaves[leaf].similarity
            by_field.setdefault((k1, b, totals[leaf.field].average), []).append(column)
        fitted = np.empty_like(tfs)
        for settings, columns in by_field.items():
            possible, between = _possible_tfs(*settings)
            fitted[:, columns] = possible[np.searchsorted(between, tfs[:, columns])]
        if (np.abs(fitted - tfs) > _TF_TOLERANCE).any():
            raise _NoFit
        return np.where(np.isnan(tfs), nan, fitted)

    def _from_explanations(self, hits: list[Json]) -> Plan[list[Candidate]]:
        if not hits:
            return []
        scorer, query = self.scorer, self.scorer.query
        verified = scorer.snapshot.verified(hits, opaque=True)
        terms = verified.forest.terms
        by_term = {
            (leaf.field, leaf.tokens[0]): (at, leaf) for at, leaf in enumerate(query.weights)
        }
        counts, boosts, columns = [], [], []
        for name, token, _ in terms.labels:
            if (name, token) not in by_term:
                raise IndexChanged
            column, leaf = by_term[name, token]
            similarity, (found,) = query.expansion.leaves[leaf]
            counts.append((found.sent[0], found.scored[0]))
            boosts.append(leaf.boost * similarity.factor)
            columns.append(column)
        sent, scored = np.array(counts, dtype=float).reshape(-1, 2).T
        if (sent != terms.n).any():
            raise IndexChanged
        terms = replace(terms, boost=np.array(boosts), n=scored, known_labels=terms.labels)
        as_asked = Verified(hits, replace(verified.forest, terms=terms), verified.engine_scores)
        yield from fetch_policy_stats.for_hits(
            scorer.snapshot, scorer.policy, as_asked, query.stats
        )
        rows = [as_asked.term_scores(scorer.policy, s) for s in (query.stats, *scorer.erring_means)]
        values = np.full((len(rows) + 1, len(hits), len(self._columns)), nan)
        values[:, verified.forest.owners, columns] = [terms.engine_scores(), *rows]
        totals = self._total(query.expansion.tree, values, named=False)
        yield from scorer.confirm(label[:2] for label in terms.labels)
        hits = [hit | {"_explanation": None} for hit in hits]
        try:
            return self._candidates(hits, totals[0].astype(np.float32), totals[1:])
        except _NoFit:
            raise IndexChanged from None

    def _total(self, node: Node, values: Floats, *, named: bool = True) -> Floats:
        """A node's score by way of scoring and by hit, from the columns. NaN is no match."""
        below = [child for child in children(node) if child is not NEVER and child is not NOTHING]
        if not below:
            column = self._columns.get(node)
            return np.full(values.shape[:2], nan) if column is None else values[:, :, column]
        if all(isinstance(child, Leaf | Constant) for child in below):
            parts = values[:, :, [self._columns[child] for child in below]]
        else:
            parts = np.stack([self._total(child, values, named=named) for child in below], axis=2)
        missing = np.isnan(parts)
        total: Floats = np.where(missing, 0.0, parts).sum(axis=2)
        if isinstance(node, DisMax):
            best: Floats = np.fmax.reduce(parts, axis=2)
            return best + node.tie_breaker * (total - best)
        if node is self.scorer.query.expansion.tree:
            return total
        by_name = named and node in self._columns
        unmatched = np.isnan(values[:, :, self._columns[node]]) if by_name else missing.all(axis=2)
        return np.where(unmatched, nan, total)

    def _candidates(self, hits: list[Json], engine: Floats, ours: Floats) -> list[Candidate]:
        scores, *others = denoised(np.ascontiguousarray(ours)).tolist()
        shift = self.bound.shift
        for hit, score in zip(hits, scores, strict=True):
            if not abs(hit["_score"] - shift - score) <= MARGIN * (hit["_score"] + shift) + ZERO:
                raise _NoFit
        return [
            Candidate(score, engine_score, hit, True, erring)
            for hit, score, engine_score, *erring in zip(
                hits, scores, engine.tolist(), *others, strict=True
            )
        ]


def _scored(reply: Json, narrowed: Json | None) -> list[Json]:
    """The hits, less those that were only there to be counted."""
    return [hit for hit in reply["hits"]["hits"] if hit["_score"] or not narrowed]


def _selects(node: Bool) -> bool:
    """Whether it may fail to match though one of its leaves does."""
    return bool(node.must or node.filter or node.must_not or node.options)


def _without_our_names(hit: Json) -> Json:
    hit = dict(hit)
    if theirs := [name for name in hit.pop("matched_queries") if name[:1] != _OURS]:
        hit["matched_queries"] = theirs
    return hit


_LENGTHS = sorted({stored_length(int(1.04**power)) for power in range(300)} | {*range(1, 41)})
_FREQ, _LENGTH = np.array(
    [
        (freq, length)
        for length in _LENGTHS
        for freq in range(1, 16 if length == 1 else min(length, 5 + length // 4, 128) + 1)
    ],
    dtype=float,
).T


@lru_cache(maxsize=64)
def _possible_tfs(k1: float, b: float, average: float) -> tuple[Floats, Floats]:
    """The TF of each likely frequency and length, in order, and the points midway between them.

    Fewer values make a chance fit rarer. A field without norms has the length 1 and any frequency.
    """
    base, slope = LengthNorm.of(b, average)
    c = _FREQ / (base + slope * _LENGTH)
    possible = np.unique(c / (c + k1))
    return possible, (possible[1:] + possible[:-1]) / 2
