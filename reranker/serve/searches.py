"""What a search over HTTP asks for: its URL as body keys, and whether BM25 orders its hits."""

from collections.abc import Mapping

from reranker.cluster.plan import Json
from reranker.errors import InputError, UnsupportedError
from reranker.query.body import as_json, rescorers_of, sorts_by_score
from reranker.query.parser import listed, parse
from reranker.query.tree import MATCH_ALL, Node, Text, Wrapper, walk
from reranker.query.vectors import VECTOR_KINDS

_NUMBERS = {"from", "size", "terminate_after"}
_FLAGS = {"explain", "version", "seq_no_primary_term", "track_scores", "typed_keys"}
_LISTS = {"stored_fields", "docvalue_fields", "stats"}
_TEXTS = {"timeout", "search_pipeline"}
_QUERY_STRING = {
    "q": "query",
    "df": "default_field",
    **{name: name for name in ("analyzer", "analyze_wildcard", "default_operator", "lenient")},
}
# These shape the reply, choose the shards, or only tune how the engine goes about a search.
_NOT_IN_THE_BODY = {
    *("pretty", "human", "error_trace", "filter_path", "format"),
    *("rest_total_hits_as_int", "routing", "preference", "ignore_unavailable", "allow_no_indices"),
    *("search_type", "request_cache", "batched_reduce_size", "max_concurrent_shard_requests"),
    *("pre_filter_shard_size", "allow_partial_search_results", "ccs_minimize_roundtrips"),
    *("max_concurrent_searches", "ignore_throttled", "source", "source_content_type"),
}


def is_set(params: Mapping[str, str], flag: str) -> bool:
    return params.get(flag) in ("", "true")


def with_parameters(body: Json, params: Mapping[str, str]) -> tuple[Json, list[str]]:
    """The body that means what the body and URL do together, and the parameters left over."""
    body, left = dict(body), []
    for name, value in params.items():
        if name in _NUMBERS or (name == "track_total_hits" and value not in ("", "true", "false")):
            body[name] = _whole_number(name, value)
        elif name in _FLAGS or name == "track_total_hits":
            body[name] = is_set(params, name)
        elif name in _LISTS:
            body[name] = value.split(",")
        elif name in _TEXTS:
            body[name] = value
        elif name == "sort":
            keys = [key.rpartition(":") for key in value.split(",")]
            added = [{field: order} if field else order for field, _, order in keys]
            body[name] = [*listed(body.get("sort")), *added]
        elif name in ("_source", "_source_includes", "_source_excludes"):
            body["_source"] = _source(params)
        elif name in _QUERY_STRING and "q" in params:
            options = {key: params[each] for each, key in _QUERY_STRING.items() if each in params}
            body["query"] = {"query_string": options}
        elif name not in _NOT_IN_THE_BODY and (name, value) != ("expand_wildcards", "open"):
            left.append(name)
    return body, left


def check(body: Json, parameters: list[str]) -> None:
    """Refuses what a ranked reply would have to leave out."""
    for key in ("explain", "profile"):
        if body.get(key) in (True, "true"):
            raise UnsupportedError(
                f"{key} describes the engine's own scoring. Ask for it with policy=engine."
            )
    if "scroll" in parameters:
        raise UnsupportedError(
            "A scroll cannot be ranked under a policy. Sort it by _doc, or page with from and size."
        )
    if parameters:
        raise UnsupportedError(f"A search with the parameter {parameters[0]!r} cannot be ranked.")


def is_ranked(body: Json) -> bool:
    """Whether BM25 may order or choose the hits. In doubt it may, so that none slips through."""
    try:
        lists_hits = body.get("size") not in (0, "0") and sorts_by_score(body.get("sort"))
        if not lists_hits and body.get("min_score") is None:
            return False
        if "retriever" in body or "sub_searches" in body:
            return True
        query, rescore = as_json([body.get("query") or MATCH_ALL, body.get("rescore")])
        trees = parse(query), *(rescorer.query for rescorer in rescorers_of(rescore))
    except (InputError, UnsupportedError):
        return True  # ranking it gives the engine's own error, or else ours
    return any(map(_may_use_bm25, trees))


def _may_use_bm25(tree: Node) -> bool:
    return any(
        (isinstance(node, Text) and node.kind not in VECTOR_KINDS)
        or (
            isinstance(node, Wrapper) and "inner_hits" in node.options and _may_use_bm25(node.child)
        )
        for node in walk(tree)
    )


def _source(params: Mapping[str, str]) -> Json | bool:
    given = params.get("_source", "true")
    if given == "false":
        return False
    includes = params.get("_source_includes", "" if given == "true" else given)
    lists = {"includes": includes, "excludes": params.get("_source_excludes", "")}
    return {key: names.split(",") for key, names in lists.items() if names} or True


def _whole_number(name: str, value: str) -> int:
    try:
        return int(value)
    except ValueError:
        raise InputError(f"The parameter {name} must be a whole number.") from None
