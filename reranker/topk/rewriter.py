"""Writes a clause tree as a query that the engine scores at least as the policy does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from reranker.cluster.plan import Json
from reranker.query.parser import Clause, DisMax, Leaf, Opaque, Sum, Wrapped
from reranker.topk import weights
from reranker.topk.weights import Weight

# Stands for a weight of 0, which would make the term a constant and hide its statistics. As a
# power of two it also keeps the engine's order, to the bit, among documents that score 0.
TINY = 2.0**-50


class Unbounded(Exception):
    """No query bounds this policy's score."""


def as_given(clause: Clause) -> Json:
    """The query that the tree was parsed from, less any terms dropped since."""
    return _rebuilt(clause, as_given)


def _rebuilt(clause: Clause, write: Callable[[Clause], Json]) -> Json:
    match clause:
        case Leaf():
            return clause.query(clause.boost)
        case Sum():
            return _bool(clause, [*map(write, clause.must)], [*map(write, clause.should)])
        case DisMax():
            return _dis_max([*map(write, clause.children)], clause.tie_breaker, clause.rest)
        case Wrapped():
            return {clause.kind: clause.rest | {clause.key: write(clause.child)}}
        case Opaque():
            return _boosted(clause.query, clause.boost)


@dataclass
class Rewriter:
    weights: dict[Leaf, Weight]
    gains: dict[Opaque, float]

    scales: dict[tuple[str, str], float] = field(default_factory=dict)  # of each term's boost
    only_scaled: bool = True  # every term keeps its own leaf, with its boost times `scales`
    scripted: bool = False
    tight: bool = True  # the score is the policy's plus the shift, not just above it

    def write(self, clause: Clause, *, may_shift: bool = True) -> tuple[Json, float]:
        """A query that matches what the clause does, and what it adds to each hit's score."""
        match clause:
            case Leaf():
                return self._leaf(clause, may_shift)
            case Sum():
                return self._sum(clause, may_shift)
            case DisMax():
                return self._best(clause, self._all(clause.children, may_shift))
            case Wrapped():
                # A factor would multiply the shift too.
                return _rebuilt(clause, lambda child: self.write(child, may_shift=False)[0]), 0.0
            case Opaque():
                if not clause.constant:
                    self.only_scaled = self.tight = False
                return _boosted(clause.query, clause.boost * self.gains.get(clause, 1.0)), 0.0

    def _sum(self, clause: Sum, may_shift: bool) -> tuple[Json, float]:
        optional = list(clause.should)
        negative: dict[Leaf, Weight] = {}
        if may_shift and "minimum_should_match" not in clause.rest:
            found = ((c, self.weights.get(c)) for c in optional if isinstance(c, Leaf))
            negative = {leaf: w for leaf, w in found if w and w.policy < 0 and not w.saturation}
            optional = [c for c in optional if not (isinstance(c, Leaf) and c in negative)]
        must, should = self._all(clause.must, may_shift), self._all(optional, may_shift)
        if negative:  # one script for them all costs little more than one for each
            self.scripted = True
            terms = [self._scaled(leaf, -w.policy / w.engine) for leaf, w in negative.items()]
            most = -sum(leaf.boost * weight.policy for leaf, weight in negative.items())
            script = {"source": "Math.max(params.shift - _score, 0.0)", "params": {"shift": most}}
            negated = {"script_score": {"query": {"bool": {"should": terms}}, "script": script}}
            optional.append(Sum([], list(negative), {}))
            should.append((negated, most))
        query = _bool(clause, [q for q, _ in must], [q for q, _ in should])
        shift = sum(shift for _, shift in [*must, *should])
        return _plus(query, _absences(optional, should)), shift

    def _all(self, clauses: Sequence[Clause], may_shift: bool) -> list[tuple[Json, float]]:
        return [self.write(clause, may_shift=may_shift) for clause in clauses]

    def _leaf(self, leaf: Leaf, may_shift: bool) -> tuple[Json, float]:
        weight = self.weights.get(leaf)
        if weight is None:
            return as_given(leaf), 0.0
        if weight.policy == 0 or (weight.policy < 0 and not may_shift):
            self.tight &= weight.policy == 0
            return self._scaled(leaf, TINY), 0.0
        if weight.policy > 0 and weight.saturation is None:
            return self._scaled(leaf, weight.policy / weight.engine), 0.0
        scripted = weights.script(leaf, weight)
        if scripted is None:
            raise Unbounded
        query, shift, tight = scripted
        self.only_scaled, self.scripted = False, True
        self.tight &= tight
        return query, shift

    def _scaled(self, leaf: Leaf, scale: float) -> Json:
        if leaf.phrase:
            self.only_scaled = False
        else:
            self.scales[leaf.text.field, leaf.tokens[0]] = scale
        return leaf.query(leaf.boost * scale)

    def _best(self, clause: DisMax, written: list[tuple[Json, float]]) -> tuple[Json, float]:
        tie_breaker, most = clause.tie_breaker, max(shift for _, shift in written)
        if not most:
            return _dis_max([query for query, _ in written], tie_breaker, clause.rest), 0.0
        # The best must win among equal shifts: max + t * others = (1 - t) * max + t * sum.
        level = [
            _plus(query, [_constant({"match_all": {}}, most - shift)] if shift < most else [])
            for query, shift in written
        ]
        best = _dis_max(level, 0.0, clause.rest)
        if not tie_breaker:
            return best, most
        parts = [*(query for query, _ in written), *_absences(clause.children, written)]
        total = {"bool": {"should": parts, "boost": tie_breaker}}
        shift = (1 - tie_breaker) * most + tie_breaker * sum(shift for _, shift in written)
        return _plus(_boosted(best, 1 - tie_breaker), [total]), shift


def _absences(clauses: Sequence[Clause], written: list[tuple[Json, float]]) -> list[Json]:
    """Gives a clause's shift to the documents that do not match it, so that all have the same."""
    return [
        _constant({"bool": {"must_not": as_given(clause)}}, shift)
        for clause, (_, shift) in zip(clauses, written, strict=True)
        if shift
    ]


def _bool(clause: Sum, must: list[Json], should: list[Json]) -> Json:
    parts = {key: queries for key, queries in (("must", must), ("should", should)) if queries}
    return {"bool": clause.rest | parts}


def _dis_max(queries: list[Json], tie_breaker: float, rest: Json) -> Json:
    return {"dis_max": rest | {"queries": queries, "tie_breaker": tie_breaker}}


def _plus(query: Json, extras: list[Json]) -> Json:
    return {"bool": {"must": query, "should": extras}} if extras else query


def _constant(where: Json, score: float) -> Json:
    return {"constant_score": {"filter": where, "boost": score}}


def _boosted(query: Json, boost: float) -> Json:
    return query if boost == 1 else {"bool": {"must": query, "boost": boost}}
