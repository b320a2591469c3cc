"""A query as a tree, the one way to walk it, and the way back to the DSL."""

from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from reranker.cluster.plan import Json


class _Node(Struct, frozen=True, eq=False):
    """Nodes compare by identity, so that two equal clauses can have different weights."""


class Text(_Node, frozen=True):
    """A clause that may score with BM25, and whose terms are not known yet."""

    kind: str
    body: Json


class Leaf(_Node, frozen=True):
    """One BM25 score: a term, a phrase or a group of synonyms."""

    field: str
    tokens: tuple[str, ...]  # none where only the engine knows them
    boost: float = 1.0
    clause: Json | None = None  # that scores just this leaf, unless it is a plain term
    uncertain: bool = False  # some shards leave it out of the query
    synonyms: tuple[str, ...] = ()  # the members of a group, where we can tell them


class Constant(_Node, frozen=True):
    """A clause whose score has no IDF in it."""

    clause: Json
    boost: float = 1.0


class Opaque(_Node, frozen=True):
    """A clause with BM25 terms that we cannot write one by one."""

    clause: Json
    boost: float = 1.0


class Bool(_Node, frozen=True):
    must: tuple["Node", ...] = ()
    should: tuple["Node", ...] = ()
    filter: tuple["Node", ...] = ()
    must_not: tuple["Node", ...] = ()
    options: Json = {}

    @property
    def has_conditions(self) -> bool:
        """Whether it may fail to match though one of its clauses does."""
        return bool(self.must or self.filter or self.must_not or self.options)


class DisMax(_Node, frozen=True):
    children: tuple["Node", ...]
    tie_breaker: float = 0.0
    options: Json = {}


class Wrapper(_Node, frozen=True):
    """A clause around one query, such as function_score or nested."""

    kind: str
    child: "Node"
    options: Json
    scores: bool = True  # the child's score has a part in the wrapper's
    scripted: bool = False  # a script may read the child's score


class Cover(_Node, frozen=True):
    """Stands for a clause that the shards expand differently, and scores at least as it does."""

    child: "Node"
    clause: Json
    tight: bool  # it scores just so, unless a term counts against a document


class Lump(_Node, frozen=True):
    """Optional terms of one field that must share a clause, which only bounds their score."""

    leaves: tuple[Leaf, ...]


Node: TypeAlias = Text | Leaf | Constant | Opaque | Bool | DisMax | Wrapper | Cover | Lump

CHILD_KEYS = {"boosting": "positive", "constant_score": "filter"}  # any other's is `query`
MATCH_ALL: Json = {"match_all": {}}
NOTHING = Constant({"match_none": {}})


def children(node: Node, *, filters: bool = False) -> tuple[Node, ...]:
    """Those that score, and with `filters` also those that only select documents."""
    if isinstance(node, Bool):
        return node.must + node.should + (node.filter + node.must_not if filters else ())
    if isinstance(node, DisMax):
        return node.children
    if isinstance(node, Cover) or (isinstance(node, Wrapper) and (node.scores or filters)):
        return (node.child,)
    return node.leaves if isinstance(node, Lump) else ()


def walk(node: Node, *, filters: bool = False) -> list[Node]:
    """The node and all below it, parents first."""
    nodes = [node]
    for found in nodes:
        if type(found) is not Leaf:  # most are
            nodes += children(found, filters=filters)
    return nodes


def leaves_of(node: Node) -> list[Leaf]:
    return [found for found in walk(node) if isinstance(found, Leaf)]


def rebuilt(node: Node, change: Callable[[Node], Node], *, filters: bool = False) -> Node:
    """The node with each of its `children` changed."""
    if isinstance(node, Bool):
        must, should = tuple(map(change, node.must)), tuple(map(change, node.should))
        if not filters:
            return Bool(must, should, node.filter, node.must_not, node.options)
        passing, excluded = tuple(map(change, node.filter)), tuple(map(change, node.must_not))
        return Bool(must, should, passing, excluded, node.options)
    if isinstance(node, DisMax):
        return replace(node, children=tuple(map(change, node.children)))
    if isinstance(node, Wrapper | Cover) and children(node, filters=filters):
        return replace(node, child=change(node.child))
    return node


def to_dsl(node: Node) -> Json:
    match node:
        case Text():
            return {node.kind: node.body}
        case Leaf():
            return leaf_dsl(node, node.boost)
        case Constant() | Opaque():
            return boosted(node.clause, node.boost)
        case Bool():
            return bool_dsl(node, [*map(to_dsl, node.must)], [*map(to_dsl, node.should)])
        case DisMax():
            return dis_max_dsl([*map(to_dsl, node.children)], node.tie_breaker, node.options)
        case Wrapper():
            return wrapper_dsl(node, to_dsl(node.child))
        case Cover():
            return cover_dsl(node, to_dsl(node.child))
        case Lump():
            return {"terms": {node.leaves[0].field: [leaf.tokens[0] for leaf in node.leaves]}}


def leaf_dsl(leaf: Leaf, boost: float, name: str | None = None) -> Json:
    options: Json = {"boost": boost} if name is None else {"boost": boost, "_name": name}
    if leaf.clause:
        return {"bool": options | {"must": leaf.clause}}
    options["value"] = leaf.tokens[0]
    return {"term": {leaf.field: options}}


def bool_dsl(node: Bool, must: list[Json], should: list[Json]) -> Json:
    """The node, with these in the place of its scoring clauses."""
    filters, excluded = [*map(to_dsl, node.filter)], [*map(to_dsl, node.must_not)]
    roles = {"must": must, "should": should, "filter": filters, "must_not": excluded}
    return {"bool": node.options | {role: some for role, some in roles.items() if some}}


def dis_max_dsl(queries: list[Json], tie_breaker: float, options: Json) -> Json:
    return {"dis_max": options | {"queries": queries, "tie_breaker": tie_breaker}}


def wrapper_dsl(node: Wrapper, child: Json) -> Json:
    return {node.kind: node.options | {CHILD_KEYS.get(node.kind, "query"): child}}


def cover_dsl(node: Cover, child: Json) -> Json:
    """A function's filter is a query of its own, so its clauses do not add to the child's."""
    marking = {"functions": [{"filter": node.clause, "weight": 2}], "boost_mode": "replace"}
    return {"bool": {"must": child, "filter": {"function_score": marking | {"min_score": 2}}}}


def boosted(query: Json, boost: float) -> Json:
    return query if boost == 1 else {"bool": {"must": query, "boost": boost}}


def constant_score(where: Json, score: float) -> Json:
    return {"constant_score": {"filter": where, "boost": score}}


def without(body: Json, *keys: str) -> Json:
    rest = dict(body)
    for key in keys:
        rest.pop(key, None)
    return rest
