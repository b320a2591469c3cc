"""The documents that a library ranks at 0 and the engine leaves out."""

from reranker.cluster.plan import Json
from reranker.query.index_wide import NEVER
from reranker.query.tree import Bool, Node, Wrapper, to_dsl


def unmatched_by(tree: Node, query: Json) -> Json:
    """Those that pass the tree's filters, and do not match `query`, which scores it."""
    return {"bool": {"filter": [*map(to_dsl, _restrictions(tree))], "must_not": query}}


def _restrictions(node: Node) -> list[Node]:
    if isinstance(node, Wrapper) and node.kind in ("function_score", "boosting", "script_score"):
        return _restrictions(node.child)
    if not isinstance(node, Bool):
        return []
    optional = [clause for clause in node.should if clause is not NEVER]
    alone = len(optional) == 1 and not (node.must or node.filter)
    inner = [
        found for child in (optional if alone else node.must) for found in _restrictions(child)
    ]
    return [*node.filter, *(Bool(must_not=(clause,)) for clause in node.must_not), *inner]
