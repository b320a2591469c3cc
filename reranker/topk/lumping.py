"""Fits a query into the engine's limit on clauses.

Each shard expands a fuzzy word to terms of its own. A query of ours needs those of all shards, so
it may be too long where the user's is not.
"""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from reranker.query.tree import Bool, Constant, Leaf, Lump, Node, leaves_of, rebuilt, to_dsl, walk
from reranker.topk.leaf_stats import LeafStats

_MOST_PER_LEAF_KEPT = 10  # terms; the engine still looks up each one in a lump


def can_fit(tree: Node, most_leaves: int) -> bool:
    leaves = len(leaves_of(tree))
    return leaves <= most_leaves or (
        leaves <= _MOST_PER_LEAF_KEPT * most_leaves and leaves - len(_optional(tree)) <= most_leaves
    )


def with_rarest_lumped(tree: Node, stats: Mapping[Leaf, LeafStats], most_leaves: int) -> Node:
    """A lump's score is only bounded, which costs least for the terms that few documents have."""
    if len(stats) <= most_leaves:
        return tree
    held = (leaf for leaf in _optional(tree) if stats[leaf].counts)
    rarest = sorted(held, key=lambda leaf: stats[leaf].counts[0].sent)
    return _joined(tree, set(rarest[: len(stats) - most_leaves]), lambda lump: lump)


def with_zeros_joined(tree: Node) -> Node:
    """The terms that are too far from a short word match, but score nothing."""
    zeros = {leaf for leaf in _optional(tree) if not leaf.boost}
    return _joined(tree, zeros, lambda lump: Constant(to_dsl(lump), 0.0)) if zeros else tree


def _optional(tree: Node) -> list[Leaf]:
    """The plain terms of which any one, or any number, would do."""
    choices = (n for n in walk(tree) if isinstance(n, Bool))
    nodes = (n for c in choices if "minimum_should_match" not in c.options for n in c.should)
    return [node for node in nodes if isinstance(node, Leaf) and not node.clause]


def _joined(node: Node, chosen: Collection[Node], as_node: Callable[[Lump], Node]) -> Node:
    node = rebuilt(node, lambda child: _joined(child, chosen, as_node))
    if not isinstance(node, Bool):
        return node
    by_field: dict[str, list[Leaf]] = {}
    for child in node.should:
        if isinstance(child, Leaf) and child in chosen:
            by_field.setdefault(child.field, []).append(child)
    lumps = (as_node(Lump(tuple(leaves))) for leaves in by_field.values())
    return replace(node, should=(*(n for n in node.should if n not in chosen), *lumps))
