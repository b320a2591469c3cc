"""Scores a hit from the score that the engine reports for each named part of the query.

Each term's score must fit a frequency and a length, and the parts must make up the score of the
user's own query, which has a name too. An explanation tells the same at several times the cost.
"""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from reranker.cluster.plan import Json
from reranker.query.index_wide import NEVER, counting
from reranker.query.tree import (
    NOTHING,
    Bool,
    Constant,
    DisMax,
    Leaf,
    Node,
    Wrapper,
    leaf_dsl,
    to_dsl,
)
from reranker.scoring import parity
from reranker.scoring.rescoring import denoised
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk import fitting
from reranker.topk.combination import Combination
from reranker.topk.rewriter import Rewriter, factor_of
from reranker.topk.scoring_query import with_names_of
from reranker.topk.weighted_query import WeightedQuery

_OURS = "\x7f"  # starts our names, to keep them apart from the user's
ORIGINAL = f"{_OURS}q"  # the user's query, in a search for it alone
EVERY_HIT: Json = {"match_all": {"_name": _OURS}}
_SERIAL = count()


class NoFit(Exception):
    """These hits must be explained: a score fits no frequency and length that we try, say."""


class OtherQuery(NoFit):
    """Our parts do not make up the score of the user's query."""


def can_be_named(query: WeightedQuery) -> bool:
    """Whether a policy's score follows from the scores of parts that a root document can name."""
    return (
        query.policy.only_reweights
        and not query.policy.scores_as_engine
        and query.all_tight
        and all(
            isinstance(node, Bool | DisMax | Constant)
            or (isinstance(node, Wrapper) and not node.scripted and node.kind != "nested")
            for node in query.inner_nodes
        )
    )


class NamedScores:
    """The names for one query.

    A term is named in a clause of its own, which the queries of one search share. Given the
    `rewriter` of the query that is sent, it is named there instead, which costs less.
    """

    def __init__(
        self, snapshot: Snapshot, query: WeightedQuery, rewriter: Rewriter | None = None
    ) -> None:
        self.snapshot, self.query = snapshot, query
        weights, leaves, tree = query.weights, query.expansion.leaves, query.expansion.tree
        prefix = _OURS if rewriter else f"{_OURS}{next(_SERIAL)}."
        self._original = f"{prefix}q"
        self._others = [node for node in query.inner_nodes if _has_a_value(node, tree)]
        self._shown: set[int] = set()
        self.names: dict[Node, str] = {}
        self._absent: list[str] = []
        # For each part: its name, what its TF is multiplied by, and the TFs that it can have.
        self._readers: list[tuple[int, str, float, fitting.Tfs | None]] = []
        # For each part, its weight on the engine, under the policy, and if the policy's means err.
        rows: list[Sequence[float]] = []
        self._parts: dict[Node, int] = {}
        tfs: dict[str, fitting.Tfs] = {}
        for number, leaf in enumerate(leaves):
            shared = not (rewriter or leaf.clause)
            name = _OURS.join(("", leaf.field, *leaf.tokens)) if shared else f"{prefix}{number}"
            self.names[leaf] = name
            if not (weight := weights.get(leaf)):
                self._absent.append(name)
                continue
            if leaf.field not in tfs:
                k1, b, _ = leaves[leaf].similarity
                tfs[leaf.field] = fitting.possible_tfs(k1, b, snapshot.totals[leaf.field].average)
            if rewriter:
                factor = leaf.boost * rewriter.scale(leaf) * weight.sent
            else:  # several shards give a term the n that they have pooled for the user's query
                factor = weight.engine if snapshot.layout.shards > 1 else weight.sent
            self._parts[leaf] = len(rows)
            self._readers.append((len(rows), name, factor, tfs[leaf.field]))
            rows.append(
                [leaf.boost * w for w in (weight.engine, weight.policy, *weight.if_mean_errs)]
            )
        for number, node in enumerate(self._others, len(leaves)):
            self._parts[node], self.names[node] = len(rows), f"{prefix}{number}"
            self._readers.append((len(rows), self.names[node], 1.0, None))
            rows.append([1.0] * (len(rows[0]) if rows else 2))
        self._combination = Combination(tree, self._parts)
        columns: list[Sequence[float]] = [*zip(*rows, strict=True)] or [(), ()]
        self._engines, *self._ways = columns

    def original(self, passing: Json | None = None) -> Json:
        """The user's query by its name, for the documents that pass."""
        return with_name(self.query.expansion.original, self._original, passing)

    def leaves(self) -> dict[str, Json]:
        """Each one's own clause, by name."""
        names = self.names
        return {names[n]: leaf_dsl(n, 1.0, names[n]) for n in self.query.expansion.leaves}

    def others(self) -> list[Json]:
        """The clauses for whatever else a hit's score depends on."""
        return [{"bool": _clause(node) | {"_name": self.names[node]}} for node in self._others]

    def scores(self, hit: Json) -> tuple[float, list[float]] | None:
        """The engine's score; and the policy's, then the same under each error of its means.

        None if the query does not match the hit.
        """
        named = scores_by_name(self.snapshot, hit)
        if (engine_score := named.get(self._original)) is None:
            return None
        if self._absent and not named.keys().isdisjoint(self._absent):
            raise IndexChanged  # a term that no document was thought to have
        values, total = self._values(named), self._combination.total
        check_total(self.snapshot, total(values, self._engines), engine_score)
        self._shown.update(values)
        return engine_score, [denoised(total(values, way), engine_score) for way in self._ways]

    def shown(self) -> Iterator[tuple[str, str]]:
        """The terms whose counts a hit has borne out."""
        for leaf, part in self._parts.items():
            if isinstance(leaf, Leaf) and part in self._shown:
                for token in leaf.tokens or leaf.synonyms:
                    yield leaf.field, token

    def _values(self, named: Mapping[str, float]) -> dict[int, float]:
        values, tolerance = {}, fitting.TOLERANCE
        for part, name, weight, tfs in self._readers:
            if name in named:
                values[part] = value = named[name] / weight
                if tfs:
                    values[part] = nearest = tfs.values[bisect(tfs.between, value)]
                    if not -tolerance <= nearest - value <= tolerance:
                        raise NoFit
        return values


def with_name(query: Json, name: str, passing: Json | None = None) -> Json:
    named = {"must": query, "_name": name}
    return {"bool": named | {"filter": passing} if passing else named}


def scores_by_name(snapshot: Snapshot, hit: Json) -> dict[str, float]:
    """Every hit has some name, if only that of `EVERY_HIT`."""
    named: dict[str, float] | list[str] = hit.get("matched_queries", [])
    # A proxy may drop the parameter, and OpenSearch's document-level security the names.
    if isinstance(named, list):
        snapshot.index_cache.names_scores = False
        raise NoFit
    return named


def check_total(snapshot: Snapshot, ours: float, engines: float) -> None:
    if not abs(ours - engines) <= parity.TOLERANCE * engines:
        raise OtherQuery if snapshot.fresh else IndexChanged


def naming(query: Json, named: Sequence[NamedScores], originals: list[Json]) -> Json:
    """The query, such that its hits report the score of every part of these."""
    leaves = {name: clause for one in named for name, clause in one.leaves().items()}
    clauses = [EVERY_HIT, *leaves.values(), *(clause for one in named for clause in one.others())]
    if named[0].snapshot.layout.shards == 1:
        clauses += originals
    else:  # a named query gets index-wide statistics only for the terms that the search counts
        query = counting(query, originals)
    return with_names_of(clauses, query)


def without_our_names(hit: Json) -> Json:
    hit = dict(hit)
    for name in hit.pop("matched_queries", ()):
        if name[:1] != _OURS:
            hit.setdefault("matched_queries", []).append(name)
    return hit


def _has_a_value(node: Node, root: Node) -> bool:
    if isinstance(node, Bool):
        return node.has_conditions and node is not root
    return not (isinstance(node, DisMax) or node is NEVER or node is NOTHING)


def _clause(node: Node) -> Json:
    if isinstance(node, Bool):
        return {"filter": to_dsl(node)}
    return {"must": factor_of(node) if isinstance(node, Wrapper) else to_dsl(node)}
