"""Writes an expanded query with each leaf weighted, so that the engine scores as the policy does.

The engine refuses negative scores, so a clause that can go below zero is written with a shift, and
every document that its parent matches gets that same shift. No I/O.
"""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from reranker.cluster.plan import Json
from reranker.errors import UnsupportedError
from reranker.query.parser import boost_mode
from reranker.query.tree import (
    MATCH_ALL,
    Bool,
    Constant,
    Cover,
    DisMax,
    Leaf,
    Lump,
    Node,
    Opaque,
    Wrapper,
    bool_dsl,
    boosted,
    constant_score,
    cover_dsl,
    dis_max_dsl,
    leaf_dsl,
    to_dsl,
    wrapper_dsl,
)
from reranker.topk.bounding_query import Unbounded, Written
from reranker.topk.tf_scripts import under_other_tf
from reranker.topk.weights import Weight

# Stands for a weight of 0, which would make the term a constant and hide its statistics. As a
# power of two it also keeps the engine's order, to the bit, among documents that score 0.
TINY = 2.0**-50
# For a term that the cache says no document has. If one does after all, it comes first and shows.
ALARM = 2.0**20


class Rewriter(Struct, frozen=True):
    weights: Mapping[Leaf, Weight]
    below_engine: bool = False  # the policy scores no term above the engine
    most_factors: Mapping[Wrapper, float] = {}  # see `multiplies`
    zero: float = 0.0  # the scale of a term that counts for nothing
    absent: float = 1.0  # the scale of a term that no document has
    scripts: bool = True
    names: Mapping[Node, str] = {}  # of leaves

    def write(self, node: Node) -> Written:
        if isinstance(node, Leaf):
            return self._leaf(node)
        match node:
            case Bool():
                return self._bool(node)
            case DisMax():
                return self._dis_max(node)
            case Wrapper():
                return self._wrapper(node)
            case Cover():
                query, shift, tight = self.write(node.child)
                return Written(cover_dsl(node, query), shift, tight and node.tight and not shift)
            case Lump():
                return self._lump(node)
            case Opaque() if not self.below_engine:
                raise Unbounded
        return Written(to_dsl(node), tight=isinstance(node, Constant))

    def scale(self, leaf: Leaf) -> float:
        """What the leaf's boost is multiplied by, unless its TF changes."""
        weight = self.weights.get(leaf)
        if weight is None:
            return self.absent
        counts = weight.policy > 0 or (weight.policy < 0 and self.is_negated(leaf))
        return abs(weight.policy) / weight.sent if counts else self.zero

    def _leaf(self, leaf: Leaf) -> Written:
        weight = self.weights.get(leaf)
        if weight is None:
            return Written(self._scaled(leaf))
        negative = weight.policy < 0
        if negative and self.is_negated(leaf):
            return self.negated([leaf])
        if weight.tf_change and weight.policy and not (negative and leaf.uncertain):
            return under_other_tf(leaf, weight, weight.tf_change, scripts=self.scripts)
        return Written(self._scaled(leaf), 0.0, weight.tight and not negative)

    def _scaled(self, leaf: Leaf) -> Json:
        return leaf_dsl(leaf, leaf.boost * self.scale(leaf), self.names.get(leaf))

    def is_negated(self, leaf: Leaf) -> bool:
        weight = self.weights.get(leaf)
        negative = weight is not None and weight.policy < 0 and not weight.tf_change
        return negative and self.scripts and not leaf.uncertain

    def negated(self, leaves: Sequence[Leaf], also: Sequence[Json] = ()) -> Written:
        """One script for them all costs little more than one for each."""
        weights = [self.weights[leaf] for leaf in leaves]
        most = -sum(leaf.boost * w.policy for leaf, w in zip(leaves, weights, strict=True))
        terms = {"bool": {"should": [*map(self._scaled, leaves), *also]}}
        return Written(_subtracted(most, terms), most, all(weight.tight for weight in weights))

    def _lump(self, node: Lump) -> Written:
        """Each term that a document has counts with its highest TF."""
        highest = {leaf: leaf.boost * self.weights[leaf].highest for leaf in node.leaves}
        if math.inf in highest.values():
            raise Unbounded
        queries = [constant_score(to_dsl(node), 0.0)]
        if counting := tuple(leaf for leaf in node.leaves if highest[leaf] > 0):
            functions = [{"filter": leaf_dsl(n, 1.0), "weight": highest[n]} for n in counting]
            summed = {"query": to_dsl(Lump(counting)), "functions": functions, "score_mode": "sum"}
            queries.append({"function_score": summed})
        return Written({"bool": {"should": queries}}, tight=False)

    def _bool(self, node: Bool) -> Written:
        optional: list[Node] = []
        negative: list[Leaf] = []
        grouped = "minimum_should_match" not in node.options
        for child in node.should:
            if grouped and isinstance(child, Leaf) and self.is_negated(child):
                negative.append(child)
            else:
                optional.append(child)
        parts = [*map(self.write, (*node.must, *optional))]
        if negative:
            optional.append(Bool(should=tuple(negative)))
            parts.append(self.negated(negative))
        queries, shifts, tight = zip(*parts, strict=True)
        required, shift = len(node.must), sum(shifts)
        query = bool_dsl(node, [*queries[:required]], [*queries[required:]])
        absences = _absences(optional, parts[required:]) if shift else []
        return Written(_plus(query, absences), shift, all(tight))

    def _dis_max(self, node: DisMax) -> Written:
        parts = [*map(self.write, node.children)]
        tie_breaker, tight = node.tie_breaker, all(part.tight for part in parts)
        most = max(part.shift for part in parts)
        if not most:
            return Written(dis_max_dsl([part.query for part in parts], tie_breaker, {}), 0, tight)
        # The best must win among equal shifts: max + t * others = (1 - t) * max + t * sum.
        level = [
            _plus(query, [constant_score(MATCH_ALL, most - shift)] if shift < most else [])
            for query, shift, _ in parts
        ]
        best = dis_max_dsl(level, 0.0, {})
        if not tie_breaker:
            return Written(best, most, tight)
        every = [*(part.query for part in parts), *_absences(node.children, parts)]
        total = {"bool": {"should": every, "boost": tie_breaker}}
        shift = (1 - tie_breaker) * most + tie_breaker * sum(part.shift for part in parts)
        return Written(_plus(boosted(best, 1 - tie_breaker), [total]), shift, tight)

    def _wrapper(self, node: Wrapper) -> Written:
        inner = replace(self, zero=0.0, absent=1.0) if node.scripted else self
        child, shift, tight = inner.write(node.child)
        if node.scripted and (shift or not tight):
            why, advice = "reads a _score that we only bound", "plain terms in its query"
            if shift:
                why, advice = "would be given a negative _score", "a policy such as clipped"
            raise UnsupportedError(
                f"The script in {node.kind} {why} under this policy. Use {advice}, "
                "or a function_score whose script leaves _score to boost_mode."
            )
        wrapped = wrapper_dsl(node, child)
        if not shift:
            return Written(wrapped, 0.0, tight)
        if multiplies(node):
            # f * v = f * (v + shift) - f * shift, and `most` is above f * shift in every match.
            most = shift * self.most_factors[node]
            excess = _subtracted(most, factor_of(node, shift))
            return Written({"bool": {"must": [wrapped, excess]}}, most, tight)
        mode = boost_mode(node.options) if node.kind == "function_score" else "sum"
        if mode in ("sum", "avg"):
            return Written(wrapped, shift / 2 if mode == "avg" else shift, tight)
        # A function is never negative, so max and min set it against the part above zero.
        above_zero = wrapper_dsl(node, _script(child, "Math.max(_score - params.x, 0.0)", shift))
        if mode == "max":
            return Written(above_zero, 0.0, tight)
        below_zero = _script(child, "Math.min(_score, params.x)", shift)
        return Written({"bool": {"must": [above_zero, below_zero]}}, shift, tight)


def multiplies(node: Wrapper) -> bool:
    """Whether it multiplies its child's score by a factor that depends on the document."""
    if node.kind == "function_score":
        return boost_mode(node.options) == "multiply"
    return node.kind == "boosting" or str(node.options.get("score_mode")).lower() in (
        "sum",
        "total",
    )


def factor_of(node: Wrapper, times: float = 1.0) -> Json:
    """The wrapper's function alone: it multiplies a constant that matches as the child does."""
    if node.kind == "function_score":
        node = Wrapper(node.kind, node.child, node.options | {"boost_mode": "multiply"})
    return wrapper_dsl(node, constant_score(to_dsl(node.child), times))


def _absences(nodes: Sequence[Node], parts: list[Written]) -> list[Json]:
    """Gives a clause's shift to the documents that do not match it, so that all have the same."""
    return [
        constant_score({"bool": {"must_not": to_dsl(node)}}, part.shift)
        for node, part in zip(nodes, parts, strict=True)
        if part.shift
    ]


def _subtracted(most: float, query: Json) -> Json:
    return _script(query, "Math.max(params.x - _score, 0.0)", most)


def _script(query: Json, source: str, x: float) -> Json:
    return {"script_score": {"query": query, "script": {"source": source, "params": {"x": x}}}}


def _plus(query: Json, extras: list[Json]) -> Json:
    return {"bool": {"must": query, "should": extras}} if extras else query
