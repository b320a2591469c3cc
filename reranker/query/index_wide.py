"""Keeps every shard in a query's statistics.

Even under dfs_query_then_fetch, a shard counts nothing if it can rule out a required clause, such
as a date range. The "index-wide" IDF would then depend on the sharding.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from reranker.cluster.plan import Json
from reranker.query.tree import Bool, Constant, Node, Text, rebuilt

NO_TERM = "\x00"
NEVER = Constant({"term": {"_id": NO_TERM}})  # no shard can tell before it has counted


def undecidable(node: Node, *, one_index: bool) -> Node:
    """The same query, with no required clause that a shard can rewrite to none."""

    def unsure(clause: Node) -> Node:
        return clause if one_index and _is_plain_match(clause) else Bool(should=(clause, NEVER))

    node = rebuilt(node, lambda child: undecidable(child, one_index=one_index))
    if not isinstance(node, Bool):
        return node
    some_required = "minimum_should_match" in node.options
    return replace(
        node,
        must=tuple(map(unsure, node.must)),
        should=tuple(map(unsure, node.should)) if some_required else node.should,
        filter=tuple(map(unsure, node.filter)),
        must_not=tuple(Bool(filter=(clause,), must_not=(NEVER,)) for clause in node.must_not),
    )


def counting(query: Json, clauses: Sequence[Json]) -> Json:
    """The same query, such that every shard also counts the clauses' terms and fields."""
    if not clauses:
        return query
    return {"bool": {"should": [query, _counted(clauses)]}}


def counting_first(query: Json, clauses: Sequence[Json]) -> Json:
    """`counting`, where a term that the query blends keeps that count: a shard sends its last."""
    if not clauses:
        return query
    whole = {"bool": {"must": query, "must_not": NEVER.clause}}  # or Lucene may shuffle its parts
    return {"bool": {"should": [_counted(clauses), whole]}}


def counting_too(node: Node, others: Sequence[Node]) -> Node:
    """`counting`, for trees."""
    return Bool(should=(node, Bool(should=tuple(others), filter=(NEVER,)))) if others else node


def _counted(clauses: Sequence[Json]) -> Json:
    return {"bool": {"should": list(clauses), "filter": NEVER.clause}}


def _is_plain_match(node: Node) -> bool:
    texts = node.body.values() if isinstance(node, Text) and node.kind == "match" else [None]
    return all(isinstance(text, str) for text in texts)
