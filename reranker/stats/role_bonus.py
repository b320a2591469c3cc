"""Takes out what OpenSearch's document-level security adds to every score.

It adds 1 for each role that shows the document, and an explanation may or may not say so. We
multiply the query's score by a power of two so large that the bonus is lost in rounding, and
divide the reply's scores by it. Neither step rounds the query's own score.
"""

from typing import Any

from reranker.cluster.plan import Json, Plan, Request
from reranker.query.parser import listed
from reranker.query.tree import MATCH_ALL

_SCALE = 2.0**50
_ONLY_BONUS = 2.0**-40  # what is left of it beside a score of 0


def is_added(index: str) -> Plan[bool]:
    body = {"size": 1, "_source": False, "track_total_hits": False}
    reply = yield Request("POST", "_search", index, body)
    return any(hit["_score"] > 1 for hit in reply["hits"]["hits"])


def drowned(body: Json) -> Json | None:
    """The search with its scores scaled up; None if it has no hits, or fuses them itself."""
    query = body.get("query", MATCH_ALL)
    if body.get("size") == 0 or "hybrid" in query:
        return None
    scaled = body | {"query": {"function_score": {"query": query, "weight": _SCALE}}}
    if "min_score" in body:
        scaled["min_score"] = body["min_score"] * _SCALE
    if "search_after" in body:
        scaled["search_after"] = _sort_values(body, body["search_after"], _SCALE)
    if stages := listed(body.get("rescore")):  # the first one scales them down again
        options = stages[0]["query"]
        options = options | {"query_weight": float(options.get("query_weight", 1)) / _SCALE}
        scaled["rescore"] = [stages[0] | {"query": options}, *stages[1:]]
    return scaled


def restored(body: Json, reply: Json) -> Json:
    """The reply to `drowned(body)`, as the engine would answer `body` with no such roles."""
    factor = 1.0 if body.get("rescore") else 1 / _SCALE

    def hits(found: Json) -> Json:
        best = _scaled(found.get("max_score"), factor)
        return found | {"max_score": best, "hits": [*map(hit, found["hits"])]}

    def hit(found: Json) -> Json:
        found = found | {"_score": _scaled(found.get("_score"), factor)}
        if "sort" in found:
            found["sort"] = _sort_values(body, found["sort"], factor)
        if "_explanation" in found:
            found["_explanation"] = _unwrapped(found["_explanation"])
        if inner := found.get("inner_hits"):  # those of a collapse come from the same query
            groups = {
                group.get("name") for group in listed(body.get("collapse", {}).get("inner_hits"))
            }
            found["inner_hits"] = inner | {
                g: {"hits": hits(inner[g]["hits"])} for g in groups & inner.keys()
            }
        return found

    return reply | {"hits": hits(reply["hits"])}


def _scaled(score: float | None, factor: float) -> float | None:
    return score and (score * factor if abs(score * factor) > _ONLY_BONUS else 0.0)


def _sort_values(body: Json, values: list[Any], factor: float) -> list[Any]:
    keys = [key if isinstance(key, str) else next(iter(key)) for key in listed(body.get("sort"))]
    by_score = {at for at, key in enumerate(keys) if key == "_score"}
    return [_scaled(value, factor) if at in by_score else value for at, value in enumerate(values)]


def _unwrapped(node: Json) -> Json:
    """Without our factor, and without the sum that adds the bonus to it."""
    below = node.get("details", [])
    for found in [node, *below] if node["description"] == "sum of:" else [node]:
        if found["description"] == "function score, product of:":
            query: Json = found["details"][0]
            return query
    if node["description"] == "primaryWeight" and abs(node["value"]) < _ONLY_BONUS:
        return node | {"value": node["value"] * _SCALE}
    if node["description"] == "product of:" and below[-1]["description"] == "secondaryWeight":
        return node
    return node | {"details": [*map(_unwrapped, below)]}
