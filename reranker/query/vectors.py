"""Clauses that score by vectors, and so have no IDF in them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from reranker.query.tree import Constant, Node, Text, rebuilt, to_dsl

if TYPE_CHECKING:
    from reranker.stats.layout import Layout

_SPARSE = ("sparse_vector", "neural_sparse", "text_expansion", "weighted_tokens")
_NEAREST = ("knn", "neural")
VECTOR_KINDS = (*_SPARSE, *_NEAREST, "semantic")
_OWN_LIMITS = {"k", "min_score", "max_distance"}


def is_vector_search(text: Text, layout: "Layout") -> bool:
    named = text.kind in VECTOR_KINDS
    return named or bool(_field_of(text, layout, "semantic_text", "sparse_vector", "rank_features"))


def depends_on_size(text: Text, layout: "Layout") -> bool:
    """A search for nearest neighbours with no k of its own takes one from the request's size."""
    if text.kind in _NEAREST:
        holders = [text.body, *(v for v in text.body.values() if isinstance(v, Mapping))]
        return not any(holder.keys() & _OWN_LIMITS for holder in holders)
    if name := _field_of(text, layout, "semantic_text"):
        model = layout.fields[name].definition.get("model_settings", {})
        return bool(model.get("task_type") != "sparse_embedding")
    return False


def as_constants(node: Node, layout: "Layout") -> Node:
    """The tree, with a constant for each vector search that scores alike in every request."""
    if not isinstance(node, Text):
        return rebuilt(node, lambda child: as_constants(child, layout))
    constant = is_vector_search(node, layout) and not depends_on_size(node, layout)
    return Constant(to_dsl(node)) if constant else node


def _field_of(text: Text, layout: "Layout", *types: str) -> str | None:
    """The clause's field, if it has one of these types."""
    if layout.types.isdisjoint(types):
        return None
    semantic = [str(text.body.get("field"))] * (text.kind == "semantic")
    names = text.body if text.kind in ("match", "term") else semantic
    mapped = (layout.fields[name] for name in names if name in layout.fields)
    return next((field.name for field in mapped if field.type in types), None)
