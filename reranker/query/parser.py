"""Parses the query DSL. It reads what shapes a score, and leaves the rest to the engine."""

import base64
import math
from typing import Any

import msgspec

from reranker.cluster.plan import Json
from reranker.errors import InputError, UnsupportedError
from reranker.query.tree import (
    CHILD_KEYS,
    MATCH_ALL,
    Bool,
    Constant,
    DisMax,
    Node,
    Text,
    Wrapper,
    without,
)
from reranker.scoring.clause_kinds import READS_COUNTS, READS_SCORE

JOINS = ("has_child", "has_parent")

_ROLES = ("must", "should", "filter", "must_not")
_WRAPPERS = ("boosting", "constant_score", "function_score", "nested", "script_score", *JOINS)
_CONSTANT = {
    *("distance_feature", "exists", "geo_bounding_box", "geo_distance", "geo_polygon", "geo_shape"),
    *("geo_grid", "shape"),
    *("ids", "intervals", "match_all", "match_none", "rank_feature", "script", "terms"),
}
_MULTI_TERM = ("prefix", "range", "regexp", "wildcard")  # constant, unless they ask for a rewrite
_FUNCTIONS = {
    *("exp", "field_value_factor", "gauss", "linear", "random_score", "script_score", "weight"),
}


def parse(clause: Any) -> Node:
    kind, body = _unpacked(clause)
    if kind == "bool":
        must, should, filters, excluded = (_all(body.get(role)) for role in _ROLES)
        return Bool(must, should, filters, excluded, _options(kind, body, *_ROLES))
    if kind == "dis_max":
        tie_breaker = number(body.get("tie_breaker", 0), "tie_breaker")
        options = _options(kind, body, "queries", "tie_breaker")
        return DisMax(_all(body.get("queries")), tie_breaker, options)
    if kind in _WRAPPERS:
        return _wrapper(kind, body)
    if kind == "wrapper":
        return parse(_decoded(body.get("query")))
    if kind in _CONSTANT or (kind in _MULTI_TERM and not _asks_for_a_rewrite(body)):
        return Constant(clause)
    return Text(kind, body)


def listed(value: Any) -> list[Any]:
    """The DSL takes one value wherever it takes a list."""
    return [] if value is None else value if isinstance(value, list) else [value]


def objects(value: Any, what: str) -> list[Json]:
    found = listed(value)
    if not all(isinstance(item, dict) for item in found):
        raise InputError(f"{what} takes an object or a list of them, not {value!r:.80}.")
    return found


def number(value: Any, what: str, least: float = 0.0) -> float:
    """The engine also takes a number in quotes."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        found = math.nan
    if not (least <= found and math.isfinite(found)):
        limit = f", {least:g} or more" if math.isfinite(least) else ""
        raise InputError(f"{what} must be a number{limit}, not {value!r:.80}.")
    return found


def reads_score(script: Any) -> bool:
    """A stored script may, since its source is not in the query."""
    source = script.get("source", "_score") if isinstance(script, dict) else script
    if "_termStats" in str(source):
        raise UnsupportedError(f"Cannot rescore: {READS_COUNTS}.")
    return not isinstance(source, str) or bool(READS_SCORE.search(source))


def _unpacked(clause: Any) -> tuple[str, Json]:
    if isinstance(clause, dict) and len(clause) == 1:
        ((kind, body),) = clause.items()
        if isinstance(body, dict):
            return kind, body
    raise InputError(f'A query clause has one key, like {{"match": {{...}}}}, not {clause!r:.80}.')


def _asks_for_a_rewrite(body: Json) -> bool:
    return any(isinstance(options, dict) and "rewrite" in options for options in body.values())


def _all(clauses: Any) -> tuple[Node, ...]:
    return tuple(map(parse, listed(clauses)))


def _options(kind: str, body: Json, *parsed: str) -> Json:
    options = without(body, *parsed)
    if "boost" in options:
        options["boost"] = number(options["boost"], f"The boost of {kind}")
    return options


def _wrapper(kind: str, body: Json) -> Wrapper:
    key = CHILD_KEYS.get(kind, "query")
    if key not in body and kind != "function_score":
        raise InputError(f"{kind} needs a clause under {key!r}.")
    child, options = parse(body.get(key, MATCH_ALL)), _options(kind, body, key)
    scores, scripted = kind != "constant_score", False
    if kind == "script_score":
        scores = scripted = reads_score(body.get("script"))
    elif kind == "function_score":
        functions = functions_of(options)
        holders = [s for f in functions for s in objects(f.get("script_score"), "script_score")]
        scripted = any(reads_score(holder.get("script")) for holder in holders)
        scores = scripted or boost_mode(options) != "replace"
    elif kind == "boosting":
        number(body.get("negative_boost"), "negative_boost")
    elif kind == "nested":
        scores = str(body.get("score_mode", "avg")).lower() != "none"
    elif kind in JOINS:
        scores = body.get("score") in (True, "true") or body.get("score_mode", "none") != "none"
    return Wrapper(kind, child, options, scores, scripted)


def functions_of(function_score: Json) -> list[Json]:
    lone = [function_score] if function_score.keys() & _FUNCTIONS else []
    return lone + objects(function_score.get("functions"), "functions")


def boost_mode(function_score: Json) -> str:
    """With no function, the engine keeps the query's score, whatever the mode."""
    mode = str(function_score.get("boost_mode", "multiply")).lower()
    return mode if functions_of(function_score) else "multiply"


def _decoded(text: Any) -> Any:
    try:
        return msgspec.json.decode(base64.b64decode(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError("A wrapper query holds a clause as JSON in Base64.") from error
