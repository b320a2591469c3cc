"""A misspelt field matches nothing, and the engine does not say so."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from reranker.query.body import Search
from reranker.query.parser import listed
from reranker.query.tree import Bool, Node, Text, walk
from reranker.stats.layout import Layout

_ONE_FIELD = ("match", "match_bool_prefix", "match_phrase", "match_phrase_prefix", "term", "fuzzy")


def check_fields(request: Search, layout: Layout) -> None:
    """`check_named_fields` for a whole body, which may define fields of its own."""
    defined = [*request.body.get("runtime_mappings", ()), *request.body.get("derived", ())]
    for tree in (request.query, *(rescorer.query for rescorer in request.rescorers)):
        if not isinstance(tree, str):
            check_named_fields(tree, layout, defined)


def check_named_fields(tree: Node, layout: Layout, defined: Sequence[str] = ()) -> None:
    """Refuses a clause that scores or filters on a field which no index has."""
    for node in walk(tree):
        for clause in node.filter if isinstance(node, Bool) else ():
            check_named_fields(clause, layout, defined)
        if not isinstance(node, Text):
            continue
        given = listed(node.body.get("fields")) + listed(node.body.get("default_field"))
        for entry in node.body if node.kind in _ONE_FIELD else given:
            name = str(entry).partition("^")[0]
            known = any(fnmatchcase(field, name) for field in [*layout.fields, *defined])
            if not (known or layout.may_have(name) or name.startswith("_")):
                raise layout.no_field(name)
