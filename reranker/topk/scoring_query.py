"""The user's query, fitted to an index."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec.json import encode
from msgspec.structs import replace

from reranker.cluster.plan import Json
from reranker.errors import UnsupportedError
from reranker.query.body import CHOOSERS, Rescorer, Search, chosen_by_old_score
from reranker.query.index_wide import undecidable
from reranker.query.parser import JOINS, listed
from reranker.query.tree import MATCH_ALL, Bool, Node, Text, Wrapper, rebuilt, walk, without
from reranker.query.vectors import as_constants, depends_on_size
from reranker.stats.layout import Layout

_CHOOSING_CLAUSES = ("hybrid", "rule", "pinned")


def user_tree(request: Search, layout: Layout) -> Node:
    query = request.query
    if isinstance(query, str):
        return Text("match", {layout.text_field(request.field): query})
    if isinstance(query, Text) and query.kind in ("match", "match_phrase", "term"):
        for name in query.body if len(query.body) == 1 else ():
            if not (layout.may_have(name) or name.startswith("_") or name in _runtime(request)):
                raise layout.no_field(name)
    return _fitted(query, layout)


def scoring_tree(request: Search, layout: Layout) -> Node:
    """One query that matches and scores as the whole body does. A post_filter goes outermost."""
    tree = user_tree(request, layout)
    if "indices_boost" in request.body and (boosts := request.indices_boost):
        functions = [{"filter": {"wildcard": {"_index": name}}, "weight": w} for name, w in boosts]
        tree = Wrapper("function_score", tree, {"functions": functions, "score_mode": "first"})
    if request.post_filter:
        tree = Bool(must=(tree,), filter=(request.post_filter,))
    return index_wide(without_inner_hits(tree), layout)


def rescore_tree(rescorer: Rescorer, layout: Layout) -> Node:
    return index_wide(without_inner_hits(_fitted(rescorer.query, layout)), layout)


def index_wide(tree: Node, layout: Layout) -> Node:
    return tree if layout.shards == 1 else undecidable(tree, one_index=len(layout.indices) == 1)


def named_field_counters(tree: Node, layout: Layout) -> list[Json]:
    """For a query whose terms we have not asked for: a shard that lacks a phrase counts no N."""
    if layout.shards == 1:
        return []
    names = {name for node in walk(tree) for name in fields_named(node, layout)}
    made = (f.name for f in layout.fields.values() if f.engine_made)
    return layout.field_counters([*names, *(n for n in made if n.rpartition(".")[0] in names)])


def has_names(query: Json) -> bool:
    return b'"_name"' in encode(query)


def with_names_of(other: Json | list[Json], query: Json) -> Json:
    """The query, such that its hits also report the other's named clauses.

    An optional clause in a filter costs the search itself nothing.
    """
    return {"bool": {"must": query, "filter": {"bool": {"filter": MATCH_ALL, "should": other}}}}


def refuse_unprovable(request: Search, tree: Node, layout: Layout) -> None:
    """Some clauses would only show in hits that we may never fetch."""
    for name in request.part(CHOOSERS):
        raise chosen_by_old_score(name)
    for node in walk(tree, filters=True):
        if isinstance(node, Text) and depends_on_size(node, layout):
            raise UnsupportedError(
                f"The nearest neighbours of this {node.kind} depend on the request's size. Give "
                "it a k, or make it a leg of an rrf or linear retriever."
            )
    for node in walk(tree):
        if isinstance(node, Text) and node.kind in _CHOOSING_CLAUSES:
            raise chosen_by_old_score(node.kind)
        if isinstance(node, Wrapper) and node.scores:
            if node.kind in JOINS:
                raise UnsupportedError(
                    f"{node.kind} hides its documents' scores. Use it as a filter."
                )
            if "min_score" in node.options:
                raise chosen_by_old_score(f"the min_score of an inner {node.kind}")


def fields_named(node: Node, layout: Layout) -> Iterator[str]:
    """The mapped fields that a text clause may search."""
    if not isinstance(node, Text):
        return
    if node.body.keys() & layout.fields.keys() and node.kind not in _MANY_FIELDS:
        yield from node.body.keys() & layout.fields.keys()
        return
    given = listed(node.body.get("fields")) + listed(node.body.get("default_field"))
    if node.kind == "query_string" and ":" in str(node.body.get("query")):
        given = []  # the text itself may name any field
    patterns = [str(entry).partition("^")[0] for entry in given] or ["*"]
    yield from (name for name in layout.fields if any(fnmatchcase(name, p) for p in patterns))


_MANY_FIELDS = ("multi_match", "query_string", "simple_query_string", "combined_fields")


def without_inner_hits(node: Node) -> Node:
    """A query may stand twice in one request, and inner hits' names may not."""
    node = rebuilt(node, without_inner_hits, filters=True)
    if isinstance(node, Wrapper) and "inner_hits" in node.options:
        return replace(node, options=without(node.options, "inner_hits"))
    return node


def _fitted(node: Node, layout: Layout) -> Node:
    return as_constants(_without_token_counts(node, layout), layout)


def _without_token_counts(node: Node, layout: Layout) -> Node:
    """`text*` also names `text.length`, a number that the engine cannot match words against."""
    if not (isinstance(node, Text) and node.kind in _MANY_FIELDS):
        return rebuilt(node, lambda child: _without_token_counts(child, layout), filters=True)
    entries: list[str] = []
    for entry in listed(node.body.get("fields")):
        pattern, caret, boost = str(entry).partition("^")
        fields = layout.fields.values() if "*" in pattern else ()
        matched = [f for f in fields if fnmatchcase(f.name, pattern)]
        kept = [f.name + caret + boost for f in matched if f.type != "token_count"]
        entries += kept if pattern != "*" and 0 < len(kept) < len(matched) else [entry]
    return Text(node.kind, node.body | {"fields": entries}) if entries else node


def _runtime(request: Search) -> Json:
    return {**request.body.get("runtime_mappings", {}), **request.body.get("derived", {})}
