"""Picks and scores hits in one search, for a query that only adds up and chooses among its leaves.

The reply gives each leaf's score by name, and `fitting` checks those. They must also add up to the
score of the user's own query, which the same search reports. An explanation tells the same at twice
the cost, and serves where the engine names no scores.
"""

from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from reranker.cluster.plan import Json, Plan
from reranker.errors import RejectedQueryError
from reranker.query.index_wide import NEVER
from reranker.query.tree import (
    NOTHING,
    Bool,
    Constant,
    DisMax,
    Leaf,
    Node,
    children,
    constant_score,
)
from reranker.scoring import parity
from reranker.scoring.rescoring import Verified, denoised
from reranker.stats import fetch_policy_stats
from reranker.stats.snapshot import IndexChanged
from reranker.topk import fitting
from reranker.topk.bounding_query import MARGIN, BoundingQuery
from reranker.topk.rewriter import TINY
from reranker.topk.scorer import Candidate, Scorer
from reranker.topk.scoring_query import with_names_of
from reranker.topk.weighted_query import ZERO

_NAMED_SCORES = {"include_named_queries_score": "true"}
_OURS = "\x1f"  # starts our names, to keep them apart from the user's
_ORIGINAL = f"{_OURS}q"

# A hit's score, from the value of each part that it matches and each part's weight. None: no match.
_Total: TypeAlias = Callable[[dict[int, float], Sequence[float]], float | None]


class _NoFit(Exception):
    """The named scores fit no frequency and length that we try."""


class _OtherQuery(Exception):
    """Our leaves do not add up to the score of the user's query."""


class OneTrip:
    bound: BoundingQuery  # of the latest search

    def __init__(self, scorer: Scorer, *, batched: bool) -> None:
        """`batched` says that its searches leave in an _msearch, which names no scores."""
        self.scorer, self.query, self.snapshot = scorer, scorer.query, scorer.snapshot
        query, weights = self.query, self.query.weights.values()
        plain = all(isinstance(node, Leaf | Bool | DisMax | Constant) for node in query.nodes)
        scripted = any(weight.policy < 0 or weight.tf_change for weight in weights)
        self.simple = plain and query.all_tight and (query.rewriter.scripts or not scripted)
        named = not (batched or scorer.pools_counts)
        self.by_name = self.simple and query.policy.only_reweights and named

    def search(
        self, body: Json, narrowed: Json | None
    ) -> Plan[tuple[Json, list[Candidate]] | None]:
        """The reply and its hits' scores; None if this way does not serve.

        `narrowed` is a filter that the hits must pass, though the total counts every match.
        """
        scorer, snapshot, query = self.scorer, self.snapshot, self.query
        if query.policy.scores_as_engine:
            self.bound = query.bound
            body = body | {"query": self.bound.query, "explain": True}
            reply = yield from snapshot.search(body, index_wide=scorer.index_wide)
            return reply, (yield from scorer.rescored(reply["hits"]["hits"]))
        if self.by_name and snapshot.index_cache.names_scores:
            try:
                return (yield from self._by_name(body, narrowed))
            except RejectedQueryError as error:
                if "include_named_queries_score" not in str(error):
                    raise
                snapshot.index_cache.names_scores = False
            except _OtherQuery:
                return None  # its own explanation will show why
            except _NoFit:
                self.by_name = False
        # An explanation names its leaves by their terms, so each must be one term, and stand once.
        leaves = query.expansion.leaves
        terms = {(leaf.field, leaf.tokens) for leaf in leaves if len(leaf.tokens) == 1}
        if not (self.simple and query.only_terms and len(terms) == len(leaves)):
            return None
        self.bound = query.bounding(replace(query.rewriter, zero=TINY))
        if not self.bound.tight:
            return None
        body = self._body(body, narrowed, query.expansion.original) | {"explain": True}
        reply = yield from snapshot.search(body)
        return reply, (yield from self._from_explanations(_scored(reply, narrowed)))

    def _body(self, body: Json, narrowed: Json | None, named: Json) -> Json:
        query = self.bound.query
        if narrowed:
            query = {"bool": {"must": query, "filter": narrowed}}
            if body.get("track_total_hits"):
                query = {
                    "bool": {"should": [query, constant_score(self.query.expansion.original, 0)]}
                }
        return body | {"query": with_names_of(named, query)}

    def _by_name(self, body: Json, narrowed: Json | None) -> Plan[tuple[Json, list[Candidate]]]:
        query, snapshot, weights = self.query, self.snapshot, self.query.weights
        others = [node for node in query.nodes if node not in weights and self._is_named(node)]
        parts = {node: part for part, node in enumerate([*weights, *others])}
        names = {node: f"{_OURS}{part}" for node, part in parts.items()}
        rewriter = replace(query.rewriter, zero=TINY, names=names)
        self.bound = query.bounding(rewriter)
        body = self._body(
            body, narrowed, {"bool": {"must": query.expansion.original, "_name": _ORIGINAL}}
        )
        reply = yield from snapshot.search(body, params=_NAMED_SCORES, checking_version=True)

        # By name: the part, what its TF is multiplied by, and the TFs that it can have.
        readers: dict[str, tuple[int, float, list[float] | None]] = {}
        for part, (leaf, weight) in enumerate(weights.items()):
            k1, b, _ = query.expansion.leaves[leaf].similarity
            possible = fitting.possible_tfs(k1, b, snapshot.totals[leaf.field].average)
            readers[names[leaf]] = part, leaf.boost * rewriter.scale(leaf) * weight.sent, possible
        readers |= {
            names[node]: (parts[node], 1.0, None) for node in others if not isinstance(node, Leaf)
        }
        ways = 2 + len(query.stats.erring())
        rows = [
            [leaf.boost * w for w in (its.engine, its.policy, *its.if_mean_errs)]
            for leaf, its in weights.items()
        ]
        engines, *ours = zip(*rows, *[[1.0] * ways] * (len(others) + 1), strict=True)
        total, candidates, shown = self._total(query.expansion.tree, parts), [], set[int]()
        for hit in _scored(reply, narrowed):
            values, engine_score, hit = self._read(hit, readers)
            if (
                not abs((total(values, engines) or 0.0) - engine_score)
                <= parity.TOLERANCE * engine_score
            ):
                raise _OtherQuery if snapshot.fresh else IndexChanged
            scores = [denoised(total(values, weights_) or 0.0, engine_score) for weights_ in ours]
            if not self._agrees(hit, scores[0]):
                raise _NoFit
            candidates.append(Candidate(scores[0], engine_score, hit, True, scores[1:]))
            shown.update(values)
        if candidates:
            seen = (leaf for part, leaf in enumerate(weights) if part in shown)
            yield from self.scorer.confirm((leaf.field, t) for leaf in seen for t in leaf.tokens)
        return reply, candidates

    def _read(
        self, hit: Json, readers: dict[str, tuple[int, float, list[float] | None]]
    ) -> tuple[dict[int, float], float, Json]:
        """The value of each part, the engine's score, and the hit with only the user's names."""
        hit, values, theirs = dict(hit), {}, []
        named = hit.pop("matched_queries", {})
        if isinstance(named, list):
            self.snapshot.index_cache.names_scores = False
            raise _NoFit
        for name, score in named.items():
            if reader := readers.get(name):
                part, weight, possible = reader
                values[part] = value = score / weight
                if possible:
                    at = bisect(possible, value)
                    below, above = possible[at - 1], possible[at]
                    values[part] = fitted = below if value - below < above - value else above
                    if abs(fitted - value) > fitting.TOLERANCE:
                        raise _NoFit
            elif name[:1] != _OURS:
                theirs.append(name)
            elif name != _ORIGINAL:
                raise IndexChanged  # a term that no document was thought to have
        if theirs:
            hit["matched_queries"] = theirs
        return values, named.get(_ORIGINAL, float("nan")), hit

    def _from_explanations(self, hits: list[Json]) -> Plan[list[Candidate]]:
        if not hits:
            return []
        scorer, query = self.scorer, self.query
        verified = self.snapshot.verified(hits, opaque=True)
        terms, parts = (
            verified.forest.terms,
            {leaf: part for part, leaf in enumerate(query.weights)},
        )
        known = {}
        for leaf, part in parts.items():
            similarity, (counts, *_) = query.expansion.leaves[leaf]
            known[leaf.field, leaf.tokens[0], True] = (
                part,
                leaf.boost * similarity.factor,
                *counts.scored,
                *counts.sent,
            )
        try:
            columns, boosts, scored, sent = (
                np.array([known[label] for label in terms.labels]).reshape(-1, 4).T
            )
        except KeyError:
            raise IndexChanged from None
        if (sent != terms.n).any():
            raise IndexChanged
        terms = replace(terms, boost=boosts, n=scored, known_labels=terms.labels)
        as_asked = Verified(hits, replace(verified.forest, terms=terms), verified.engine_scores)
        yield from fetch_policy_stats.for_hits(self.snapshot, query.policy, as_asked, query.stats)
        ways = (
            as_asked.term_scores(query.policy, stats)
            for stats in (query.stats, *query.stats.erring())
        )
        engines, *ours = terms.engine_scores().tolist(), *(way.tolist() for way in ways)
        rows: list[dict[int, int]] = [{} for _ in hits]
        for row, (owner, column) in enumerate(
            zip(verified.forest.owners.tolist(), columns.tolist(), strict=True)
        ):
            rows[owner][int(column)] = row
        total, ones, candidates = self._total(query.expansion.tree, parts), [1.0] * len(parts), []
        for hit, own in zip(hits, rows, strict=True):
            engine_score, *scores = (
                total({part: way[row] for part, row in own.items()}, ones) or 0.0
                for way in (engines, *ours)
            )
            if not self._agrees(hit, scores[0]):
                raise IndexChanged
            score, *erring = (denoised(one, engine_score) for one in scores)
            hit = hit | {"_explanation": None}
            candidates.append(Candidate(score, float(np.float32(engine_score)), hit, True, erring))
        yield from scorer.confirm(label[:2] for label in terms.labels)
        return candidates

    def _is_named(self, node: Node) -> bool:
        """Beside the weighted leaves: whatever else a hit's score depends on."""
        if isinstance(node, Bool):  # it may fail to match though one of its leaves does
            selects = node.must or node.filter or node.must_not or node.options
            return bool(selects) and node is not self.query.expansion.tree
        return isinstance(node, Leaf | Constant) and node is not NEVER and node is not NOTHING

    def _total(self, node: Node, parts: Mapping[Any, int]) -> _Total:
        below = children(node)
        own = {parts[n] for n in below or [node] if isinstance(n, Leaf | Constant) and n in parts}
        inner = [self._total(child, parts) for child in below if children(child)]
        gate = parts.get(node) if below else None
        tie_breaker = node.tie_breaker if isinstance(node, DisMax) else None

        def total(values: dict[int, float], weights: Sequence[float]) -> float | None:
            if gate is not None and gate not in values:
                return None
            scores = [weights[part] * value for part, value in values.items() if part in own]
            if inner:
                scores += [s for each in inner if (s := each(values, weights)) is not None]
            if not scores:
                return None if gate is None else 0.0
            if tie_breaker is None:
                return sum(scores)
            return max(scores) + tie_breaker * (sum(scores) - max(scores))

        return total

    def _agrees(self, hit: Json, score: float) -> bool:
        """Whether the engine has scored the weighted query as we have."""
        theirs, shift = hit["_score"], self.bound.shift
        return bool(abs(theirs - shift - score) <= MARGIN * (theirs + shift) + ZERO)


def _scored(reply: Json, narrowed: Json | None) -> list[Json]:
    """The hits, less those that were only there to be counted."""
    hits: list[Json] = reply["hits"]["hits"]
    return [hit for hit in hits if hit["_score"]] if narrowed else hits
