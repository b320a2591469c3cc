"""A misspelt field matches nothing, and the engine does not say so."""

from fnmatch import fnmatchcase

from reranker.query.parser import listed
from reranker.query.tree import Node, Text, walk
from reranker.stats.layout import Layout

_ONE_FIELD = ("match", "match_bool_prefix", "match_phrase", "match_phrase_prefix", "term", "fuzzy")


def check_named_fields(tree: Node, layout: Layout) -> None:
    """Refuses a scoring clause that names a field which no index has."""
    for node in walk(tree):
        if not isinstance(node, Text):
            continue
        given = listed(node.body.get("fields")) + listed(node.body.get("default_field"))
        for entry in node.body if node.kind in _ONE_FIELD else given:
            name = str(entry).partition("^")[0]
            known = layout.may_have(name) or any(fnmatchcase(f, name) for f in layout.fields)
            if not (known or name.startswith("_")):
                raise layout.no_field(name)
