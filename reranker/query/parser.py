"""A query as a tree whose scoring terms we know. Boosts are pushed down to the leaves."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from reranker.cluster.plan import Json
from reranker.query.dsl import listed, unpacked
from reranker.stats.layout import Layout
from reranker.stats.snapshot import NO_TERM
from reranker.stats.term_stats import VERBATIM, Text


@dataclass(eq=False)
class Leaf:
    """One BM25 score: a term, or a phrase."""

    text: Text
    tokens: tuple[str, ...]
    boost: float
    phrase: Json | None = None

    def query(self, boost: float) -> Json:
        if self.phrase:
            return {"match_phrase": {self.text.field: self.phrase | {"boost": boost}}}
        return {"term": {self.text.field: {"value": self.tokens[0], "boost": boost}}}


@dataclass
class Sum:
    must: Sequence["Clause"]
    should: Sequence["Clause"]
    rest: Json  # the other keys of a bool


@dataclass
class DisMax:
    children: Sequence["Clause"]
    tie_breaker: float
    rest: Json


@dataclass
class Wrapped:
    """A query whose score rises with its child's: function_score or boosting."""

    kind: str
    key: str
    child: "Clause"
    rest: Json


@dataclass(eq=False)
class Opaque:
    query: Json
    boost: float
    constant: bool  # False: it may hold BM25 terms, which only the engine knows


Clause: TypeAlias = Leaf | Sum | DisMax | Wrapped | Opaque
Tokens: TypeAlias = Callable[[Text], list[str] | None]

NOTHING: Json = {"match_none": {}}

_CONSTANT = {
    *("constant_score", "distance_feature", "exists", "geo_bounding_box", "geo_distance"),
    *("geo_shape", "ids", "intervals", "match_all", "match_none", "prefix", "range"),
    *("rank_feature", "regexp", "script", "script_score", "terms", "wildcard"),
}
_OPTIONS = {
    "term": {"value"},
    "match": {"query", "operator", "minimum_should_match", "analyzer", "lenient"},
    "match_phrase": {"query", "slop", "analyzer"},
}
_TIE_BREAKERS = {"best_fields": 0.0, "most_fields": 1.0, "phrase": 0.0}


def descendants(clause: Clause) -> Iterator[Clause]:
    yield clause
    match clause:
        case Sum():
            children = [*clause.must, *clause.should]
        case DisMax():
            children = [*clause.children]
        case Wrapped():
            children = [clause.child]
        case _:
            children = []
    for child in children:
        yield from descendants(child)


@dataclass
class Parser:
    layout: Layout
    tokens: Tokens
    stop: Mapping[str, set[str]] | None = None  # tokens to drop, by field

    def parse(self, clause: Json, boost: float = 1.0) -> Clause:
        kind, body = unpacked(clause)
        try:
            parsed = self._known(kind, body, boost)
        except (TypeError, ValueError, KeyError, AttributeError):
            parsed = None  # the engine words the error
        constant = kind in _CONSTANT and "rewrite" not in str(body)
        return parsed or Opaque(clause, boost, constant)

    def _known(self, kind: str, body: Json, outer: float) -> Clause | None:
        if kind in _OPTIONS:
            return self._text(kind, body, outer)
        boost = outer * float(body.get("boost", 1))
        if not 0 < boost < math.inf:
            return None
        if kind == "bool":
            must, should = (
                [self.parse(c, boost) for c in listed(body.get(key))] for key in ("must", "should")
            )
            if must or should:
                return Sum(must, should, _without(body, "must", "should", "boost"))
            return Opaque({kind: body}, outer, constant=True)
        if kind == "dis_max":
            children = [self.parse(child, boost) for child in listed(body["queries"])]
            rest = _without(body, "queries", "tie_breaker", "boost")
            return DisMax(children, float(body.get("tie_breaker", 0)), rest) if children else None
        if kind == "multi_match":
            expanded = self._per_field(body)
            return self.parse(expanded, outer) if expanded else None
        if kind in ("function_score", "boosting"):
            key = "query" if kind == "function_score" else "positive"
            if key not in body or body.get("boost_mode") == "replace":
                return Opaque({kind: body}, outer, constant=True)
            return Wrapped(kind, key, self.parse(body[key]), body | {"boost": boost})
        return None

    def _text(self, kind: str, body: Json, outer: float) -> Clause | None:
        ((name, options),) = body.items()
        if not isinstance(options, dict):
            options = {"value" if kind == "term" else "query": options}
        field, mapped = self.layout.predictable(name), self.layout.fields.get(name)
        if (mapped and mapped.constant) or options == {"value": NO_TERM}:
            return Opaque({kind: body}, outer, constant=True)
        value = options["value" if kind == "term" else "query"]
        boost = outer * float(options.get("boost", 1))
        unusual = options.keys() - _OPTIONS[kind] - {"boost", "_name"}
        if not (field and field.analyzers) or unusual or type(value) not in (str, int):
            return None
        if field.type == "keyword" and "analyzer" in options:
            return None
        analyzer = options.get("analyzer", field.analyzers[kind == "match_phrase"])
        text = Text(name, str(value), VERBATIM if kind == "term" else analyzer)
        tokens = self.tokens(text) if 0 < boost < math.inf else None
        if tokens is None or (not tokens and field.type == "keyword"):
            return None
        if self.stop and (kind != "match_phrase" or len(tokens) == 1):
            tokens = [token for token in tokens if token not in self.stop[name]]
        if not tokens:
            return Opaque(NOTHING, 1.0, constant=True)
        rest = {"_name": options["_name"]} if "_name" in options else {}
        if len(tokens) == 1 or kind == "match_phrase":
            phrase = _without(options, "_name") if len(tokens) > 1 else None
            leaf = Leaf(text, tuple(tokens), boost, phrase)
            return Sum([leaf], [], rest) if rest else leaf
        if options.get("minimum_should_match") is not None:
            rest["minimum_should_match"] = options["minimum_should_match"]
            leaves = [Leaf(text, (token,), boost) for token in tokens]
        else:
            leaves = [
                Leaf(text, (token,), boost * times) for token, times in Counter(tokens).items()
            ]
        operator = options.get("operator", "or").lower()
        return {"and": Sum(leaves, [], rest), "or": Sum([], leaves, rest)}[operator]

    def _per_field(self, body: Json) -> Json | None:
        """multi_match as the dis_max that the engine makes of it."""
        mode = body.get("type", "best_fields")
        kind = "match_phrase" if mode == "phrase" else "match"
        own = ("fields", "type", "tie_breaker", "boost", "_name")
        options = _without(body, *own)
        if mode not in _TIE_BREAKERS or options.keys() - _OPTIONS[kind]:
            return None
        boosts: dict[str, float] = {}
        for entry in listed(body["fields"]):
            pattern, _, boost = entry.partition("^")
            names = [n for n in self.layout.fields if fnmatchcase(n, pattern)]
            if pattern == "*" or pattern.startswith(("*", "_")) or boosts.keys() & set(names):
                return None
            boosts |= dict.fromkeys(names or [pattern], float(boost or 1))
        if not boosts or not all(map(self.layout.predictable, boosts)):
            return None
        queries = [{kind: {name: options | {"boost": boost}}} for name, boost in boosts.items()]
        shared = {key: body[key] for key in own[2:] if key in body}
        return {"dis_max": {"queries": queries, "tie_breaker": _TIE_BREAKERS[mode]} | shared}


def _without(body: Json, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in body.items() if key not in keys}
