"""A query as arithmetic on its terms' scores. Its boosts stand apart, so that they can vary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import msgspec
import numpy as np

from reranker.cluster.plan import Json
from reranker.query import tree
from reranker.query.parser import boost_mode, functions_of, number
from reranker.query.tree import MATCH_ALL, Node, to_dsl
from reranker.scoring.idf import Floats
from reranker.stats.probes import Similarity
from reranker.topk.expansion import Expansion

T = TypeVar("T")


class NoFormula(Exception):
    """Postings cannot give the query's scores, so each setting takes a search. It says why."""


class Source(NamedTuple):
    """What has one BM25 score: a token, or else a phrase or synonyms as JSON."""

    field: str
    token: str
    clause: bytes | None
    words: tuple[tuple[str, int], ...]  # each IDF's token and n, which may be a blended one


ABSENT = Source("", "", None, ())  # stands for any that no document has


# In these parts, `boost`, `tie_breaker` and `factor` are places in the formula's numbers.
class TermSum(msgspec.Struct, frozen=True):
    sources: tuple[int, ...]
    shares: tuple[float, ...]  # of the boost
    at_least: int
    boost: int


class Fixed(msgspec.Struct, frozen=True):
    """A clause that scores alike under every policy."""

    clause: int
    boost: int


class Sum(msgspec.Struct, frozen=True):
    must: tuple["Part", ...]
    should: tuple["Part", ...]
    at_least: int
    filters: tuple[int, ...]
    excluded: tuple[int, ...]


class Max(msgspec.Struct, frozen=True):
    children: tuple["Part", ...]
    tie_breaker: int


class Function(msgspec.Struct, frozen=True):
    """A function_score: the clause's score multiplies the child's, or is added to it."""

    child: "Part"
    clause: int
    adds: bool


class Demoted(msgspec.Struct, frozen=True):
    child: "Part"
    clause: int
    factor: int


Part: TypeAlias = TermSum | Fixed | Sum | Max | Function | Demoted


class Formula(NamedTuple):
    root: Part
    numbers: Floats  # a row for each combination of the template's params
    sources: tuple[int, ...]
    clauses: tuple[int, ...]
    unmatched: int | None = None  # the clause for what a library would rank though it has no term

    @property
    def is_plain_sum(self) -> bool:
        return isinstance(self.root, TermSum) and self.root.at_least == 1


class Numbering(dict[T, int], Generic[T]):
    def __missing__(self, key: T) -> int:
        self[key] = len(self)
        return self[key]


@dataclass
class Compiler:
    """Numbers the sources and clauses of all queries, so that each is read once."""

    sources: Numbering[Source] = field(default_factory=Numbering)
    clauses: Numbering[bytes] = field(default_factory=Numbering)

    similarities: dict[str, Similarity] = field(default_factory=dict)

    def formula(self, query: Expansion, unmatched: Json | None) -> Formula:
        if not query.index_wide:
            raise NoFormula("the shards weigh its synonyms differently")
        self._stats = query.leaves
        self._numbers: list[float] = []
        self._sources: dict[int, None] = {}
        self._clauses: dict[int, None] = {}
        root = self._part(query.tree, 1.0)
        rest = self._clause(tree.Constant(unmatched)) if unmatched else None
        return Formula(root, np.array([self._numbers]), (*self._sources,), (*self._clauses,), rest)

    def _part(self, node: Node, boost: float) -> Part:
        match node:
            case tree.Leaf():
                return self._terms([node], 1, boost)
            case tree.Constant():
                own = self._clause(tree.Constant(node.clause))
                return Fixed(own, self._number(boost * node.boost))
            case tree.Bool() if node.must or node.should:
                return self._bool(node, boost * node.options.get("boost", 1))
            case tree.DisMax() if node.children:
                boost *= node.options.get("boost", 1)
                children = tuple(self._part(child, boost) for child in node.children)
                return Max(children, self._number(node.tie_breaker))
            case tree.Wrapper() if node.scores:
                return self._wrapper(node, boost * node.options.get("boost", 1))
            case tree.Bool() | tree.DisMax() | tree.Wrapper():
                return Fixed(self._clause(node), self._number(boost))
        raise NoFormula("only the engine knows its terms")

    def _bool(self, node: tree.Bool, boost: float) -> Part:
        required = bool(node.must or node.filter)
        at_least = _minimum(node.options.get("minimum_should_match", 0), len(node.should))
        at_least = max(at_least, not required)
        scoring = node.must + node.should
        leaves = [part for part in scoring if isinstance(part, tree.Leaf) and not part.clause]
        only_terms = len(leaves) == len(scoring) and len({leaf.field for leaf in leaves}) == 1
        one_role = not node.must or not (node.should or at_least)
        if only_terms and one_role and not (node.filter or node.must_not):
            return self._terms(leaves, at_least or len(leaves), boost)
        return Sum(
            tuple(self._part(child, boost) for child in node.must),
            tuple(self._part(child, boost) for child in node.should),
            at_least,
            tuple(map(self._clause, node.filter)),
            tuple(map(self._clause, node.must_not)),
        )

    def _terms(self, leaves: Sequence[tree.Leaf], at_least: int, boost: float) -> TermSum:
        sources = [self._source(leaf) for leaf in leaves]
        self._sources |= dict.fromkeys(sources)
        most = max(leaf.boost for leaf in leaves)
        shares = tuple(leaf.boost / most if most else 1.0 for leaf in leaves)
        return TermSum(tuple(sources), shares, at_least, self._number(boost * most))

    def _source(self, leaf: tree.Leaf) -> int:
        stats = self._stats[leaf]
        similarity, counts = stats.similarity, stats.counts
        if leaf.uncertain or len(counts) > 1:
            raise NoFormula("the shards expand it differently")
        if not counts:
            return self.sources[ABSENT]
        self.similarities[leaf.field] = similarity
        words = tuple(zip(chain(leaf.tokens, repeat("")), counts[0].scored, strict=False))
        if leaf.clause:
            return self.sources[Source(leaf.field, "", msgspec.json.encode(leaf.clause), words)]
        return self.sources[Source(leaf.field, leaf.tokens[0], None, words)]

    def _wrapper(self, node: tree.Wrapper, boost: float) -> Part:
        options = node.options
        if node.kind == "boosting":
            factor = self._number(number(options["negative_boost"], "negative_boost"))
            negative = self._clause(tree.Constant(options["negative"]))
            return Demoted(self._part(node.child, boost), negative, factor)
        mode = boost_mode(options)
        plain = not node.scripted and "min_score" not in options and mode in ("multiply", "sum")
        if node.kind != "function_score" or not plain:
            raise NoFormula(f"of its {node.kind}")
        child = self._part(node.child, boost)
        if not functions_of(options):
            return child
        alone = tree.without(options, "boost") | {"query": MATCH_ALL, "boost_mode": "replace"}
        return Function(child, self._clause(tree.Constant({node.kind: alone})), mode == "sum")

    def _clause(self, node: Node) -> int:
        clause = self.clauses[msgspec.json.encode(to_dsl(node))]
        self._clauses[clause] = None
        return clause

    def _number(self, value: float) -> int:
        self._numbers.append(value)
        return len(self._numbers) - 1


def _minimum(given: object, clauses: int) -> int:
    """How many `should` clauses a minimum_should_match such as `-1`, `75%` or `3<90%` asks for."""
    rule = str(given).strip()
    if "<" in str(given):
        rule = str(clauses)
        for step in str(given).replace(" <", "<").replace("< ", "<").split():
            above, _, then = step.partition("<")
            if clauses <= int(above):
                break
            rule = then
    amount = float(rule.rstrip("%")) * (clauses / 100 if rule.endswith("%") else 1)
    whole = int(round(amount, 6))
    return max(clauses + whole if amount < 0 else whole, 0)
