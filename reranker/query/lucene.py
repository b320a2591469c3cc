"""Reads the engine's own rewritten query, as `profile` prints it.

There `query_string`, synonyms, fuzzy terms and the rest are already terms, phrases and groups under
bool and dis_max. Lucene prints terms without escapes, so each node's text is cut up by its
children's texts, and never by searching it for syntax.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from reranker.cluster.plan import Json
from reranker.query.tree import (
    MATCH_ALL,
    NOTHING,
    Bool,
    Constant,
    DisMax,
    Leaf,
    Node,
    constant_score,
    to_dsl,
)

_BOOSTED = re.compile(r"\((.*)\)\^([\d.E-]+)", re.DOTALL)
_GROUP = re.compile(r"\((.*)\)(?:~([\d.E-]+))?", re.DOTALL)  # with a minimum or a tie breaker
_ROLES = {"+": "must", "#": "filter", "-": "must_not", "": "should"}
_SCORING = re.compile(
    r"(Synonym|Phrase|MultiPhrase|Span\w+|FieldMaskingSpan|\w*CombinedField|Term)Query"
)
_CONSTANT = re.compile(
    r"ConstantScore|Point|IndexOrDocValues|Approximate|Range|Exists|TermInSet|Automaton"
    r"|Prefix(Query)?$|Wildcard|Regexp|LatLon|^$"
)
_ONE_NUMBER = re.compile(r"\[(-?\d[\d.E-]*) TO \1\]")  # as Elasticsearch prints a match on one
_PHRASE = re.compile(r'"[^ ]* .*"(~\d+)?', re.DOTALL)
_CALL = re.compile(r"(\w+)(?:\(| \[)")  # as in Synonym(...) and FieldExistsQuery [...]
_CALLS = {"Synonym": "SynonymQuery", "ConstantScore": "ConstantScoreQuery", "mask": "SpanTermQuery"}
_WORD = re.compile(r"[\w.,'@&+#-]+")  # no kind of pattern prints so
# Elasticsearch prints a wildcard as its class and its address in memory.
_ANONYMOUS = "AutomatonQuery {}"
_ADDRESS = re.compile(r"AutomatonQuery \{\n[\w.]+@[0-9a-f]+\}")

MARKER: Json = {"term": {"_routing": "reranker"}}


class Unreadable(Exception):
    """A node is of a kind that we cannot write back."""


@dataclass(frozen=True)
class Reader:
    """Reads one shard's query."""

    # A term's leaf, from `field:term`, or None if that field's terms cannot be written back.
    term: Callable[[str], Leaf | None]
    # The node for a phrase, a group or a constant, from its text and whether it has BM25 in it.
    printed: Callable[[str, bool], Node]
    patterns: bool = False  # the query may hold wildcards, ranges or regular expressions

    def read(self, node: Json, boost: float = 1.0) -> Node:
        kind, text, below = node["type"], node["description"], node.get("children", [])
        if kind == "BoostQuery":
            if not (boosted := _BOOSTED.fullmatch(text)):
                raise Unreadable
            text, boost = boosted[1], boost * float(boosted[2])
            kind = self._kind_of(text, below)
        if kind == "BooleanQuery":
            return self._bool(text, below, boost)
        if kind == "DisjunctionMaxQuery" and (group := _GROUP.fullmatch(text)):
            return DisMax(tuple(self.read(child, boost) for child in below), float(group[2] or 0))
        if kind == "CoveringQuery":  # terms_set, whose own clause selects the documents
            terms = tuple(self.read(child, boost) for child in below)
            return Bool(should=terms, filter=(self.printed(text, False),))
        if "MatchNoDocs" in kind:
            return NOTHING
        if kind == "MatchAllDocsQuery" or text == "*:*":
            return Constant(MATCH_ALL, boost)
        if kind == "ConstantScoreQuery" and len(below) == 1 and "._index_prefix:" not in text:
            inner = self.read(below[0])
            if not boost and isinstance(inner, Leaf) and len(inner.tokens) == 1:
                return replace(inner, boost=0.0)  # as Lucene rewrites any term with no boost
            return Constant(constant_score(to_dsl(inner), 1.0), boost)
        if kind == "TermQuery" and (leaf := self.term(text)):
            return Leaf(leaf.field, leaf.tokens, boost, leaf.clause)
        scoring = scores_with_bm25(kind)
        if not (scoring or _CONSTANT.search(kind)):
            raise Unreadable
        found = self.printed(text, scoring)
        if isinstance(found, Leaf):
            return replace(found, boost=boost)
        return Constant(to_dsl(found), boost)

    def _bool(self, text: str, below: list[Json], boost: float) -> Node:
        if not (found := _clauses(text, below)):
            raise Unreadable
        roles, minimum = found
        parts: dict[str, list[Node]] = {role: [] for role in _ROLES.values()}
        for role, child in zip(roles, below, strict=True):
            parts[role].append(self.read(child, boost if role in ("must", "should") else 1.0))
        must, filters, excluded, should = map(tuple, parts.values())
        if NOTHING in must + filters:
            return NOTHING
        options = {"minimum_should_match": minimum} if minimum else {}
        return Bool(must, should, filters, excluded, options)

    def _kind_of(self, text: str, below: list[Json]) -> str:
        """The profile gives a boosted query the type of its boost, so its text must tell."""
        if below and _clauses(text, below):
            return "BooleanQuery"
        if below and text.startswith("("):
            return "DisjunctionMaxQuery"
        if call := _CALL.match(text):
            return "SpanNearQuery" if call[1].startswith("span") else _CALLS.get(call[1], call[1])
        term = text.partition(":")[2]
        if _PHRASE.fullmatch(term):
            return "PhraseQuery"
        if _ONE_NUMBER.fullmatch(term):
            return "PointRangeQuery"
        return "AutomatonQuery" if self.patterns and not _WORD.fullmatch(term) else "TermQuery"


def marked(clause: Json) -> Json:
    """The clause, set apart from the filters that the engine adds for aliases and nesting."""
    return {"dis_max": {"queries": [clause, MARKER]}}


def unmarked(roots: list[Json]) -> Json:
    """The profile's node for a `marked` clause."""
    nodes = list(roots)
    for node in nodes:
        below: list[Json] = node.get("children", [])
        others = [child for child in below if child["description"] != "_routing:reranker"]
        if node["type"] == "DisjunctionMaxQuery" and len(others) == 1 < len(below):
            return (
                _without_addresses(others[0]) if _ADDRESS.search(node["description"]) else others[0]
            )
        nodes += below
    return {"type": "MatchNoDocsQuery", "description": ""}


def _without_addresses(node: Json) -> Json:
    below = [*map(_without_addresses, node.get("children", []))]
    return node | {"description": _ADDRESS.sub(_ANONYMOUS, node["description"]), "children": below}


def is_anonymous(printed: str) -> bool:
    """Whether it is a wildcard that prints just as any other in its field."""
    return printed.endswith(_ANONYMOUS)


def scores_with_bm25(kind: str) -> bool:
    return bool(_SCORING.fullmatch(kind))


def _clauses(text: str, below: list[Json]) -> tuple[list[str], int] | None:
    """Each child's role and the minimum that should match, if the text is a bool of them."""
    group = _GROUP.fullmatch(text)
    readings = [(text, 0)]
    if group and group[2] and group[2].isdigit():
        readings.append((group[1], int(group[2])))
    for rest, minimum in readings:
        roles = []
        for child in below:
            own = child["description"]
            own = f"({own})" if child["type"] == "BooleanQuery" else own
            sign = next((sign for sign in _ROLES if rest.startswith(sign + own)), None)
            if sign is None:
                break
            roles.append(_ROLES[sign])
            rest = rest[len(sign + own) + 1 :]
        if len(roles) == len(below) and not rest:
            return roles, minimum
    return None
