"""Small changes to a user's query that need no statistics."""

import re
from collections.abc import Iterator
from typing import Any

from reranker.cluster.plan import Json
from reranker.errors import InputError, UnsupportedError
from reranker.scoring.clause_kinds import READS_SCORE
from reranker.stats.layout import Layout
from reranker.stats.snapshot import EVERYTHING, is_never, never

_CHILDREN = {
    "bool": ("must", "should"),
    "dis_max": ("queries",),
    "boosting": ("positive",),
    "function_score": ("query",),
    "nested": ("query",),
}
_CHOOSERS = ("knn", "neural", "hybrid", "rule", "pinned")
_JOINS = ("has_child", "has_parent")
_TEXT = ("match", "multi_match", "match_phrase")
_EXPANDS = re.compile("phrase|fuzz|prefix|query_string|span_|rewrite|like")
WINDOW_ADVICE = "Ask for an approximate answer with window= (--window), or use rerank."


def unpacked(clause: Any) -> tuple[str, Json]:
    if isinstance(clause, dict) and len(clause) == 1:
        ((kind, body),) = clause.items()
        if isinstance(body, dict):
            return kind, body
    raise InputError(f'A query clause has one key, like {{"match": {{...}}}}, not {clause!r:.80}.')


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def scoring_clauses(clause: Json) -> Iterator[tuple[str, Json]]:
    kind, body = unpacked(clause)
    yield kind, body
    for key in _CHILDREN.get(kind, ()):
        for child in listed(body.get(key)):
            yield from scoring_clauses(child)


def refuse_unprovable(query: Json) -> None:
    """Some clauses would only show in hits that we may never fetch."""
    for kind, body in scoring_clauses(query):
        if kind in _CHOOSERS:
            raise chosen_by_old_score(kind)
        if kind in _JOINS and (body.get("score") or body.get("score_mode", "none") != "none"):
            raise UnsupportedError(f"{kind} hides its documents' scores. Use it as a filter.")
        if kind == "function_score" and "min_score" in body:
            raise chosen_by_old_score("min_score")
        if kind in ("function_score", "script_score") and _scripts_read_score(kind, body):
            raise UnsupportedError(
                f"A script in {kind} may do anything with _score. "
                "Use function_score, with an inline script that leaves _score to boost_mode."
            )


def chosen_by_old_score(name: str) -> UnsupportedError:
    if name in ("hybrid", "rank", "retriever"):
        return UnsupportedError(
            f"With {name}, a score depends on the other hits. Compare the lexical query alone."
        )
    return UnsupportedError(
        f"With {name}, the engine's own order chooses the candidates, so no policy has an exact "
        f"top. {WINDOW_ADVICE}"
    )


def _scripts_read_score(kind: str, body: Json) -> bool:
    functions = [body, *listed(body.get("functions"))]
    holders = [body] if kind == "script_score" else [f.get("script_score") for f in functions]
    scripts = [holder.get("script", "") for holder in holders if holder]
    sources = [s.get("source", "_score") if isinstance(s, dict) else s for s in scripts]
    inner = body.get("query", EVERYTHING)
    constant = unpacked(inner)[0] in ("match_all", "constant_score")
    return not constant and any(READS_SCORE.search(str(source)) for source in sources)


def counted_everywhere(query: Json, layout: Layout) -> Json:
    """The same query, such that no shard leaves its documents out of the statistics.

    A shard counts nothing if it can rule out a required clause, such as a date range. Nor does it
    count a field's documents for a phrase or a fuzzy term that it lacks. Either way, the
    "index-wide" IDF would depend on the sharding.
    """
    if layout.shards == 1:
        return query
    text, query = str(query), _undecided(query, one_index=len(layout.indices) == 1)
    if not _EXPANDS.search(text):
        return query
    named = "*" not in text and ("field" in text or not re.search("string|multi_match", text))
    fields = [name for name in layout.text_fields() if name in text or not named]
    return {"bool": {"must": query, "should": [never(name) for name in fields]}}


def _undecided(clause: Json, *, one_index: bool) -> Json:
    kind, body = unpacked(clause)
    body = dict(body)
    for key in filter(body.get, _CHILDREN.get(kind, ())):
        children = [_undecided(child, one_index=one_index) for child in listed(body[key])]
        body[key] = children[0] if isinstance(body[key], dict) else children
    for key in filter(body.get, ("must", "filter", "must_not") if kind == "bool" else ()):
        body[key] = [
            child if one_index and unpacked(child)[0] in _TEXT else _unsure(child, key)
            for child in listed(body[key])
        ]
    return {kind: body}


def _unsure(clause: Json, role: str) -> Json:
    """The same matches, though a shard cannot rewrite it to none, or under must_not to all."""
    if role == "must_not":
        return {"bool": {"filter": clause, "must_not": never()}}
    return {"bool": {"should": [clause, never()]}}


def without_inner_hits(value: Any) -> Any:
    """A query may stand twice in one request, and inner hits' names may not."""
    if isinstance(value, dict):
        joins = "path" in value or "type" in value or "parent_type" in value
        return {
            k: without_inner_hits(v) for k, v in value.items() if not (joins and k == "inner_hits")
        }
    return [without_inner_hits(item) for item in value] if isinstance(value, list) else value


def with_indices_boost(query: Json, boosts: Any) -> Json:
    pairs = [pair for entry in listed(boosts) for pair in entry.items()]
    functions = [{"filter": {"wildcard": {"_index": name}}, "weight": w} for name, w in pairs]
    return {"function_score": {"query": query, "functions": functions, "score_mode": "first"}}


def unmatched_by(query: Json) -> Json:
    """The documents that pass the query's filters and match nothing else in it."""
    return {"bool": {"filter": _restrictions(query), "must_not": query}}


def _restrictions(clause: Json) -> list[Json]:
    kind, body = unpacked(clause)
    if kind == "bool":
        required, optional = listed(body.get("must")), listed(body.get("should"))
        if (
            not (required or body.get("filter"))
            and len(real := [c for c in optional if not is_never(c)]) == 1
        ):
            required = real
        excluded = [{"bool": {"must_not": other}} for other in listed(body.get("must_not"))]
        inner = [found for child in required for found in _restrictions(child)]
        return [*listed(body.get("filter")), *excluded, *inner]
    if kind in ("function_score", "boosting"):
        return _restrictions(body.get(_CHILDREN[kind][0], EVERYTHING))
    return []
